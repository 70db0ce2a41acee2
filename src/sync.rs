//! The one switch between the real primitives and loom's, so that the models check production code.
//!
//! `Counted` is an `Arc` whose count the engine reads, which makes that count a shared word like any other.

use std::marker::PhantomData;

#[cfg(tidegate_loom)]
pub(crate) use loom::sync::{
    Arc as Counted, Mutex, MutexGuard,
    atomic::{
        AtomicBool, AtomicI64, AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicU64 as AtomicWord, fence,
    },
};
pub(crate) use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
#[cfg(not(tidegate_loom))]
pub(crate) use std::sync::{
    Arc as Counted, Mutex, MutexGuard,
    atomic::{AtomicBool, AtomicI64, AtomicU8, AtomicU16, AtomicU32, AtomicU64, fence},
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

/// A value that fits in a word.
pub(crate) trait Bits: Copy {
    fn to_bits(self) -> u64;
    fn from_bits(bits: u64) -> Self;
}

impl Bits for f64 {
    #[inline]
    fn to_bits(self) -> u64 {
        f64::to_bits(self)
    }

    #[inline]
    fn from_bits(bits: u64) -> Self {
        f64::from_bits(bits)
    }
}

impl Bits for i64 {
    #[inline]
    fn to_bits(self) -> u64 {
        self.cast_unsigned()
    }

    #[inline]
    fn from_bits(bits: u64) -> Self {
        bits.cast_signed()
    }
}

/// A shared value that stands alone: nothing else is published through it.
#[derive(Debug)]
pub(crate) struct RelaxedCell<T>(AtomicU64, PhantomData<T>);

impl<T: Bits> RelaxedCell<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(AtomicU64::new(value.to_bits()), PhantomData)
    }

    #[inline]
    pub(crate) fn get(&self) -> T {
        T::from_bits(self.0.load(Relaxed))
    }

    #[inline]
    pub(crate) fn set(&self, value: T) {
        self.0.store(value.to_bits(), Relaxed);
    }

    /// Spares the readers' caches when nothing has changed.
    pub(crate) fn update(&self, value: T) {
        if self.get().to_bits() != value.to_bits() {
            self.set(value);
        }
    }
}

impl<T: Bits + Default> Default for RelaxedCell<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}
