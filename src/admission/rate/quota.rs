//! The engine's `max_rate`: one bucket for all classes, in which less important work leaves some tokens.

use super::bucket::{Bucket, Pace};
use super::burst::stated_burst;
use crate::Priority;
use crate::admission::fairness::Standing;
use crate::admission::settings::MAX_RATE;
use crate::sync::{AtomicU32, Relaxed, RelaxedCell};
use crate::time::{Nanos, Timestamp};

#[derive(Debug)]
pub(crate) struct Quota {
    /// Zero when there is none.
    rate: RelaxedCell<f64>,
    /// By priority, the tokens that it leaves for more important work.
    headroom: [AtomicU32; 3],
    bucket: Box<Bucket>,
}

impl Quota {
    pub(crate) fn new(now: Timestamp) -> Self {
        let bucket = Box::new(Bucket::full(now, Pace::new(MAX_RATE, 1)));
        Self { rate: RelaxedCell::default(), headroom: Default::default(), bucket }
    }

    pub(crate) fn is_set(&self) -> bool {
        self.rate.get() > 0.0
    }

    /// A first quota starts with its burst, and a changed one gains no token. One caller at a time.
    pub(crate) fn set(&self, rate: Option<f64>, now: Timestamp) {
        let (before, rate) = (self.rate.get(), rate.map_or(0.0, |rate| rate.min(MAX_RATE)));
        let pace = |rate: f64| Pace::new(rate, self.burst(rate, 1));
        if before > 0.0 && rate > 0.0 {
            self.bucket.convert(now, pace(before), pace(rate));
        } else if rate > 0.0 {
            self.bucket.give_back(now, pace(rate), u32::MAX);
        }
        self.rate.set(rate);
    }

    pub(crate) fn set_headroom(&self, tokens: [u32; 3]) {
        self.headroom.iter().zip(tokens).for_each(|(cell, tokens)| cell.store(tokens, Relaxed));
    }

    /// It stretches so that the least important request fits above the headroom, with a token to spare for
    /// chance.
    fn burst(&self, rate: f64, cost: u32) -> u32 {
        let headroom = self.headroom[Priority::Bulk.index()].load(Relaxed);
        stated_burst(rate).max(headroom.saturating_add(cost).saturating_add(headroom.min(1)))
    }

    /// Takes as many tokens as there are from `least` to `most`, or says how long `least` will take.
    pub(crate) fn take(
        &self,
        (least, most): (u32, u32),
        priority: Priority,
        standing: Standing,
        now: Timestamp,
    ) -> Result<u32, Nanos> {
        let (rate, headroom) = (self.rate.get(), self.headroom[priority.index()].load(Relaxed));
        if rate == 0.0 || most == 0 {
            return Ok(most);
        }
        let burst = self.burst(rate, least.max(standing.least_burst(least)));
        let left = headroom.saturating_add(standing.tokens_to_leave(burst.saturating_sub(headroom), least));
        self.bucket.take(now, Pace::new(rate, burst).leaving(left), least, most)
    }

    /// How long it takes to earn `tokens`. No time if there is no quota.
    pub(crate) fn time_for(&self, tokens: u32) -> Nanos {
        if self.is_set() { Pace::new(self.rate.get(), 1).time_for(tokens.into()) } else { Nanos::ZERO }
    }

    pub(crate) fn give_back(&self, tokens: u32, now: Timestamp) {
        let rate = self.rate.get();
        if rate > 0.0 {
            self.bucket.give_back(now, Pace::new(rate, self.burst(rate, tokens)), tokens);
        }
    }
}
