//! The drain probe, after BBR's: now and then the work that is being shed anyway is held below capacity, so
//! that the queue empties and the true baselines show.
//!
//! One replica cannot drain a queue that many share. So probes start on multiples of a power of two seconds by
//! the system clock, where those of replicas coincide without a message.

use super::meter::{HEALTHY_SLOWDOWN, Meter, ROUND_REQUESTS, SIGNIFICANT, SOME_QUEUE};
use super::response::is_steady;
use super::tally::Tally;
use super::units::{InFlight, Seconds, WorkRate, gain, ratio};

/// The share of the capacity that a probe leaves: below the knee even if the baselines are a third too high.
pub(super) const DEPTH: f64 = 0.7;

/// A probe lasts this many latencies at least: one to drain, one to settle and two to measure.
const LATENCIES: f64 = 4.0;

/// It lasts this long at least, as the clocks of replicas differ.
const SHORTEST: Seconds = Seconds(0.25);

/// Probes take one part in this many of the time: 1 % of the goodput, or 7 % while the baselines are in doubt.
const PERIOD: f64 = 32.0;
const PERIOD_IN_DOUBT: f64 = 4.0;

/// Baselines are in doubt from this relative error on, and never taken to be surer than the second.
pub(super) const DOUBTFUL: f64 = 0.25;
const SUREST: f64 = 0.08;

/// Latency or load has moved if it fell to this share.
const MOVED: f64 = 0.8;

#[derive(Debug, Default)]
pub(super) struct DrainProbes {
    running: Option<Probe>,
    last_ended: Seconds,
    /// The rounds between probes, to compare with.
    loaded: Tally,
    /// Probes that found latency well over the baselines. One alone may be chance, or missed by other replicas.
    slow: Tally,
    /// The slowdown that the last probe showed to be a queue.
    explained: f64,
    /// The highest capacity since then. Baselines that are too low would make it shrink.
    best_capacity: WorkRate,
}

#[derive(Clone, Copy, Debug)]
struct Probe {
    ends_at: Seconds,
    /// Whether other replicas have reason to probe now too. If not, a high latency proves nothing.
    is_shared: bool,
    /// A bound on all work. Holding back only the backlogged may leave too much in flight to learn anything.
    ceiling: Option<InFlight>,
    /// The requests from before it that have yet to end, and the time to wait after them.
    to_flush: f64,
    to_settle: Seconds,
    timed_out: f64,
    seen: Tally,
}

impl DrainProbes {
    pub(super) fn new(best_capacity: WorkRate) -> Self {
        Self { best_capacity, ..Self::default() }
    }

    pub(super) fn is_running(&self) -> bool {
        self.running.is_some()
    }

    pub(super) fn ceiling(&self) -> Option<InFlight> {
        self.running?.ceiling
    }

    /// Takes a tick between probes, and starts one if it is due.
    pub(super) fn wait(&mut self, meter: &Meter, time_of_day: Seconds, capacity: WorkRate) {
        if meter.round_ended {
            self.loaded.fade((1.0 - meter.round.samples / meter.enough() / 2.0).max(0.0));
            self.loaded.extend(&meter.round);
        }
        let for_samples = Seconds(ratio(
            meter.enough().min(2.0 * ROUND_REQUESTS * meter.variance.max(0.4)),
            meter.recent.throughput().0,
        ));
        let wanted = (meter.latency * LATENCIES)
            .max(meter.settling_time() * SIGNIFICANT)
            .max(for_samples.min(meter.patience()));
        let length = Seconds(wanted.max(SHORTEST).0.log2().ceil().exp2());
        self.best_capacity = self.best_capacity.max(capacity);
        // Replicas see the same latency, so they come to doubt together.
        let is_unexplained = meter.slowdown(&self.loaded)
            > self.explained.max(HEALTHY_SLOWDOWN) * SOME_QUEUE.powi(2)
            || meter.busy(capacity) + InFlight(1.0) < meter.busy(self.best_capacity) * 0.5
                && meter.slowdown(&self.loaded) > SOME_QUEUE;
        let in_doubt = meter.uncertainty >= DOUBTFUL || is_unexplained;
        let phase = Seconds(time_of_day.0 % (length.0 * if in_doubt { PERIOD_IN_DOUBT } else { PERIOD }));
        if phase < meter.tick.length * 1.01 && Seconds((time_of_day - self.last_ended).0.abs()) > length {
            self.running = Some(Probe {
                ends_at: time_of_day - phase + length,
                is_shared: is_unexplained
                    || meter.is_cold()
                    || time_of_day.0 % (length.0 * PERIOD) < length.0,
                ceiling: is_unexplained.then(|| (self.loaded.mean_in_flight() * 0.5).max(InFlight(1.0))),
                to_flush: meter.in_flight().0,
                to_settle: meter
                    .baseline()
                    .min(meter.latency)
                    .max(meter.settling_time() * DEPTH - meter.latency),
                timed_out: 0.0,
                seen: Tally::default(),
            });
        }
    }

