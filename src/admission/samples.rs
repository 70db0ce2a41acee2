//! Latency samples on their way to the congestion thread.
//!
//! Each thread writes a ring of its own and never waits. When more samples come in one tick than a ring
//! holds, each replaces a random one with falling odds, so the ring stays a fair sample of the whole tick.

use crossbeam_utils::CachePadded;

use super::counters::Outcome;
use super::seat::BySeat;
use crate::clock::Nanos;
use crate::scatter::scatter;
use crate::sync::{Acquire, AtomicU64, Relaxed, Release};

/// Samples for each thread and tick: enough to place a 99th percentile, in 8 KiB.
pub(crate) const RING: u64 = if cfg!(tidegate_loom) { 2 } else { 1024 };

/// When a permit's work began, and how many requests its latency stands for. Zero means untimed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub(crate) started: Nanos,
    pub(crate) weight: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    pub(crate) nanos: f32,
    /// The class's place in the registry.
    pub(crate) slot: u32,
    /// The requests that this sample stands for.
    pub(crate) weight: u32,
    pub(crate) outcome: Outcome,
}

impl Sample {
    /// From the low end: 32 bits of latency, 20 of slot, 10 of weight and 2 of outcome.
    #[inline]
    fn pack(self) -> u64 {
        u64::from(self.nanos.to_bits())
            | u64::from(self.slot) << 32
            | u64::from(self.weight) << 52
            | (self.outcome as u64) << 62
    }

    fn unpack(word: u64) -> Self {
        Self {
            nanos: f32::from_bits(word as u32),
            slot: (word >> 32) as u32 & 0xF_FFFF,
            weight: (word >> 52) as u32 & 0x3FF,
            outcome: Outcome::ALL[(word >> 62) as usize],
        }
    }
}

#[derive(Debug)]
struct Ring {
    written: AtomicU64,
    drained: AtomicU64,
    words: [AtomicU64; RING as usize],
}

impl Ring {
    fn new() -> CachePadded<Self> {
        let words = std::array::from_fn(|_| AtomicU64::new(0));
        CachePadded::new(Self { written: AtomicU64::new(0), drained: AtomicU64::new(0), words })
    }

    #[inline]
    fn put(&self, position: u64, word: u64) {
        let earlier = position.saturating_sub(self.drained.load(Relaxed));
        let index = if earlier < RING { position % RING } else { scatter(position, earlier + 1) };
        if let Some(place) = self.words.get(index as usize) {
            place.store(word, Relaxed);
        }
    }

    fn drain(&self, visit: &mut impl FnMut(Sample, f64)) {
        let (from, to) = (self.drained.load(Relaxed), self.written.load(Acquire));
        let kept = (to - from).min(RING);
        let thinning = (to - from) as f64 / kept as f64;
        for position in from..from + kept {
            let sample = Sample::unpack(self.words[(position % RING) as usize].load(Relaxed));
            if sample.weight > 0 {
                visit(sample, f64::from(sample.weight) * thinning);
            }
        }
        self.drained.store(to, Relaxed);
    }
}

#[derive(Debug)]
pub(crate) struct Samples {
    rings: BySeat<CachePadded<Ring>>,
    /// For threads with no seat. A drain may overtake a writer here, and read an older sample in its place.
    shared: Box<CachePadded<Ring>>,
}

impl Samples {
    pub(crate) fn new() -> Self {
        Self { rings: BySeat::new(), shared: Box::new(Ring::new()) }
    }

    #[inline]
    pub(crate) fn push(&self, sample: Sample) {
        match self.rings.mine().or_else(|| self.rings.mine_or(Ring::new)) {
            Some(ring) => {
                let position = ring.written.load(Relaxed);
                ring.put(position, sample.pack());
                // Publishes the sample to the drain.
                ring.written.store(position + 1, Release);
            }
            None => self.shared.put(self.shared.written.fetch_add(1, Relaxed), sample.pack()),
        }
    }

    /// Visits each new sample, with the number of requests it stands for. One caller at a time.
    pub(crate) fn drain(&self, mut visit: impl FnMut(Sample, f64)) {
        self.rings.iter().chain([&*self.shared]).for_each(|ring| ring.drain(&mut visit));
    }
}
