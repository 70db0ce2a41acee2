//! What each thread keeps for itself in an engine, so that a request writes nothing shared.
//!
//! A thread is the only writer of its [`Shard`]. The congestion thread reads them all.

mod by_thread;
mod counters;
mod lease;
mod paged;
mod places;
mod sampler;
mod samples;
pub(super) mod thread_index;

use std::sync::{Arc, OnceLock};

pub(super) use self::by_thread::ByThread;
pub(super) use self::counters::SharedCounters;
use self::counters::ThreadCounters;
pub(crate) use self::counters::{Count, Counts};
use self::lease::Lease;
use self::paged::Paged;
pub(super) use self::places::LentPlaces;
pub(super) use self::sampler::BATCH_TIME;
use self::sampler::Sampler;
use self::samples::Ring;
pub(crate) use self::samples::{RING, Sample};
use self::thread_index::MAX_THREADS;
use crate::sync::{AtomicI64, Relaxed};

/// The most classes that an engine can have. Loom tracks every word, so its models get few.
pub(crate) const SLOTS: usize = if cfg!(tidegate_loom) { 2 } else { 100_000 };

/// Classes in a page of a thread's table: 16 KiB, which is about the size of the list of pages.
const PAGE: usize = if cfg!(tidegate_loom) { 2 } else { 128 };

/// One thread's part of one class. What an admitted request touches is in its first cache line.
#[derive(Debug, Default)]
#[repr(C, align(64))]
pub(super) struct ClassShard {
    /// The thread's admissions less its ends, of those that the class's own count has not heard of.
    unshared: AtomicI64,
    lease: Lease,
    counters: ThreadCounters,
}

impl ClassShard {
    #[inline]
    pub(super) fn counters(&self) -> &ThreadCounters {
        &self.counters
    }

    pub(super) fn unshared(&self) -> i64 {
        self.unshared.load(Relaxed)
    }

    #[inline]
    pub(super) fn add_unshared(&self, requests: i64) {
        self.unshared.store(self.unshared.load(Relaxed) + requests, Relaxed);
    }
}

/// One thread's part of one engine.
#[derive(Debug, Default)]
#[repr(C, align(128))]
pub(super) struct Shard {
    thread: usize,
    places: LentPlaces,
    sampler: Sampler,
    samples: Ring<RING>,
    /// The first few samples of each class in a tick, where a busy class cannot push a rare one's out.
    first_samples: Ring<{ RING / 2 }>,
    classes: Paged<ClassShard, PAGE, { SLOTS.div_ceil(PAGE) }>,
}

/// The calling thread's parts of an engine and of one class.
#[derive(Clone, Copy, Debug)]
pub(super) struct Local<'a> {
    shard: &'a Shard,
    class: &'a ClassShard,
}

impl<'a> Local<'a> {
    /// For one that was kept, and may have moved to another thread since.
    #[inline(always)]
    pub(super) fn if_mine(self) -> Option<Self> {
        (self.shard.thread == thread_index::current()).then_some(self)
    }

    #[inline]
    pub(super) fn class(self) -> &'a ClassShard {
        self.class
    }

    #[inline]
    pub(super) fn lease(self) -> &'a Lease {
        &self.class.lease
    }

    #[inline]
    pub(super) fn places(self) -> &'a LentPlaces {
        &self.shard.places
    }

    #[inline]
    pub(super) fn sampler(self) -> &'a Sampler {
        &self.shard.sampler
    }
}

/// A [`Local`] that borrows nothing.
#[derive(Debug)]
pub(super) struct OwnedLocal {
    shard: Arc<Shard>,
    page: Arc<[ClassShard; PAGE]>,
    slot: usize,
}

impl OwnedLocal {
    #[inline(always)]
    pub(super) fn borrow(&self) -> Local<'_> {
        Local { shard: &self.shard, class: &self.page[self.slot % PAGE] }
    }
}

/// Every thread's shard of an engine.
#[derive(Debug)]
pub(crate) struct Shards {
    by_thread: [OnceLock<Arc<Shard>>; MAX_THREADS],
    /// For threads with no shard.
    shared_samples: Ring<RING>,
}

impl Shards {
    pub(super) fn new() -> Self {
        Self { by_thread: [const { OnceLock::new() }; MAX_THREADS], shared_samples: Ring::default() }
    }

    /// `None` until the thread has been to the class's page.
    #[inline(always)]
    pub(super) fn find(&self, slot: u32) -> Option<Local<'_>> {
        let shard = self.by_thread.get(thread_index::current())?.get()?;
        Some(Local { shard, class: shard.classes.get(slot as usize)? })
    }

    pub(super) fn find_owned(&self, slot: u32) -> Option<OwnedLocal> {
        let (shard, slot) = (self.by_thread.get(thread_index::current())?.get()?, slot as usize);
        Some(OwnedLocal { shard: Arc::clone(shard), page: Arc::clone(shard.classes.page_of(slot)?), slot })
    }

    /// `None` if the thread can get no index.
    #[inline]
    pub(super) fn find_or_make(&self, slot: u32) -> Option<Local<'_>> {
        self.find(slot).or_else(|| self.make(slot))
    }

    #[cold]
    fn make(&self, slot: u32) -> Option<Local<'_>> {
        let thread = thread_index::claim();
        let shard =
            self.by_thread.get(thread)?.get_or_init(|| Arc::new(Shard { thread, ..Shard::default() }));
        Some(Local { shard, class: shard.classes.get_or_make(slot as usize)? })
    }

    fn iter(&self) -> impl Iterator<Item = &Shard> {
        self.by_thread[..thread_index::ever_taken()]
            .iter()
            .filter_map(|shard| shard.get().map(|shard| &**shard))
    }

    pub(super) fn places(&self) -> impl Iterator<Item = &LentPlaces> {
        self.iter().map(|shard| &shard.places)
    }

    pub(super) fn of_class(&self, slot: u32) -> impl Iterator<Item = &ClassShard> {
        self.iter().filter_map(move |shard| shard.classes.get(slot as usize))
    }

    /// Readies a slot for a new class. No handle or permit of the last one may be left.
    pub(super) fn clear_class(&self, slot: u32) {
        for class in self.of_class(slot) {
            class.unshared.store(0, Relaxed);
            class.lease.clear();
            class.counters.clear();
        }
    }

    #[inline]
    pub(super) fn record(&self, local: Option<Local<'_>>, sample: Sample, is_among_first: bool) {
        match local {
            Some(local) if is_among_first => local.shard.first_samples.push(sample),
            Some(local) => local.shard.samples.push(sample),
            None => self.shared_samples.push_shared(sample),
        }
    }

    /// Visits each new sample, with the number of requests it stands for. One caller at a time.
    pub(super) fn drain_samples(&self, mut visit: impl FnMut(Sample, f64)) {
        for shard in self.iter() {
            shard.first_samples.drain(&mut visit);
            shard.samples.drain(&mut visit);
        }
        self.shared_samples.drain(&mut visit);
    }
}
