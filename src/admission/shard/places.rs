//! Places in flight that the engine's count has lent to one thread.
//!
//! The count already includes them, so the thread fills and frees them with no shared write, and no limit
//! is passed. Any thread may recall the ones that stand empty.

use crate::sync::{Acquire, AtomicI64, Relaxed, Release};

#[derive(Debug, Default)]
pub(crate) struct LentPlaces {
    /// What the thread has filled, less what it has freed. Only that thread writes it. It may fall below
    /// zero, as a permit may end on another thread than it began on.
    filled: AtomicI64,
    /// What the engine's count includes on this thread's behalf. It moves by exactly what the count does.
    lent: AtomicI64,
    /// The most places that the thread may keep empty. Zero once they are recalled.
    most_spare: AtomicI64,
}

impl LentPlaces {
    #[inline]
    pub(crate) fn spare(&self) -> i64 {
        self.lent.load(Relaxed) - self.filled.load(Relaxed)
    }

    #[inline]
    pub(crate) fn fill(&self) -> bool {
        let filled = self.filled.load(Relaxed);
        let has_spare = filled < self.lent.load(Relaxed);
        if has_spare {
            self.filled.store(filled + 1, Release);
        }
        has_spare
    }

    /// Keeps the place of a request that has ended, unless the thread has enough. A recall that races this may
    /// miss the place, and then the next tick's finds it.
    #[inline]
    pub(crate) fn keep(&self) -> bool {
        let filled = self.filled.load(Relaxed);
        let is_wanted = self.lent.load(Relaxed) - filled < self.most_spare.load(Relaxed);
        if is_wanted {
            self.filled.store(filled - 1, Release);
        }
        is_wanted
    }

    /// Returns whether the thread had no loan before.
    pub(crate) fn accept(&self, places: i64, most_spare: i64) -> bool {
        self.lent.fetch_add(places, Relaxed);
        self.most_spare.swap(most_spare, Release) == 0
    }

    /// Returns whether the thread had a loan.
    pub(crate) fn end_loan(&self) -> bool {
        self.most_spare.load(Relaxed) != 0 && self.most_spare.swap(0, Acquire) != 0
    }

    /// Takes the empty places away, and says how many. The number is negative if the thread filled one
    /// just as it was last recalled.
    pub(crate) fn take_spare(&self) -> i64 {
        let mut taken = 0;
        loop {
            let (lent, filled) = (self.lent.load(Relaxed), self.filled.load(Acquire));
            if lent == filled {
                return taken;
            }
            if self.lent.compare_exchange(lent, filled, Relaxed, Relaxed).is_ok() {
                taken += lent - filled;
            }
        }
    }
}
