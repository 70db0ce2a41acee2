//! A small number for each living thread, and tables indexed by it.
//!
//! Whoever holds a seat is the only writer of that seat's entries. A thread gives its seat up when it
//! exits, and the next one inherits the entries. A thread with no seat (there are too many, or it is
//! exiting) takes the shared path, which is slower and just as correct. The `thread_local` crate has no
//! such way out: it locks on a thread's first use, and aborts if that happens in a destructor.

use std::sync::OnceLock;

pub(crate) use claims::{claim, current};

/// Threads that can have a seat at once: one for each core of a large server.
const SEATS: usize = 256;

/// Entries by seat, each made on its first use.
#[derive(Debug)]
pub(crate) struct BySeat<T>(OnceLock<Box<[OnceLock<Box<T>>; SEATS]>>);

impl<T> BySeat<T> {
    pub(crate) fn new() -> Self {
        Self(OnceLock::new())
    }

    /// The calling thread's entry, if it has one.
    #[inline]
    pub(crate) fn mine(&self) -> Option<&T> {
        self.0.get()?.get(current())?.get().map(|entry| &**entry)
    }

    /// The calling thread's entry, made now if need be. `None` if the thread can get no seat.
    #[cold]
    pub(crate) fn mine_or(&self, make: impl FnOnce() -> T) -> Option<&T> {
        let table = self.0.get_or_init(|| Box::new([const { OnceLock::new() }; SEATS]));
        Some(table.get(claim())?.get_or_init(|| Box::new(make())))
    }

    #[inline]
    pub(crate) fn is_used(&self) -> bool {
        self.0.get().is_some()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        let entries = self.0.get().map_or(&[][..], |table| &table[..claims::ever_taken()]);
        entries.iter().filter_map(|entry| entry.get().map(|entry| &**entry))
    }
}

#[cfg(not(tidegate_loom))]
mod claims {
    use std::cell::Cell;

    use super::SEATS;
    use crate::sync::unmodelled::{AtomicU64, AtomicUsize};
    use crate::sync::{Acquire, Relaxed, Release};

    const NOT_ASKED: usize = usize::MAX;
    const NO_SEAT: usize = SEATS;

    static TAKEN: [AtomicU64; SEATS / 64] = [const { AtomicU64::new(0) }; SEATS / 64];
    static EVER_TAKEN: AtomicUsize = AtomicUsize::new(0);

    thread_local! {
        // Has no destructor, so reading it is one load and works at any point of a thread's life.
        static SEAT: Cell<usize> = const { Cell::new(NOT_ASKED) };
        static VACATE_ON_EXIT: Vacate = const { Vacate };
    }

    struct Vacate;

    impl Drop for Vacate {
        fn drop(&mut self) {
            let seat = SEAT.replace(NO_SEAT);
            if let Some(taken) = TAKEN.get(seat / 64) {
                // Hands this thread's writes to the seat's next holder.
                taken.fetch_and(!(1 << (seat % 64)), Release);
            }
        }
    }

    /// The calling thread's seat, or a number past every table's end.
    #[inline]
    pub(crate) fn current() -> usize {
        SEAT.get()
    }

    /// Like [`current`], but takes a free seat if the thread has none.
    pub(crate) fn claim() -> usize {
        if current() == NOT_ASKED
            && VACATE_ON_EXIT.try_with(|_| ()).is_ok()
            && let Some(seat) = take_lowest_free()
        {
            EVER_TAKEN.fetch_max(seat + 1, Relaxed);
            SEAT.set(seat);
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

    pub(super) fn ever_taken() -> usize {
        EVER_TAKEN.load(Relaxed)
    }
}

/// Loom's threads share one real thread, so a model hands out the seats.
#[cfg(tidegate_loom)]
pub(crate) mod claims {
    use std::cell::Cell;

    loom::thread_local! {
        pub(crate) static SEAT: Cell<usize> = Cell::new(super::SEATS);
    }

    pub(crate) fn current() -> usize {
        SEAT.with(Cell::get)
    }

    pub(crate) use current as claim;

    pub(super) fn ever_taken() -> usize {
        loom::MAX_THREADS
    }
}
