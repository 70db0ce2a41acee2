//! Taking and freeing a class's places. A request needs one under the engine's limit and one under its class's own.

use super::concurrency::{Access, Ceiling, Tier, UNLIMITED};
use super::shard::{Full, Local};
use super::state::ClassState;
use crate::sync::Relaxed;

/// Whose waiters a release has made room for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Awaited {
    pub(super) own: bool,
    pub(super) shared: bool,
}

impl ClassState {
    /// How many places a request of this tier could have now. A refusal writes nothing shared.
    #[inline]
    pub(super) fn room(&self, tier: Tier, wanted: u32) -> Result<u32, Full> {
        let own = &self.own_limit;
        let own_room =
            if own.is_set() { self.own_ceiling(tier) - own.count.load().places() } else { UNLIMITED };
        if own_room <= 0 {
            return Err(own.full());
        }
        let room = self.shared.limit.room(tier, wanted.max(1).into())?;
        Ok(room.min(own_room).min(u32::MAX.into()) as u32)
    }

    fn own_ceiling(&self, tier: Tier) -> i64 {
        tier.standing.under(self.own_limit.limit(tier.access == Access::Exempt))
    }

    /// Takes as many places as there are, up to `most`. Racing callers never pass a limit.
    pub(super) fn take_places(&self, most: u32, tier: Tier, local: Option<Local<'_>>) -> Result<u32, Full> {
        if let Some(local) = local.filter(|_| most == 1 && !self.own_limit.is_set()) {
            return self.take_unshared(tier, local).map(|()| 1);
        }
        let shared = self.shared.limit.take(most.into(), tier)?;
        let own = self.own_limit.count.add_up_to(shared, Ceiling::for_anyone(self.own_ceiling(tier)));
        let surplus = shared - own.map_or(0, |(taken, _)| taken);
        if surplus > 0 {
            // The caller may hold the queue's lock. A waiter that missed these gets them at the next end or tick.
            self.shared.limit.give_back(surplus);
        }
        own.map(|(taken, _)| taken as u32).ok_or_else(|| self.own_limit.full())
    }

    /// Takes one place for a class that has no limit of its own, and whose own count does not hear of it.
    #[inline(always)]
    pub(super) fn take_unshared(&self, tier: Tier, local: Local<'_>) -> Result<(), Full> {
        if !(self.shared.limit.is_open(tier) && local.shard.places.fill()) {
            self.shared.limit.take(1, tier)?;
        }
        local.class.add_unshared(1);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn free_unshared(&self, local: Local<'_>) -> Awaited {
        local.class.add_unshared(-1);
        Awaited { own: false, shared: !local.shard.places.keep() && self.shared.limit.give_back(1) }
    }

    /// A negative number takes places past every limit, as shadow mode does.
    pub(super) fn free_places(&self, places: i64) -> Awaited {
        Awaited {
            own: self.own_limit.count.add(-places).is_awaited(),
            shared: self.shared.limit.give_back(places),
        }
    }

    /// Notes places that are held ahead of the work, and so not reported as in flight.
    pub(super) fn add_reserved(&self, places: i64) {
        self.own_limit.reserved.fetch_add(places, Relaxed);
        self.shared.limit.work.reserved.fetch_add(places, Relaxed);
    }

    /// The places that the class holds. It reads every thread's shard.
    pub(super) fn places_held(&self) -> u32 {
        (self.own_limit.unfolded() + self.shards.unshared()).clamp(0, u32::MAX.into()) as u32
    }

    /// Sets the user's or the law's limit for this class. The threads' counts are folded in first, so that no request
    /// meets the limit with the count still at zero, and again for those that raced it.
    pub(super) fn set_own_limit(&self, whose: Full, limit: Option<u32>) {
        self.own_limit.fold(self.shards.unshared());
        self.own_limit.set(whose, limit);
        self.revoke_leases();
        self.own_limit.fold(self.shards.unshared());
    }
}
