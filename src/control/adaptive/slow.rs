//! The window of a slow class.
//!
//! Whether it shares the others' resource shows in their latency, as quick requests are the best gauge of a queue.
//! So its window grows as they are served, and it starts nothing while they are squeezed. If it shares, each place that
//! it gives up is one more for them. If they gain nothing, it is excused.

use super::tally::follow;

/// The places that each of the others' requests adds: after a squeeze that it has relieved, and at most.
const GROWTH: (f64, f64) = (0.039, 0.63);

/// A test gives up this many times the others' places and the second figure more, and at most the third share of its own.
const DEPTH: (f64, f64, f64) = (1.4, 7.3, 0.6);

/// What the others did in a tick.
#[derive(Clone, Copy, Debug)]
pub(super) struct Others {
    /// Whether they wait or are slow, and whether they are very slow.
    pub(super) is_squeezed: bool,
    pub(super) is_slow: bool,
    /// Their places that are worked on, and their requests that were served.
    pub(super) busy: f64,
    pub(super) served: f64,
}

#[derive(Debug, Default)]
pub(super) struct SlowWindow {
    places: f64,
    growth: f64,
    /// Its places and the others' when a test began, and their requests since it reached its depth.
    test: Option<(f64, f64, f64)>,
    /// The places that it has held of late, and the most that the others have since it was excused.
    usual: f64,
    best: f64,
    /// Its own latencies since it was set apart, since it had any in flight, and since it was excused.
    age: f64,
    idle: f64,
    excused: f64,
}

impl SlowWindow {
    pub(super) fn new(in_flight: f64) -> Self {
        Self { places: in_flight + 1.0, growth: GROWTH.1, ..Self::default() }
    }

    pub(super) fn is_curbed(&self) -> bool {
        self.growth < GROWTH.1 || self.test.is_some()
    }

    /// Takes a tick that lasted `latencies` of the class, and ended with `held` places. It `wants` more if any limit
    /// has held it. Gives its limit.
    pub(super) fn step(&mut self, held: f64, wants: bool, latencies: f64, others: Others) -> f64 {
        let (Others { busy, served, .. }, is_bound) = (others, wants || held + 1.0 > self.places);
        self.idle = if held > 0.0 { 0.0 } else { self.idle + latencies };
        [self.excused, self.age] = [self.excused, self.age].map(|before| before + latencies);
        self.best = self.best.max(busy);
        follow(&mut self.usual, held, latencies, 0.62);
        let has_pushed = busy < 0.7 * self.best && held > 1.1 * self.usual;
        let is_suspect = has_pushed || self.is_curbed() || others.is_slow && is_bound && self.excused > 0.44;
        if !(others.is_squeezed && is_suspect) {
            // It is too early for a test, but it gains no room meanwhile.
            let served = served * f64::from(!(others.is_squeezed && others.is_slow && self.age < 0.44));
            // Relief that came before it had shrunk was none of its doing.
            let is_cleared = self.test.take().is_some() && !self.is_curbed();
            let places = if is_cleared { held + 11.0 } else { self.places };
            let rounds = served / (busy + 0.2);
            let rise = if is_bound { (0.9 * latencies).min(0.02 * rounds) } else { 0.2 * rounds };
            self.growth = (self.growth * (1.0 + rise)).min(GROWTH.1);
            let steps = if self.is_curbed() { served.min(4.8 * latencies * (held + 3.5)) } else { served };
            self.places = (places + steps * self.growth).min(held + 1.5 + self.growth * (held + 16.0));
            return self.places;
        }
        let (own, theirs, witnesses) = self.test.get_or_insert((held, busy, 0.0));
        let depth = (DEPTH.0 * self.best + DEPTH.1).min(DEPTH.2 * *own).max(3.4 * (busy - *theirs));
        // It is not shut out for good.
        let least = (*own - depth - 1.0).max(f64::from(self.idle > 3.2));
        self.places = (self.places - 0.06 * served).min(held - 1.0).max(least);
        self.growth = if *own - held >= (0.03 * *own).max(1.0) { GROWTH.0 } else { self.growth };
        *witnesses = f64::from(*own - held > depth) * (*witnesses + served);
        if *witnesses > 60.0 + 4.0 * busy {
            (self.test, self.best, self.growth, self.excused) = (None, busy, GROWTH.1, 0.0);
        }
        self.places
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its places beside a lasting squeeze, in which the others work on `busy` places for those that it holds.
    fn places_beside(busy: impl Fn(f64) -> f64) -> f64 {
        let (mut window, mut held) = (SlowWindow::new(100.0), 100.0_f64);
        let calm = Others { is_squeezed: false, is_slow: false, busy: 20.0, served: 1.0 };
        window.step(held, false, 0.01, calm);
        for _ in 0..200 {
            let others = Others { is_squeezed: true, is_slow: false, busy: busy(held), served: 5.0 };
            held = window.step(held, true, 0.01, others).floor().clamp(held - 1.0, 100.0);
        }
        held
    }

    #[test]
    fn it_gives_up_places_only_while_the_others_gain_them() {
        assert!(places_beside(|held| 110.0 - held) < 5.0);
        assert_eq!(places_beside(|_| 10.0), 100.0);
    }
}
