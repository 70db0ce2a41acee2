//! What a class allows at one moment, going by its settings, overrides, learned rate and guard limit.

use super::bucket::Pace;
use super::guard::UNLIMITED;
use super::lease::LEASE_TIME;
use super::state::ClassState;
use crate::clock::{NANOS_PER_SECOND, Nanos};
use crate::sync::Relaxed;
use crate::{Reason, Rejected};

#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub(super) now: Nanos,
    pub(super) rate: f64,
    pub(super) burst: u32,
    pub(super) pace: Pace,
    /// The most work in flight that the class may join.
    pub(super) limit: i64,
}

impl Terms {
    #[inline]
    pub(super) fn largest_lease(&self) -> u32 {
        (self.rate * (LEASE_TIME as f64 / NANOS_PER_SECOND)) as u32
    }
}

impl ClassState {
    /// Applies the tick's increase and reads what holds now, or says why nothing of this cost can pass.
    #[inline(always)]
    pub(super) fn terms(&self, now: Nanos, cost: u32) -> Result<Terms, Rejected> {
        self.refill(now);
        if self.closed.load(Relaxed) {
            return Err(Rejected::indefinitely(Reason::Closed));
        }
        if self.never_fits(cost) {
            return Err(Rejected::indefinitely(Reason::CostTooLarge));
        }
        let held_until = self.held_until.load(Relaxed);
        if now < held_until {
            return Err(Rejected::after(Reason::Paused, held_until - now));
        }
        let (rate, limit) = match self.pinned(now) {
            Some(rate) if rate > 0.0 => (rate, UNLIMITED),
            Some(_) => return Err(self.paused(now)),
            None if self.live.is_fixed() => (self.learned_rate(), UNLIMITED),
            None => {
                (self.learned_rate(), self.gate.guard.limit(self.live.priority(), self.greedy.load(Relaxed)))
            }
        };
        let burst = self.burst_at(rate);
        let burst = if cost > burst { self.stretch_burst(now, rate, cost) } else { burst };
        Ok(Terms { now, rate, burst, pace: Pace::new(rate, burst), limit })
    }

    #[inline]
    pub(super) fn never_fits(&self, cost: u32) -> bool {
        self.live.burst().is_some_and(|burst| cost > burst)
    }

    #[cold]
    fn paused(&self, now: Nanos) -> Rejected {
        match self.pinned_until.load(Relaxed) {
            Nanos::MAX => Rejected::indefinitely(Reason::Paused),
            until => Rejected::after(Reason::Paused, until.saturating_sub(now)),
        }
    }

    /// How many more requests the guard would let in.
    pub(super) fn room(&self, terms: &Terms) -> u32 {
        (terms.limit - self.gate.guard.in_flight()).clamp(0, u32::MAX.into()) as u32
    }
}
