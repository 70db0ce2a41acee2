//! One class's count of work in flight, and its own limits: the user's, and the law's when it is limited alone.
//!
//! A class with neither counts its work in each thread's shard, and writes nothing here. Those counts are
//! folded in when a limit is set, and again at each tick, for a thread that raced the setting.

use super::count::{ALONE, AWAITED, PlaceCount, Seen};
use super::shared::{SharedLimit, UNLIMITED};
use crate::admission::fairness::Standing;
use crate::sync::{AtomicI64, AtomicU64, Relaxed};

/// A limit in half a word: zero for none, and otherwise one more than the limit.
fn pack(limit: Option<u32>) -> u64 {
    limit.map_or(0, |limit| limit.saturating_add(1).into())
}

fn unpack(half: u64) -> Option<u32> {
    (half as u32).checked_sub(1)
}

const USERS_HALF: u32 = 0;
const LAWS_HALF: u32 = 32;

#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct OwnLimit {
    /// Both limits, so that one reading says whether there is any.
    limits: AtomicU64,
    count: PlaceCount,
    /// What the shards' counts came to when they were last folded in.
    folded: AtomicI64,
    reserved: AtomicI64,
}

impl OwnLimit {
    pub(crate) fn new(max_in_flight: Option<u32>) -> Self {
        Self { limits: AtomicU64::new(pack(max_in_flight) << USERS_HALF), ..Self::default() }
    }

    #[inline]
    pub(crate) fn is_set(&self) -> bool {
        self.limits.load(Relaxed) != 0
    }

    fn max_in_flight(&self) -> Option<u32> {
        unpack(self.limits.load(Relaxed) >> USERS_HALF)
    }

    pub(super) fn alone(&self) -> Option<u32> {
        unpack(self.limits.load(Relaxed) >> LAWS_HALF)
    }

    pub(super) fn reserved(&self) -> u64 {
        self.reserved.load(Relaxed).max(0) as u64
    }

    pub(super) fn set_max_in_flight(&self, limit: Option<u32>) {
        self.set_half(USERS_HALF, limit);
    }

    /// Moves the class's work out of the shared count, or back in.
    pub(super) fn set_alone(&self, limit: Option<u32>, shared: &SharedLimit) {
        self.set_half(LAWS_HALF, limit);
        let before = self.count.set_flag(ALONE, limit.is_some());
        shared.add_alone(before.places() * (i64::from(limit.is_some()) - i64::from(before.has(ALONE))));
    }

    fn set_half(&self, shift: u32, limit: Option<u32>) {
        let replace = |word: u64| Some(word & !(u64::from(u32::MAX) << shift) | pack(limit) << shift);
        let _ = self.limits.fetch_update(Relaxed, Relaxed, replace);
    }

    /// Brings the count up to date with `unshared`, the sum of the shards' counts.
    pub(super) fn fold(&self, unshared: i64, shared: &SharedLimit) {
        let change = unshared - self.folded.swap(unshared, Relaxed);
        if change != 0 {
            self.add(change, shared);
        }
    }

    /// The lower of the limits, or the user's alone for work that the law may not refuse.
    pub(super) fn limit(&self, is_exempt: bool, standing: Standing) -> i64 {
        let laws =
            self.alone().filter(|_| !is_exempt).map(|limit| standing.around(limit.into(), || UNLIMITED));
        let users = self.max_in_flight().map(|limit| standing.under(limit.into()));
        users.into_iter().chain(laws).min().unwrap_or(UNLIMITED)
    }

    pub(super) fn places(&self) -> i64 {
        self.count.load().places()
    }

    /// Takes up to `most` places. `None` if there is no room.
    pub(super) fn take(&self, most: i64, limit: i64, shared: &SharedLimit) -> Option<i64> {
        let (taken, before) = self.count.add_up_to(most, limit)?;
        Self::tell(shared, before, taken);
        Some(taken)
    }

    /// Returns whether somebody waits for room.
    pub(super) fn add(&self, places: i64, shared: &SharedLimit) -> bool {
        let before = self.count.add(places);
        Self::tell(shared, before, places);
        before.has(AWAITED)
    }

    fn tell(shared: &SharedLimit, before: Seen, places: i64) {
        if before.has(ALONE) {
            shared.add_alone(places);
        }
    }

    /// Returns whether that changed anything.
    pub(crate) fn set_awaited(&self, awaited: bool) -> bool {
        self.count.load().has(AWAITED) != awaited
            && self.count.set_flag(AWAITED, awaited).has(AWAITED) != awaited
    }

    pub(super) fn add_reserved(&self, places: i64) {
        self.reserved.fetch_add(places, Relaxed);
    }
}
