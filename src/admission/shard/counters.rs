//! What a class has done. Counts only grow, so a reader that subtracts its last reading loses nothing
//! and counts nothing twice.

use std::ops::{Index, Range};

use crate::sync::{Acquire, AtomicU64, Relaxed, Release};
use crate::{Outcome, Reason};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Count {
    Admitted,
    Ended(Outcome),
    /// The tokens that admitted requests cost beyond one each.
    ExtraTokens,
    /// Admitted only because of shadow mode.
    WouldReject,
    Rejected(Reason),
    /// The rejections that came from each concurrency limit.
    BySharedLimit,
    ByAloneLimit,
    ByMaxInFlight,
    /// Outcomes that showed after their permits had ended. Only the law hears of them.
    LateOverloads,
    LateSuccesses,
    RetractedSuccesses,
    Waited,
    WaitMicros,
    WouldWait,
}

/// The counts that can move with every request come first. Each thread has its own of these.
const FREQUENT: usize = 11;
const RARE: usize = 15;
const ENDS: Range<usize> = 1..5;

impl Count {
    #[inline]
    fn index(self) -> usize {
        match self {
            Count::Admitted => 0,
            Count::Ended(outcome) => ENDS.start + outcome as usize,
            Count::ExtraTokens => 5,
            Count::WouldReject => 6,
            Count::Rejected(Reason::Rate) => 7,
            Count::Rejected(Reason::InFlight) => 8,
            Count::BySharedLimit => 9,
            Count::Rejected(Reason::Fairness) => 10,
            Count::Rejected(Reason::Paused) => 11,
            Count::Rejected(Reason::Closed) => 12,
            Count::Rejected(Reason::CostTooLarge) => 13,
            Count::Rejected(Reason::QueueFull) => 14,
            Count::Rejected(Reason::Timeout) => 15,
            Count::ByAloneLimit => 16,
            Count::LateOverloads => 17,
            Count::LateSuccesses => 18,
            Count::RetractedSuccesses => 19,
            Count::ByMaxInFlight => 20,
            Count::Rejected(Reason::Sensor) => 21,
            Count::Rejected(Reason::Deadline) => 22,
            Count::Waited => 23,
            Count::WaitMicros => 24,
            Count::WouldWait => 25,
        }
    }
}

/// The frequent counts of one thread.
#[derive(Debug, Default)]
pub(crate) struct ThreadCounters([AtomicU64; FREQUENT]);

impl ThreadCounters {
    /// Needs no locked instruction, as only the calling thread writes. Is `false` for a rare count.
    #[inline]
    pub(crate) fn add(&self, count: Count, amount: u64) -> bool {
        let Some(word) = self.0.get(count.index()) else { return false };
        word.store(word.load(Relaxed).wrapping_add(amount), Release);
        true
    }

    pub(super) fn clear(&self) {
        self.0.iter().for_each(|word| word.store(0, Relaxed));
    }
}

/// The counts that any thread may write: the rare ones, and all those of threads with no shard.
#[derive(Debug, Default)]
pub(crate) struct SharedCounters {
    rare: [AtomicU64; RARE],
    frequent: OnceBox<ThreadCounters>,
}

/// Loom cannot see a `OnceLock` publish its value, so there it starts full.
#[derive(Debug)]
struct OnceBox<T>(std::sync::OnceLock<Box<T>>);

impl<T: Default> Default for OnceBox<T> {
    fn default() -> Self {
        Self(if cfg!(tidegate_loom) { Box::<T>::default().into() } else { std::sync::OnceLock::new() })
    }
}

impl SharedCounters {
    pub(crate) fn add(&self, count: Count, amount: u64) {
        let word = match count.index().checked_sub(FREQUENT) {
            Some(index) => &self.rare[index],
            None => &self.frequent.0.get_or_init(Box::default).0[count.index()],
        };
        word.fetch_add(amount, Release);
    }

    /// Adds these and the `threads`' counters up. Every end is read before any admission, so that no
    /// reading shows more ended than admitted.
    pub(crate) fn sum<'a, I: Iterator<Item = &'a ThreadCounters>>(
        &'a self,
        threads: impl Fn() -> I,
    ) -> Counts {
        let mut sums = [0_u64; FREQUENT + RARE];
        for part in [ENDS.start..FREQUENT, 0..ENDS.start] {
            for set in threads().chain(self.frequent.0.get().map(|set| &**set)) {
                part.clone().for_each(|at| sums[at] = sums[at].wrapping_add(set.0[at].load(Acquire)));
            }
        }
        sums[FREQUENT..].iter_mut().zip(&self.rare).for_each(|(sum, word)| *sum = word.load(Acquire));
        Counts(sums)
    }
}

/// One reading of a class's counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counts([u64; FREQUENT + RARE]);

impl Counts {
    pub(crate) fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(count, more)| *count = count.wrapping_add(more));
    }

    pub(crate) fn ended(&self) -> u64 {
        self.0[ENDS].iter().sum()
    }

    pub(crate) fn in_flight(&self) -> u64 {
        self[Count::Admitted].saturating_sub(self.ended())
    }
}

impl Index<Count> for Counts {
    type Output = u64;

    fn index(&self, count: Count) -> &u64 {
        &self.0[count.index()]
    }
}
