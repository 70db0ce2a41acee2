//! The service behind a log: what the log tells of it, and what has to be assumed.

use std::ops::Range;

use serde::Serialize;

use super::capacity;
use super::classes::Classified;
use crate::sim::scenario::MAX_WORKERS;
use crate::sim::scenario::values::{
    MILLISECOND, Nanos, SECOND, millis, nanos, parse_length, rounded, seconds,
};
use crate::sim::tally::Times;
use crate::sim::traffic::replay::{Row, Rows};
use crate::trace::Arrival;

/// That of the built-in scenarios.
const DEFAULT_SERVICE_TIME: Nanos = 25 * MILLISECOND;
/// Seconds. Logs round to the millisecond, and no request takes no time.
const SHORTEST_SERVICE: f32 = 2e-4;
/// Seconds. The load is taken over this long, or over ten service times if that is longer.
const BUSIEST: f64 = 10.0;
/// The share of the workers that the busiest stretch is assumed to use.
const ASSUMED_LOAD: f64 = 0.5;
/// The load at which chance would often pass a ceiling. A load test keeps its own callers busier than that.
const AT_A_CEILING: Range<f64> = 0.3..0.9;
/// Where the log cannot tell, the range goes up to this many times the guess, which serves every case.
const AMPLE: usize = 10;
/// Few callers wait less than the first, or longer than the second.
const DEADLINES: Range<Nanos> = SECOND..300 * SECOND;
/// Seconds. Of a log that is longer than two of these, the busiest is studied,
const DAY: f64 = 86_400.0;
/// or the stretch of it that holds this many requests on average.
const STUDIED_REQUESTS: f64 = 2.5e5;
/// A log is replayed many times, and idle time costs ticks too. So a long one is cut to these seconds,
const CUT: f64 = 900.0;
/// or to what holds this many requests on average,
const CUT_REQUESTS: [f64; 2] = [2e3, 5e4];
/// but to no less than these seconds.
const SHORTEST_CUT: f64 = 20.0;
/// A log is long if it has this many times a cut's seconds, or its most requests.
const LONG: f64 = 4.0;
/// Of `--service-time` and `--deadline`. The engine ticks all through the last request's life.
const LONGEST_TIME: Nanos = 3600 * SECOND;

#[derive(clap::Args, Default)]
#[group(id = "service", requires = "log", conflicts_with = "scenario")]
#[command(next_help_heading = "The service behind a log")]
pub struct Flags {
    /// How many requests it serves at once [default: what the log's queueing shows, or else a guess]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=MAX_WORKERS as i64))]
    workers: Option<u32>,
    /// The mean time that a request holds a worker. The log's durations are scaled to it [default: theirs, or 25ms]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub service_time: Option<Nanos>,
    /// How long callers wait for an answer [default: twice the slowest requests, and 1s at least]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub deadline: Option<Nanos>,
}

fn parse_time(text: &str) -> Result<Nanos, String> {
    Some(parse_length(text)?).filter(|time| *time <= LONGEST_TIME).ok_or_else(|| "it is at most 1h".into())
}

#[derive(Serialize)]
pub struct Model {
    pub workers: usize,
    /// The fewest and the most that it may be.
    pub workers_range: [usize; 2],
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
    /// By row of the table. `None` for one with no request.
    #[serde(skip)]
    pub rows: Vec<Option<Rows>>,
}

/// The part of a log that is studied, which needs quiet stretches too, and the part of that which is replayed.
pub fn parts(all: &[Arrival]) -> [&[Arrival]; 2] {
    let day = if span(all) > 2.0 * DAY { &all[busiest(all, DAY, |_| 1.0).0] } else { all };
    let length = span(day) * STUDIED_REQUESTS / day.len() as f64;
    let studied = &day[busiest(day, length.max(SHORTEST_CUT), |_| 1.0).0];
    // Twice, as the first cut may be far busier than the mean that it was sized by.
    [studied, cut(cut(studied))]
}

fn span(log: &[Arrival]) -> f64 {
    log[log.len() - 1].seconds - log[0].seconds
}

fn cut(log: &[Arrival]) -> &[Arrival] {
    let [shortest, longest] = CUT_REQUESTS.map(|requests| span(log) * requests / log.len() as f64);
    let length = CUT.clamp(shortest, longest).max(SHORTEST_CUT);
    if span(log) > LONG * length.min(longest) { &log[busiest(log, length, |_| 1.0).0] } else { log }
}

