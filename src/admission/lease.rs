//! One thread's private share of a busy class: its counters, and a batch of tokens.
//!
//! Spending a leased token reads no clock and writes nothing shared. A lease holds while the class's epoch
//! stands, which is one tick at most. The fields are atomics so that the congestion thread may read them,
//! but the seat's holder alone writes them, save `reported`.

use super::counters::{Count, Counters};
use super::guard::Guard;
use crate::clock::Nanos;
use crate::scatter::scatter;
use crate::sync::{AtomicI64, AtomicU32, AtomicU64, Relaxed};

/// The most tokens in a lease. Past this, the shared CAS is already lost in the noise.
const MAX_LEASE: u32 = 256;

/// A lease doubles while it runs out within this time, and never holds more of the rate than this. So
/// below 50,000 requests a second on a thread, a lease is one token.
pub(super) const LEASE_TIME: Nanos = 40_000;

#[derive(Debug)]
#[repr(C, align(128))]
pub(crate) struct Lane {
    epoch: AtomicU32,
    tokens: AtomicU32,
    /// The one token of the lease whose request is timed, counted from 1, or zero once it is spent. Its
    /// weight is the lease's size.
    timed_token: AtomicU32,
    granted: AtomicU32,
    /// Leased requests in flight as this thread has seen them, and how many of them the guard knows of.
    in_flight: AtomicI64,
    reported: AtomicI64,
    /// While the bucket is known to be empty, the thread leaves it alone.
    refused_at: AtomicU64,
    refused_for: AtomicU64,
    renewed_at: AtomicU64,
    size: AtomicU32,
    pub(super) counters: Counters,
}

impl Lane {
    pub(super) fn new() -> Self {
        Self {
            epoch: AtomicU32::new(0),
            tokens: AtomicU32::new(0),
            timed_token: AtomicU32::new(0),
            granted: AtomicU32::new(0),
            in_flight: AtomicI64::new(0),
            reported: AtomicI64::new(0),
            refused_at: AtomicU64::new(0),
            refused_for: AtomicU64::new(0),
            renewed_at: AtomicU64::new(0),
            size: AtomicU32::new(1),
            counters: Counters::new(),
        }
    }

    #[inline]
    pub(super) fn is_current(&self, epoch: u32) -> bool {
        self.epoch.load(Relaxed) == epoch
    }

    /// Admits one request on the lease, and gives the weight of its timing: zero for most.
    #[inline]
    pub(super) fn spend(&self) -> Option<u32> {
        let tokens = self.tokens.load(Relaxed);
        self.admit_leaving(tokens.checked_sub(1)?);
        if tokens != self.timed_token.load(Relaxed) {
            return Some(0);
        }
        self.timed_token.store(0, Relaxed);
        Some(self.granted.load(Relaxed))
    }

    /// Like [`spend`](Self::spend), unless the next token is the timed one.
    #[inline]
    pub(super) fn spend_untimed(&self) -> bool {
        let tokens = self.tokens.load(Relaxed);
        if tokens <= self.timed_token.load(Relaxed) {
            return false;
        }
        self.admit_leaving(tokens - 1);
        true
    }

    #[inline]
    fn admit_leaving(&self, tokens: u32) {
        self.tokens.store(tokens, Relaxed);
        self.in_flight.store(self.in_flight.load(Relaxed) + 1, Relaxed);
        self.counters.add_alone(Count::Admitted, 1);
    }

    /// Sets an end against an admission that the guard has not heard of, if there is one.
    #[inline]
    pub(super) fn absorb_end(&self) -> bool {
        let in_flight = self.in_flight.load(Relaxed);
        let absorbed = in_flight > self.reported.load(Relaxed);
        if absorbed {
            self.in_flight.store(in_flight - 1, Relaxed);
        }
        absorbed
    }

    /// Brings the guard up to date. Any thread may: the guard moves by exactly what `reported` moves by,
    /// so a stale reading is put right by the next report.
    #[inline]
    pub(super) fn report(&self, guard: &Guard) {
        let in_flight = self.in_flight.load(Relaxed);
        if in_flight != self.reported.load(Relaxed) {
            guard.add(in_flight - self.reported.swap(in_flight, Relaxed));
        }
    }

    /// What is left of the last refusal. A clock that stepped back ends it.
    #[inline]
    pub(super) fn refusal_left(&self, now: Nanos) -> Option<Nanos> {
        let (since, length) =
            (now.wrapping_sub(self.refused_at.load(Relaxed)), self.refused_for.load(Relaxed));
        (since < length).then(|| length - since)
    }

    pub(super) fn refuse(&self, now: Nanos, length: Nanos) {
        self.refused_at.store(now, Relaxed);
        self.refused_for.store(length, Relaxed);
    }

    /// Ends the lease and any refusal, enters `epoch`, and gives the unspent tokens.
    #[inline]
    pub(super) fn surrender(&self, epoch: u32) -> u32 {
        let unspent = self.tokens.load(Relaxed);
        self.tokens.store(0, Relaxed);
        self.refused_for.store(0, Relaxed);
        self.epoch.store(epoch, Relaxed);
        unspent
    }

    /// How many tokens to ask for, going by how long the last lease lasted.
    pub(super) fn next_size(&self, now: Nanos, most: u32) -> u32 {
        let lasted = now.wrapping_sub(self.renewed_at.load(Relaxed));
        let size = self.size.load(Relaxed);
        // What the next lease would have to be to last the lease time, if this pace holds.
        let fitting = u64::from(size) * LEASE_TIME / lasted.max(1);
        let size = (fitting.min(2 * u64::from(size)) as u32).min(most).clamp(1, MAX_LEASE);
        self.size.store(size, Relaxed);
        self.renewed_at.store(now, Relaxed);
        size
    }

    /// Starts a lease. The timed token is picked at random, or a request that comes in a fixed rhythm
    /// could always be missed.
    pub(super) fn grant(&self, tokens: u32, seed: u64) {
        self.timed_token.store(scatter(seed, u64::from(tokens)) as u32 + 1, Relaxed);
        self.granted.store(tokens, Relaxed);
        self.tokens.store(tokens, Relaxed);
    }

    pub(super) fn admitted(&self) -> u64 {
        self.counters.get(Count::Admitted)
    }
}
