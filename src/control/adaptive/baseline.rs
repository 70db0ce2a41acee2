//! The scale that all classes' baselines share. One that drifts up learns overload as normal, and one that
//! never rises sheds for good after a slower release.

use super::blame::Blame;
use super::blend;

/// A trial has this many samples at least, and lasts this many of its latencies.
const TRIAL_SAMPLES: f64 = 40.0;
const TRIAL_LATENCIES: f64 = 1.5;

/// A slowdown within this factor of one may be noise.
const NOISE: f64 = 1.25;

/// How far one trial moves the scale when its slowdown may be noise.
const GAIN: f64 = 0.02;

/// Windows added up until they say something.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Trial {
    pub(super) length: f64,
    pub(super) samples: f64,
    pub(super) requests: f64,
    /// Seconds that the requests took, and would have taken at their baselines.
    pub(super) time: f64,
    pub(super) expected: f64,
    /// Work in flight, times seconds.
    pub(super) occupancy: f64,
    /// Whether the guard refused anything.
    pub(super) guarded: bool,
    /// Whether any class was held back.
    pub(super) shedding: bool,
    /// Whether the latencies cannot show what shedding does: requests timed out, or nothing was really shed.
    pub(super) spoiled: bool,
}

#[derive(Debug)]
pub(super) struct Baseline {
    pub(super) scale: f64,
    trial: Trial,
    trials: f64,
    blame: Blame,
}

impl Default for Baseline {
    fn default() -> Self {
        Self { scale: 1.0, trial: Trial::default(), trials: 0.0, blame: Blame::default() }
    }
}

impl Baseline {
    /// Adds one window. Returns what the scale was multiplied by.
    pub(super) fn observe(&mut self, window: Trial, capacity: f64) -> f64 {
        let trial = &mut self.trial;
        trial.length += window.length;
        trial.samples += window.samples;
        trial.requests += window.requests;
        trial.time += window.time;
        trial.expected += window.expected;
        trial.occupancy += window.occupancy;
        trial.guarded |= window.guarded;
        trial.shedding |= window.shedding;
        trial.spoiled |= window.spoiled;
        if trial.samples < TRIAL_SAMPLES || trial.length < TRIAL_LATENCIES * trial.time / trial.requests {
            return 1.0;
        }
        let trial = std::mem::take(trial);
        let factor = self.judge(&trial, capacity);
        self.scale *= factor;
        factor
    }

    fn judge(&mut self, trial: &Trial, capacity: f64) -> f64 {
        self.trials += 1.0;
        let slowdown = trial.time / trial.expected;
        let in_flight = trial.occupancy.max(trial.time) / trial.length;
        if trial.spoiled || !trial.shedding || slowdown < 1.1 {
            self.blame.forget();
        } else if self.blame.acquits(in_flight, slowdown, 2.0) {
            return slowdown;
        }
        let unqueued = !trial.shedding || (!trial.guarded && in_flight < capacity && slowdown < NOISE);
        let gain = if slowdown < 1.0 / NOISE.powi(2) {
            0.5
        } else if unqueued && !trial.spoiled {
            GAIN.max(1.0 / (1.0 + self.trials))
        } else if slowdown < 1.0 / NOISE {
            0.1
        } else {
            0.0
        };
        let mut factor = 1.0;
        blend(&mut factor, slowdown.min(2.0), gain);
        factor
    }
}
