//! What the law knows of one class: what its requests cost beside the others', and what it has lately done.

use super::tally::{Tally, follow, ratio};
use crate::Outcome;
use crate::control::window::{ClassWindow, Sample};

/// A class's cost is known after this many samples, and stands on the second figure at most.
const KNOWN_SAMPLES: f64 = 25.0;
const COST_SAMPLES: f64 = 200.0;

/// A deadline ends the slowest requests, so an overload is a timeout only from this share of the slowest recent
/// success on.
const NEAR_SLOWEST: f64 = 0.9;

/// A success that took this many baselines, and a second, is a watch or a long poll among quick requests.
const LONG_LIVED: f64 = 200.0;

#[derive(Debug, Default)]
pub(super) struct Costs {
    /// Its requests' weight as work, and the samples behind that.
    cost: f64,
    samples: f64,
    /// The latency of the slowest of the last hundred requests or so, and the logarithm of a typical one.
    slowest: f64,
    typical: f64,
    /// Since its cost was last learned.
    served: f64,
    took: f64,
    tick: Tally,
    in_flight: f64,
    /// A moving sum of its ticks.
    recent: Tally,
}

impl Costs {
    pub(super) fn is_known(&self) -> bool {
        self.samples >= KNOWN_SAMPLES
    }

    /// `usual` is the cost of the average request, for a class that has none yet.
    pub(super) fn cost(&self, usual: f64) -> f64 {
        if self.samples > 0.0 { self.cost } else { usual }
    }

    pub(super) fn recent(&self) -> &Tally {
        &self.recent
    }

    /// `baseline` is that of one unit of work, or zero. Returns what the sample adds to the tick.
    pub(super) fn observe(&mut self, sample: &Sample, usual: f64, baseline: f64) -> Tally {
        // A clock too coarse for the work must not give a baseline of zero.
        let (latency, weight, cost) = (sample.seconds.max(1e-9), sample.weight, self.cost(usual));
        let (time, expected) = (latency * weight, cost * baseline);
        let lost = Tally { lost: weight, lost_time: time, ..Tally::default() };
        let is_long_lived =
            expected > 0.0 && latency > 1.0_f64.max(LONG_LIVED * expected.max(self.typical.exp()));
        let tally = match sample.outcome {
            Outcome::Success | Outcome::Cancelled if is_long_lived && self.samples > 0.0 => Tally::default(),
            Outcome::Success => {
                self.slowest = self.slowest.max(latency);
                (self.served, self.took) = (self.served + weight, self.took + time);
                let squares = time * latency / cost;
                Tally { served: weight, took: time, work: weight * cost, squares, ..Tally::default() }
            }
            Outcome::Cancelled if latency > expected => lost,
            Outcome::Overload
                if latency > (NEAR_SLOWEST * self.slowest).max(1.5 * expected).max(0.01)
                    && self.slowest > 0.0 =>
            {
                lost
            }
            _ => Tally { idle_time: time, ..Tally::default() },
        };
        if tally.served > 0.0 || is_long_lived {
            follow(
                &mut self.typical,
                latency.ln(),
                1.0,
                if self.samples > 0.0 { KNOWN_SAMPLES } else { 0.0 },
            );
        }
        self.slowest *= 0.99;
        self.tick.add(&tally, 1.0);
        tally
    }

    /// Ends a tick. `held` is how often its limit was in the way, and `memory` how long `recent` remembers.
    pub(super) fn close(
        &mut self,
        class: &ClassWindow,
        held: f64,
        usual: f64,
        (length, gap): (f64, f64),
        memory: f64,
    ) -> Tally {
        let (traffic, in_flight) = (&class.traffic, (class.in_flight - class.aside).max(0.0));
        let timed = std::mem::take(&mut self.tick);
        // Requests that are far shorter than a tick are seldom in flight at one.
        let by_latency = timed.took + timed.idle_time + timed.lost_time;
        let by_count = length * (std::mem::replace(&mut self.in_flight, in_flight) + in_flight) / 2.0;
        let is_quick =
            by_latency < timed.ended() * length / 2.0 && by_count < 2.0 * by_latency + 2.0 * length;
        let tally = Tally {
            asked: traffic.asked(),
            demand: traffic.asked() * self.cost(usual),
            refused: traffic.refused + traffic.abandoned,
            held,
            waived: traffic.waived,
            area: if is_quick { by_latency } else { by_count },
            failed: (traffic.overloaded - timed.lost).max(0.0),
            ..timed
        };
        let before = self.recent;
        self.recent = Tally { length: gap, ..tally };
        self.recent.add(&before, (-gap / memory).exp());
        tally
    }

    /// The latency and the work since the last lesson, if its cost is known.
    pub(super) fn known_sums(&self) -> (f64, f64) {
        if self.is_known() { (self.took, self.served * self.cost) } else { (0.0, 0.0) }
    }

    /// Learns how the class compares with others that went at this `pace`.
    pub(super) fn learn(&mut self, pace: f64, usual: f64) {
        let (served, took) = (std::mem::take(&mut self.served), std::mem::take(&mut self.took));
        if served > 0.0 {
            self.cost = self.cost(usual);
            follow(&mut self.cost, ratio(took / served, pace), served, self.samples + 1.0);
            self.samples = (self.samples + served).min(COST_SAMPLES.max(4.0 * served));
        }
    }
}
