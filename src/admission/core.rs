//! A class with its engine's gate: a grant is started or released, and work ends. Freed places are handed on.

use std::ops::Deref;
use std::sync::Arc;

use super::ask::Grant;
use super::gate::{Desk, Gate, Wakeups};
use super::places::Awaited;
use super::shard::{Count, Local, Sample};
use super::state::ClassState;
use super::work::Work;
use crate::Outcome;
use crate::sync::{Acquire, Counted, Relaxed, fence};
use crate::time::Reading;

#[derive(Debug)]
#[repr(C, align(64))]
struct Parts {
    state: ClassState,
    gate: Arc<Gate<ClassCore>>,
}

/// A counted reference to a class.
#[derive(Clone, Debug)]
pub(crate) struct ClassCore(Counted<Parts>);

impl Deref for ClassCore {
    type Target = ClassState;

    #[inline]
    fn deref(&self) -> &ClassState {
        &self.0.state
    }
}

impl ClassCore {
    pub(crate) fn new(state: ClassState, gate: Arc<Gate<Self>>) -> Self {
        Self(Counted::new(Parts { state, gate }))
    }

    pub(super) fn gate(&self) -> &Gate<Self> {
        &self.0.gate
    }

    /// Takes the gate's lock. A `reading` from a little before spares one of the clock.
    pub(super) fn desk(&self, reading: Option<Reading>) -> Desk<'_, Self> {
        self.gate().open(&self.shared, reading)
    }

    /// Starts one request of a grant that has a place left.
    pub(super) fn start(&self, grant: &mut Grant, cost: u32) -> Work {
        let (local, time) = (self.local_or_new(), &self.shared.time);
        if grant.places <= grant.shadow_admitted {
            self.count(local, Count::WouldReject, 1);
        } else {
            grant.paid = grant.paid.saturating_sub(cost);
        }
        grant.places -= 1;
        if grant.is_reserved {
            self.add_reserved(-1);
        }
        let reading = grant.taken_at.filter(|_| !grant.is_reserved).unwrap_or_else(|| time.read());
        // The congestion thread may have stopped watching a class whose grant lay unused.
        self.refill(time.at(reading));
        self.count_admission(local, cost);
        local.inspect(|local| local.shard.sampler.observe(1, reading));
        Work::timed(reading, 1, grant.lane)
    }

    /// Takes back what was granted and never started.
    pub(super) fn release(&self, grant: Grant) {
        if grant.is_reserved {
            self.add_reserved(-i64::from(grant.places));
        }
        self.vacate(grant.lane);
        let awaited = self.free_places(grant.places.into());
        if grant.paid > 0 {
            self.refund(grant.paid, self.shared.time.now());
            self.announce_change();
        }
        self.hand_on(awaited, grant.places, None);
    }

    /// Ends started work. Only the case of an untimed request is compiled into the caller. `local` is the
    /// calling thread's, if the caller has it at hand.
    #[inline(always)]
    pub(super) fn complete(&self, work: Work, outcome: Outcome, local: Option<Local<'_>>) {
        match local {
            Some(local) if work.is_plain() && !self.own_limit.is_set() && local.shard.places.keep() => {
                local.class.add_unshared(-1);
                self.count(Some(local), Count::Ended(outcome), 1);
            }
            local => self.complete_in_full(work, outcome, local),
        }
    }

    #[inline(never)]
    fn complete_in_full(&self, work: Work, outcome: Outcome, local: Option<Local<'_>>) {
        let local = local.or_else(|| self.local_or_new());
        let reading = self.record(&work, outcome, local);
        if work.is_aside() {
            self.shared.limit.work.aside.fetch_sub(1, Relaxed);
            self.count(local, Count::AsideEnded, 1);
        }
        self.count(local, Count::Ended(outcome), 1);
        let unshared = local.filter(|_| !self.own_limit.is_set());
        self.hand_on(
            unshared.map_or_else(|| self.free_places(1), |local| self.free_unshared(local)),
            1,
            reading,
        );
        // After the hand-off, so that of two keys that would hold none, the other goes first.
        self.vacate(work.lane());
    }

    /// Takes the latency of timed work, and gives the clock's reading.
    #[inline(always)]
    pub(super) fn record(&self, work: &Work, outcome: Outcome, local: Option<Local<'_>>) -> Option<Reading> {
        let reading = (work.weight() > 0).then(|| self.shared.time.read())?;
        // A clock that stepped back measured nothing.
        let nanos = reading.since(work.started)?.get().min(i64::MAX as u64) as i64 as f32;
        self.shared
            .shards
            .record(local, Sample { nanos, slot: self.shards.slot, weight: work.weight(), outcome });
        Some(reading)
    }

    /// Takes work out of the law's limit, and stops its clock.
    pub(super) fn set_aside(&self, work: &mut Work) {
        if !work.is_aside() {
            work.set_aside();
            self.count(None, Count::Aside, 1);
            self.shared.limit.work.aside.fetch_add(1, Relaxed);
            self.hand_on(Awaited { own: false, shared: self.shared.limit.give_back(0) }, 0, None);
        }
    }

    /// Takes the gate's lock only if somebody waits for the `places` that were freed.
    #[inline(always)]
    pub(super) fn hand_on(&self, awaited: Awaited, places: u32, reading: Option<Reading>) {
        if awaited.shared || awaited.own {
            self.gate().hand_on(self, places, awaited.own, reading);
        }
    }

    /// Makes a change take hold at once, for callers and waiters alike.
    pub(crate) fn announce_change(&self) -> Wakeups {
        self.revoke_leases();
        let mut desk = self.desk(None);
        desk.serve(Some(self.identity.slot));
        desk.wakeups
    }

    /// Refuses all work from now on, and releases every waiter.
    pub(crate) fn close(&self) -> Wakeups {
        self.controls.closed.store(true, Relaxed);
        let mut wakeups = self.announce_change();
        wakeups.extend(self.controls.take_watchers());
        wakeups
    }

    /// Whether this is the class's only reference: no handle or permit of it is left.
    pub(crate) fn is_only_reference(&self) -> bool {
        let is_only = Counted::strong_count(&self.0) == 1;
        // Pairs with the release in the last handle's drop, so that its final counts are seen.
        fence(Acquire);
        is_only
    }
}
