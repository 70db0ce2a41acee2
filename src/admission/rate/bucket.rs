//! A token bucket in one word: the generic cell rate algorithm (GCRA).
//!
//! The word is the moment at which the bucket was empty. The tokens in it are the time since then, capped
//! at the burst, over the time a token takes. So nothing has to refill it, and a refusal writes nothing.

use crate::sync::{AtomicU64, Relaxed, RelaxedCell};
use crate::time::{NANOS_PER_SECOND, Nanos, Timestamp};

/// The word counts sixteenths of a nanosecond, so that rounding a token's time costs under 0.1 % at
/// 10 million a second. It wraps every 36 years, and only differences are used.
const UNITS_PER_NANO: u64 = 16;

/// The most time that a bucket holds: nine years, well inside the word's range.
const MAX_CREDIT: f64 = (1_u64 << 62) as f64;

/// A racing thread with a later reading leaves the word ahead, by days on a manual clock. A month ahead means it
/// has wrapped.
const WRAPPED: i64 = -30 * 86_400 * 1_000_000_000 * UNITS_PER_NANO as i64;

#[inline]
fn units(now: Timestamp) -> u64 {
    now.since(Timestamp::ORIGIN).get().wrapping_mul(UNITS_PER_NANO)
}

/// A rate and a burst, in the bucket's units.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pace {
    per_token: f64,
    capacity: i64,
    /// What a take must leave in the bucket.
    reserve: i64,
}

impl Pace {
    #[inline]
    pub(crate) fn new(rate: f64, burst: u32) -> Self {
        let per_token = NANOS_PER_SECOND * UNITS_PER_NANO as f64 / rate;
        Self { per_token, capacity: Self::span(per_token, burst), reserve: 0 }
    }

    /// Rounds down, so that a full bucket pays for its burst however it is split.
    #[inline]
    fn span(per_token: f64, tokens: u32) -> i64 {
        (per_token * f64::from(tokens)).min(MAX_CREDIT) as i64
    }

    #[inline]
    fn price(self, tokens: u32) -> i64 {
        Self::span(self.per_token, tokens)
    }

    #[inline]
    pub(crate) fn leaving(self, tokens: u32) -> Self {
        if tokens == 0 { self } else { Self { reserve: self.price(tokens), ..self } }
    }

    pub(crate) fn time_for(self, tokens: f64) -> Nanos {
        Nanos::new((self.per_token * tokens / UNITS_PER_NANO as f64) as u64)
    }

    #[inline]
    fn credit(self, empty_at: u64, now: u64) -> i64 {
        let elapsed = now.wrapping_sub(empty_at) as i64;
        if elapsed < WRAPPED { self.capacity } else { elapsed.min(self.capacity) }
    }

    /// The tokens taken and the word after it, or the wait for `least` tokens.
    #[inline]
    fn take(self, empty_at: u64, now: u64, least: u32, most: u32) -> Result<(u32, u64), Nanos> {
        let credit = self.credit(empty_at, now);
        let missing =
            self.price(least).saturating_add(self.reserve).min(self.capacity.max(self.price(least))) - credit;
        if missing > 0 {
            return Err(Nanos::new((missing as u64).div_ceil(UNITS_PER_NANO)));
        }
        let taken = if least == most || credit - self.reserve >= self.price(most) {
            most
        } else {
            // The price rounds down, so half a unit more finds the last token that the credit pays for.
            ((((credit - self.reserve) as f64 + 0.5) / self.per_token) as u32).min(most).max(least)
        };
        Ok((taken, now.wrapping_sub((credit - self.price(taken)).max(0) as u64)))
    }
}

#[derive(Debug)]
pub(crate) struct Bucket {
    empty_at: AtomicU64,
    /// The latest time seen. An earlier reading counts as this one, so a clock that steps back takes no
    /// token away. A race may leave it slightly behind, which only delays tokens.
    latest: RelaxedCell<Timestamp>,
}

impl Bucket {
    pub(crate) fn full(now: Timestamp, pace: Pace) -> Self {
        let empty_at = units(now).wrapping_sub(pace.capacity as u64);
        Self { empty_at: AtomicU64::new(empty_at), latest: RelaxedCell::new(now) }
    }

    /// One CAS loop around `step`, which gets the word and the time in the word's units.
    #[inline]
    fn update<T>(
        &self,
        now: Timestamp,
        step: impl Fn(u64, u64) -> Result<(T, u64), Nanos>,
    ) -> Result<T, Nanos> {
        let now = now.max(self.latest.get());
        let mut empty_at = self.empty_at.load(Relaxed);
        loop {
            let (result, next) = step(empty_at, units(now))?;
            // The word guards no other memory, so its own order of changes is all that matters.
            match self.empty_at.compare_exchange_weak(empty_at, next, Relaxed, Relaxed) {
                Ok(_) => {
                    self.latest.set(now);
                    return Ok(result);
                }
                Err(current) => empty_at = current,
            }
        }
    }

