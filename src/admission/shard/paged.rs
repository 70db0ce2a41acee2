//! A table of fixed length whose memory is allocated a page at a time, on first use.

use std::sync::{Arc, OnceLock};

#[derive(Debug)]
pub(crate) struct Paged<T, const PAGE: usize, const PAGES: usize>([OnceLock<Arc<[T; PAGE]>>; PAGES]);

impl<T: Default, const PAGE: usize, const PAGES: usize> Paged<T, PAGE, PAGES> {
    /// `None` if the entry's page has not been made.
    #[inline]
    pub(crate) fn get(&self, index: usize) -> Option<&T> {
        self.0.get(index / PAGE)?.get().map(|page| &page[index % PAGE])
    }

    /// The page that holds the entry, if it has been made.
    pub(crate) fn page_of(&self, index: usize) -> Option<&Arc<[T; PAGE]>> {
        self.0.get(index / PAGE)?.get()
    }

    /// `None` past the table's end.
    pub(crate) fn get_or_make(&self, index: usize) -> Option<&T> {
        let page = self.0.get(index / PAGE)?.get_or_init(|| Arc::new(std::array::from_fn(|_| T::default())));
        Some(&page[index % PAGE])
    }
}

impl<T, const PAGE: usize, const PAGES: usize> Default for Paged<T, PAGE, PAGES> {
    fn default() -> Self {
        Self([const { OnceLock::new() }; PAGES])
    }
}
