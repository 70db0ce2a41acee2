//! Latency over baseline, which is how long the queue is.

use super::baseline::Trial;
use super::profile::Queueing;
use super::{SOME_QUEUE, blend};
use crate::control::window::Window;

/// The recent slowdown is averaged over this many samples, and the lasting one over this many seconds.
const RECENT_SAMPLES: f64 = 20.0;
const LASTING_SECONDS: f64 = 5.0;

/// A spike adds no more to the lasting slowdown than this would.
const MOST_LASTING: f64 = 2.0;

/// With no samples, the recent slowdown fades by this much a tick, or it would keep new classes in doubt
/// for good.
const FADE: f64 = 0.2;

/// The slowdown from which a queue is long.
pub(super) const LONG_QUEUE: f64 = 1.5;

#[derive(Debug)]
pub(super) struct Slowdown {
    /// In this window, if a trusted class had samples.
    pub(super) now: Option<f64>,
    pub(super) recent: f64,
    lasting: f64,
    /// Whether there was a queue before this window. Going by this one too would keep only the quick
    /// windows to learn from.
    was_queued: bool,
}

impl Default for Slowdown {
    fn default() -> Self {
        Self { now: None, recent: 1.0, lasting: 1.0, was_queued: false }
    }
}

impl Slowdown {
    pub(super) fn observe(&mut self, window: &Window<'_>, trial: &Trial, in_lull: bool) {
        self.now = trial.slowdown();
        self.was_queued = self.recent.max(self.lasting) > SOME_QUEUE;
        if !in_lull {
            let gain = window.length / (window.length + LASTING_SECONDS);
            blend(&mut self.lasting, self.recent.min(MOST_LASTING), gain);
        }
        match self.now {
            Some(now) => blend(&mut self.recent, now, trial.samples / (trial.samples + RECENT_SAMPLES)),
            None if window.total.ended > 0.0 => blend(&mut self.recent, 1.0, FADE),
            None => {}
        }
    }

    pub(super) fn queueing(&self, window: &Window<'_>, shedding: bool, warm: bool) -> Queueing {
        if (self.recent > LONG_QUEUE && shedding) || (window.total.is_draining() && !warm) {
            Queueing::Long
        } else if shedding && warm {
            Queueing::Short
        } else if self.was_queued {
            Queueing::Perhaps
        } else {
            Queueing::No
        }
    }

    /// The slowdown that has lasted, and is still there unless a lull took it away.
    pub(super) fn standing(&self, in_lull: bool) -> f64 {
        if in_lull { self.lasting } else { self.lasting.min(self.recent) }
    }

    pub(super) fn rescale(&mut self, factor: f64) {
        self.recent /= factor;
        self.now = self.now.map(|now| now / factor);
    }
}