    /// Takes as many tokens as there are from `least` to `most`, or says how long `least` will take.
    #[inline]
    pub(crate) fn take(&self, now: Timestamp, pace: Pace, least: u32, most: u32) -> Result<u32, Nanos> {
        self.update(now, |empty_at, now| pace.take(empty_at, now, least, most))
    }

    /// Whether tokens were taken up to a later time than `now`, which shows that `now` is stale.
    #[inline]
    pub(crate) fn is_ahead_of(&self, now: Timestamp) -> bool {
        (units(now).wrapping_sub(self.empty_at.load(Relaxed)) as i64) < 0
    }

    /// Returns unspent tokens. What would overflow the burst is cut off when the bucket is next read.
    pub(crate) fn give_back(&self, now: Timestamp, pace: Pace, tokens: u32) {
        let _ = self.update(now, |empty_at, now| {
            let credit = pace.credit(empty_at, now).saturating_add(pace.price(tokens)).min(pace.capacity);
            Ok(((), now.wrapping_sub(credit as u64)))
        });
    }

    /// Keeps the number of tokens across a change of pace: the same time would buy more at a higher rate.
    pub(crate) fn convert(&self, now: Timestamp, from: Pace, to: Pace) {
        let _ = self.update(now, |empty_at, now| {
            let credit = from.credit(empty_at, now);
            // Below zero, a racing thread with a later reading has spent that time, and it stays spent.
            let converted = if credit > 0 {
                (credit as f64 * (to.per_token / from.per_token)).round() as i64
            } else {
                credit
            };
            Ok(((), now.wrapping_sub(converted.min(to.capacity) as u64)))
        });
    }

    pub(crate) fn empty(&self, now: Timestamp) {
        const HOLDS_NOTHING: Pace = Pace { per_token: 1.0, capacity: 0, reserve: 0 };
        self.convert(now, HOLDS_NOTHING, HOLDS_NOTHING);
    }

    pub(crate) fn tokens(&self, now: Timestamp, pace: Pace) -> f64 {
        let now = units(now.max(self.latest.get()));
        pace.credit(self.empty_at.load(Relaxed), now).max(0) as f64 / pace.per_token
    }
}

#[cfg(all(test, not(tidegate_loom)))]
mod tests {
    use super::*;

    const SECOND: Nanos = Nanos::from_secs(1);
    const START: Timestamp = Timestamp::ORIGIN;

    #[test]
    fn a_full_bucket_pays_for_its_burst_however_it_is_split() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let burst = random.u32(1..500);
            let (now, pace) = (
                START + Nanos::new(random.u64(..)),
                Pace::new(10_f64.powf(random.f64() * 10.0 - 3.0), burst),
            );
            let (bucket, mut taken) = (Bucket::full(now, pace), 0);
            while let Ok(tokens) = bucket.take(now, pace, 1, random.u32(1..50)) {
                taken += tokens;
            }
            assert_eq!(taken, burst, "{pace:?}");
        }
    }

    #[test]
    fn tokens_accrue_across_the_wrap_of_the_word() {
        let (start, pace) =
            (START + Nanos::new(u64::MAX / UNITS_PER_NANO - SECOND.get()), Pace::new(10.0, 100));
        let bucket = Bucket::full(start, pace);
        bucket.empty(start);
        assert_eq!(bucket.take(start + SECOND + SECOND, pace, 1, 100), Ok(20));
    }

    #[test]
    fn a_reading_that_is_days_stale_is_no_wrap() {
        let (pace, later) = (Pace::new(10.0, 10), START + Nanos::from_secs(3 * 86_400));
        let bucket = Bucket::full(START, pace);
        assert_eq!(bucket.take(later, pace, 10, 10), Ok(10));
        bucket.latest.set(START);
        assert!(bucket.take(START, pace, 1, 10).is_err());
    }

    #[test]
    fn a_change_with_a_stale_reading_sells_no_time_twice() {
        let pace = Pace::new(10.0, 10);
        let changes: [fn(&Bucket, Pace); 2] =
            [|bucket, pace| bucket.convert(START, pace, pace), |bucket, _| bucket.empty(START)];
        for change in changes {
            let bucket = Bucket::full(START, pace);
            assert_eq!(bucket.take(START + SECOND, pace, 10, 10), Ok(10));
            // As a thread sees it that read `latest` just before that take.
            bucket.latest.set(START);
            change(&bucket, pace);
            assert_eq!(bucket.tokens(START + SECOND, pace), 0.0);
        }
    }
}
