//! What each thread keeps for itself in an engine, so that a request writes nothing shared.
//!
//! A thread is the only writer of its [`Shard`]. The congestion thread reads them all.

mod counters;
mod lease;
mod places;
mod sampler;
mod samples;
#[cfg_attr(tidegate_loom, path = "../models/thread_index.rs")]
pub(super) mod thread_index;

use std::sync::{Arc, OnceLock};

pub(super) use self::counters::SharedCounters;
use self::counters::ThreadCounters;
pub(crate) use self::counters::{Count, Counts, Full};
use self::lease::Lease;
pub(super) use self::places::LentPlaces;
use self::sampler::Sampler;
use self::samples::Ring;
pub(crate) use self::samples::Sample;
use self::thread_index::MAX_THREADS;
use crate::sync::{AtomicI64, Relaxed};

/// The most classes that an engine can have. Loom tracks every word, so its models get few.
pub(crate) const SLOTS: usize = if cfg!(tidegate_loom) { 2 } else { 100_000 };

/// Classes with neighbouring slots, whose parts a thread allocates together: 32 KiB.
const PAGE: usize = if cfg!(tidegate_loom) { 2 } else { 256 };

/// One thread's part of one class. What an admitted request touches is in its first cache line.
#[derive(Debug, Default)]
#[repr(C, align(64))]
pub(super) struct ClassShard {
    /// The thread's admissions less its ends, of those that the class's own count has not heard of.
    unshared: AtomicI64,
    pub(super) lease: Lease,
    pub(super) counters: ThreadCounters,
}

impl ClassShard {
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
    pub(super) places: LentPlaces,
    pub(super) sampler: Sampler,
    samples: Ring,
}

/// The calling thread's parts of an engine and of one class.
#[derive(Clone, Copy, Debug)]
pub(super) struct Local<'a> {
    pub(super) shard: &'a Shard,
    pub(super) class: &'a ClassShard,
}

impl Local<'_> {
    #[inline(always)]
    pub(super) fn is_leased(&self) -> bool {
        self.class.lease.tier().is_some()
    }

    /// For one that was kept, and may have moved to another thread since.
    #[inline(always)]
    pub(super) fn if_mine(self) -> Option<Self> {
        (self.shard.thread == thread_index::current()).then_some(self)
    }
}

/// One thread's shard, and its parts of a page of classes.
#[derive(Debug)]
struct ThreadPage {
    shard: Arc<Shard>,
    classes: Box<[ClassShard; PAGE]>,
}

impl ThreadPage {
    #[inline(always)]
    fn local(&self, slot: u32) -> Local<'_> {
        Local { shard: &self.shard, class: &self.classes[slot as usize % PAGE] }
    }
}

type Pages = [OnceLock<ThreadPage>; MAX_THREADS];

/// Every thread's part of one class. Each load on the way to it shows in the cost of a call, so the class
/// points straight at its page's table.
#[derive(Clone, Debug)]
pub(super) struct ClassShards {
    pages: Arc<Pages>,
    pub(super) slot: u32,
}

impl ClassShards {
    /// `None` until the thread has used a class of this page.
    #[inline(always)]
    pub(super) fn mine(&self) -> Option<Local<'_>> {
        Some(self.pages.get(thread_index::current())?.get()?.local(self.slot))
    }

    /// `None` if the thread can get no index.
    #[cold]
    pub(super) fn make_mine(&self, engine: &Shards) -> Option<Local<'_>> {
        let thread = thread_index::claim();
        let shard =
            engine.by_thread.get(thread)?.get_or_init(|| Arc::new(Shard { thread, ..Shard::default() }));
        // Collected on the heap, as a thread's stack may be small.
        let classes: Box<[ClassShard]> = (0..PAGE).map(|_| ClassShard::default()).collect();
        let page = ThreadPage { shard: Arc::clone(shard), classes: classes.try_into().ok()? };
        Some(self.pages[thread].get_or_init(|| page).local(self.slot))
    }

    pub(super) fn unshared(&self) -> i64 {
        self.iter().map(|shard| shard.unshared.load(Relaxed)).sum()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &ClassShard> {
        self.pages[..thread_index::ever_taken()]
            .iter()
            .filter_map(|page| Some(page.get()?.local(self.slot).class))
    }
}

/// Every thread's shard of an engine.
#[derive(Debug)]
pub(crate) struct Shards {
    by_thread: [OnceLock<Arc<Shard>>; MAX_THREADS],
    by_page: Box<[OnceLock<Arc<Pages>>]>,
    /// For threads with no shard.
    shared_samples: Ring,
}

impl Shards {
    pub(super) fn new() -> Self {
        Self {
            by_thread: [const { OnceLock::new() }; MAX_THREADS],
            by_page: (0..SLOTS.div_ceil(PAGE)).map(|_| OnceLock::new()).collect(),
            shared_samples: Ring::default(),
        }
    }

    /// Clears a slot for a new class. No handle or permit of the last one may be left.
    pub(super) fn for_new_class(&self, slot: u32) -> ClassShards {
        let pages = self.by_page[slot as usize / PAGE]
            .get_or_init(|| Arc::new([const { OnceLock::new() }; MAX_THREADS]));
        let shards = ClassShards { pages: Arc::clone(pages), slot };
        for class in shards.iter() {
            class.unshared.store(0, Relaxed);
            class.lease.renew(0);
            class.counters.clear();
        }
        shards
    }

    fn iter(&self) -> impl Iterator<Item = &Shard> {
        self.by_thread[..thread_index::ever_taken()]
            .iter()
            .filter_map(|shard| shard.get().map(|shard| &**shard))
    }

    /// Whether any thread passes over requests without timing them.
    pub(crate) fn is_sampling(&self) -> bool {
        self.iter().any(|shard| shard.sampler.gap() > 1)
    }

    pub(super) fn places(&self) -> impl Iterator<Item = &LentPlaces> {
        self.iter().map(|shard| &shard.places)
    }

    #[inline(always)]
    pub(super) fn record(&self, local: Option<Local<'_>>, sample: Sample) {
        match local {
            Some(local) => local.shard.samples.push(sample),
            None => self.shared_samples.push_shared(sample),
        }
    }

    /// Visits each new sample, with the number of requests it stands for. One caller at a time.
    pub(crate) fn drain_samples(&self, mut visit: impl FnMut(Sample, f64)) {
        let rings = self.iter().map(|shard| &shard.samples).chain([&self.shared_samples]);
        rings.for_each(|ring| ring.drain(&mut visit));
    }
}
