//! What a class has done. Counts only grow, so a reader that subtracts its last reading loses nothing
//! and counts nothing twice.

use std::ops::Index;

use crate::Reason;
use crate::sync::{Acquire, AtomicU64, Release, add_alone};

/// How a permit ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Success,
    Overload,
    Ignored,
    Cancelled,
}

impl Outcome {
    pub(crate) const ALL: [Outcome; 4] =
        [Outcome::Success, Outcome::Overload, Outcome::Ignored, Outcome::Cancelled];
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Count {
    Ended(Outcome),
    Admitted,
    /// The tokens that admitted requests cost beyond one each.
    ExtraTokens,
    /// Overloads that showed after their permits had ended.
    LateOverloads,
    /// Admitted only because of shadow mode.
    WouldReject,
    Rejected(Reason),
}

const COUNTS: usize = 8 + Reason::ALL.len();

impl Count {
    /// Ends come before admissions, so a reader that goes in order never sees more ended than admitted.
    #[inline]
    fn index(self) -> usize {
        match self {
            Count::Ended(outcome) => outcome as usize,
            Count::Admitted => 4,
            Count::ExtraTokens => 5,
            Count::LateOverloads => 6,
            Count::WouldReject => 7,
            Count::Rejected(reason) => 8 + reason as usize,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Counters([AtomicU64; COUNTS]);

impl Counters {
    pub(crate) fn new() -> Self {
        Self(std::array::from_fn(|_| AtomicU64::new(0)))
    }

    pub(crate) fn get(&self, count: Count) -> u64 {
        self.0[count.index()].load(Acquire)
    }

    /// For counters that any thread may write. Returns the count before.
    #[inline]
    pub(crate) fn add(&self, count: Count, amount: u64) -> u64 {
        self.0[count.index()].fetch_add(amount, Release)
    }

    /// For counters that only the calling thread writes.
    #[inline]
    pub(crate) fn add_alone(&self, count: Count, amount: u64) {
        add_alone(&self.0[count.index()], amount);
    }
}

/// One reading of a class's counters, or the difference between two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counts([u64; COUNTS]);

impl Counts {
    /// Sums `sets`, reading every set's ends before any set's admissions.
    pub(crate) fn read<'a, I: Iterator<Item = &'a Counters>>(sets: impl Fn() -> I) -> Self {
        let mut counts = Self::default();
        let first_admission = Count::Admitted.index();
        for part in [0..first_admission, first_admission..COUNTS] {
            for set in sets() {
                for index in part.clone() {
                    counts.0[index] = counts.0[index].wrapping_add(set.0[index].load(Acquire));
                }
            }
        }
        counts
    }

    pub(crate) fn since(&self, earlier: &Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index].wrapping_sub(earlier.0[index])))
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(count, more)| *count = count.wrapping_add(more));
    }

    pub(crate) fn ended(&self) -> u64 {
        Outcome::ALL.into_iter().map(|outcome| self[Count::Ended(outcome)]).sum()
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
