//! Which of a thread's requests are timed: all of them at ordinary rates, and one in a few hundred flat out.

use crate::scatter::scatter;
use crate::sync::{AtomicU32, Relaxed, RelaxedCell};
use crate::time::{Nanos, Reading};

/// A thread times a request about this often at most. So
/// below 50,000 requests a second on a thread, nothing is sampled or batched.
const BATCH_TIME: Nanos = Nanos::from_micros(40);

/// The longest mean gap between timed requests, and the largest batch. Past this, the cost of the one in
/// the batch that does the work is already lost in the noise.
const MAX_GAP: u32 = 256;

/// The gap at most doubles after this many timed requests, so that a short burst is timed well.
const SAMPLES_PER_STEP: u32 = if cfg!(tidegate_loom) { 2 } else { 32 };

/// Only its thread uses it.
#[derive(Debug, Default)]
pub(crate) struct Sampler {
    /// Requests to pass over before the next timed one, and how many that was at first.
    countdown: AtomicU32,
    skipping: AtomicU32,
    /// The mean gap, less one.
    extra_gap: AtomicU32,
    /// Since the gap was last set.
    samples: AtomicU32,
    requests: AtomicU32,
    since: RelaxedCell<Reading>,
    draws: AtomicU32,
}

impl Sampler {
    /// Requests for each timed one, which is also the size of the thread's batches.
    #[inline]
    pub(crate) fn gap(&self) -> u32 {
        self.extra_gap.load(Relaxed) + 1
    }

    #[inline]
    pub(crate) fn is_due(&self) -> bool {
        self.countdown.load(Relaxed) == 0
    }

    /// For a request that is not due.
    #[inline]
    pub(crate) fn skip(&self) {
        self.countdown.store(self.countdown.load(Relaxed) - 1, Relaxed);
    }

    /// For a request that is due. Gives the number of requests that it stands for.
    #[inline(always)]
    pub(crate) fn sample(&self, now: Reading) -> u32 {
        let is_ordinary =
            self.gap() == 1 && self.samples.load(Relaxed) == 0 && now >= self.since.get() + BATCH_TIME;
        if is_ordinary {
            self.since.set(now);
            return 1;
        }
        self.sample_busy(now)
    }

    #[inline(never)]
    fn sample_busy(&self, now: Reading) -> u32 {
        let weight = self.skipping.load(Relaxed) + 1;
        self.observe(weight, now);
        // The gap is random, or a request that comes in a fixed rhythm could always be missed.
        let skipping = match self.gap() {
            1 => 0,
            gap => {
                let draws = self.draws.load(Relaxed).wrapping_add(1);
                self.draws.store(draws, Relaxed);
                scatter(draws.into(), (2 * gap - 1).into()) as u32
            }
        };
        self.restart(skipping);
        weight
    }

    /// Follows the thread's rate, given a timed request that stands for `requests`.
    #[inline]
    pub(crate) fn observe(&self, requests: u32, now: Reading) {
        let (samples, requests) = (self.samples.load(Relaxed) + 1, self.requests.load(Relaxed) + requests);
        let elapsed = now.since(self.since.get()).unwrap_or(Nanos::FOREVER).get();
        if samples < SAMPLES_PER_STEP && elapsed < u64::from(SAMPLES_PER_STEP) * BATCH_TIME.get() {
            self.samples.store(samples, Relaxed);
            self.requests.store(requests, Relaxed);
            return;
        }
        let (worth, before) = (u64::from(requests) * BATCH_TIME.get(), self.gap());
        let most = u64::from(MAX_GAP.min(2 * before));
        let gap = if worth <= elapsed { 1 } else { (worth / elapsed.max(1)).min(most) as u32 };
        self.extra_gap.store(gap - 1, Relaxed);
        if self.countdown.load(Relaxed) >= 2 * gap {
            self.restart(0);
        }
        self.samples.store(0, Relaxed);
        self.requests.store(0, Relaxed);
        self.since.set(now);
    }

    fn restart(&self, skipping: u32) {
        self.countdown.store(skipping, Relaxed);
        self.skipping.store(skipping, Relaxed);
    }
}

#[cfg(all(test, not(tidegate_loom)))]
mod tests {
    use super::*;

    /// The weight of each of `count` requests that come `apart` nanoseconds from each other.
    fn weights(sampler: &Sampler, now: &mut u64, apart: u64, count: usize) -> Vec<u32> {
        let mut request = |_| {
            *now += apart;
            if sampler.is_due() {
                return sampler.sample(Reading::new(*now));
            }
            sampler.skip();
            0
        };
        (0..count).map(&mut request).collect()
    }

    #[test]
    fn the_gap_follows_the_thread_s_rate_up_and_down() {
        let (sampler, mut now) = (Sampler::default(), 0);
        for (apart, gaps) in
            [(25_000, 1..=1), (1_000, 35..=40), (10, 256..=256), (4_000, 9..=10), (500_000, 1..=1)]
        {
            weights(&sampler, &mut now, apart, 100_000);
            assert!(gaps.contains(&sampler.gap()), "{} at {apart} ns", sampler.gap());
        }
    }

    #[test]
    fn each_beat_of_a_rhythm_gets_its_share_of_the_weight() {
        let (sampler, mut by_beat) = (Sampler::default(), [0; 8]);
        for (index, weight) in weights(&sampler, &mut 0, 2_500, 800_000).into_iter().enumerate() {
            by_beat[index % 8] += weight;
        }
        assert!(by_beat.iter().all(|weight| (95_000..105_000).contains(weight)), "{by_beat:?}");
    }
}
