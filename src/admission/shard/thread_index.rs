//! A small number for each living thread.
//!
//! Whoever holds an index is the only writer of the entries under it. A thread gives its index up when it
//! exits, and the next one inherits the entries. A thread with no index (there are too many, or it is
//! exiting) takes the shared path, which is slower and just as correct. The `thread_local` crate has no
//! such way out: it locks on a thread's first use, and aborts if that happens in a destructor.

use std::cell::Cell;

use crate::sync::unmodelled::{AtomicU64, AtomicUsize};
use crate::sync::{Acquire, Relaxed, Release};

/// Threads that can have an index at once: one for each core of a large server.
pub(crate) const MAX_THREADS: usize = 256;

const NOT_ASKED: usize = usize::MAX;
const NO_INDEX: usize = MAX_THREADS;

static TAKEN: [AtomicU64; MAX_THREADS / 64] = [const { AtomicU64::new(0) }; MAX_THREADS / 64];
static EVER_TAKEN: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    // Has no destructor, so reading it is one load and works at any point of a thread's life.
    static INDEX: Cell<usize> = const { Cell::new(NOT_ASKED) };
    static VACATE_ON_EXIT: Vacate = const { Vacate };
}

struct Vacate;

impl Drop for Vacate {
    fn drop(&mut self) {
        let index = INDEX.replace(NO_INDEX);
        if let Some(taken) = TAKEN.get(index / 64) {
            // Hands this thread's writes to the index's next holder.
            taken.fetch_and(!(1 << (index % 64)), Release);
        }
    }
}

/// The calling thread's index, or a number past every table's end.
#[inline]
pub(crate) fn current() -> usize {
    INDEX.get()
}

/// Like [`current`], but takes a free index if the thread has none.
pub(crate) fn claim() -> usize {
    if current() == NOT_ASKED
        && VACATE_ON_EXIT.try_with(|_| ()).is_ok()
        && let Some(index) = take_lowest_free()
    {
        EVER_TAKEN.fetch_max(index + 1, Relaxed);
        INDEX.set(index);
    }
    current()
}

fn take_lowest_free() -> Option<usize> {
    TAKEN.iter().enumerate().find_map(|(word, taken)| {
        let with_lowest_zero_set = |bits: u64| Some(bits | bits.checked_add(1)?);
        let before = taken.fetch_update(Acquire, Relaxed, with_lowest_zero_set).ok()?;
        Some(word * 64 + before.trailing_ones() as usize)
    })
}

pub(crate) fn ever_taken() -> usize {
    EVER_TAKEN.load(Relaxed)
}
