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
    /// One that is only to be dropped, which may run a task's code too.
    pub(super) unused: Option<Waker>,
}

impl Wakeups {
    pub(crate) fn drain(&mut self) -> impl Iterator<Item = Waker> {
        self.first.take().into_iter().chain(self.more.drain(..))
    }

    pub(crate) fn extend(&mut self, wakers: impl IntoIterator<Item = Waker>) {
        for waker in wakers {
            if self.first.is_none() { self.first = Some(waker) } else { self.more.push(waker) }
        }
    }
}

impl Drop for Wakeups {
    #[inline]
    fn drop(&mut self) {
        // One task's broken waker must not leave the others asleep on their places, nor end the congestion thread.
        let wake = |waker: Waker| drop(catch_unwind(AssertUnwindSafe(|| waker.wake())));
        self.first.take().into_iter().for_each(wake);
        if !self.more.is_empty() {
            self.more.drain(..).for_each(wake);
        }
    }
}
