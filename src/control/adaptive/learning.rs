//! The start, before any baseline is known. As in BBR's, a limit grows for as long as it is in the way and
//! throughput follows it.

use super::meter::{
    HEALTHY_SLOWDOWN, Meter, QUEUED, ROUND_REQUESTS, SHORTEST_TICK, SIGNIFICANT, SLACK, SOME_QUEUE,
};
use super::tally::Tally;
use super::units::{InFlight, PerSecond, Seconds, ratio};

/// By priority, the limits before anything has ended. Bulk work gets about a server's worth of threads. The
/// others are bounded only against a flood that would take long to drain.
pub(super) const FIRST_LIMITS: [InFlight; 3] = [InFlight(512.0), InFlight(128.0), InFlight(32.0)];

/// The first requests met no queue. The mean of this many stands for their latency.
const FIRST_SAMPLES: f64 = 4.0;

/// They are also the quickest of their kind, so the factor by which they lower the baselines has bounds. Too low
/// is the safe side: the response test cuts until latency stops following, and then puts it right.
const REVISION: (f64, f64) = (0.25, 0.5);

/// A queue is believed when arrivals have outrun a flat throughput by this share, summed over epochs. A slight
/// excess may be slow requests that have yet to end, and takes long to do harm.
const EXCESS: f64 = 0.65;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Start {
    Undecided,
    Healthy,
    /// The baselines hold a queue, and should be multiplied by this.
    Queued(f64),
}

/// A stretch of about two thirds of all the time before it, so that a growing queue shows from one to the next.
#[derive(Debug, Default)]
struct Epoch {
    tally: Tally,
    limited: [f64; 3],
    bulk_succeeded: f64,
    shortest: Option<Seconds>,
}

impl Epoch {
    /// While bulk work alone is refused and other work is in flight, caution costs little and haste much.
    fn calls_for_care(&self, meter: &Meter) -> bool {
        matches!(self.limited, [0.0, 0.0, bulk] if bulk > 0.0) && meter.in_flight_above(2) > InFlight::ZERO
    }

    /// Then a few timeouts are evidence enough, although errors that come late pass for them at a start.
    fn is_harmful(&self, meter: &Meter) -> bool {
        self.calls_for_care(meter) && self.tally.is_timing_out()
    }
}

#[derive(Debug, Default)]
pub(super) struct Learning {
    limits: [InFlight; 3],
    age: Seconds,
    first: Tally,
    epoch: Epoch,
    /// The throughput of all work and of bulk work when it last grew, and the latency then.
    best: PerSecond,
    best_bulk: PerSecond,
    latency_then: Seconds,
    excess: f64,
    /// The requests that have ended since the limits last grew.
    answers: f64,
}

impl Learning {
    pub(super) fn new() -> Self {
        Self { limits: FIRST_LIMITS, ..Self::default() }
    }

    pub(super) fn step(&mut self, meter: &Meter) -> Start {
        let (tick, epoch) = (&meter.tick, &mut self.epoch);
        if self.age == Seconds::ZERO && tick.admitted == 0.0 {
            return Start::Undecided;
        }
        (self.age, self.answers) = (self.age + tick.length, self.answers + tick.ended);
        // Errors from before the first success are an outage that has ended, and no sign of a queue.
        if self.first.succeeded == 0.0 && tick.succeeded > 0.0 && epoch.tally.failed > 0.0 {
            *epoch = Epoch::default();
        }
        if self.first.samples < FIRST_SAMPLES {
            self.first.extend(tick);
        }
        epoch.tally.extend(tick);
        epoch.limited = [0, 1, 2].map(|priority| epoch.limited[priority] + meter.limited[priority]);
        epoch.bulk_succeeded += meter.bulk_succeeded;
        epoch.shortest = epoch.shortest.into_iter().chain(meter.shortest).reduce(Seconds::min);
        let length = (self.age * 0.4).min(meter.latency * 1.5).max(SHORTEST_TICK * 1.9);
        // Callers that give up say nothing of the throughput.
        let outcomes = epoch.tally.succeeded + epoch.tally.failed + epoch.tally.timed_out;
        // An epoch of slow requests takes seconds, and harm needs no comparison with the last.
        if epoch.tally.length < length && !epoch.is_harmful(meter) || outcomes < SLACK.0 {
            return Start::Undecided;
        }
        let epoch = std::mem::take(epoch);
        self.judge(meter, &epoch)
    }