impl Model {
    /// Takes the [`parts`] of `log`.
    pub fn new([arrivals, replayed]: [&[Arrival]; 2], log: &Classified, flags: &Flags) -> Self {
        let (routes, mut notes) = (log.rows.len(), Vec::new());
        let (mut untimed, mut timed): (Vec<Arrival>, Vec<Arrival>) =
            arrivals.iter().partition(|arrival| log.rows[arrival.route as usize].1.untimed);
        if timed.is_empty() {
            timed = std::mem::take(&mut untimed);
        }
        let longest = fill_durations(&mut timed, &mut notes);
        let (logged, given) = (mean_duration(&timed), flags.workers.map(|workers| workers as usize));
        let fit = longest.and_then(|_| capacity::fit(&timed, routes, log.trace.blur));
        let (found, least) = (fit.and_then(|fit| fit.found), fit.map(|fit| fit.least));
        // A number that the log contradicts is simulated, but cannot say how much of a duration was queueing.
        let is_possible = |&given: &usize| {
            longest.is_some()
                && 3 * given >= 2 * least.unwrap_or(0)
                && found.is_none_or(|(_, most)| given <= most)
        };
        if let Some(workers) = given.filter(is_possible).or(found.map(|(likeliest, _)| likeliest)) {
            capacity::remove_queueing(&mut timed, routes, workers);
            timed.iter_mut().for_each(|request| request.took = request.took.max(SHORTEST_SERVICE));
        }
        let mean = mean_duration(&timed);
        let service_time = flags.service_time.unwrap_or(nanos(mean));
        let scale = seconds(service_time) / mean;
        timed.iter_mut().for_each(|request| request.took *= scale as f32);
        let queueing = format!("the log's durations less {:.1} ms of queueing,", 1e3 * (logged - mean));
        let source = match (longest, flags.service_time) {
            (Some(_), Some(_)) => "the log's durations, scaled to",
            (Some(_), None) if mean < 0.99 * logged => &queueing,
            (Some(_), None) => "the log's durations,",
            (None, Some(_)) => "lognormal,",
            (None, None) => "the log has no durations, so a guess of",
        };
        let in_ms = millis(service_time);
        notes.insert(0, format!("Service times: {source} {in_ms:.1} ms on average (--service-time)."));

        let (first, last) = (replayed[0].seconds, replayed[replayed.len() - 1].seconds);
        // One more gap after the last request, so that a replay can follow on.
        let length = ((last - first) * (1.0 + 1.0 / replayed.len() as f64)).max(1.0);
        let window = BUSIEST.max(10.0 * seconds(service_time)).min(length);
        let needed = busiest(&timed, window, |request| request.took.into()).1 / window;
        let in_flight = capacity::in_flight(&timed);
        let [often, at_most] = [90, 99].map(|percent| capacity::percentile(&in_flight, percent));
        // A log that is written behind the queue, as on a runtime whose handlers compute, shows only a ceiling.
        let is_ceiling =
            longest.is_some() && often == at_most && AT_A_CEILING.contains(&(needed / often as f64));
        let guess =
            if is_ceiling { often } else { ((needed / ASSUMED_LOAD).ceil() as usize).max(at_most).max(2) };
        let least = least.unwrap_or(needed.ceil() as usize).clamp(1, found.map_or(guess, |_| usize::MAX));
        let (likeliest, most) = found.unwrap_or((guess, AMPLE * guess));
        notes.extend(match found {
            Some(_) => Some(format!("The log's queueing points to {likeliest} workers (least {least}, most {most}).")),
            None if given.is_some() => None,
            None => Some(format!("The log cannot tell the capacity, only that it takes {least} workers or more: the next figure is a guess.")),
        });
        let [least, workers, most] =
            [least, likeliest, most].map(|shown| given.unwrap_or(shown).min(MAX_WORKERS));
        let capacity = workers as f64 / seconds(service_time);
        notes.push(format!(
            "Workers: {workers}, for {capacity:.1} requests a second. The log's busiest {window:.0} s need {:.0} % of that (--workers).",
            100.0 * needed / workers as f64
        ));

        // Twice a lognormal's p99.9 is eight means.
        let slowest = longest.map_or(8.0 * seconds(service_time), |longest| longest * scale);
        let deadline =
            flags.deadline.unwrap_or(nanos(rounded(slowest).ceil()).clamp(DEADLINES.start, LONGEST_TIME));
        notes.push(format!("Callers give up after {} s, and do not retry (--deadline).", seconds(deadline)));

        let count = replayed.len();
        let cut =
            format!("The log is long, so only its busiest {length:.0} s are replayed: {count} requests.");
        notes.extend((count < log.trace.arrivals.len()).then_some(cut).into_iter().chain(log.notes.clone()));

        let mut rows = vec![Vec::new(); routes];
        let kept = timed.iter().chain(&untimed).filter(|request| (first..=last).contains(&request.seconds));
        for &Arrival { seconds: at, took, key, route, .. } in kept {
            let cost = if took.is_nan() { 1.0 } else { took / seconds(service_time) as f32 };
            rows[route as usize].push(Row { seconds: at, cost, key });
        }
        Self {
            workers,
            workers_range: [least, most],
            service_time_ms: rounded(in_ms),
            deadline_ms: millis(deadline),
            capacity_per_second: rounded(capacity),
            notes,
            service_time,
            deadline,
            has_durations: longest.is_some(),
            span: first..first + length,
            rows: rows.into_iter().map(|rows| (!rows.is_empty()).then(|| rows.into())).collect(),
        }
    }
}

