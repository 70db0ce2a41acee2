//! The engine's count of work in flight, and the most that each kind of class may join.

use crossbeam_utils::CachePadded;

use crate::Priority;
use crate::clock::Nanos;
use crate::sync::{AtomicBool, AtomicI64, AtomicU8, AtomicU64, Relaxed};

/// The most work in flight that a request may join, by priority.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// For a class that asks for less than its rate.
    pub(crate) modest: [f64; 3],
    /// For a class that asks for more.
    pub(crate) greedy: [f64; 3],
    /// When a refused caller should look again.
    pub(crate) retry_after: Nanos,
}

impl Limits {
    pub(crate) const NONE: Self =
        Self { modest: [f64::INFINITY; 3], greedy: [f64::INFINITY; 3], retry_after: 0 };
}

/// No limit, with room to subtract a count from it.
pub(crate) const UNLIMITED: i64 = i64::MAX / 2;

/// The limit of a priority that a sensor has shut out.
pub(crate) const SHUT: i64 = -UNLIMITED;

/// The priorities that are open while no sensor is over its limit.
pub(crate) const ALL_OPEN: u8 = Priority::ALL.len() as u8;

#[derive(Debug)]
pub(crate) struct Guard {
    /// Signed, as a leased permit may end before its thread has reported it.
    in_flight: CachePadded<AtomicI64>,
    limits: [[AtomicI64; 3]; 2],
    /// How many priorities, from the most important, the sensors leave open.
    open_priorities: AtomicU8,
    retry_after: AtomicU64,
    /// Whether a request has met its limit in this tick. Only a hint.
    crowded: AtomicBool,
}

impl Guard {
    pub(crate) fn new(limits: Limits) -> Self {
        let guard = Self {
            in_flight: CachePadded::new(AtomicI64::new(0)),
            limits: [(); 2].map(|()| [(); 3].map(|()| AtomicI64::new(0))),
            open_priorities: AtomicU8::new(ALL_OPEN),
            retry_after: AtomicU64::new(0),
            crowded: AtomicBool::new(false),
        };
        guard.set(limits);
        guard
    }

    pub(crate) fn set(&self, limits: Limits) {
        let values = limits.modest.into_iter().chain(limits.greedy);
        for (word, limit) in self.limits.iter().flatten().zip(values) {
            word.store((limit.ceil() as i64).clamp(1, UNLIMITED), Relaxed);
        }
        self.retry_after.store(limits.retry_after, Relaxed);
        self.crowded.store(false, Relaxed);
    }

    /// Shuts out every priority after the first `open`. Returns whether that lets any back in.
    pub(crate) fn keep_open(&self, open: u8) -> bool {
        self.open_priorities.swap(open, Relaxed) < open
    }

    #[inline]
    pub(crate) fn limit(&self, priority: Priority, greedy: bool) -> i64 {
        if priority as u8 >= self.open_priorities.load(Relaxed) {
            return SHUT;
        }
        self.limits[usize::from(greedy)][priority.index()].load(Relaxed)
    }

    pub(crate) fn retry_after(&self) -> Nanos {
        self.retry_after.load(Relaxed)
    }

    #[inline]
    pub(crate) fn in_flight(&self) -> i64 {
        self.in_flight.load(Relaxed)
    }

    /// The count as it is shown and judged, which is never below zero.
    pub(crate) fn permits_out(&self) -> u64 {
        self.in_flight().max(0) as u64
    }

    /// Counts one request in, unless `limit` are in flight. Racing callers never pass the limit.
    #[inline]
    pub(crate) fn enter(&self, limit: i64) -> bool {
        if self.is_crowded() {
            let one_more = |count| (count < limit).then_some(count + 1);
            return self.in_flight.fetch_update(Relaxed, Relaxed, one_more).is_ok();
        }
        // Cheaper than the loop, but it overstates the count for a moment if it fails.
        let entered = self.in_flight.fetch_add(1, Relaxed) < limit;
        if !entered {
            self.add(-1);
            self.crowded.store(true, Relaxed);
        }
        entered
    }

    #[inline]
    pub(crate) fn is_crowded(&self) -> bool {
        self.crowded.load(Relaxed)
    }

    #[inline]
    pub(crate) fn add(&self, requests: i64) {
        self.in_flight.fetch_add(requests, Relaxed);
    }
}
