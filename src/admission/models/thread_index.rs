//! Loom's threads share one real thread, so a model hands out the indexes.

use std::cell::Cell;

pub(crate) const MAX_THREADS: usize = 256;

loom::thread_local! {
    pub(crate) static INDEX: Cell<usize> = Cell::new(MAX_THREADS);
}

pub(crate) fn current() -> usize {
    INDEX.with(Cell::get)
}

pub(crate) use current as claim;

pub(crate) fn ever_taken() -> usize {
    loom::MAX_THREADS
}
