//! How long one class's work takes when nothing queues.

use super::batches::Batches;
use super::blend;
use crate::Outcome;
use crate::control::window::ClassWindow;

/// A latency over this many baselines is no ordinary request's.
const OUTLIER: f64 = 4.0;

/// Work counts as at least this long, in seconds, so that a clock that stands still divides nothing by zero.
const SHORTEST_WORK: f64 = 1e-8;

/// The fewest samples that a baseline can be trusted on.
const FEWEST_SAMPLES: f64 = 10.0;

/// A trusted baseline is averaged over this many samples and this many seconds at least. A queue builds
/// faster than that, so it is not taken for normal.
const MEMORY_SAMPLES: f64 = 300.0;
const MEMORY_SECONDS: f64 = 60.0;

/// The same while a queue stands.
const REBALANCE_SAMPLES: f64 = 30.0;
const REBALANCE_SECONDS: f64 = 10.0;

/// The quickest requests end first, so a class is understated until it is this many latencies old.
const SETTLING_LATENCIES: f64 = 3.0;

/// Its slowest requests take longer still to show: up to this many.
const YOUTH: f64 = 50.0;

/// Behind a long queue, a class is trusted only when it is this many latencies old.
const PATIENCE: f64 = 10.0;

/// Nor is it trusted while it has this many times more in flight than its baseline explains, for up to so
/// many seconds.
const EXPLAINED: f64 = 1.3;
const SETTLING_SECONDS: f64 = 10.0;

/// A queue at the start takes a baseline down to this share at most.
const LEAST_SHARE: f64 = 0.2;

/// A latency under this share of the class's recent peak may be that of a queue that is still draining.
/// The peak fades over so many latencies.
const FALLING: f64 = 0.9;
const PEAK_LATENCIES: f64 = 6.0;

/// One window's samples. Times are sums of seconds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Timed {
    /// Successes, and requests that were given up on late.
    pub(super) requests: f64,
    /// The samples behind them, which are fewer at high rates.
    pub(super) samples: f64,
    pub(super) time: f64,
    /// The sum of squared distances from the baseline.
    pub(super) scatter: f64,
    /// The successes among the requests.
    pub(super) served: f64,
    /// The time of requests that ended otherwise, but as soon as served ones do: they were worked on too.
    pub(super) other_time: f64,
    /// The time of every request that ended, unclipped.
    pub(super) whole_time: f64,
}

/// What a window's latencies are good for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lesson {
    pub(super) now: f64,
    pub(super) length: f64,
    /// What the trusted classes' latencies are lately, over their baselines.
    pub(super) slowdown: f64,
    /// The same in this window alone.
    pub(super) window_slowdown: f64,
    pub(super) state: Queueing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Queueing {
    /// Nothing is held back, and latency is near the baseline.
    No,
    /// Nothing is held back, but latency is up. Replicas that share a queue must not learn that as normal.
    Perhaps,
    /// Work is held back, and the queue is short.
    Short,
    /// A long queue stands, or is draining.
    Long,
}

#[derive(Debug, Default)]
pub(crate) struct Profile {
    pub(super) timed: Timed,
    pub(super) trusted: bool,
    /// The baseline in seconds, at a `scale` of one.
    cost: f64,
    /// The engine's scale when the class was last read.
    pub(super) scale: f64,
    recent_peak: f64,
    samples: f64,
    admitted: f64,
    first_seen: Option<f64>,
    batches: Batches,
}

impl Profile {
    pub(super) fn baseline(&self) -> Option<f64> {
        (self.samples > 0.0).then_some(self.cost * self.scale)
    }

    /// If the class's first latencies were those of a queue that grew or drained: its quickest batch, over
    /// its baseline.
    pub(super) fn share_without_queue(&self) -> Option<f64> {
        Some((self.batches.latency_without_queue()? / self.baseline()?).clamp(LEAST_SHARE, 1.0))
    }

