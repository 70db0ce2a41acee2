//! One class's count of work in flight, and its own limits: the user's, and the law's when it is limited alone.
//!
//! A class with neither counts its work in each thread's shard, and writes nothing here. Those counts are
//! folded in when a limit is set, and again at each tick, for a thread that raced the setting.

use super::count::{PlaceCount, UNLIMITED, Urgency};
use crate::admission::shard::Full;
use crate::sync::{AtomicI64, AtomicU64, Relaxed};

#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct OwnLimit {
    /// The user's limit, and the law's in the upper half. Their bits are inverted, so that zero says there is neither.
    limits: AtomicU64,
    pub(crate) count: PlaceCount,
    /// What the shards' counts came to when they were last folded in.
    folded: AtomicI64,
    pub(crate) reserved: AtomicI64,
}

fn shift(whose: Full) -> u32 {
    if whose == Full::Alone { u32::BITS } else { 0 }
}

impl OwnLimit {
    pub(crate) fn new(max_in_flight: Option<u32>) -> Self {
        Self { limits: AtomicU64::new((!max_in_flight.unwrap_or(u32::MAX)).into()), ..Self::default() }
    }

    #[inline]
    pub(crate) fn is_set(&self) -> bool {
        self.limits.load(Relaxed) != 0
    }

    pub(crate) fn get(&self, whose: Full) -> Option<u32> {
        Some(!(self.limits.load(Relaxed) >> shift(whose)) as u32).filter(|&limit| limit < u32::MAX)
    }

    pub(crate) fn set(&self, whose: Full, limit: Option<u32>) {
        let [mask, half] = [u32::MAX, !limit.unwrap_or(u32::MAX)].map(|bits| u64::from(bits) << shift(whose));
        let _ = self.limits.fetch_update(Relaxed, Relaxed, |word| Some(word & !mask | half));
    }

    /// The lower of the limits, or the user's alone for work that the law may not refuse.
    pub(crate) fn limit(&self, is_exempt: bool) -> i64 {
        let laws = self.get(Full::Alone).filter(|_| !is_exempt);
        self.get(Full::MaxInFlight).into_iter().chain(laws).min().map_or(UNLIMITED, i64::from)
    }

    /// Whose limit is the lower.
    pub(crate) fn full(&self) -> Full {
        if self.limit(false) < self.limit(true) { Full::Alone } else { Full::MaxInFlight }
    }

    /// Brings the count up to date with `unshared`, the sum of the shards' counts.
    pub(crate) fn fold(&self, unshared: i64) {
        self.count.add(unshared - self.folded.swap(unshared, Relaxed));
    }

    /// The count, less what the shards have added to it.
    pub(crate) fn unfolded(&self) -> i64 {
        self.count.load().places() - self.folded.load(Relaxed)
    }

    /// Returns whether that changed anything.
    pub(crate) fn set_awaited(&self, awaited: bool) -> bool {
        self.count.set_urgency(if awaited { Urgency::HIGHEST } else { Urgency::NOBODY })
    }
}
