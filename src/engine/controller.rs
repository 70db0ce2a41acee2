//! The tick, as the congestion thread or a user's own loop calls it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Core;
use super::snapshot::Status;
use crate::control::regulator::{Regulator, TickInput};
use crate::sync::lock;
use crate::time::{Nanos, Reading};

/// Runs an engine that has no thread, from [`build_manual`](crate::EngineBuilder::build_manual).
///
/// ```
/// use tidegate::{Engine, ManualClock};
///
/// let clock = ManualClock::new();
/// let (engine, mut controller) = Engine::builder().clock(clock.clone()).build_manual()?;
/// for _ in 0..10 {
///     let until_next = controller.tick();
///     clock.advance(until_next);
/// }
/// assert_eq!(engine.signal().ticks, 10);
/// # Ok::<(), tidegate::Error>(())
/// ```
pub struct Controller {
    core: Arc<Core>,
    regulator: Regulator,
    /// The clock's last reading, and its highest.
    reading: Reading,
    highest: Reading,
    #[cfg(feature = "tracing")]
    events: super::events::Events,
}

impl Controller {
    pub(super) fn new(core: Arc<Core>, regulator: Regulator) -> Self {
        let reading = core.shared.time.read();
        Self {
            core,
            regulator,
            reading,
            highest: reading,
            #[cfg(feature = "tracing")]
            events: super::events::Events::default(),
        }
    }

    /// Judges what happened since the last call, moves the rates, and says when to call again.
    pub fn tick(&mut self) -> Duration {
        let elapsed = self.read_clock();
        let core = &*self.core;
        let now = core.shared.time.at(self.reading);
        let Status { target, stated, .. } = *lock(&core.status);
        let outside = core.judge_sensors(now);

        let mut registry = lock(&core.registry);
        let read = self.regulator.tick(
            &core.shared,
            &mut registry.ledgers,
            TickInput { now, elapsed, time_of_day: core.shared.time.time_of_day(), target, stated, outside },
        );
        read.iter().for_each(|&slot| _ = registry.retire_if_abandoned(slot));
        let awake = read.iter().filter_map(|&slot| registry.get(slot));
        let waiting = awake.filter(|class| class.waiters() > 0).map(|class| class.core().identity.slot);
        let waiting: Vec<u32> = waiting.collect();
        #[cfg(feature = "tracing")]
        let troubled = self
            .regulator
            .troubled()
            .and_then(|slot| Some(Arc::clone(&registry.get(slot)?.core().identity.name)));
        drop(registry);
        core.gate.sweep(&core.shared, &waiting);

        let signal = self.regulator.signal();
        lock(&core.status).record(signal.clone(), now);
        #[cfg(feature = "tracing")]
        self.events.observe(signal, now, troubled.as_deref());
        signal.tick
    }

    /// Gives the time since the last tick. A clock that stepped back and then runs on from there has lost
    /// that time for good, and buckets are told so, or they would stand still until it caught up. One that
    /// jumps to and fro gets no such credit, as each jump forward would then mint tokens.
    fn read_clock(&mut self) -> Nanos {
        let (before, reading) = (self.reading, self.core.shared.time.read());
        if before < reading && reading < self.highest {
            self.core.shared.time.make_up_for(self.highest.since(before).unwrap_or_default());
            self.highest = reading;
        }
        (self.reading, self.highest) = (reading, self.highest.max(reading));
        reading.since(before).unwrap_or_default()
    }

    /// Whether every handle of the engine and of its classes is gone.
    pub(super) fn is_orphaned(&self) -> bool {
        Arc::strong_count(&self.core) == 1 && lock(&self.core.registry).classes().next().is_none()
    }

    pub(super) fn until_first_tick(&self) -> Duration {
        self.regulator.signal().tick
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        lock(&self.core.status).ended = true;
    }
}

impl fmt::Debug for Controller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Controller").field("signal", self.regulator.signal()).finish_non_exhaustive()
    }
}
