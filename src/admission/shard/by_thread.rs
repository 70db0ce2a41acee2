//! A value for each thread that asks for one, in pages that are allocated on first use.

use std::sync::OnceLock;

use super::thread_index::{self, MAX_THREADS};

const PAGE: usize = 16;

#[derive(Debug)]
pub(crate) struct ByThread<T>([OnceLock<Box<[OnceLock<T>; PAGE]>>; MAX_THREADS / PAGE]);

impl<T> ByThread<T> {
    #[inline]
    pub(crate) fn mine(&self) -> Option<&T> {
        let thread = thread_index::current();
        self.0.get(thread / PAGE)?.get()?[thread % PAGE].get()
    }

    /// `None` if the thread has no index.
    pub(crate) fn mine_or(&self, make: impl FnOnce() -> T) -> Option<&T> {
        let thread = thread_index::current();
        Some(self.0.get(thread / PAGE)?.get_or_init(Box::default)[thread % PAGE].get_or_init(make))
    }
}

impl<T> Default for ByThread<T> {
    fn default() -> Self {
        Self(Default::default())
    }
}
