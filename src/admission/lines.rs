//! What those who take no lock may know of the queue. The counts are written under the gate's lock.

use crossbeam_utils::CachePadded;

use super::concurrency::Limits;
use super::shard::Full;
use crate::Priority;
use crate::sync::{AtomicU8, AtomicU64, Relaxed, RelaxedCell};
use crate::time::Nanos;

/// Of the waiters of one class or one priority.
#[derive(Debug, Default)]
pub(super) struct LineSummary {
    /// The tokens that they all need.
    owed: AtomicU64,
    /// Their number, and in the upper half those that have no timeout.
    waiters: AtomicU64,
    held_by: AtomicU8,
}

impl LineSummary {
    pub(super) fn len(&self) -> u32 {
        self.waiters.load(Relaxed) as u32
    }

    pub(super) fn backlog(&self) -> u32 {
        (self.waiters.load(Relaxed) >> u32::BITS) as u32
    }

    pub(super) fn owed(&self) -> u64 {
        self.owed.load(Relaxed)
    }

    /// The limit that holds a class's line. `None` if that is its rate, or nobody waits.
    pub(super) fn held_by(&self) -> Option<Full> {
        Full::ALL.get(usize::from(self.held_by.load(Relaxed))).copied().filter(|_| self.len() > 0)
    }

    pub(super) fn set_held_by(&self, full: Option<Full>) {
        self.held_by.store(full.map_or(u8::MAX, |full| full as u8), Relaxed);
    }

    /// `change` is 1 for a waiter that joins, and -1 for one that leaves.
    #[inline]
    pub(super) fn add(&self, change: i64, cost: u32, is_backlog: bool) {
        for (word, each) in
            [(&self.waiters, 1 | i64::from(is_backlog) << u32::BITS), (&self.owed, cost.into())]
        {
            word.store(word.load(Relaxed).wrapping_add_signed(change * each), Relaxed);
        }
    }
}

/// What the law has set for the waits of one priority. [`PriorityLimits`](super::PriorityLimits) explains each.
#[derive(Debug, Default)]
pub(super) struct Patience {
    pub(super) longest: RelaxedCell<Nanos>,
    pub(super) stale_after: RelaxedCell<Nanos>,
    pub(super) gone_after: RelaxedCell<Nanos>,
    pub(super) starved_after: RelaxedCell<Nanos>,
    short_line: RelaxedCell<i64>,
}

#[derive(Debug, Default)]
pub(super) struct Lines {
    pub(super) waiting: CachePadded<[LineSummary; 3]>,
    pub(super) patience: [Patience; 3],
    retry_after: RelaxedCell<Nanos>,
    time_per_waiter: RelaxedCell<Nanos>,
}

impl Lines {
    /// One caller at a time.
    pub(super) fn set(&self, limits: &Limits) {
        for (patience, limits) in self.patience.iter().zip(&limits.by_priority) {
            patience.longest.update(limits.patience);
            patience.stale_after.update(limits.stale_after);
            patience.gone_after.update(limits.gone_after);
            patience.starved_after.update(limits.starved_after);
            patience.short_line.update(limits.short_line.into());
        }
        self.retry_after.update(limits.retry_after);
        self.time_per_waiter.update(limits.time_per_waiter);
    }

    /// A backlog does not count.
    pub(super) fn is_short(&self, priority: Priority) -> bool {
        let waiting = &self.waiting[priority.index()];
        i64::from(waiting.len()) - i64::from(waiting.backlog())
            < self.patience[priority.index()].short_line.get()
    }

    /// When a caller could expect a place, behind those who wait now.
    pub(super) fn retry_after(&self, priority: Priority) -> Nanos {
        let ahead: u32 = self.waiting[..=priority.index()].iter().map(LineSummary::len).sum();
        self.retry_after.get() + Nanos::new(self.time_per_waiter.get().get().saturating_mul(ahead.into()))
    }
}
