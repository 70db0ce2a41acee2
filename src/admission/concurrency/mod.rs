//! The concurrency limit: the only code that moves a count of work in flight.
//!
//! A request needs a place under the engine's [`SharedLimit`] and under its class's [`OwnLimit`]. A [`Place`]
//! or [`Places`] is the proof. Only this module can make one, and only here can it be handed back.

mod count;
mod limits;
mod own;
mod shared;

use self::count::Ceiling;
pub(super) use self::count::Urgency;
pub(super) use self::limits::{Access, Tier};
pub(crate) use self::limits::{Limits, PriorityLimits};
pub(super) use self::own::OwnLimit;
pub(crate) use self::shared::ALL_OPEN;
pub(super) use self::shared::SharedLimit;
use self::shared::UNLIMITED;
use super::fairness::Standing;
use super::shard::{ClassShard, ClassShards, Full, Local, Shards};

/// The place of one request that has started.
#[derive(Debug)]
#[must_use]
pub(super) struct Place(());

/// Places that are granted, and have not started.
#[derive(Debug, Default)]
#[must_use]
pub(super) struct Places {
    count: u32,
    /// Whether they are held ahead of the work, and so not yet reported as in flight.
    reserved: bool,
}

impl Places {
    pub(super) fn len(&self) -> u32 {
        self.count
    }

    pub(super) fn is_reserved(&self) -> bool {
        self.reserved
    }
}

impl From<Place> for Places {
    #[inline]
    fn from(_: Place) -> Self {
        Self { count: 1, reserved: false }
    }
}

/// Whose waiters a release has made room for.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Awaited {
    pub(super) own: bool,
    pub(super) shared: bool,
}

/// The limits of one class.
#[derive(Clone, Copy)]
pub(super) struct ConcurrencyLimit<'a> {
    shared: &'a SharedLimit,
    own: &'a OwnLimit,
    shards: &'a Shards,
    class_shards: &'a ClassShards,
    standing: Standing,
}

impl<'a> ConcurrencyLimit<'a> {
    #[inline]
    pub(super) fn new(
        shared: &'a SharedLimit,
        own: &'a OwnLimit,
        shards: &'a Shards,
        class_shards: &'a ClassShards,
    ) -> Self {
        Self { shared, own, shards, class_shards, standing: Standing::NEUTRAL }
    }

    /// The limits as they are for a key.
    #[inline]
    pub(super) fn for_key(self, standing: Standing) -> Self {
        Self { standing, ..self }
    }

    #[inline]
    pub(super) fn has_own_limit(self) -> bool {
        self.own.is_set()
    }

    /// The limit that the law has given the class alone, if it has.
    pub(super) fn alone(self) -> Option<u32> {
        self.own.alone()
    }

    pub(super) fn reserved(self) -> u64 {
        self.own.reserved()
    }

    /// A place that was lent to the thread, for a class with no limit of its own. It writes nothing shared.
    #[inline(always)]
    pub(super) fn take_lent(local: Local<'_>) -> Option<Place> {
        local.places().fill().then(|| {
            local.class().add_unshared(1);
            Place(())
        })
    }

    /// Keeps a place on the thread if it may, with no shared write.
    #[inline(always)]
    pub(super) fn keep_lent(self, place: Place, local: Local<'_>) -> Result<(), Place> {
        if self.own.is_set() || !local.places().keep() {
            return Err(place);
        }
        local.class().add_unshared(-1);
        Ok(())
    }

    /// Lets a busy thread admit its next requests through [`take_lent`](Self::take_lent).
    #[inline]
    pub(super) fn lend(self, local: Local<'_>) {
        let batch = local.sampler().gap();
        if batch > 1 {
            self.shared.lend(local.places(), batch, self.shards);
        }
    }

    /// How many places a request of this tier could have now. A refusal writes nothing shared.
    #[inline]
    pub(super) fn room(self, tier: Tier, wanted: u32) -> Result<u32, Full> {
        let own_room = if self.own.is_set() { self.own_limit(tier) - self.own.places() } else { UNLIMITED };
        if own_room <= 0 {
            return Err(self.own_full());
        }
        match self.shared.room(self.shared_ceiling(tier)?, wanted.max(1).into(), self.shards) {
            ..=0 => Err(self.shared_full(tier)),
            room => Ok(room.min(own_room).min(u32::MAX.into()) as u32),
        }
    }

    fn own_limit(self, tier: Tier) -> i64 {
        self.standing.under(self.own.limit(tier.access == Access::Exempt))
    }

    fn own_full(self) -> Full {
        if self.own.limit(false) < self.own.limit(true) { Full::Alone } else { Full::MaxInFlight }
    }

    fn shared_full(self, tier: Tier) -> Full {
        if self.shared.is_at_stated(tier.priority, self.standing) { Full::Stated } else { Full::Shared }
    }

