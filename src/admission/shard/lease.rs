//! What one thread remembers of a class's last answer, so that it need not ask again: that nothing throttles the
//! class, or that its bucket is empty. Either holds only while the class's epoch stands.

use crate::sync::{AtomicU8, AtomicU32, Relaxed, RelaxedCell};
use crate::time::{Nanos, Reading};

/// Only its thread uses it. The fields are atomics because the table that holds it is shared.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Lease {
    epoch: AtomicU32,
    /// One more than the packed limit that the class is under. Zero if nothing is granted.
    tier: AtomicU8,
    /// The thread's requests that went through the whole pipeline in this epoch.
    tries: AtomicU8,
    refused_at: RelaxedCell<Reading>,
    refused_for: RelaxedCell<Nanos>,
}

impl Lease {
    #[inline]
    pub(crate) fn is_current(&self, epoch: u32) -> bool {
        self.epoch.load(Relaxed) == epoch
    }

    #[inline]
    pub(crate) fn tier(&self) -> Option<u8> {
        self.tier.load(Relaxed).checked_sub(1)
    }

    pub(crate) fn grant(&self, tier: u8) {
        self.tier.store(tier + 1, Relaxed);
    }

    pub(crate) fn refuse(&self, now: Reading, length: Nanos) {
        self.refused_at.set(now);
        self.refused_for.set(length);
    }

    /// What is left of the last refusal. A clock that stepped back ends it.
    #[inline]
    pub(crate) fn refusal_left(&self, now: Reading) -> Option<Nanos> {
        let (passed, length) = (now.since(self.refused_at.get())?.get(), self.refused_for.get().get());
        (passed < length).then(|| Nanos::new(length - passed))
    }

    /// Forgets the last answer, and enters `epoch`. Says how often that has been done in this epoch.
    pub(crate) fn renew(&self, epoch: u32) -> u8 {
        let tries = if self.is_current(epoch) { self.tries.load(Relaxed).saturating_add(1) } else { 1 };
        self.tries.store(tries, Relaxed);
        self.tier.store(0, Relaxed);
        self.refused_for.set(Nanos::ZERO);
        self.epoch.store(epoch, Relaxed);
        tries
    }
}
