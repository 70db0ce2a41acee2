//! Latency samples on their way to the congestion thread.
//!
//! A writer never waits. When more samples come in one tick than a ring holds, each replaces a random one
//! with falling odds, so the ring stays a fair sample of the whole tick.

use crate::Outcome;
use crate::scatter::scatter;
use crate::sync::{Acquire, AtomicU64, Relaxed, Release};

/// Samples in a ring: enough to place a 99th percentile, in 8 KiB.
const RING: usize = if cfg!(tidegate_loom) { 2 } else { 1024 };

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
pub(crate) struct Ring {
    written: AtomicU64,
    drained: AtomicU64,
    words: Box<[AtomicU64; RING]>,
}

impl Default for Ring {
    fn default() -> Self {
        let words = Box::new(std::array::from_fn(|_| AtomicU64::new(0)));
        Self { written: AtomicU64::new(0), drained: AtomicU64::new(0), words }
    }
}

impl Ring {
    /// For a ring that only the calling thread writes.
    #[inline(always)]
    pub(crate) fn push(&self, sample: Sample) {
        let position = self.written.load(Relaxed);
        self.put(position, sample);
        // Publishes the sample to the drain.
        self.written.store(position + 1, Release);
    }

    /// For a ring that any thread may write. A drain may overtake the writer, and read an older sample.
    pub(crate) fn push_shared(&self, sample: Sample) {
        self.put(self.written.fetch_add(1, Relaxed), sample);
    }

    #[inline]
    fn put(&self, position: u64, sample: Sample) {
        let (earlier, size) = (position.saturating_sub(self.drained.load(Relaxed)), RING as u64);
        let index = if earlier < size { position % size } else { scatter(position, earlier + 1) };
        if let Some(place) = self.words.get(index as usize) {
            place.store(sample.pack(), Relaxed);
        }
    }

    /// Visits each new sample, with the number of requests it stands for. One caller at a time.
    pub(crate) fn drain(&self, visit: &mut impl FnMut(Sample, f64)) {
        let (from, to) = (self.drained.load(Relaxed), self.written.load(Acquire));
        if from == to {
            return;
        }
        let kept = (to - from).min(RING as u64);
        let thinning = (to - from) as f64 / kept as f64;
        for position in from..from + kept {
            let sample = Sample::unpack(self.words[(position % RING as u64) as usize].load(Relaxed));
            if sample.weight > 0 {
                visit(sample, f64::from(sample.weight) * thinning);
            }
        }
        self.drained.store(to, Relaxed);
    }
}

#[cfg(all(test, not(tidegate_loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_sample_keeps_the_largest_slot_and_weight() {
        let (ring, slot) = (Ring::default(), crate::Engine::MAX_CLASSES as u32 - 1);
        Outcome::ALL
            .into_iter()
            .for_each(|outcome| ring.push(Sample { nanos: 9e18, slot, weight: 511, outcome }));
        let mut drained = Vec::new();
        ring.drain(&mut |sample, weight| drained.push((sample.nanos, sample.slot, sample.outcome, weight)));
        assert_eq!(drained, Outcome::ALL.map(|outcome| (9e18, slot, outcome, 511.0)));
    }

    #[test]
    fn a_ring_that_overflows_stays_a_fair_sample_of_the_whole_tick() {
        let (ring, mut by_tenth) = (Ring::default(), [0.0; 10]);
        for _ in 0..40 {
            for index in 0..10_000 {
                ring.push(Sample { nanos: 1.0, slot: index / 1000, weight: 1, outcome: Outcome::Success });
            }
            ring.drain(&mut |sample, weight| by_tenth[sample.slot as usize] += weight);
        }
        assert_eq!(by_tenth.iter().sum::<f64>(), 400_000.0);
        assert!(by_tenth.iter().all(|weight| (38_000.0..42_000.0).contains(weight)), "{by_tenth:?}");
    }
}
