//! A class as the engine and its congestion thread see it: read its window, and apply a decision.

use super::concurrency::Full;
use super::core::ClassCore;
use super::rate::Stamp;
use super::shard::Counts;
use super::wait::Wakeups;
use crate::Priority;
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
    pub(crate) waiters: u32,
    /// Whether each of the law's concurrency limits has held waiters since the last reading.
    pub(crate) waited_for_shared_limit: bool,
    pub(crate) waited_for_alone_limit: bool,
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
    /// Whether the class asks for more than its rate.
    pub(crate) backlogged: bool,
    /// A concurrency limit in place of the shared ones. The class's work then leaves the shared count.
    pub(crate) alone: Option<u32>,
}

/// The registry's reference to a class.
#[derive(Clone, Debug)]
pub(crate) struct Steering(ClassCore);

impl Steering {
    pub(crate) fn new(core: ClassCore) -> Self {
        Self(core)
    }

    pub(crate) fn core(&self) -> &ClassCore {
        &self.0
    }

    pub(crate) fn read(&self) -> ClassReading {
        let (core, rate) = (&self.0, self.0.rate());
        let waited_for = core.queue().take_holds();
        ClassReading {
            priority: self.priority(),
            last_asked: rate.last_asked(),
            counts: core.counts(),
            rate: rate.learned(),
            can_grow: rate.can_grow(),
            waiters: self.waiters(),
            waited_for_shared_limit: waited_for(Full::Shared),
            waited_for_alone_limit: waited_for(Full::Alone),
        }
    }

    pub(crate) fn apply(&self, decision: ClassDecision, now: Timestamp) {
        let core = &self.0;
        core.rate().prepare_increase(decision.increase_unit, decision.backlogged);
        if let Some(cut) = decision.cut {
            self.cut(cut, now);
        }
        if decision.alone != core.concurrency().alone() {
            core.concurrency().set_alone(decision.alone, core.identity().slot);
            self.end_tick();
        }
    }

    pub(crate) fn cut(&self, cut: Cut, now: Timestamp) {
        self.0.rate().cut(cut.from, cut.at_least, now);
        self.0.revoke_leases();
    }

    /// For each class that was read, once the tick's decision is published.
    pub(crate) fn end_tick(&self) {
        self.0.revoke_leases();
        self.0.concurrency().fold_if_limited(self.0.identity().slot);
        if let Some(fairness) = self.0.fairness() {
            fairness.age(self.0.shared().time().now());
        }
    }

    pub(crate) fn priority(&self) -> Priority {
        self.0.controls().priority()
    }

    pub(crate) fn waiters(&self) -> u32 {
        self.0.queue().len()
    }

    pub(crate) fn close(&self) -> Wakeups {
        self.0.controls().close();
        let mut wakeups = self.0.announce_change();
        self.0.queue().with(|line| line.release_watchers(&mut wakeups));
        wakeups
    }
}