    /// Takes a tick of a probe. When that is over, it corrects the baselines.
    pub(super) fn measure(&mut self, meter: &mut Meter, time_of_day: Seconds) {
        let (Some(probe), tick) = (&mut self.running, &meter.tick) else { return };
        probe.timed_out += tick.timed_out;
        if probe.to_flush > 0.0 {
            probe.to_flush -= tick.ended;
        } else if probe.to_settle > Seconds::ZERO {
            probe.to_settle = probe.to_settle - tick.length;
        } else {
            probe.seen.extend(tick);
        }
        let (probe, left) = (*probe, probe.ends_at - time_of_day);
        let is_losing = probe.timed_out > LATENCIES + probe.seen.ended * DOUBTFUL;
        // A system clock that is set back must not prolong it.
        if left <= Seconds::ZERO || left > meter.patience() * PERIOD || is_losing {
            (self.running, self.last_ended) = (None, time_of_day);
            meter.restart_round();
            if !is_losing && probe.seen.samples >= LATENCIES && probe.seen.shadow_admitted == 0.0 {
                self.correct(
                    meter,
                    &probe.seen,
                    probe.is_shared && probe.seen.length > meter.settling_time() * DEPTH,
                );
            }
        }
    }

    /// Weighs the probe against the baselines by their errors, as a Kalman filter does.
    fn correct(&mut self, meter: &mut Meter, probe: &Tally, is_shared: bool) {
        let earlier = std::mem::take(&mut self.slow);
        let mut seen = *probe;
        seen.extend(&earlier);
        let error = meter.error(&seen).max((seen.variance() / seen.samples).sqrt());
        let (crowding, bound) = (meter.crowding(&seen), SOME_QUEUE + error);
        // The work in flight is read only once a tick, so it may temper what latency says, but not go further.
        let slowdown =
            meter.slowdown(&seen).min((crowding * bound).max(1.0)).max((crowding / bound).min(1.0)).max(1e-3);
        let is_slow = is_shared
            && slowdown > SOME_QUEUE.powi(2)
            && meter.slowdown(probe) * (1.0 + meter.error(probe)) > meter.slowdown(&self.loaded) * MOVED;
        if is_slow && (earlier.samples == 0.0 || seen.samples < meter.enough() / 2.0) {
            self.slow = seen;
            return;
        }
        let is_unmoved = is_shared
            && seen.mean_in_flight() < (self.loaded.mean_in_flight() * MOVED).max(InFlight(1.0))
            && meter.slowdown(&seen) > meter.slowdown(&self.loaded) * MOVED
            && is_steady(meter, &seen);
        if meter.slowdown(&seen) * (1.0 + error) < meter.slowdown(&self.loaded) * MOVED {
            (self.explained, self.best_capacity) = (meter.slowdown(&self.loaded), WorkRate::ZERO);
        }
        if slowdown > 1.0 && !is_unmoved {
            meter.uncertainty *= DEPTH;
        } else if slowdown.ln().abs() > SIGNIFICANT * error + SOME_QUEUE.ln() || is_slow {
            meter.rebase(slowdown);
            (meter.uncertainty, self.best_capacity) = (DOUBTFUL * SOME_QUEUE, WorkRate::ZERO);
        } else {
            let prior = meter.uncertainty.max(SUREST).powi(2);
            let weight = gain(prior, error.powi(2));
            meter.rebase(slowdown.powf(weight));
            meter.uncertainty = (prior * (1.0 - weight).min(0.5)).sqrt();
        }
    }
}