    fn judge(&mut self, meter: &Meter, epoch: &Epoch) -> Start {
        let (tally, arrivals) = (&epoch.tally, epoch.tally.admitted + epoch.tally.refused);
        let is_careful = epoch.calls_for_care(meter);
        let bulk = PerSecond(ratio(epoch.bulk_succeeded, tally.length.0));
        let is_growing = tally.throughput() > self.best * SOME_QUEUE;
        let (has_grown, is_flat) = if is_careful {
            // Requests that began together end in waves, and so does the other work that has waited behind them.
            let by_chance = SLACK.0 / epoch.bulk_succeeded.max(1.0).sqrt();
            (bulk > self.best_bulk * (SOME_QUEUE + by_chance), bulk <= self.best_bulk * SOME_QUEUE)
        } else {
            (is_growing, !is_growing)
        };
        let has_slowed = tally.mean_latency() > self.latency_then * (SOME_QUEUE + meter.error(tally));
        let is_behind = arrivals > 1.15 * tally.ended + SIGNIFICANT * tally.ended.sqrt();
        // If only cache hits have ended, their latency says nothing of the rest.
        let is_typical = tally.latency * ROUND_REQUESTS > tally.in_flight;
        let is_first = self.latency_then == Seconds::ZERO;
        let is_suspect = !is_first && is_behind && is_typical && has_slowed && is_flat;
        self.excess = if is_suspect { self.excess + arrivals / tally.ended - 1.0 } else { 0.0 };

        let is_crowded = meter.in_flight() > meter.slack() * 2.0;
        let is_losing = (epoch.is_harmful(meter) || tally.lost_over(0.5))
            && meter.in_flight() > meter.slack()
            && self.first.succeeded > 0.0;
        if is_losing || is_crowded && (self.excess > EXCESS || self.began_quicker(meter, epoch)) {
            let by_target = meter.target.map_or(1.0, |target| target / meter.baseline() / HEALTHY_SLOWDOWN);
            let by_first = self.first.mean_latency() / meter.baseline();
            return Start::Queued(by_first.min(by_target).clamp(REVISION.0, REVISION.1));
        }
        // A step is small if it is blind: the first, and one where only other work's throughput has grown.
        let growth = if is_first || is_careful && !has_grown {
            1.5
        } else if is_growing {
            SIGNIFICANT
        } else {
            2.0
        };
        if has_grown || is_growing && !has_slowed {
            (self.best, self.best_bulk, self.latency_then) = (tally.throughput(), bulk, tally.mean_latency());
        }
        if tally.limited > 0.0 {
            // The first few to end met no queue, and say nothing of what the rest have met.
            let is_known = !is_careful || InFlight(self.answers) > meter.in_flight() * 0.5;
            if is_known && tally.succeeded > 0.0 && (has_grown || !has_slowed || !is_behind) {
                self.answers = 0.0;
                self.raise_limits(meter, epoch.limited, growth);
            }
            return Start::Undecided;
        }
        let is_steady = tally.in_flight < tally.latency * QUEUED + tally.length * 2.0;
        let has_settled = !is_growing && !has_slowed || self.age > meter.latency * ROUND_REQUESTS;
        let is_quiet = !is_crowded && self.age > meter.patience() && tally.succeeded > 0.0;
        if !is_behind && (is_steady && has_settled || is_quiet) { Start::Healthy } else { Start::Undecided }
    }

    /// A closed loop fills its queue at once. What gives it away is that the first requests were quicker than any
    /// is now, and than today's spread allows; or that latency is over the target.
    fn began_quicker(&self, meter: &Meter, epoch: &Epoch) -> bool {
        let (tally, latency, first) =
            (&epoch.tally, epoch.tally.mean_latency(), self.first.mean_latency() * 1.3);
        // The standard deviation of the logarithm, over all classes.
        let spread = ratio(tally.latency_squared, tally.latency.0 * latency.0).max(1.0).ln().sqrt();
        tally.samples >= SLACK.0
            && epoch.shortest > Some(first)
            && latency > first * (SIGNIFICANT * spread).exp()
            || meter.target.is_some_and(|target| latency > target)
    }

    fn raise_limits(&mut self, meter: &Meter, limited: [f64; 3], growth: f64) {
        let mut below = InFlight::ZERO;
        for (priority, limit) in self.limits.iter_mut().enumerate().rev() {
            let raised = (*limit * growth).max(meter.in_flight_above(priority) * QUEUED + meter.slack());
            *limit = if limited[priority] > 0.0 { raised } else { *limit }.max(below * QUEUED);
            below = *limit;
        }
    }

    pub(super) fn limits(&self, meter: &Meter) -> [InFlight; 3] {
        let by_target = meter.target.map_or(InFlight::ZERO, |target| meter.requests(meter.served) * target);
        // A quick service serves the first limits many times over in its first epoch. Each further success makes room.
        let successes = if self.latency_then == Seconds::ZERO { self.epoch.tally.succeeded } else { 0.0 };
        let earned = (InFlight(successes) - FIRST_LIMITS[2]).max(InFlight::ZERO);
        self.limits.map(|limit| (limit + earned).max(meter.slack()).max(by_target))
    }
}