    /// The longest that a healthy request takes, in seconds.
    pub(crate) fn healthy(&self) -> Option<f64> {
        self.baseline().map(|baseline| super::HEALTHY_SLOWDOWN * baseline)
    }

    /// Takes one sample. Clipping at the window's 99th percentile keeps an outlier from moving the mean.
    pub(crate) fn observe(&mut self, latency: f64, weight: f64, outcome: Outcome, p99: Option<f64>) {
        let latency = latency.max(SHORTEST_WORK);
        let baseline = self.baseline();
        let ordinary = OUTLIER * baseline.unwrap_or(latency);
        let is_prompt = self.healthy().is_some_and(|healthy| latency < healthy);
        let timed = &mut self.timed;
        timed.whole_time += weight * latency;
        match outcome {
            Outcome::Success | Outcome::Cancelled => {
                let clipped = latency.min(p99.unwrap_or(latency).max(ordinary));
                timed.requests += weight;
                timed.samples += 1.0;
                timed.time += weight * clipped;
                timed.scatter += weight * (clipped - baseline.unwrap_or(clipped)).powi(2);
                timed.served += if outcome == Outcome::Success { weight } else { 0.0 };
                if !self.trusted {
                    self.batches.observe(latency);
                }
            }
            _ if is_prompt => timed.other_time += weight * latency,
            _ => {}
        }
    }

    /// Learns from this window's samples. The class is admitting `per_second` requests.
    pub(super) fn learn(&mut self, lesson: Lesson, class: &ClassWindow, per_second: f64) {
        let timed = self.timed;
        self.admitted += class.traffic.admitted;
        if self.admitted > 0.0 {
            self.first_seen.get_or_insert(lesson.now - lesson.length);
        }
        if timed.served == 0.0 {
            return;
        }
        let latency = timed.time / timed.requests;
        let age = lesson.now - self.first_seen.unwrap_or(lesson.now);
        if self.trusted {
            let young = age < YOUTH * self.cost * self.scale;
            return match lesson.state {
                Queueing::No => self.refine(latency, lesson.length),
                // The slowest requests of a young class are only now ending.
                Queueing::Perhaps if young => self.refine(latency, lesson.length),
                _ => self.rebalance(latency / lesson.window_slowdown, per_second),
            };
        }
        self.samples = self.samples.min(FEWEST_SAMPLES) + timed.samples;
        let cost = latency / lesson.slowdown.max(1.0) / self.scale;
        blend(&mut self.cost, cost, timed.samples / self.samples);
        self.recent_peak =
            self.cost.max(self.recent_peak * (-lesson.length / (PEAK_LATENCIES * latency)).exp());
        let falling = cost < FALLING * self.recent_peak;
        self.batches.end_window();

        // By Little's law. If cache hits have ended and misses have not, far more is in flight than this.
        let expected = self.admitted / age * self.cost * self.scale;
        let explained = class.in_flight < EXPLAINED * expected + 1.0 || age > SETTLING_SECONDS;
        let settled = explained && age > SETTLING_LATENCIES * self.cost * self.scale;
        self.trusted = self.samples >= FEWEST_SAMPLES
            && (lesson.state != Queueing::Long || age > PATIENCE * latency)
            && !falling
            && (settled || self.share_without_queue().is_some());
    }

    /// Behind a queue, only how classes compare can be seen. Steps that are weighted like this add up to
    /// nothing over all classes, so the queue's delay is not learned.
    fn rebalance(&mut self, latency: f64, per_second: f64) {
        let memory = (REBALANCE_SECONDS * per_second).max(REBALANCE_SAMPLES);
        blend(&mut self.cost, latency / self.scale, (self.timed.requests / memory).min(1.0));
    }

    fn refine(&mut self, latency: f64, length: f64) {
        let samples = self.timed.samples;
        let young = self.samples < MEMORY_SAMPLES;
        let memory = if young { self.samples } else { MEMORY_SAMPLES.max(MEMORY_SECONDS * samples / length) };
        blend(&mut self.cost, latency / self.scale, samples / (samples + memory));
        self.samples += samples;
    }
}
