//! A value for each thread that asks for one.

use std::sync::OnceLock;

use super::paged::Paged;
use super::thread_index::{self, MAX_THREADS};

const PAGE: usize = 16;

#[derive(Debug)]
pub(crate) struct ByThread<T>(Paged<OnceLock<T>, PAGE, { MAX_THREADS / PAGE }>);

impl<T> ByThread<T> {
    #[inline]
    pub(crate) fn mine(&self) -> Option<&T> {
        self.0.get(thread_index::current())?.get()
    }

    /// `None` if the thread has no index.
    pub(crate) fn mine_or(&self, make: impl FnOnce() -> T) -> Option<&T> {
        Some(self.0.get_or_make(thread_index::current())?.get_or_init(make))
    }
}

impl<T> Default for ByThread<T> {
    fn default() -> Self {
        Self(Paged::default())
    }
}
