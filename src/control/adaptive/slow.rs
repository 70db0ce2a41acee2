//! A class whose requests stay in flight far longer than the others': long polls, calls to a dependency that hangs,
//! slow jobs, or a fight over one lock. It is set apart, with a pool of its own.
//!
//! Whether it shares the others' resource shows in their latency, as quick requests are the best gauge of a queue.
//! So its window grows while they are served as usual, and shrinks when they are squeezed.

use super::tally::{Tally, ratio};

/// A class is slow when its requests take this many of the others' baselines longer than theirs do, and this many
/// times as long. It comes back at half of both.
const CONTRAST: (f64, f64) = (10.0, 3.0);

/// It must also have this many in flight, or it would be in nobody's way.
const LEAST_IN_FLIGHT: f64 = 3.0;

/// A squeeze cuts the window to this share of the work in flight, and in all to the second share.
const CUT: (f64, f64) = (0.9, 0.6);

/// The window grows by this share in each of the others' latencies. After a cut it starts at the second figure,
/// and doubles in the third, in those latencies.
const GROWTH: (f64, f64, f64) = (0.08, 0.001, 24.0);

/// The recent sums of the classes that one is compared with.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Others {
    tally: Tally,
    /// Their demand, each weighted by its cost once more.
    demand_by_cost: f64,
}

/// A request's mean time in flight, by Little's law.
pub(super) fn stay(recent: &Tally) -> f64 {
    recent.area / (recent.ended() + 1.0)
}

impl Others {
    /// A class of which nothing ends is no gauge.
    pub(super) fn add(&mut self, recent: &Tally, cost: f64, times: f64) {
        if recent.served > 0.5 || recent.in_flight() < LEAST_IN_FLIGHT {
            self.tally.add(recent, times);
            self.demand_by_cost += times * recent.demand * cost;
        }
    }

    /// `pace` is the baseline of their pool. `None` if there are no others to go by.
    pub(super) fn finds_slow(&self, recent: &Tally, pace: f64, is_apart: bool) -> Option<bool> {
        let pace = if pace > 0.0 { pace } else { self.tally.pace() };
        // The mean by time, or one class of cache hits would make all the rest look slow.
        let baseline = pace * ratio(self.demand_by_cost, self.tally.demand);
        let latency =
            baseline * ratio(self.tally.area, pace * (self.tally.work + baseline / pace.max(1e-12))).max(1.0);
        let share = if is_apart { 0.5 } else { 1.0 };
        let is_slow =
            stay(recent) > (latency + share * CONTRAST.0 * baseline).max(share * CONTRAST.1 * latency);
        (self.tally.asked > LEAST_IN_FLIGHT && baseline > 0.0)
            .then_some(is_slow && recent.in_flight() >= share * LEAST_IN_FLIGHT)
    }
}

#[derive(Debug)]
pub(super) struct SlowWindow {
    places: f64,
    /// The least that this squeeze may leave, and the others' latencies since the last one.
    floor: Option<f64>,
    calm_for: f64,
}

impl SlowWindow {
    pub(super) fn new(in_flight: f64) -> Self {
        Self { places: in_flight + LEAST_IN_FLIGHT, floor: None, calm_for: f64::INFINITY }
    }

    /// Takes a tick that lasted `latencies` of the others, in which `served` of them ended.
    pub(super) fn step(&mut self, in_flight: f64, is_squeezed: bool, latencies: f64, served: f64) -> f64 {
        if is_squeezed {
            let floor = *self.floor.get_or_insert(CUT.1 * in_flight);
            (self.places, self.calm_for) = (self.places.min((CUT.0 * in_flight).max(floor)), 0.0);
        } else {
            (self.floor, self.calm_for) = (None, self.calm_for + latencies);
            let growth = (GROWTH.1 * (self.calm_for / GROWTH.2).exp2()).min(GROWTH.0);
            let more = growth * (latencies.min(1.0) * (in_flight + 10.0) + 6.0 * served);
            self.places = (self.places + more).min(
                self.places
                    .max(1.25 * in_flight + more + 2.0 * LEAST_IN_FLIGHT)
                    .min(2.0 * in_flight + more + 10.0),
            );
        }
        self.places.max(1.0)
    }
}
