//! A count of places in flight, and two flags, in one word.
//!
//! The write that moves the count also reads the flags. So either a waiter's second try sees the room that
//! an ending permit made, or that permit sees the waiter's flag.

use crate::sync::{AcqRel, Acquire, AtomicI64};

/// Somebody waits for room under this count.
pub(super) const AWAITED: i64 = 1;

/// A class's count is left out of the engine's shared limit.
pub(super) const ALONE: i64 = 2;

const ONE: i64 = 4;

/// One reading of the word.
#[derive(Clone, Copy, Debug)]
pub(super) struct Seen(i64);

impl Seen {
    #[inline]
    pub(super) fn places(self) -> i64 {
        self.0 >> ONE.ilog2()
    }

    #[inline]
    pub(super) fn has(self, flag: i64) -> bool {
        self.0 & flag != 0
    }
}

/// Each call that writes gives the word as it was before.
#[derive(Debug, Default)]
pub(super) struct PlaceCount(AtomicI64);

impl PlaceCount {
    #[inline]
    pub(super) fn load(&self) -> Seen {
        Seen(self.0.load(Acquire))
    }

    #[inline]
    pub(super) fn add(&self, places: i64) -> Seen {
        Seen(self.0.fetch_add(places * ONE, AcqRel))
    }

    /// Adds as many as fit under `limit`, up to `most`, and gives their number too. `None` if none fits.
    #[inline(always)]
    pub(super) fn add_up_to(&self, most: i64, limit: i64) -> Option<(i64, Seen)> {
        let fitting = |word: i64| (limit - Seen(word).places()).min(most);
        let next = |word: i64| (Seen(word).places() < limit).then(|| word + fitting(word) * ONE);
        self.0.fetch_update(AcqRel, Acquire, next).ok().map(|word| (fitting(word), Seen(word)))
    }

    pub(super) fn set_flag(&self, flag: i64, raised: bool) -> Seen {
        Seen(if raised { self.0.fetch_or(flag, AcqRel) } else { self.0.fetch_and(!flag, AcqRel) })
    }
}
