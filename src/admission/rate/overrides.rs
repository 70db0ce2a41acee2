//! A rate that an operator has put in place of the law's, for a time or until further notice.

use crate::sync::{Acquire, AtomicU64, Bits, Relaxed, RelaxedCell, Release};
use crate::time::Timestamp;

const NONE: u64 = 0;

#[derive(Debug, Default)]
pub(super) struct Override {
    rate: RelaxedCell<f64>,
    /// Publishes the rate.
    until: AtomicU64,
}

impl Override {
    pub(super) fn set(&self, rate: f64, until: Timestamp) {
        self.rate.set(rate);
        self.until.store(until.to_bits().max(NONE + 1), Release);
    }

    pub(super) fn clear(&self) {
        self.until.store(NONE, Release);
    }

    /// The rate and its expiry, which may have passed.
    pub(super) fn get(&self) -> Option<(f64, Timestamp)> {
        let until = self.until.load(Acquire);
        (until != NONE).then(|| (self.rate.get(), Timestamp::from_bits(until)))
    }

    /// Ends the override that expired at `until`, and no newer one. Of the threads that race to, one does.
    pub(super) fn expire(&self, until: Timestamp) -> bool {
        self.until.compare_exchange(until.to_bits(), NONE, Relaxed, Relaxed).is_ok()
    }
}
