//! How much work and memory a scenario needs, estimated before it runs.

use anyhow::{Result, ensure};

use super::limiter::Limiter;
use super::scenario::values::{MILLISECOND, Nanos, Time, seconds};
use super::setup::{Group, Setup};
use super::timers::WAKE_INTERVAL;

/// In one run. It takes a minute or two.
const MAX_ATTEMPTS: f64 = 1e9;
/// In one run. A tick costs about as much as ten requests.
const MAX_CLOCK_STEPS: f64 = 1e8;
/// Visiting this many classes costs about as much as the rest of a tick.
const CLASSES_PER_STEP: f64 = 100.0;
/// At some 80 bytes each.
const MAX_OPEN_REQUESTS: f64 = 5e6;
/// Of those, at some 500 bytes each.
const MAX_WAITING: f64 = 1e6;
/// Random arrivals may run a little past their estimate.
const CHANCE: f64 = 1.1;
/// Over all runs, at up to 200 bytes each.
const MAX_SERIES_ROWS: f64 = 1e6;
/// The default law never ticks faster.
const SHORTEST_OWN_TICK: Nanos = 25 * MILLISECOND;

/// Refuses a scenario that is past `share` of any limit.
pub fn check(setup: &Setup<'_>, limiters: &[&str], interval: Option<Nanos>, share: f64) -> Result<()> {
    let within = |size: f64, limit: f64, what: &str, remedy: &str| {
        let limit = limit * share;
        ensure!(size <= limit, "it needs about {size:.0} {what}, and the limit is {limit:.0}: {remedy}");
        Ok(())
    };
    let attempts = setup.groups.iter().map(|group| requests(group) * f64::from(group.retries + 1));
    let remedy = "lower `duration`, the rates or `retries`";
    within(attempts.sum(), MAX_ATTEMPTS, "attempts (duration x rate x tries)", remedy)?;

    let open =
        setup.groups.iter().map(|group| requests(group).min(peak_rate(group) * lifetime(setup, group)));
    let remedy = "lower the rates, `deadline`, `wait` or `backoff`";
    within(open.sum(), MAX_OPEN_REQUESTS, "requests open at once (peak rate x longest life)", remedy)?;

    let points = interval.map_or(0.0, |interval| setup.duration.div_ceil(interval) as f64);
    let rows = points * (setup.groups.len() * limiters.len()) as f64;
    within(rows, MAX_SERIES_ROWS, "rows of time series", "raise --interval")?;

    let remedy = "lower `duration`, `replicas` or `count`, or lengthen `tick` or a stall's `every`";
    limiters.iter().try_for_each(|limiter| {
        let steps = clock_steps(setup, tick(setup, limiter)?, points);
        within(steps, MAX_CLOCK_STEPS, "clock steps (ticks, stalls and wake-ups)", remedy)
    })
}

/// For use during a run, since the estimate before it cannot see a burst in a trace, nor who will wait.
pub fn check_running(now: Nanos, open: usize, waiting: usize) -> Result<()> {
    for (count, limit, what) in [(open, MAX_OPEN_REQUESTS, "open"), (waiting, MAX_WAITING, "waiting")] {
        ensure!(
            count as f64 <= CHANCE * limit,
            "over {limit} requests are {what} at {}: lower `trace_speed`, `deadline` or `wait`",
            Time(now)
        );
    }
    Ok(())
}

fn requests(group: &Group<'_>) -> f64 {
    let recorded = group.replay.as_ref().map_or(0.0, |replay| replay.requests() as f64);
    recorded + group.curves.iter().map(|curve| curve.expected_requests()).sum::<f64>()
}

/// A trace counts with its mean rate.
fn peak_rate(group: &Group<'_>) -> f64 {
    let recorded = group.replay.as_ref().map_or(0.0, |replay| replay.rate());
    recorded + group.curves.iter().map(|curve| curve.peak_rate()).sum::<f64>()
}

/// The longest that a request can stay open, in seconds.
fn lifetime(setup: &Setup<'_>, group: &Group<'_>) -> f64 {
    let callers = &setup.scenario.callers;
    let attempts = (group.wait.unwrap_or(0) + callers.deadline.0) * Nanos::from(group.retries + 1);
    seconds(attempts + callers.backoff.0 * ((1 << group.retries) - 1))
}

/// The shortest tick that `limiter` may have.
fn tick(setup: &Setup<'_>, limiter: &str) -> Result<Nanos> {
    let Limiter::Engine(builder) = Limiter::named(limiter, setup.scenario) else {
        return Ok(SHORTEST_OWN_TICK);
    };
    let (_engine, mut controller) = builder.clock(tidegate::ManualClock::new()).build_manual()?;
    Ok((controller.tick().as_nanos() as Nanos).clamp(1, SHORTEST_OWN_TICK))
}

fn clock_steps(setup: &Setup<'_>, tick: Nanos, points: f64) -> f64 {
    let drain = setup.groups.iter().map(|group| lifetime(setup, group)).fold(0.0, f64::max);
    let times = |period: Nanos| (seconds(setup.duration) + drain) / seconds(period);
    let steps_per_visit = setup.replicas as f64 * (1.0 + setup.classes as f64 / CLASSES_PER_STEP);
    let stalls =
        setup.scenario.backend.stalls.iter().filter_map(|stall| Some(times(stall.get_ref().every?.0)));
    let wakes =
        if setup.groups.iter().any(|group| group.wait > Some(0)) { times(WAKE_INTERVAL) } else { 0.0 };
    (times(tick) + points) * steps_per_visit + stalls.sum::<f64>() + wakes
}
