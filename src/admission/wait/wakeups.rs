//! Wakers that must not run yet.

use std::task::Waker;

/// Wakes its waiters when it is dropped. A waker may run its task on the spot, and that task may want any
/// lock, so whoever holds one keeps this until it has let go.
#[derive(Debug, Default)]
pub(crate) struct Wakeups(Vec<Waker>);

impl Wakeups {
    pub(super) fn push(&mut self, waker: Waker) {
        self.0.push(waker);
    }

    pub(crate) fn append(&mut self, mut more: Self) {
        self.0.append(&mut more.0);
    }
}

impl Drop for Wakeups {
    fn drop(&mut self) {
        self.0.drain(..).for_each(Waker::wake);
    }
}
