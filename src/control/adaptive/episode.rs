//! An episode: the time from when work starts to pile up until it has drained. It says when a pile is more than
//! a burst.

use super::meter::{Meter, SOME_QUEUE};
use super::units::{InFlight, Seconds, WorkRate};

/// A burst arrives at once. Refusals for this many baselines, or ticks, are a flood.
const FLOOD_BASELINES: f64 = 3.0;

/// A burst drains in a few of its own latencies. A queue is checked once in this many, and stands if it has not
/// shrunk. After as many checks it has settled.
const STANDING_LATENCIES: f64 = 4.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Alarm {
    /// This priority and the less important ones have to be shed.
    Overload(usize),
    /// The work in flight has settled at a higher level with no more demand, and all of it is served.
    Slower,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Episode {
    age: Seconds,
    asked: Seconds,
    ended: f64,
    lost: f64,
    pub(super) was_shed: bool,
    /// The most that was in flight or would have been, and the most that one tick added.
    pub(super) height: InFlight,
    pub(super) steepest: InFlight,
    /// By priority, how long the backstop has refused work while throughput did not grow.
    pressed: [Seconds; 3],
    /// The checks for a standing queue: how many, when the last was, and about the least in flight at any.
    checks: f64,
    checked_at: Seconds,
    lowest: Option<InFlight>,
}

impl Episode {
    pub(super) fn observe(&mut self, meter: &Meter, first_shed: usize, is_growing: bool) {
        let tick = &meter.tick;
        for (pressed, limited) in self.pressed.iter_mut().zip(meter.limited).take(first_shed) {
            let so_far = if limited > 0.0 { *pressed + tick.length } else { *pressed * SOME_QUEUE.recip() };
            *pressed = if is_growing { Seconds::ZERO } else { so_far };
        }
        self.age += tick.length;
        self.asked += tick.length * meter.demand_through(2).0;
        self.ended += tick.ended;
        self.lost += tick.failed + tick.timed_out;
        self.was_shed |= first_shed < 3;
    }

    pub(super) fn reach(&mut self, height: InFlight, step: InFlight) {
        (self.height, self.steepest) = (self.height.max(height), self.steepest.max(step));
    }

    pub(super) fn demand(&self) -> WorkRate {
        WorkRate(self.asked / self.age)
    }

    pub(super) fn was_lossy(&self, usual_errors: f64) -> bool {
        self.lost > 2.0 + (2.0 * usual_errors + 0.01) * self.ended
    }

    pub(super) fn has_settled(&self) -> bool {
        self.checks >= STANDING_LATENCIES && !self.was_shed
    }

    /// The most important priority that keeps meeting its backstop behind a long queue.
    pub(super) fn flooded(&mut self, meter: &Meter) -> Option<usize> {
        let (round, baseline) = (&meter.round, meter.baseline());
        let healthy = meter.busy(meter.proven(round)) * (meter.tolerance() / SOME_QUEUE.sqrt());
        let is_long = round.mean_in_flight() > healthy + meter.slack() * 0.5;
        // Slow requests hold their places for long, also in a surge that fits.
        let for_tail = baseline * (2.0 * meter.variance.min(2.0 * STANDING_LATENCIES));
        let time = (baseline.max(meter.tick.length) * (FLOOD_BASELINES - 0.1)).max(for_tail);
        let first = self.pressed.iter().position(|&pressed| is_long && pressed > time)?;
        self.pressed = Default::default();
        Some(first)
    }

    /// If a check finds that a queue stands, returns whether it has grown.
    pub(super) fn standing(&mut self, meter: &Meter) -> Option<bool> {
        let period = meter.latency.max(meter.tick.length) * STANDING_LATENCIES;
        if !meter.round_ended || self.age - self.checked_at < period {
            return None;
        }
        let now = meter.round.mean_in_flight();
        (self.checks, self.checked_at) = (self.checks + 1.0, self.age);
        let before = self.lowest.replace(self.lowest.map_or(now, |lowest| lowest.min(now * SOME_QUEUE)))?;
        let is_slow = meter.slowdown(&meter.recent) > meter.queued() + meter.error(&meter.recent);
        (is_slow && now * SOME_QUEUE >= before)
            .then(|| now > before * SOME_QUEUE + InFlight(2.0 * before.0.sqrt()))
    }
}
