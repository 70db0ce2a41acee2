//! What a class has done. Counts only grow, so a reader that subtracts its last reading loses nothing
//! and counts nothing twice.

use std::ops::{Index, Range};

use crate::sync::{Acquire, AtomicU64, Relaxed, Release};
use crate::{Outcome, Reason};

/// What has no room for a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Full {
    /// The law's limit for all classes, or the queue in front of it.
    Shared,
    /// The engine's `max_in_flight`.
    Stated,
    /// A sensor has shut the priority out.
    Shut,
    /// The engine's `max_rate`.
    Quota,
    /// The law's limit for this class alone.
    Alone,
    /// The class's `max_in_flight`.
    MaxInFlight,
}

impl Full {
    pub(crate) const ALL: [Self; 6] =
        [Self::Shared, Self::Stated, Self::Shut, Self::Quota, Self::Alone, Self::MaxInFlight];

    /// Whether it holds one class only.
    pub(crate) fn is_own(self) -> bool {
        matches!(self, Self::Alone | Self::MaxInFlight)
    }

    /// Whether it is a user's figure, which not even a floor passes.
    pub(crate) fn is_users(self) -> bool {
        matches!(self, Self::Stated | Self::Quota | Self::MaxInFlight)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Count {
    Admitted,
    Ended(Outcome),
    /// The tokens that admitted requests cost beyond one each.
    ExtraTokens,
    /// Admitted only because of shadow mode.
    WouldReject,
    WouldWait,
    Rejected(Reason),
    /// Arrivals that found no room, whether they then waited or not.
    Held(Full),
    /// Outcomes that showed after their permits had ended. Only the law hears of them.
    LateOverloads,
    LateSuccesses,
    /// Permits that stood aside, and those of them that have ended.
    Aside,
    AsideEnded,
    /// Waits that have ended, and the time that they took.
    Waited,
    WaitMicros,
    /// Those that ran out of time in the queue.
    Expired,
    /// Those of a layer whose caller hung up, and the time that they took.
    Abandoned,
    AbandonedMicros,
    /// Permits that were ignored because they turned out to be too late to start. Users see only their refusal.
    Withdrawn,
}

/// The counts that can move with every request come first. Each thread has its own of these.
const FREQUENT: usize = 12;
const ALL: usize = 34;
const ENDS: Range<usize> = 1..5;

impl Count {
    #[inline(always)]
    fn index(self) -> usize {
        match self {
            Count::Admitted => 0,
            Count::Ended(outcome) => ENDS.start + outcome as usize,
            Count::ExtraTokens => 5,
            Count::WouldReject => 6,
            Count::Rejected(Reason::Rate) => 7,
            Count::Rejected(Reason::InFlight) => 8,
            Count::Rejected(Reason::Fairness) => 9,
            Count::Held(full) => 10 + full as usize,
            Count::Rejected(Reason::Deadline) => 16,
            Count::Rejected(reason) => 17 + reason as usize - Reason::Sensor as usize,
            Count::WouldWait => 23,
            Count::LateOverloads => 24,
            Count::LateSuccesses => 25,
            Count::Aside => 26,
            Count::AsideEnded => 27,
            Count::Waited => 28,
            Count::WaitMicros => 29,
            Count::Expired => 30,
            Count::Abandoned => 31,
            Count::AbandonedMicros => 32,
            Count::Withdrawn => 33,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Counters<const N: usize>([AtomicU64; N]);

/// The frequent counts of one thread.
pub(crate) type ThreadCounters = Counters<FREQUENT>;

/// The counts that any thread may write: the rare ones, and all those of threads with no shard.
pub(crate) type SharedCounters = Counters<ALL>;

impl<const N: usize> Default for Counters<N> {
    fn default() -> Self {
        Self(std::array::from_fn(|_| AtomicU64::new(0)))
    }
}

impl<const N: usize> Counters<N> {
    /// For a count with one writer, which needs no locked instruction: a thread's own, or one that moves only under
    /// the gate's lock. Is `false` if the count is not kept here.
    #[inline(always)]
    pub(crate) fn add_alone(&self, count: Count, amount: u64) -> bool {
        let Some(word) = self.0.get(count.index()) else { return false };
        word.store(word.load(Relaxed).wrapping_add(amount), Release);
        true
    }

    pub(super) fn clear(&self) {
        self.0.iter().for_each(|word| word.store(0, Relaxed));
    }
}

impl SharedCounters {
    pub(crate) fn add(&self, count: Count, amount: u64) {
        self.0[count.index()].fetch_add(amount, Release);
    }

    /// Adds these and the `threads`' counters up. Every end is read before any admission, so that no
    /// reading shows more ended than admitted.
    pub(crate) fn sum<'a, I: Iterator<Item = &'a ThreadCounters>>(
        &'a self,
        threads: impl Fn() -> I,
    ) -> Counts {
        let mut sums = [0_u64; ALL];
        for part in [ENDS.start..ALL, 0..ENDS.start] {
            for set in threads().map(|set| &set.0[..]).chain([&self.0[..]]) {
                let words = sums[part.clone()].iter_mut().zip(&set[part.start..]);
                words.for_each(|(sum, word)| *sum = sum.wrapping_add(word.load(Acquire)));
            }
        }
        Counts(sums)
    }
}

/// One reading of a class's counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Counts([u64; ALL]);

impl Default for Counts {
    fn default() -> Self {
        Self([0; ALL])
    }
}

impl Counts {
    pub(crate) fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(count, more)| *count = count.wrapping_add(more));
    }

    /// As users see them: a withdrawn permit was never admitted.
    pub(crate) fn reported(mut self) -> Self {
        let ignored = Count::Ended(Outcome::Ignored);
        let withdrawn = self[Count::Withdrawn].min(self[ignored]);
        [Count::Admitted, ignored].into_iter().for_each(|count| self.0[count.index()] -= withdrawn);
        self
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
