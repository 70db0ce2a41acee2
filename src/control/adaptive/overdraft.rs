//! How far past the limit a request may go if it cannot wait. A refusal is final, so it takes more evidence than a delay.

use super::tally::Tally;

/// By priority, multiples of the room: in a calm, and in a flood for a class that is not the flood.
const TIERS: ([f64; 3], [f64; 3]) = ([3.0, 1.5, 1.0], [2.4, 1.7, 1.25]);

/// In a calm the room is this many times the limit, and some places more for the chance queues of a small resource.
const ROOM: (f64, f64) = (1.06, 7.6);

/// A burst that drains with no loss makes room for this many times its size, and at most multiplies the room by the
/// second figure.
const BURST_ROOM: (f64, f64) = (1.28, 4.0);

#[derive(Debug, Default)]
pub(super) struct Overdraft {
    /// The highest burst that has drained.
    pub(super) burst: f64,
    /// The height of the one that is going on, its refusals, and whether it has turned out to be a flood.
    height: f64,
    refused: f64,
    pub(super) is_spoiled: bool,
    /// The room, as far as losses have shown it. That is forgotten in some minutes.
    most: Option<f64>,
}

impl Overdraft {
    fn room(&self, limit: f64) -> f64 {
        (ROOM.0 * limit + ROOM.1).max(BURST_ROOM.0 * self.burst).min(self.most.unwrap_or(f64::INFINITY))
    }

    pub(super) fn observe(&mut self, tick: &Tally, limit: f64, is_shedding: bool) {
        self.refused += tick.refused.min(tick.held);
        let (room, unserved) = (self.room(limit), if is_shedding { 0.0 } else { self.refused });
        // A burst of quick requests may be over by the tick.
        let overdrawn = (limit + tick.held).min(room) * f64::from(tick.waiters == 0.0 && tick.held > 0.0);
        self.most = self.most.map(|most| most * (1.0 + tick.length / 120.0));
        if tick.moving > limit / 2.7 || tick.held > 0.0 || is_shedding {
            self.height = self.height.max(tick.moving.max(overdrawn) + unserved);
            self.is_spoiled |= is_shedding && self.refused > 3.0 * room;
        } else {
            let height = self.height.min(BURST_ROOM.1 / BURST_ROOM.0 * room) * f64::from(!self.is_spoiled);
            *self = Self { burst: self.burst.max(height), most: self.most, ..Self::default() };
        }
    }

    /// Requests were lost with this many in flight.
    pub(super) fn lose(&mut self, in_flight: f64) {
        self.most = Some(0.3 * in_flight).filter(|_| !self.is_spoiled).or(self.most);
        (self.burst, self.is_spoiled) = (self.burst.min(0.5 * in_flight / BURST_ROOM.0), true);
    }

    pub(super) fn in_calm(&self, rank: usize, limit: f64) -> f64 {
        self.room(limit) * TIERS.0[rank]
    }

    pub(super) fn in_flood(rank: usize, limit: f64) -> f64 {
        limit * TIERS.1[rank] + (TIERS.1[rank] - 1.0) * 4.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_that_drains_makes_room_and_one_that_loses_requests_does_not() {
        let room_after = |is_lost| {
            let mut overdraft = Overdraft::default();
            overdraft.observe(&Tally { moving: 50.0, ..Tally::default() }, 10.0, false);
            if is_lost {
                overdraft.lose(50.0);
            }
            overdraft.observe(&Tally::default(), 10.0, false);
            overdraft.in_calm(2, 10.0)
        };
        assert_eq!([room_after(false), room_after(true)], [64.0, 15.0]);
    }
}
