//! The service behind a log: what the log tells of it, and what has to be assumed.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use serde::Serialize;

use crate::sim::scenario::MAX_WORKERS;
use crate::sim::scenario::values::{
    MILLISECOND, Nanos, SECOND, WEEK, millis, nanos, parse_length, rounded, seconds,
};
use crate::sim::tally::Times;
use crate::sim::traffic::replay::Rows;
use crate::trace::Arrival;

/// That of the built-in scenarios.
const DEFAULT_SERVICE_TIME: Nanos = 25 * MILLISECOND;
/// Seconds. Logs round to the millisecond, and no request takes no time.
const SHORTEST_SERVICE: f64 = 2e-4;
/// Seconds. The load is taken over this long, or over ten service times if that is longer.
const BUSIEST: f64 = 10.0;
/// The share of the workers that the busiest stretch is assumed to use.
const ASSUMED_LOAD: f64 = 0.5;
/// Few callers wait less than the first, or longer than the second.
const DEADLINES: Range<Nanos> = SECOND..300 * SECOND;
/// Seconds. A log longer than two of these is cut to its busiest, since idle time costs ticks too.
const DAY: f64 = 86_400.0;

#[derive(clap::Args, Default)]
#[group(id = "service", requires = "log", conflicts_with = "scenario")]
#[command(next_help_heading = "The service behind a log")]
pub struct Flags {
    /// How many requests it serves at once [default: twice what the log's busiest stretch needs, or what its bursts need]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=MAX_WORKERS as i64))]
    workers: Option<u32>,
    /// The mean time that a request holds a worker. The log's durations are scaled to it [default: theirs, or 25ms]
    #[arg(long, value_name = "TIME", value_parser = parse_length)]
    service_time: Option<Nanos>,
    /// How long callers wait for an answer [default: twice the slowest requests, and 1s at least]
    #[arg(long, value_name = "TIME", value_parser = parse_length)]
    deadline: Option<Nanos>,
}

#[derive(Serialize)]
pub struct Model {
    pub workers: usize,
    pub service_time_ms: f64,
    pub deadline_ms: f64,
    pub capacity_per_second: f64,
    /// Sentences, each with the flag that changes it.
    pub notes: Vec<String>,
    #[serde(skip)]
    pub service_time: Nanos,
    #[serde(skip)]
    pub deadline: Nanos,
    #[serde(skip)]
    pub has_durations: bool,
    /// On the log's clock.
    #[serde(skip)]
    pub span: Range<f64>,
    /// By class. `None` for one with no request.
    #[serde(skip)]
    pub rows: Vec<Option<Rows>>,
}

