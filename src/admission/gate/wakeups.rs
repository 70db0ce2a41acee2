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
        let mut wakers = wakers.into_iter();
        self.first = self.first.take().or_else(|| wakers.next());
        self.more.extend(wakers);
    }
}

impl Drop for Wakeups {
    fn drop(&mut self) {
        // One task's broken waker must not leave the others asleep on their places, nor end the congestion thread.
        for waker in self.drain() {
            let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
        }
    }
}
