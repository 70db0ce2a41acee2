//! Admitting a request: by lease, or by bucket and guard. Nothing here locks, and nothing allocates once a
//! thread is warm.

use super::bucket::Pace;
use super::counters::Count;
use super::guard::SHUT;
use super::lease::Lane;
use super::pacing::PROMISED_BURST;
use super::samples::Timing;
use super::state::ClassState;
use super::terms::Terms;
use crate::clock::Nanos;
use crate::sync::{Acquire, Relaxed};
use crate::{Reason, Rejected};

/// A lease holds at most this fraction of the burst, and of the room under the guard, so that one thread
/// cannot leave the others without.
const LEASE_DIVISOR: u32 = 8;

impl ClassState {
    /// Admits one request, and hands its timing to `permit`.
    ///
    /// Only the spending of an untimed token is compiled into the caller. It makes a permit of its own, which
    /// keeps that one in registers.
    #[inline(always)]
    pub(super) fn admit_one_as<P>(&self, permit: impl FnOnce(Timing) -> P) -> Result<P, Rejected> {
        match self.lanes.mine().filter(|lane| lane.is_current(self.epoch.load(Relaxed))) {
            Some(lane) if lane.spend_untimed() => Ok(permit(Timing { started: 0, weight: 0 })),
            Some(lane) => self.admit_on_lane(lane).map(permit),
            None => self.admit(1).map(permit),
        }
    }

    #[cfg(all(test, tidegate_loom))]
    pub(crate) fn admit_one(&self) -> Result<Timing, Rejected> {
        self.admit_one_as(|timing| timing)
    }

    /// Spends the lease's timed token, repeats a refusal that still holds, or goes to the bucket.
    #[inline(never)]
    fn admit_on_lane(&self, lane: &Lane) -> Result<Timing, Rejected> {
        let reading = self.gate.clock.now();
        if let Some(weight) = lane.spend() {
            return Ok(Timing { started: reading, weight });
        }
        let Some(wait) = lane.refusal_left(reading) else {
            return self.admit_at(reading, Some(lane), 1);
        };
        lane.counters.add_alone(Count::Rejected(Reason::Rate), 1);
        Err(Rejected::after(Reason::Rate, wait))
    }

    #[inline(never)]
    pub(super) fn admit(&self, cost: u32) -> Result<Timing, Rejected> {
        let make_lane = || self.lanes.is_used().then(|| self.lanes.mine_or(Lane::new)).flatten();
        self.admit_at(self.gate.clock.now(), self.lanes.mine().or_else(make_lane), cost)
    }

    #[inline(never)]
    fn admit_at(&self, reading: Nanos, lane: Option<&Lane>, cost: u32) -> Result<Timing, Rejected> {
        match self.decide(reading, lane, cost) {
            Ok(Some(weight)) => return Ok(Timing { started: reading, weight }),
            Ok(None) => {}
            Err(rejected) => {
                self.reject(reading, lane, rejected)?;
                self.gate.guard.add(1);
            }
        }
        Ok(self.start(reading, lane, cost))
    }

    /// Admits on a new lease, and gives the timing's weight, or else takes one request's tokens and its
    /// place in flight.
    #[inline]
    fn decide(&self, reading: Nanos, lane: Option<&Lane>, cost: u32) -> Result<Option<u32>, Rejected> {
        // The epoch is read before the terms, so a lease is never newer than what it was granted on.
        // A cost that never fits leaves the lease alone: there are no terms to give it back on.
        let unspent = lane.filter(|_| !self.never_fits(cost)).map_or(0, |lane| {
            lane.report(&self.gate.guard);
            lane.surrender(self.epoch.load(Acquire))
        });
        let terms = self.terms(self.gate.steady(reading), cost)?;
        if unspent > 0 {
            // A lease from before a cut is worth no more than one at today's rate.
            self.bucket.give_back(terms.now, terms.pace, unspent.min(terms.largest_lease()));
        }
        self.yield_to_waiters(&terms, cost)?;
        let Some(lane) = lane.filter(|_| cost == 1) else {
            return self.enter(&terms, cost).map(|()| None);
        };
        let size = self.lease_size(lane, &terms);
        let decision = if size == 1 {
            self.enter(&terms, 1).map(|()| None)
        } else {
            self.take(&terms, 1, size).map(|tokens| {
                lane.grant(tokens, lane.admitted());
                lane.spend()
            })
        };
        decision.map_err(|rejected| self.remember(rejected, reading, lane, terms.pace, size))
    }

