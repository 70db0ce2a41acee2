//! A class as the engine and its congestion thread see it: read its window, and apply a decision.

use std::cell::Cell;

use super::core::ClassCore;
use super::rate::Stamp;
use super::shard::{Count, Counts, Full};
use crate::Priority;
use crate::sync::Relaxed;
use crate::time::Timestamp;

/// One reading of a class.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ClassReading {
    pub(crate) priority: Priority,
    /// Since the class was made.
    pub(crate) counts: Counts,
    /// The law's rate, in tokens a second, and whether the law could raise it.
    pub(crate) rate: f64,
    pub(crate) can_grow: bool,
    /// The last tick in which the class was asked for a token.
    pub(crate) last_asked: Stamp,
    /// Callers who wait, and those of them that have no timeout.
    pub(crate) waiters: u32,
    pub(crate) backlog: u32,
    /// The limit that holds them, unless that is the rate.
    pub(crate) held_by: Option<Full>,
}

/// A decrease by the class's own factor.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cut {
    /// The factor applies to this, if it is below the rate.
    pub(crate) from: f64,
    /// The cut stops here.
    pub(crate) at_least: f64,
}

/// What a law decides for one class.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ClassDecision {
    pub(crate) cut: Option<Cut>,
    /// Tokens a second for one unit of increase.
    pub(crate) increase_unit: f64,
    /// Whether the rate is to guard a standing line, and so be paid only by those who join it.
    pub(crate) guards_line: bool,
    /// Whether requests that cannot wait may overdraw the limit.
    pub(crate) may_overdraw: bool,
    /// A concurrency limit for this class alone.
    pub(crate) alone: Option<u32>,
}

impl Default for ClassDecision {
    fn default() -> Self {
        Self { cut: None, increase_unit: 1.0, guards_line: false, may_overdraw: true, alone: None }
    }
}

/// The registry's reference to a class.
#[derive(Debug)]
pub(crate) struct Steering {
    core: ClassCore,
    /// At the last reading, and whether that was no more than at the one before.
    admitted: Cell<u64>,
    was_quiet: Cell<bool>,
}

impl Steering {
    pub(crate) fn new(core: ClassCore) -> Self {
        Self { core, admitted: Cell::new(0), was_quiet: Cell::new(true) }
    }

    pub(crate) fn core(&self) -> &ClassCore {
        &self.core
    }

    pub(crate) fn read(&self) -> ClassReading {
        let (core, rate) = (&self.core, &self.core.rate);
        let counts = core.counts();
        self.was_quiet.set(self.admitted.replace(counts[Count::Admitted]) == counts[Count::Admitted]);
        ClassReading {
            priority: self.priority(),
            last_asked: rate.last_asked(),
            counts,
            rate: rate.learned(),
            can_grow: rate.can_grow(),
            waiters: self.waiters(),
            backlog: core.line.backlog(),
            held_by: core.line.held_by(),
        }
    }

    pub(crate) fn apply(&self, decision: ClassDecision, now: Timestamp) {
        let core = &self.core;
        core.rate.prepare_increase(decision.increase_unit, decision.guards_line);
        if decision.may_overdraw != core.may_overdraw.load(Relaxed) {
            core.may_overdraw.store(decision.may_overdraw, Relaxed);
            core.revoke_leases();
        }
        if let Some(cut) = decision.cut {
            self.cut(cut, now);
        }
        if decision.alone != core.own_limit.get(Full::Alone) {
            core.set_own_limit(Full::Alone, decision.alone);
        }
    }

    pub(crate) fn cut(&self, cut: Cut, now: Timestamp) {
        self.core.rate.cut(cut.from, cut.at_least, now);
        self.core.revoke_leases();
    }

    /// For each class that was read, once the tick's decision is published. `is_sampling` is the engine's.
    pub(crate) fn end_tick(&self, is_sampling: bool) {
        // A lease may stand if the class has no increase to apply, which spares its thread some
        // cache misses. But a quiet class's next request must wake it, and a busy thread must time its first.
        if !self.core.rate.is_free() || self.was_quiet.get() || is_sampling {
            self.core.revoke_leases();
        }
        if self.core.own_limit.is_set() {
            self.core.own_limit.fold(self.core.shards.unshared());
        }
        if let Some(fairness) = self.core.fairness.get() {
            fairness.age(self.core.shared.time.now());
        }
    }

    pub(crate) fn priority(&self) -> Priority {
        self.core.controls.priority()
    }

    pub(crate) fn waiters(&self) -> u32 {
        self.core.line.len()
    }
}
