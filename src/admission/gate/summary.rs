//! What those who take no lock may know of a class's line. It is written under the queue's lock.

use crate::admission::shard::Full;
use crate::sync::{AtomicU8, AtomicU32, AtomicU64, Relaxed};

#[derive(Debug, Default)]
pub(in crate::admission) struct LineSummary {
    /// The tokens that all the waiters need.
    owed: AtomicU64,
    len: AtomicU32,
    backlog: AtomicU32,
    held_by: AtomicU8,
}

impl LineSummary {
    #[inline]
    pub(in crate::admission) fn len(&self) -> u32 {
        self.len.load(Relaxed)
    }

    /// The waiters that have no timeout.
    pub(in crate::admission) fn backlog(&self) -> u32 {
        self.backlog.load(Relaxed)
    }

    pub(in crate::admission) fn owed(&self) -> u64 {
        self.owed.load(Relaxed)
    }

    /// The limit that holds the line. `None` if that is its rate, or nobody waits.
    #[inline]
    pub(in crate::admission) fn held_by(&self) -> Option<Full> {
        Full::ALL.get(usize::from(self.held_by.load(Relaxed))).copied().filter(|_| self.len() > 0)
    }

    pub(super) fn set_held_by(&self, full: Option<Full>) {
        self.held_by.store(full.map_or(u8::MAX, |full| full as u8), Relaxed);
    }

    /// `change` is 1 for a waiter that joins, and -1 for one that leaves.
    pub(super) fn add(&self, change: i32, cost: u32, is_backlog: bool) {
        self.backlog.store(self.backlog().wrapping_add_signed(change * i32::from(is_backlog)), Relaxed);
        self.len.store(self.len().wrapping_add_signed(change), Relaxed);
        self.owed.store(self.owed().wrapping_add_signed(i64::from(change) * i64::from(cost)), Relaxed);
    }
}
