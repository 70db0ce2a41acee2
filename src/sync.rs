//! The one switch between the real primitives and loom's, so that the models check production code.
//!
//! `Counted` is an `Arc` whose count the engine reads, which makes that count a shared word like any other.

#[cfg(tidegate_loom)]
pub(crate) use loom::sync::{
    Arc as Counted, Mutex, MutexGuard,
    atomic::{AtomicBool, AtomicI64, AtomicU8, AtomicU32, AtomicU64, AtomicU64 as AtomicWord, fence},
};
pub(crate) use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
#[cfg(not(tidegate_loom))]
pub(crate) use std::sync::{
    Arc as Counted, Mutex, MutexGuard,
    atomic::{AtomicBool, AtomicI64, AtomicU8, AtomicU32, AtomicU64, fence},
};

/// Words that no model explores: a `static` cannot hold one of loom's, and time is a model's input.
pub(crate) mod unmodelled {
    pub(crate) use std::sync::atomic::AtomicU64;
    #[cfg(not(tidegate_loom))]
    pub(crate) use std::sync::atomic::AtomicUsize;
}

/// A word with several fields packed in it.
#[cfg(not(tidegate_loom))]
pub(crate) type AtomicWord = atomic::Atomic<u64>;

const _: () = assert!(atomic::Atomic::<u64>::is_lock_free(), "tidegate needs lock-free 64-bit atomics");

/// Locks, also after a panic elsewhere: a gate that stops answering is worse than the panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// A number that stands alone: nothing else is published through it.
#[derive(Debug)]
pub(crate) struct AtomicF64(AtomicU64);

impl AtomicF64 {
    pub(crate) fn new(value: f64) -> Self {
        Self(AtomicU64::new(value.to_bits()))
    }

    #[inline]
    pub(crate) fn get(&self) -> f64 {
        f64::from_bits(self.0.load(Relaxed))
    }

    pub(crate) fn set(&self, value: f64) {
        self.0.store(value.to_bits(), Relaxed);
    }
}

/// Adds to a word that only the calling thread writes, which needs no locked instruction.
#[inline]
pub(crate) fn add_alone(word: &AtomicU64, amount: u64) {
    word.store(word.load(Relaxed).wrapping_add(amount), Release);
}