    #[inline]
    fn shared_ceiling(self, tier: Tier) -> Result<Ceiling, Full> {
        if self.shared.is_open(tier) { Ok(self.shared.ceiling(tier, self.standing)) } else { Err(Full::Shut) }
    }

    /// Takes a place for one request. Racing callers never pass a limit.
    #[inline]
    pub(super) fn try_acquire(self, tier: Tier, local: Option<Local<'_>>) -> Result<Place, Full> {
        let Some(local) = local.filter(|_| !self.own.is_set()) else {
            return self.take_from_both(1, tier).map(|_| Place(()));
        };
        self.try_acquire_unshared(tier, local)
    }

    /// For a class that has no limit of its own.
    #[inline(always)]
    pub(super) fn try_acquire_unshared(self, tier: Tier, local: Local<'_>) -> Result<Place, Full> {
        if !self.shared.is_open(tier) {
            return Err(Full::Shut);
        }
        if let Some(place) = Self::take_lent(local) {
            return Ok(place);
        }
        self.shared
            .take(1, self.shared.ceiling(tier, self.standing), self.shards)
            .ok_or_else(|| self.shared_full(tier))?;
        local.class().add_unshared(1);
        Ok(Place(()))
    }

    /// Takes as many places as there are, up to `most`, ahead of the work.
    pub(super) fn try_reserve(self, most: u32, tier: Tier) -> Result<Places, Full> {
        let count = self.take_from_both(most, tier)?;
        self.add_reserved(count.into());
        Ok(Places { count, reserved: true })
    }

    fn take_from_both(self, most: u32, tier: Tier) -> Result<u32, Full> {
        let shared = self
            .shared
            .take(most.into(), self.shared_ceiling(tier)?, self.shards)
            .ok_or_else(|| self.shared_full(tier))?;
        let own = self.own.take(shared, self.own_limit(tier));
        let surplus = shared - own.unwrap_or(0);
        if surplus > 0 {
            // The caller may hold the queue's lock. A waiter that missed these places gets them at the next end.
            self.shared.give_back(surplus);
        }
        own.map(|places| places as u32).ok_or_else(|| self.own_full())
    }

    /// Adds `count` places past every limit, for shadow mode.
    pub(super) fn force(self, places: &mut Places, count: u32, reserved: bool) {
        self.shared.take(count.into(), Ceiling::for_anyone(UNLIMITED), self.shards);
        self.own.add(count.into());
        if reserved {
            self.add_reserved(count.into());
        }
        *places = Places { count: places.count + count, reserved };
    }

    /// Takes one place out of a grant, for work that starts now.
    #[inline]
    pub(super) fn start(self, places: &mut Places) -> Option<Place> {
        places.count = places.count.checked_sub(1)?;
        if places.reserved {
            self.add_reserved(-1);
        }
        Some(Place(()))
    }

    #[inline(always)]
    pub(super) fn release(self, place: Place, local: Option<Local<'_>>) -> Awaited {
        let Some(local) = local.filter(|_| !self.own.is_set()) else {
            return self.release_unused(place.into());
        };
        self.release_unshared(place, local)
    }

    /// For a place that the class's own count has not heard of.
    #[inline(always)]
    pub(super) fn release_unshared(self, _: Place, local: Local<'_>) -> Awaited {
        local.class().add_unshared(-1);
        Awaited { own: false, shared: !local.places().keep() && self.shared.give_back(1) }
    }

    #[inline(never)]
    pub(super) fn release_unused(self, places: Places) -> Awaited {
        let count = i64::from(places.count);
        if places.reserved {
            self.add_reserved(-count);
        }
        Awaited { own: self.own.add(-count), shared: self.shared.give_back(count) }
    }

    fn add_reserved(self, places: i64) {
        self.own.add_reserved(places);
        self.shared.add_reserved(places);
    }

    pub(super) fn set_max_in_flight(self, limit: Option<u32>) {
        // First, so that no request meets the limit with the count still at zero.
        self.fold();
        self.own.set_max_in_flight(limit);
    }

    pub(super) fn set_alone(self, limit: Option<u32>) {
        self.fold();
        self.own.set_alone(limit);
    }

    /// The places that the class holds. It reads every thread's shard.
    pub(super) fn held(self) -> u32 {
        (self.own.unfolded() + self.unshared()).clamp(0, u32::MAX.into()) as u32
    }

    fn unshared(self) -> i64 {
        self.class_shards.iter().map(ClassShard::unshared).sum()
    }

    /// Makes the class's own count exact, if a limit depends on it.
    pub(super) fn fold_if_limited(self) {
        if self.own.is_set() {
            self.fold();
        }
    }

    fn fold(self) {
        self.own.fold(self.unshared());
    }
}
