//! What one thread remembers of a class's last answer, so that it need not ask again: a batch of tokens,
//! or that the bucket is empty. Either holds only while the class's epoch stands.

use crate::sync::{AtomicBool, AtomicU8, AtomicU32, Relaxed, RelaxedCell};
use crate::time::{Nanos, Reading};

/// A thread takes this many tokens of a class one by one in each epoch, so one that asks little holds none.
const SINGLE_TOKENS: u8 = if cfg!(tidegate_loom) { 0 } else { 16 };

/// Then its leases double this many times, to 256 tokens. Past that, the shared CAS is lost in the noise.
const DOUBLINGS: u8 = 8;

/// Only its thread uses it. The fields are atomics because the table that holds it is shared.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Lease {
    epoch: AtomicU32,
    tokens: AtomicU32,
    /// Whether the tokens are free, as nothing throttles the class.
    free: AtomicBool,
    /// The concurrency limit that the class was under.
    tier: AtomicU8,
    /// The thread's requests that went through the whole pipeline in this epoch, and so were timed, up to 127.
    timed: AtomicU8,
    /// How many more epochs the class counts as busy on this thread, after a request that was sampled.
    busy_for: AtomicU8,
    refused_at: RelaxedCell<Reading>,
    refused_for: RelaxedCell<Nanos>,
}

impl Lease {
    #[inline]
    pub(crate) fn is_current(&self, epoch: u32) -> bool {
        self.epoch.load(Relaxed) == epoch
    }

    #[inline]
    pub(crate) fn has_token(&self) -> bool {
        self.tokens.load(Relaxed) > 0
    }

    #[inline]
    pub(crate) fn spend(&self) {
        self.tokens.store(self.tokens.load(Relaxed) - 1, Relaxed);
    }

    #[inline]
    pub(crate) fn is_free(&self) -> bool {
        self.free.load(Relaxed)
    }

    #[inline]
    pub(crate) fn tier(&self) -> u8 {
        self.tier.load(Relaxed)
    }

    /// `None` grants as many as the thread likes.
    pub(crate) fn grant(&self, paid_tokens: Option<u32>, tier: u8) {
        self.tokens.store(paid_tokens.unwrap_or(u32::MAX), Relaxed);
        self.free.store(paid_tokens.is_none(), Relaxed);
        self.tier.store(tier, Relaxed);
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

    /// Ends the lease and any refusal, enters `epoch`, and gives the tokens that were paid for and not spent.
    #[inline]
    pub(crate) fn surrender(&self, epoch: u32) -> u32 {
        let unspent = if self.is_free() { 0 } else { self.tokens.load(Relaxed) };
        if !self.is_current(epoch) {
            self.timed.store(0, Relaxed);
            self.busy_for.store(self.busy_for.load(Relaxed).saturating_sub(1), Relaxed);
        }
        self.grant(Some(0), 0);
        self.refused_for.set(Nanos::ZERO);
        self.epoch.store(epoch, Relaxed);
        unspent
    }

    #[inline]
    pub(crate) fn timed(&self) -> u8 {
        self.timed.load(Relaxed)
    }

    /// Whether the thread has had fewer than `few` requests of the class in this epoch, and too few for a
    /// sample in the last.
    #[inline]
    pub(crate) fn is_rare(&self, few: u8) -> bool {
        self.timed() < few && self.busy_for.load(Relaxed) == 0
    }

    #[inline]
    pub(crate) fn note_sampled(&self) {
        self.busy_for.store(2, Relaxed);
    }

    /// The most tokens that the thread may take at once.
    #[inline]
    pub(crate) fn earned_size(&self) -> u32 {
        1 << self.timed().saturating_sub(SINGLE_TOKENS).min(DOUBLINGS)
    }

    #[inline]
    pub(crate) fn note_timed(&self) {
        self.timed.store((self.timed() + 1).min(127), Relaxed);
    }

    pub(super) fn clear(&self) {
        self.surrender(0);
        self.timed.store(0, Relaxed);
        self.busy_for.store(0, Relaxed);
    }
}