/// Of those that have one.
fn mean_duration(requests: &[Arrival]) -> f64 {
    let known = || requests.iter().map(|request| f64::from(request.took)).filter(|took| !took.is_nan());
    known().sum::<f64>() / known().count() as f64
}

/// Gives every request a duration within bounds. Returns the seconds that callers must allow, if any had one.
fn fill_durations(requests: &mut [Arrival], notes: &mut Vec<String>) -> Option<f64> {
    let mut durations = Times::default();
    let known = requests.iter().filter(|request| !request.took.is_nan());
    let missing = requests.len() - known.map(|request| durations.record(nanos(request.took.into()))).count();
    let Some(slow) = durations.percentile(99.9) else {
        requests.iter_mut().for_each(|request| request.took = seconds(DEFAULT_SERVICE_TIME) as f32);
        return None;
    };
    // A stream that stays open for hours would otherwise outweigh every other request.
    let longest = seconds((2 * slow).clamp(DEADLINES.start, DEADLINES.end));
    let most = 0.9 * longest as f32;
    let cut = requests.iter().filter(|request| request.took > most).count();
    let cuts = format!("Durations that count as {most:.1} s, though they are longer");
    let counts = [(&*cuts, cut), ("Requests with no duration, which take the average", missing)];
    notes.extend(counts.iter().filter(|note| note.1 > 0).map(|(what, count)| format!("{what}: {count}.")));
    requests.iter_mut().for_each(|request| request.took = request.took.clamp(SHORTEST_SERVICE, most));
    let mean = mean_duration(requests) as f32;
    requests.iter_mut().filter(|request| request.took.is_nan()).for_each(|request| request.took = mean);
    Some(longest)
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Stretches of so many seconds, at so many requests a second.
    fn log(stretches: &[(u32, u32)]) -> Vec<Arrival> {
        let (mut all, mut seconds) = (Vec::new(), 0.0);
        for &(length, rate) in stretches {
            for _ in 0..length * rate {
                all.push(Arrival { seconds, cost: 1.0, took: 0.01, route: 0, key: 0, status: 200 });
                seconds += 1.0 / f64::from(rate);
            }
        }
        all
    }

    #[test]
    fn of_a_long_log_the_busiest_stretch_is_replayed_and_more_is_studied() {
        for (quiet, busy) in [
            ((3000, 100), (500, 400)),
            ((40_000, 2), (1000, 8)),
            ((400_000, 1), (2000, 3)),
            ((90, 4000), (30, 5000)),
        ] {
            let all = log(&[quiet, busy, quiet]);
            let [studied, replayed] = parts(&all);
            let seconds = replayed[replayed.len() - 1].seconds - replayed[0].seconds;
            assert!(replayed.len() as f64 >= 0.99 * seconds * f64::from(busy.1), "{quiet:?}");
            assert!(seconds <= 2000.0 && (2000..200_000).contains(&replayed.len()), "{quiet:?}: {seconds} s");
            assert!(studied.len() > replayed.len(), "{quiet:?}");
        }
    }

    #[test]
    fn an_hour_with_under_200_000_requests_is_replayed_whole() {
        for stretch in [(3600, 1), (3600, 55), (100, 1900)] {
            let all = log(&[stretch]);
            assert_eq!(parts(&all).map(<[_]>::len), [all.len(); 2]);
        }
    }
}
