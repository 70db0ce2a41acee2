//! Wakers that must not run yet.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Waker;

/// Wakes its waiters when it is dropped. A waker may run its task on the spot, and that task may want any
/// lock, so whoever holds one keeps this until it has let go.
#[derive(Debug, Default)]
pub(crate) struct Wakeups {
    /// Apart, so that one hand-off allocates nothing.
    first: Option<Waker>,
    more: Vec<Waker>,
}

impl Wakeups {
    #[inline]
    pub(in crate::admission) fn push(&mut self, waker: Waker) {
        match self.first {
            None => self.first = Some(waker),
            Some(_) => self.more.push(waker),
        }
    }

    pub(crate) fn append(&mut self, mut other: Self) {
        other.first.take().into_iter().chain(other.more.drain(..)).for_each(|waker| self.push(waker));
    }
}

impl Drop for Wakeups {
    #[inline]
    fn drop(&mut self) {
        let Some(first) = self.first.take() else { return };
        // One task's broken waker must not leave the others asleep on their places, nor end the congestion thread.
        for waker in std::iter::once(first).chain(self.more.drain(..)) {
            let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
        }
    }
}