impl Model {
    pub fn new(mut arrivals: &[Arrival], classes: usize, flags: &Flags) -> Self {
        let mut notes = Vec::new();
        if arrivals[arrivals.len() - 1].seconds - arrivals[0].seconds > 2.0 * DAY {
            arrivals = &arrivals[busiest(arrivals, DAY, |_| 1.0).0];
            notes.push(format!(
                "The log is over two days long, so only its busiest day is replayed: {} requests.",
                arrivals.len()
            ));
        }
        let took = |arrival: &Arrival| {
            (!arrival.took.is_nan()).then(|| f64::from(arrival.took).max(SHORTEST_SERVICE))
        };
        let mut durations = Times::default();
        arrivals.iter().filter_map(took).for_each(|took| durations.record(nanos(took)));
        // A stream that stays open for hours would otherwise outweigh every other request.
        let longest =
            durations.percentile(99.9).map(|slow| seconds((2 * slow).clamp(DEADLINES.start, DEADLINES.end)));
        let took = |arrival: &Arrival| Some(took(arrival)?.min(0.9 * longest?));
        let (known, sum) =
            arrivals.iter().filter_map(took).fold((0, 0.0), |(count, sum), took| (count + 1, sum + took));
        let mean = (known > 0).then(|| sum / known as f64);
        let cost = |arrival: &Arrival| took(arrival).zip(mean).map_or(1.0, |(took, mean)| took / mean);

        let service_time = flags.service_time.or(mean.map(nanos)).unwrap_or(DEFAULT_SERVICE_TIME);
        let in_ms = format!("{:.1} ms", millis(service_time));
        notes.push(match (mean, flags.service_time) {
            (Some(_), None) => {
                format!("Service times: the log's durations, {in_ms} on average (--service-time).")
            }
            (Some(_), Some(_)) => {
                format!("Service times: the log's durations, scaled to {in_ms} on average (--service-time).")
            }
            (None, Some(_)) => format!("Service times: lognormal, {in_ms} on average (--service-time)."),
            (None, None) => format!(
                "Service times: the log has no durations, so a guess of {in_ms} on average (--service-time)."
            ),
        });
        if (1..arrivals.len()).contains(&known) {
            notes.push(format!(
                "Requests with no duration, which take the average: {}.",
                arrivals.len() - known
            ));
        }
        let cut = arrivals
            .iter()
            .filter(|arrival| took(arrival).is_some_and(|took| took < f64::from(arrival.took)));
        if let (cut @ 1.., Some(longest)) = (cut.count(), longest) {
            notes.push(format!(
                "Durations that count as {:.1} s, though they are longer: {cut}.",
                0.9 * longest
            ));
        }

        let (first, last) = (arrivals[0].seconds, arrivals[arrivals.len() - 1].seconds);
        // One more gap after the last request, so that a replay can follow on.
        let length = ((last - first) * (1.0 + 1.0 / arrivals.len() as f64)).max(1.0);
        let window = BUSIEST.max(10.0 * seconds(service_time)).min(length);
        let needed = busiest(arrivals, window, cost).1 * seconds(service_time) / window;
        let in_bursts = at_once(arrivals, |arrival| cost(arrival) * seconds(service_time));
        // Two at least, so that half of them can be lost.
        let assumed = ((needed / ASSUMED_LOAD).ceil() as usize).max(in_bursts).clamp(2, MAX_WORKERS);
        let workers = flags.workers.map_or(assumed, |workers| workers as usize);
        let capacity = workers as f64 / seconds(service_time);
        notes.push(format!(
            "Workers: {workers}, for {capacity:.1} requests a second. The log's busiest {window:.0} s need {:.0} % of that (--workers).",
            100.0 * needed / workers as f64
        ));
        if flags.workers.is_none() {
            notes.push("A log cannot tell the capacity: that number is a guess, and every figure below depends on it.".into());
        }

        // Twice a lognormal's p99.9 is eight means.
        let slowest = longest.zip(mean).map_or(8.0, |(longest, mean)| longest / mean) * seconds(service_time);
        let deadline = flags.deadline.unwrap_or(nanos(rounded(slowest).ceil()).clamp(DEADLINES.start, WEEK));
        notes.push(format!("Callers give up after {} s, and do not retry (--deadline).", seconds(deadline)));

        let mut rows = vec![Vec::new(); classes];
        arrivals
            .iter()
            .for_each(|arrival| rows[arrival.route as usize].push((arrival.seconds, cost(arrival))));
        Self {
            workers,
            service_time_ms: rounded(millis(service_time)),
            deadline_ms: millis(deadline),
            capacity_per_second: rounded(capacity),
            notes,
            service_time,
            deadline,
            has_durations: mean.is_some(),
            span: first..first + length,
            rows: rows.into_iter().map(|rows| (!rows.is_empty()).then(|| rows.into())).collect(),
        }
    }
}

/// How many workers give 99 % of the requests one at once. `service` is in seconds.
fn at_once(arrivals: &[Arrival], service: impl Fn(&Arrival) -> f64) -> usize {
    let mut ends = BinaryHeap::new();
    let in_flight = |arrival: &Arrival| {
        let now = nanos(arrival.seconds - arrivals[0].seconds);
        while ends.peek().is_some_and(|&Reverse(end)| end <= now) {
            ends.pop();
        }
        ends.push(Reverse(now + nanos(service(arrival)).min(WEEK)));
        ends.len() as u32
    };
    let mut counts: Vec<u32> = arrivals.iter().map(in_flight).collect();
    *counts.select_nth_unstable(arrivals.len() * 99 / 100).1 as usize
}

/// The stretch of `length` seconds whose requests weigh the most, and their weight.
fn busiest(arrivals: &[Arrival], length: f64, weight: impl Fn(&Arrival) -> f64) -> (Range<usize>, f64) {
    let (mut start, mut sum, mut best) = (0, 0.0, (0..1, 0.0));
    for (end, arrival) in arrivals.iter().enumerate() {
        sum += weight(arrival);
        while arrival.seconds - arrivals[start].seconds >= length {
            sum -= weight(&arrivals[start]);
            start += 1;
        }
        if sum > best.1 {
            best = (start..end + 1, sum);
        }
    }
    best
}
