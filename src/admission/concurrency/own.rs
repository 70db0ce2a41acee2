//! One class's count of work in flight, and its own limits: the user's, and the law's when it is limited alone.
//!
//! A class with neither counts its work in each thread's shard, and writes nothing here. Those counts are
//! folded in when a limit is set, and again at each tick, for a thread that raced the setting.

use super::count::{Ceiling, PlaceCount, Urgency};
use super::shared::UNLIMITED;
use crate::sync::{AtomicI64, AtomicU64, Relaxed};

/// Each limit has half a word, and is zero when there is none.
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
        Self { limits: AtomicU64::new(max_in_flight.unwrap_or(0).into()), ..Self::default() }
    }

    #[inline]
    pub(crate) fn is_set(&self) -> bool {
        self.limits.load(Relaxed) != 0
    }

    fn half(&self, shift: u32) -> Option<u32> {
        Some((self.limits.load(Relaxed) >> shift) as u32).filter(|&limit| limit > 0)
    }

    fn set_half(&self, shift: u32, limit: Option<u32>) {
        let half = u64::from(limit.unwrap_or(0)) << shift;
        let replace = |word: u64| Some(word & !(u64::from(u32::MAX) << shift) | half);
        let _ = self.limits.fetch_update(Relaxed, Relaxed, replace);
    }

    pub(super) fn alone(&self) -> Option<u32> {
        self.half(LAWS_HALF)
    }

    pub(super) fn set_max_in_flight(&self, limit: Option<u32>) {
        self.set_half(USERS_HALF, limit);
    }

    pub(super) fn set_alone(&self, limit: Option<u32>) {
        self.set_half(LAWS_HALF, limit);
    }

    pub(super) fn reserved(&self) -> u64 {
        self.reserved.load(Relaxed).max(0) as u64
    }

    /// Brings the count up to date with `unshared`, the sum of the shards' counts.
    pub(super) fn fold(&self, unshared: i64) {
        self.count.add(unshared - self.folded.swap(unshared, Relaxed));
    }

    /// The lower of the limits, or the user's alone for work that the law may not refuse.
    pub(super) fn limit(&self, is_exempt: bool) -> i64 {
        let laws = self.alone().filter(|_| !is_exempt);
        self.half(USERS_HALF).into_iter().chain(laws).min().map_or(UNLIMITED, i64::from)
    }

    pub(super) fn places(&self) -> i64 {
        self.count.load().places()
    }

    /// The count, less what the shards have added to it.
    pub(super) fn unfolded(&self) -> i64 {
        self.places() - self.folded.load(Relaxed)
    }

    /// Takes up to `most` places. `None` if there is no room.
    pub(super) fn take(&self, most: i64, limit: i64) -> Option<i64> {
        self.count.add_up_to(most, Ceiling::for_anyone(limit)).map(|(taken, _)| taken)
    }

    /// Returns whether somebody waits for room.
    pub(super) fn add(&self, places: i64) -> bool {
        self.count.add(places).is_awaited()
    }

    /// Returns whether that changed anything.
    pub(crate) fn set_awaited(&self, awaited: bool) -> bool {
        self.count.set_urgency(if awaited { Urgency::HIGHEST } else { Urgency::NOBODY })
    }

    pub(super) fn add_reserved(&self, places: i64) {
        self.reserved.fetch_add(places, Relaxed);
    }
}
