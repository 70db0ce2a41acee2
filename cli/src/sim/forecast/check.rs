//! Holds the replay "as recorded" against what the log itself says happened.

use super::model::{Flags, Model};
use crate::sim::output::report::Figures;
use crate::sim::scenario::values::{millis, nanos};
use crate::sim::tally::Times;
use crate::trace::Arrival;

/// A caller or a proxy gave up. 460 is AWS's, and 499 nginx's.
const GAVE_UP: [u16; 4] = [408, 460, 499, 504];
const OVERLOADED: [u16; 2] = [502, 503];
/// Shares agree within this many points,
const POINTS: f64 = 1.0;
/// and the median and the 99th percentile within these factors,
const FACTORS: [f64; 2] = [1.5, 2.0];
/// or within what a log's rounding explains.
const ROUNDING_MS: f64 = 2.0;

/// A sentence for each disagreement, with the flag that is likely wrong. `replay` had no limiter.
pub fn misfits(log: &[Arrival], replay: &Figures, model: &Model, flags: &Flags) -> Vec<String> {
    let percent = |is_one: &dyn Fn(&Arrival) -> bool| {
        100.0 * log.iter().filter(|arrival| is_one(arrival)).count() as f64 / log.len() as f64
    };
    let gave_up = percent(&|arrival| GAVE_UP.contains(&arrival.status));
    let overloaded = percent(&|arrival| OVERLOADED.contains(&arrival.status));
    let too_slow = percent(&|arrival| nanos(arrival.took.into()) > model.deadline);
    let timed_out = replay.percent(replay.timed_out).unwrap_or(0.0);
    let service = match flags.service_time {
        Some(_) => "--service-time is likely wrong",
        None if model.has_durations => {
            "--workers is likely wrong, or requests that hold no worker need an `untimed` rule"
        }
        None => "--workers or --service-time is likely wrong",
    };

    let mut misfits = Vec::new();
    if (timed_out - gave_up).abs() > POINTS {
        let by_deadline = timed_out < gave_up || (flags.deadline.is_some() && 2.0 * too_slow > timed_out);
        let cause = if by_deadline { "--deadline is likely wrong" } else { service };
        misfits.push(format!(
            "{timed_out:.1} % of requests time out in the replay, and {gave_up:.1} % in the log: {cause}."
        ));
    }
    if overloaded > POINTS {
        misfits.push(format!(
            "{overloaded:.1} % of the log's answers are 502 or 503, which the replay takes for work done: take the \
             --log from a healthy period."
        ));
    }
    let mut durations = Times::default();
    let known = log.iter().filter(|arrival| !arrival.took.is_nan());
    known.for_each(|arrival| durations.record(nanos(arrival.took.into())));
    for ((rank, replayed), factor) in [(50.0, replay.p50_ms), (99.0, replay.p99_ms)].into_iter().zip(FACTORS)
    {
        if let (Some(logged), Some(replayed)) = (durations.percentile(rank).map(millis), replayed)
            && logged.max(replayed) > factor * logged.min(replayed) + ROUNDING_MS
            && misfits.is_empty()
        {
            misfits.push(format!(
                "The p{rank} is {replayed:.1} ms in the replay, and {logged:.1} ms in the log: {service}."
            ));
        }
    }
    misfits
}
