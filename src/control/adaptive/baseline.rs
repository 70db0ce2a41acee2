//! The scale that all classes' baselines share, which moves them while work is being shed. One that drifts
//! up learns overload as normal, and one that never rises sheds for good after a slower release.

use super::blame::Blame;
use super::{SOME_QUEUE, blend};

/// Latency under this share of the baseline counts as evidence that the baseline is too high.
const LOW: f64 = 0.93;

/// The evidence that it takes, in samples for each unit of their relative variance. Noise alone gathers
/// this much about once in `exp(2 * (1 - LOW) * PROOF)` tries.
const PROOF: f64 = 50.0;

/// The variance is averaged over this many samples.
const VARIANCE_MEMORY: f64 = 500.0;
const MOST_VARIANCE: f64 = 20.0;

/// A slowdown from this size is put to the test of [`Blame`].
const SUSPECT_SLOWDOWN: f64 = 1.7;

/// It is also accepted after so many samples and seconds, which leaves time for a lull.
const LASTING_SECONDS: f64 = 11.0;
const LASTING_SAMPLES: f64 = 200.0;

/// Under the test, the work done must fall to this share of the usual, which is averaged over so many samples.
const WORK_LOST: f64 = 0.88;
const USUAL_MEMORY: f64 = 200.0;

/// An episode of shedding has ended after this many seconds without a trial.
const EPISODE_GAP: f64 = 20.0;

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

    /// Requests being worked on, going by the baselines.
    fn work(&self) -> f64 {
        self.expected / self.length
    }

    pub(super) fn add(&mut self, other: &Self) {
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
    /// The trials since it went high, and the one under way.
    high: Trial,
    next: Trial,
    /// The work done while latency was healthy, at a scale of one. It stands from a rise until shedding ends.
    usual_work: f64,
    usual_samples: f64,
    risen: bool,
    /// Seconds since the baseline was on trial.
    untried: f64,
    blame: Blame,
}

impl Default for Baseline {
    fn default() -> Self {
        let (low, high, next, blame) = Default::default();
        Self {
            scale: 1.0,
            variance: 1.0,
            low,
            high,
            next,
            usual_work: 0.0,
            usual_samples: 0.0,
            risen: false,
            untried: 0.0,
            blame,
        }
    }
}

impl Baseline {
    /// The requests that were being worked on while latency was healthy.
    pub(super) fn usual_work(&self) -> Option<f64> {
        (self.usual_samples >= USUAL_MEMORY).then_some(self.usual_work * self.scale)
    }

    /// A cumulative sum test: a large fall is proven within a tick or two, and a small one in time.
    pub(super) fn fall(&mut self, window: &Trial) -> Option<f64> {
        // A queue's delay is no noise.
        let offset = (window.slowdown()? - 1.0).powi(2) * (1.0 - 1.0 / window.samples);
        let variance =
            (window.scatter * window.requests / window.expected.powi(2) - offset).min(MOST_VARIANCE);
        blend(&mut self.variance, variance.max(0.0), window.samples / (window.samples + VARIANCE_MEMORY));
        self.low.add(window);
        let slowdown = self.low.slowdown()?;
        let proven = (LOW - slowdown) * self.low.samples > PROOF * self.variance && self.low.is_long_enough();
        if proven || slowdown >= LOW {
            self.low = Trial::default();
        }
        proven.then_some(slowdown)
    }

    /// Gives the slowdown once it has stayed while shedding brought the load down, or has just stayed long.
    /// `on_trial` says that work is being shed, and that the window's latencies can show what that does.
    pub(super) fn rise(&mut self, window: &Trial, on_trial: bool) -> Option<f64> {
        self.next.add(window);
        if self.next.samples < TRIAL_SAMPLES || !self.next.is_long_enough() {
            return None;
        }
        let trial = std::mem::take(&mut self.next);
        let slowdown = trial.slowdown()?;
        self.untried = if on_trial { 0.0 } else { self.untried + trial.length };
        self.risen &= self.untried < EPISODE_GAP;
        if !self.risen && slowdown < SOME_QUEUE {
            self.usual_samples = self.usual_samples.min(USUAL_MEMORY) + trial.samples;
            blend(&mut self.usual_work, trial.work() / self.scale, trial.samples / self.usual_samples);
        }
        if !on_trial || slowdown < SUSPECT_SLOWDOWN {
            (self.high, self.blame) = Default::default();
            return None;
        }
        self.high.add(&trial);
        // A replica's own shedding hardly moves a queue that it shares. What tells that from a slower resource
        // is that no less work gets done, and that waiting it out is accepted only once.
        let in_flight = trial.occupancy.max(trial.time) / trial.length;
        let acquitted = self.blame.acquits(in_flight + NOISE, slowdown)
            && self.usual_work().is_some_and(|usual| trial.work() < WORK_LOST * usual);
        let lasted = self.high.length > LASTING_SECONDS && self.high.samples > LASTING_SAMPLES;
        let evidence = if lasted { std::mem::take(&mut self.high) } else { trial };
        let rises = acquitted
            || (lasted && !self.risen && self.usual_work().is_none_or(|usual| evidence.work() < usual));
        self.risen |= rises;
        evidence.slowdown().filter(|_| rises).inspect(|_| self.high = Trial::default())
    }
}
