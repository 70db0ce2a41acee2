//! What all the classes of an engine share. The congestion thread writes it, and classes read it.

use super::growth::Growth;
use super::guard::{Guard, Limits};
use super::samples::Samples;
use super::settings::Coefficients;
use super::wakes::Wakes;
use crate::clock::{Clock, Nanos};
use crate::sync::{Acquire, AtomicBool, AtomicU64, AtomicWord, Relaxed, Release};

/// The most classes that can share a gate. Loom tracks each word of [`Wakes`], so its models get one.
pub(crate) const SLOTS: usize = if cfg!(tidegate_loom) { 64 } else { 100_000 };

/// What the law gives a class that sets nothing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Defaults {
    pub(crate) coefficients: [Coefficients; 3],
    pub(crate) initial_rate: f64,
}

#[derive(Debug)]
pub(crate) struct Gate {
    pub(crate) clock: Clock,
    pub(crate) guard: Guard,
    pub(crate) samples: Samples,
    pub(crate) wakes: Wakes,
    pub(crate) defaults: Defaults,
    pub(crate) shadow: AtomicBool,
    growth: AtomicWord,
    /// How far the clock has stepped back for good.
    lost_time: AtomicU64,
}

impl Gate {
    pub(crate) fn new(clock: Clock, defaults: Defaults, limits: Limits, shadow: bool) -> Self {
        Self {
            clock,
            guard: Guard::new(limits),
            samples: Samples::new(),
            wakes: Wakes::new(SLOTS),
            defaults,
            shadow: AtomicBool::new(shadow),
            growth: AtomicWord::new(Growth::default().0),
            lost_time: AtomicU64::new(0),
        }
    }

    #[inline]
    pub(crate) fn growth(&self) -> Growth {
        Growth(self.growth.load(Acquire))
    }

    pub(crate) fn publish(&self, growth: Growth) {
        self.growth.store(growth.0, Release);
    }

    /// A clock reading as the time that tokens and deadlines go by, which carries on after a step back.
    #[inline]
    pub(crate) fn steady(&self, reading: Nanos) -> Nanos {
        reading.saturating_add(self.lost_time.load(Relaxed))
    }

    pub(crate) fn now(&self) -> Nanos {
        self.steady(self.clock.now())
    }

    pub(crate) fn make_up_for(&self, lost: Nanos) {
        self.lost_time.store(self.lost_time.load(Relaxed).saturating_add(lost), Relaxed);
    }
}
