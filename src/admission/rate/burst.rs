//! A burst that the user has not set: it follows the rate, and stretches for a request that costs more.

use crate::sync::{AtomicU32, Relaxed, RelaxedCell};
use crate::time::{Nanos, Timestamp};

/// How long a burst stays stretched for a costly request that does not come back: a patient client's retry.
const STRETCH_TIME: Nanos = Nanos::from_secs(60);

/// It holds 50 ms of the rate, which rides out a late timer or a paused thread, and two tokens more for
/// random arrivals at low rates.
pub(super) fn usual_burst(rate: f64) -> u32 {
    const SECONDS: f64 = 0.05;
    const MOST: f64 = 1e6;
    (2.0 + rate * SECONDS).min(MOST) as u32
}

/// A figure that the user has stated is meant over a second or more, so it has a second's burst.
pub(super) fn stated_burst(rate: f64) -> u32 {
    rate.ceil() as u32
}

/// The tokens that the bucket may save up beyond the usual burst, for the costliest request that it has
/// refused.
#[derive(Debug, Default)]
pub(super) struct Stretch {
    cost: AtomicU32,
    asked_at: RelaxedCell<Timestamp>,
}

impl Stretch {
    pub(super) fn tokens(&self) -> u32 {
        self.cost.load(Relaxed)
    }

    #[cold]
    pub(super) fn extend(&self, cost: u32, now: Timestamp) {
        self.asked_at.set(now);
        self.cost.store(cost, Relaxed);
    }

    pub(super) fn end_if_paid(&self, cost: u32) {
        if cost > 1 && self.tokens() == cost {
            self.cost.store(0, Relaxed);
        }
    }

    /// The savings stay in the bucket's word until a cheaper request or a change of rate cuts them off, so
    /// a costly request that comes back now still finds them.
    pub(super) fn end_if_abandoned(&self, now: Timestamp) {
        if self.tokens() > 0 && now.since(self.asked_at.get()) > STRETCH_TIME {
            self.cost.store(0, Relaxed);
        }
    }
}
