//! The shared signal as classes see it: one word that says whether rates may grow in this tick.

use crate::sync::{Acquire, AtomicWord, Release};

/// Names a tick. It wraps, and is only compared for equality.
pub(crate) type Stamp = u16;

/// What a rate does when its class is first asked in a tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Growth {
    Hold,
    /// It gains its increase.
    Add,
    /// It goes straight to its ceiling, unless it guards a standing line.
    Release,
}

/// Where the congestion thread publishes each tick's [`Growth`], with its stamp.
#[derive(Debug)]
pub(crate) struct GrowthWord(AtomicWord);

impl GrowthWord {
    pub(crate) fn new() -> Self {
        Self(AtomicWord::new(0))
    }

    #[inline]
    pub(crate) fn load(&self) -> (Stamp, Growth) {
        let word = self.0.load(Acquire);
        let growth = match word >> Stamp::BITS {
            0 => Growth::Hold,
            1 => Growth::Add,
            _ => Growth::Release,
        };
        (word as Stamp, growth)
    }

    /// Also publishes what the tick has left in each class.
    pub(crate) fn publish(&self, stamp: Stamp, growth: Growth) {
        self.0.store(u64::from(stamp) | (growth as u64) << Stamp::BITS, Release);
    }
}
