//! The scale that all classes' baselines share, which moves them while work is being shed. One that drifts
//! up learns overload as normal, and one that never rises sheds for good after a slower release.

use super::blame::Blame;
use super::blend;

/// Latency under this share of the baseline counts as evidence that the baseline is too high.
const LOW: f64 = 0.93;

/// The evidence that it takes, in samples for each unit of their relative variance. Noise alone gathers
/// this much about once in `exp(2 * (1 - LOW) * PROOF)` tries.
const PROOF: f64 = 50.0;

/// The variance is averaged over this many samples.
const VARIANCE_MEMORY: f64 = 500.0;

/// A slowdown under this is left to the knee, which replicas cannot talk each other into raising for good.
const SUSPECT_SLOWDOWN: f64 = 1.6;

/// A trial of blame has this many samples at least.
const TRIAL_SAMPLES: f64 = 25.0;

/// Evidence must span this many latencies, as the quickest requests of a burst end first.
const SPAN: f64 = 2.0;

/// Work in flight varies by this much for no reason.
const NOISE: f64 = 2.0;

/// The samples of trusted classes, over one window or several.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Trial {
    pub(super) length: f64,
    pub(super) samples: f64,
    pub(super) requests: f64,
    /// Seconds that the requests took, and would have taken at their baselines.
    pub(super) time: f64,
    pub(super) expected: f64,
    pub(super) scatter: f64,
    /// Work in flight, times seconds.
    pub(super) occupancy: f64,
}

impl Trial {
    pub(super) fn slowdown(&self) -> Option<f64> {
        (self.samples > 0.0).then(|| self.time / self.expected)
    }

    fn add(&mut self, other: &Self) {
        self.length += other.length;
        self.samples += other.samples;
        self.requests += other.requests;
        self.time += other.time;
        self.expected += other.expected;
        self.occupancy += other.occupancy;
    }

    fn is_long_enough(&self) -> bool {
        self.length >= SPAN * self.time / self.requests
    }
}

#[derive(Debug)]
pub(super) struct Baseline {
    pub(super) scale: f64,
    variance: f64,
    /// The windows since latency went low.
    low: Trial,
    high: Trial,
    blame: Blame,
}

impl Default for Baseline {
    fn default() -> Self {
        let (low, high) = Default::default();
        Self { scale: 1.0, variance: 1.0, low, high, blame: Blame::default() }
    }
}

impl Baseline {
    /// A cumulative sum test: a large fall is proven within a tick or two, and a small one in time.
    pub(super) fn fall(&mut self, window: &Trial) -> Option<f64> {
        if window.slowdown()? < SUSPECT_SLOWDOWN {
            let variance = window.scatter * window.requests / window.expected.powi(2);
            blend(&mut self.variance, variance, window.samples / (window.samples + VARIANCE_MEMORY));
        }
        self.low.add(window);
        let slowdown = self.low.slowdown()?;
        let proven = (LOW - slowdown) * self.low.samples > PROOF * self.variance && self.low.is_long_enough();
        if proven || slowdown >= LOW {
            self.low = Trial::default();
        }
        proven.then_some(slowdown)
    }

    /// Gives the slowdown once it has stayed while shedding brought the load down.
    pub(super) fn rise(&mut self, window: &Trial, shedding: bool) -> Option<f64> {
        self.high.add(window);
        if self.high.samples < TRIAL_SAMPLES || !self.high.is_long_enough() {
            return None;
        }
        let trial = std::mem::take(&mut self.high);
        let slowdown = trial.slowdown()?;
        if !shedding || slowdown < SUSPECT_SLOWDOWN {
            self.blame.forget();
            return None;
        }
        let in_flight = trial.occupancy.max(trial.time) / trial.length;
        self.blame.acquits(in_flight + NOISE, slowdown).then_some(slowdown)
    }
}
