//! How far past the limit a request may go if it cannot wait. A refusal is final, so it takes more evidence than a delay.

use crate::Priority;

/// By priority, multiples of the room: in a calm, and in a flood for a class that is not the flood.
const CALM_TIERS: [f64; 3] = [2.0, 1.4, 1.0];
const FLOOD_TIERS: [f64; 3] = [2.4, 1.7, 1.25];

/// Places that are added in a calm, for the chance queues of a small resource.
const SLACK: f64 = 8.0;

/// A burst that drains with no loss makes room for this many times its size, and at most multiplies the room by the
/// second figure.
const BURST_ROOM: (f64, f64) = (1.6, 4.0);

/// In seconds: while demand is as usual, so much of it may pile up behind a pause, or a resource that has turned slow.
const LONGEST_PAUSE: f64 = 5.0;

#[derive(Debug, Default)]
pub(super) struct Overdraft {
    /// What bursts have earned.
    room: f64,
    /// The height of the burst that is going on, its refusals included, and whether it has turned out to be a flood.
    height: f64,
    refused: f64,
    is_spoiled: bool,
}

impl Overdraft {
    /// Takes a tick. `limit` is that of a calm.
    pub(super) fn observe(
        &mut self,
        in_flight: f64,
        refused: f64,
        limit: f64,
        is_shedding: bool,
        is_losing: bool,
    ) {
        self.refused += refused;
        if in_flight > limit / 2.0 || refused > 0.0 || is_shedding {
            self.height =
                self.height.max(in_flight.max(self.base(limit) * f64::from(refused > 0.0)) + self.refused);
            self.is_spoiled |= is_shedding;
        } else {
            let earned = (BURST_ROOM.0 * self.height).min(BURST_ROOM.1 * self.base(limit));
            *self = Self {
                room: if self.is_spoiled { self.room } else { self.room.max(earned) },
                ..Self::default()
            };
        }
        if is_losing {
            (self.room, self.is_spoiled) = (self.room.min(in_flight / BURST_ROOM.0), true);
        }
    }

    fn base(&self, limit: f64) -> f64 {
        (limit + SLACK).max(self.room)
    }

    /// `usual_arrivals` are those of a second, or zero if demand has risen.
    pub(super) fn in_calm(&self, priority: Priority, limit: f64, usual_arrivals: f64) -> f64 {
        let for_pause = if self.is_spoiled { 0.0 } else { usual_arrivals * LONGEST_PAUSE };
        (self.base(limit) * CALM_TIERS[priority.index()]).max(for_pause)
    }

    pub(super) fn in_flood(priority: Priority, limit: f64) -> f64 {
        let tier = FLOOD_TIERS[priority.index()];
        limit * tier + (tier - 1.0) * SLACK / 2.0
    }
}
