//! Tells a burst from a flood. As in CoDel, a queue that drains by itself is a good queue.

use super::tally::Tally;

/// Arrivals outrun a flat throughput beyond chance at this many standard deviations.
const DEVIATIONS: f64 = 2.5;

/// A queue that neither grows nor drains stands after this many latencies.
const STANDING: f64 = 12.0;

/// Shedding ends after this many latencies in which the limit has held nothing.
const CALM: f64 = 8.0;

#[derive(Debug, Default)]
pub(super) struct Flood {
    is_shedding: bool,
    /// The rounds since the queue began, and those of them since its throughput last grew.
    queued: Tally,
    flat: Tally,
    best: f64,
    calm_for: f64,
}

impl Flood {
    pub(super) fn is_shedding(&self) -> bool {
        self.is_shedding
    }

    /// Work a second since the queue began.
    pub(super) fn throughput(&self) -> f64 {
        self.queued.throughput()
    }

    /// Takes a round. Returns whether it shows a flood where none was known.
    pub(super) fn judge(&mut self, round: &Tally, is_piled: bool, is_losing: bool, span: f64) -> bool {
        if !is_piled && !is_losing || self.is_shedding {
            (self.queued, self.flat, self.best) = Default::default();
            return false;
        }
        self.queued.add(round, 1.0);
        if round.throughput() > 1.25 * self.best {
            (self.flat, self.best) = (Tally::default(), round.throughput());
        } else {
            self.flat.add(round, 1.0);
        }
        let excess = self.flat.asked - self.flat.ended();
        let is_behind = self.flat.length > span && excess > DEVIATIONS * self.flat.asked.sqrt();
        let stands = self.flat.length > STANDING * span && excess > -0.1 * self.flat.asked;
        is_losing || is_behind || stands
    }

    pub(super) fn set_shedding(&mut self, is_shedding: bool) {
        *self = Self { is_shedding, ..Self::default() };
    }

    /// Takes a tick. Rounds may be long in coming once the flood is over.
    pub(super) fn cool(&mut self, length: f64, is_held: bool, span: f64) {
        self.calm_for = if is_held { 0.0 } else { self.calm_for + length };
        self.is_shedding &= self.calm_for < (CALM * span).max(0.1);
    }
}
