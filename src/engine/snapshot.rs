//! The engine's state, for people and dashboards.

use std::time::Duration;

use super::Engine;
use crate::admission::{Counts, Stated};
use crate::sync::lock;
use crate::time::Timestamp;
use crate::{ClassSnapshot, Signal};

/// Ticks have stopped when the next is this many ticks, and this long, overdue.
const STALLED_TICKS: u32 = 3;
const STALLED_TIME: Duration = Duration::from_secs(1);

/// The signal and every class. Each count is exact, but they are not all read at one instant.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Snapshot {
    /// The engine's judgement of the resource.
    pub signal: Signal,
    /// The living classes, by name.
    pub classes: Vec<ClassSnapshot>,
    /// Whether the whole engine is in shadow mode.
    pub shadow: bool,
    /// The places that all classes share, if that is set.
    pub max_in_flight: Option<u32>,
    /// The tokens a second that all classes share, if that is set.
    pub max_rate: Option<f64>,
    /// By priority, the final counts of every class that is not in `classes` any more.
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(crate) retired: [Counts; 3],
}

/// What the last tick left, under a lock that is never held for long.
#[derive(Debug)]
pub(super) struct Status {
    signal: Signal,
    ticked_at: Timestamp,
    pub(super) target: Option<Duration>,
    pub(super) stated: Stated,
    /// Whether the controller is gone.
    pub(super) ended: bool,
    /// Whether the engine is closed.
    pub(super) draining: bool,
}

impl Status {
    pub(super) fn new(signal: Signal, now: Timestamp) -> Self {
        Self {
            target: signal.latency_target,
            signal,
            ticked_at: now,
            stated: Stated::default(),
            ended: false,
            draining: false,
        }
    }

    pub(super) fn record(&mut self, signal: Signal, now: Timestamp) {
        (self.signal, self.ticked_at) = (signal, now);
    }
}

impl Engine {
    /// The signal alone. It is cheap, and answers even while a tick is stuck.
    pub fn signal(&self) -> Signal {
        let shared = &self.core.shared;
        let status = lock(&self.core.status);
        let last_tick_age = Duration::from(shared.time.now().since(status.ticked_at));
        Signal {
            last_tick_age,
            stalled: status.ended || last_tick_age > status.signal.tick * STALLED_TICKS + STALLED_TIME,
            in_flight: if status.draining { shared.limit.unfinished() } else { shared.limit.in_flight() },
            latency_target: status.target,
            ..status.signal.clone()
        }
    }

    /// The signal and every class. It takes locks and allocates, so keep it off the request path.
    pub fn snapshot(&self) -> Snapshot {
        let mut registry = lock(&self.core.registry);
        let retired = registry.retired_counts();
        // A class that was dropped just now is listed once more, so that its counts are in one or the other.
        let mut classes: Vec<ClassSnapshot> =
            registry.ledgers.iter().flatten().map(|ledger| ClassSnapshot::of(ledger.class.core())).collect();
        drop(registry);
        classes.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let Stated { max_in_flight, max_rate } = lock(&self.core.status).stated;
        Snapshot {
            signal: self.signal(),
            classes,
            max_in_flight,
            max_rate,
            shadow: self.core.shared.shadow.load(crate::sync::Acquire),
            retired,
        }
    }
}