    /// Keeps the thread off an empty bucket until a whole lease has accrued.
    fn remember(&self, rejected: Rejected, reading: Nanos, lane: &Lane, pace: Pace, size: u32) -> Rejected {
        if rejected.reason() != Reason::Rate || self.in_shadow() || self.pinned_until.load(Relaxed) != 0 {
            return rejected;
        }
        let wait = rejected.wait().saturating_add(pace.time_for(f64::from(size - 1)));
        lane.refuse(reading, wait);
        Rejected::after(Reason::Rate, wait)
    }

    #[inline]
    fn lease_size(&self, lane: &Lane, terms: &Terms) -> u32 {
        let by_rate = terms.largest_lease();
        if !self.leases || by_rate < 2 {
            return 1;
        }
        let room = self.room(terms).min(terms.burst);
        lane.next_size(terms.now, by_rate.min(room / LEASE_DIVISOR))
    }

    #[inline]
    pub(super) fn yield_to_waiters(&self, terms: &Terms, cost: u32) -> Result<(), Rejected> {
        match self.waiters() {
            0 => Ok(()),
            ahead => {
                Err(Rejected::after(Reason::Rate, terms.pace.time_for(f64::from(ahead) + f64::from(cost))))
            }
        }
    }

    #[inline(always)]
    pub(super) fn take(&self, terms: &Terms, least: u32, most: u32) -> Result<u32, Rejected> {
        let mut taken = self.bucket.take(terms.now, terms.pace, least, most);
        if taken.is_err() && self.bucket.is_ahead_of(terms.now) {
            taken = self.take_afresh(terms.pace, least, most);
        }
        if least > 1 && taken.is_ok() && self.large_cost.load(Relaxed) == least {
            self.large_cost.store(0, Relaxed);
        }
        taken.map_err(|wait| Rejected::after(Reason::Rate, wait))
    }

    /// For a thread that was paused after it read the clock, and finds that others have spent past its time.
    #[cold]
    fn take_afresh(&self, pace: Pace, least: u32, most: u32) -> Result<u32, Nanos> {
        self.bucket.take(self.gate.now(), pace, least, most)
    }

    /// Refuses early, and without a write, what the guard would refuse.
    #[inline]
    pub(super) fn check_guard(&self, terms: &Terms) -> Result<(), Rejected> {
        let hopeless = self.gate.guard.in_flight() >= terms.limit && self.live.promised_rate.get() == 0.0;
        if hopeless { Err(self.guard_refusal(terms)) } else { Ok(()) }
    }

    fn guard_refusal(&self, terms: &Terms) -> Rejected {
        let reason = if terms.limit == SHUT { Reason::Sensor } else { Reason::InFlight };
        Rejected::after(reason, self.gate.guard.retry_after())
    }

    /// Takes one request's tokens and its place in flight, or neither.
    #[inline(always)]
    pub(super) fn enter(&self, terms: &Terms, cost: u32) -> Result<(), Rejected> {
        // Under contention, reading the guard before writing it costs as much as the write.
        if cost != 1 || self.gate.guard.is_crowded() {
            self.check_guard(terms)?;
        }
        self.take(terms, cost, cost).map_err(|by_rate| self.check_guard(terms).err().unwrap_or(by_rate))?;
        if !self.gate.guard.enter(terms.limit) {
            self.pass_shut_guard(terms, cost)?;
            self.gate.guard.add(1);
        }
        Ok(())
    }

    /// Lets a request that has its tokens past the guard if the user's floor covers it.
    #[cold]
    pub(super) fn pass_shut_guard(&self, terms: &Terms, cost: u32) -> Result<(), Rejected> {
        let promised = self.live.promised_rate.get();
        let pace = Pace::new(promised, self.burst_at(promised).max(PROMISED_BURST).max(cost));
        if promised > 0.0 && self.promised.take(terms.now, pace, cost, cost).is_ok() {
            return Ok(());
        }
        self.bucket.give_back(terms.now, terms.pace, cost);
        Err(self.guard_refusal(terms))
    }
}
