//! The start, before any baseline is known. As in TCP's slow start, a limit doubles for as long as it is in
//! the way and latency does not follow it.

use super::meter::{HEALTHY_SLOWDOWN, Meter, ROUND_REQUESTS, SIGNIFICANT, SOME_QUEUE};
use super::units::{InFlight, PerSecond, Seconds, ratio};

/// By priority, the limits before anything has ended. Bulk work gets about a server's worth of threads. The
/// others are bounded only against a flood that would take long to drain.
pub(super) const FIRST_LIMITS: [InFlight; 3] = [InFlight(512.0), InFlight(128.0), InFlight(32.0)];

/// The first requests met no queue. The mean of this many stands for their latency.
const FIRST_SAMPLES: f64 = 4.0;

/// They are also the quickest of their kind, so the factor by which they lower the baselines has bounds. Too low
/// is the safe side: the response test cuts until latency stops following, and then puts it right.
const REVISION: (f64, f64) = (0.1, 0.35);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Start {
    Undecided,
    Healthy,
    /// The baselines hold a queue, and should be multiplied by this.
    Queued(f64),
}

#[derive(Debug, Default)]
pub(super) struct Learning {
    limits: [InFlight; 3],
    successes: f64,
    first_samples: f64,
    first_latency: Seconds,
    /// The throughput when it last grew, and the work in flight then.
    best_throughput: PerSecond,
    in_flight_then: InFlight,
    was_rising: bool,
}

impl Learning {
    pub(super) fn new() -> Self {
        Self { limits: FIRST_LIMITS, ..Self::default() }
    }

    pub(super) fn step(&mut self, meter: &Meter, is_failing: bool) -> Start {
        self.successes += meter.tick.succeeded;
        if self.first_samples < FIRST_SAMPLES && meter.tick.samples > 0.0 {
            self.first_samples += meter.tick.samples;
            self.first_latency.follow(meter.tick.mean_latency(), meter.tick.samples / self.first_samples);
        }
        let round = &meter.round;
        if !meter.round_ended || round.ended == 0.0 {
            return Start::Undecided;
        }
        let (in_flight, throughput) = (round.mean_in_flight(), round.throughput());
        let is_taking_off = throughput > self.best_throughput * SOME_QUEUE.powi(2);
        let is_growing = throughput > self.best_throughput * SOME_QUEUE;
        if is_growing {
            (self.best_throughput, self.in_flight_then) = (throughput, in_flight);
        }
        if self.has_queue(meter, is_failing, is_taking_off) {
            let by_target = meter.target.map_or(1.0, |target| target / meter.baseline() / HEALTHY_SLOWDOWN);
            let by_first = self.first_latency / meter.baseline() / SOME_QUEUE;
            return Start::Queued(by_first.min(by_target).clamp(REVISION.0, REVISION.1));
        }
        if round.limited > 0.0 {
            if !self.was_rising && round.succeeded > 0.0 {
                self.raise_limits(meter);
            }
            return Start::Undecided;
        }
        let is_steady = round.mean_in_flight() < meter.busy(round.work_rate()) * SOME_QUEUE + InFlight(2.0);
        let is_known = round.samples > 0.0 && meter.slowdown(round) < SOME_QUEUE;
        if is_steady && is_known && !is_growing { Start::Healthy } else { Start::Undecided }
    }

    fn has_queue(&mut self, meter: &Meter, is_failing: bool, is_taking_off: bool) -> bool {
        let round = &meter.round;
        // The baselines are the mean of all latencies so far, so a growing queue shows as a slowdown. So does a
        // long tail, but then nearly as many requests end as arrive.
        let rise = meter.slowdown(round) - meter.error(round);
        let is_behind =
            round.admitted + round.refused > SOME_QUEUE * round.ended + SIGNIFICANT * round.ended.sqrt();
        // If only cache hits have ended, their latency says nothing of the rest.
        let is_typical = meter.crowding(round) < meter.slowdown(round) * ROUND_REQUESTS;
        let is_rising = is_behind && is_typical && rise > SOME_QUEUE.powi(2);
        let keeps_rising = std::mem::replace(&mut self.was_rising, is_rising) && is_rising && !is_taking_off;
        let gains_nothing = round.mean_in_flight() > self.in_flight_then * SOME_QUEUE.powi(2);
        let is_queued = keeps_rising || gains_nothing && is_behind && is_typical && rise > SOME_QUEUE;
        let is_crowded = round.mean_in_flight() > meter.slack() * 2.0;
        is_crowded && (is_queued || self.began_quicker(meter))
            || is_failing && round.mean_in_flight() > meter.slack() && rise > 1.0
    }

    /// A closed loop fills its queue at once, and latency is steady from then on. What gives it away is that the
    /// first requests were quicker than any of today's spread would be, or that latency is over the target.
    fn began_quicker(&self, meter: &Meter) -> bool {
        let (round, latency) = (&meter.round, meter.round.mean_latency());
        // The standard deviation of the logarithm, over all classes.
        let spread = ratio(round.latency_squared, round.latency.0 * latency.0).max(1.0).ln().sqrt();
        latency > self.first_latency * (HEALTHY_SLOWDOWN * (SIGNIFICANT * spread).exp())
            || meter.target.is_some_and(|target| latency > target)
    }

    fn raise_limits(&mut self, meter: &Meter) {
        let mut below = InFlight::ZERO;
        for (limit, refused) in self.limits.iter_mut().zip(meter.refused).rev() {
            let is_quick = meter.slowdown(&meter.round) < SOME_QUEUE;
            let doubled = if is_quick { limit.max(meter.in_flight()) } else { *limit } * 2.0;
            *limit = if refused > 0.0 { doubled } else { *limit }.max(below * SOME_QUEUE.powi(2));
            below = *limit;
        }
    }

    pub(super) fn limits(&self, meter: &Meter) -> [InFlight; 3] {
        let by_target = meter.target.map_or(InFlight::ZERO, |target| meter.requests(meter.served) * target);
        let is_quick = meter.slowdown(&meter.round) < SOME_QUEUE.sqrt();
        let proven =
            if is_quick { meter.busy(meter.proven(&meter.round)) * HEALTHY_SLOWDOWN } else { InFlight::ZERO };
        // Until the first round is over, each success makes room for one more.
        let earned = InFlight(if meter.round.ended == 0.0 { self.successes } else { 0.0 });
        self.limits.map(|limit| (limit + earned).max(proven + meter.slack() * 2.0).max(by_target))
    }
}
