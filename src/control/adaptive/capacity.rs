//! The work that a resource can do, measured while it has more than that: by Little's law, what is in flight
//! over the slowdown.

use super::meter::{HEALTHY_SLOWDOWN, Meter, QUEUED, SOME_QUEUE};
use super::units::{InFlight, WorkRate, gain};

/// A slowdown under this shows no queue, so the work done is only a lower bound.
const NO_QUEUE: f64 = 1.15;

/// However few its samples, a round moves the estimate by this share.
const LEAST_GAIN: f64 = 0.07;

/// While most requests time out, the work halves each round, down to this share. Less would be slow to see the end.
const BLACKOUT_FLOOR: f64 = 0.1;

/// A round with losses leaves this share of the queue, down to the second. A round without gives the third back.
const MARGIN_CUT: f64 = 0.7;
const LEAST_MARGIN: f64 = 0.25;
const MARGIN_RECOVERY: f64 = 0.01;

#[derive(Debug)]
pub(super) struct Capacity {
    pub(super) work: WorkRate,
    /// What is left of the queue that the limits allow.
    pub(super) margin: f64,
    rounds: f64,
    /// Whether the work is only a lower bound, which grows quickly until a queue shows.
    pub(super) is_searching: bool,
    /// What the work was before most requests began to time out.
    before_blackout: Option<WorkRate>,
}

impl Capacity {
    pub(super) fn new(work: WorkRate) -> Self {
        Self { work, margin: 1.0, rounds: 0.0, is_searching: false, before_blackout: None }
    }

    pub(super) fn at_least(work: WorkRate) -> Self {
        Self { is_searching: true, ..Self::new(work) }
    }

    /// Takes the round that has just ended. `met` is the limit that refused work in it.
    pub(super) fn follow(&mut self, meter: &Meter, met: Option<InFlight>, peak: WorkRate, usual_errors: f64) {
        let round = &meter.round;
        if round.timed_out > round.succeeded && round.lost_over(0.5) {
            let before = *self.before_blackout.get_or_insert(self.work.max(peak * 0.5));
            self.work = (self.work * 0.5).max(before * BLACKOUT_FLOOR);
            return;
        } else if round.samples == 0.0 {
            return;
        }
        let slowdown = meter.slowdown(round).max(meter.crowding(round).min(meter.crowding(&meter.recent)));
        if slowdown < QUEUED && round.timed_out == 0.0 {
            self.work = self.work.max(self.before_blackout.take().unwrap_or_default());
        }
        let is_losing = round.is_lossy(usual_errors) && slowdown > NO_QUEUE;
        let margin = if is_losing { self.margin * MARGIN_CUT } else { self.margin + MARGIN_RECOVERY };
        self.margin = margin.clamp(LEAST_MARGIN, 1.0);

        // Bursts meet the limit although the mean in flight is far below it.
        let in_flight = round.mean_in_flight().max(met.filter(|_| !is_losing).unwrap_or_default());
        let seen = (meter.rate_for(in_flight) * slowdown.max(1.0).recip()).max(meter.proven(round));
        // A round without a refusal may be chance, as long as the demand is near the limit.
        let is_wanted = met.is_some() || self.work < meter.demand_through(2) * QUEUED;
        self.is_searching &= slowdown < QUEUED && !is_losing && is_wanted;
        if self.is_searching {
            self.work = seen.max(self.work * SOME_QUEUE);
            return;
        }
        self.rounds += 1.0;
        // When a wave ends, long latencies meet little in flight. That is no smaller resource.
        let slowdown = slowdown.min(meter.crowding(round));
        let has_fallen =
            slowdown > HEALTHY_SLOWDOWN * (1.0 + 2.0 * meter.error(round)) && seen * QUEUED < self.work;
        let least = if has_fallen { 0.5 } else { (self.rounds + 1.0).recip().max(LEAST_GAIN) };
        let weight = gain(round.samples, meter.enough() * (1.3 * meter.variance).clamp(0.65, 1.3)).max(least);
        if slowdown > NO_QUEUE || seen > self.work {
            self.work.follow(seen, weight);
        }
    }
}
