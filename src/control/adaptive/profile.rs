//! How long one class's work takes when nothing queues.

use super::blend;
use crate::admission::counters::Outcome;

/// A latency over this many baselines is no ordinary request's.
const OUTLIER: f64 = 4.0;

/// Work counts as at least this long, in seconds, so that a clock that stands still divides nothing by zero.
const SHORTEST_WORK: f64 = 1e-8;

/// The fewest samples that a baseline can be trusted on.
const FEWEST_SAMPLES: f64 = 10.0;

/// A trusted baseline is averaged over this many samples and this many seconds at least. A queue builds
/// faster than that, so it is not taken for normal.
const MEMORY_SAMPLES: f64 = 200.0;
const MEMORY_SECONDS: f64 = 30.0;

/// The quickest requests end first, so a class is understated until it is this many latencies old.
const SETTLING_LATENCIES: f64 = 3.0;

/// How long a class whose ends do not explain its work in flight is given, in seconds. Its cache hits may
/// have ended while its misses have not.
const SETTLING_SECONDS: f64 = 1.0;

/// A class that starts into a growing queue never settles. The sign is that even the quickest of a batch
/// of samples takes this many times the quickest ever.
const QUEUE_SIGN: f64 = 3.0;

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
    pub(super) state: Queueing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Queueing {
    /// Nothing is held back, and latency is near the baseline.
    No,
    /// Nothing is held back, but latency is up.
    Perhaps,
    /// The engine keeps a short queue.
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
    samples: f64,
    first_seen: Option<f64>,
    quickest: Quickest,
}

#[derive(Debug, Default)]
struct Quickest {
    ever: Option<f64>,
    batch: Option<f64>,
    in_batch: f64,
    shows_queue: bool,
}

impl Quickest {
    fn observe(&mut self, latency: f64) {
        let ever = *self.ever.insert(self.ever.map_or(latency, |ever| ever.min(latency)));
        let batch = *self.batch.insert(self.batch.map_or(latency, |batch| batch.min(latency)));
        self.in_batch += 1.0;
        if self.in_batch >= FEWEST_SAMPLES {
            *self = Self { ever: Some(ever), shows_queue: batch > QUEUE_SIGN * ever, ..Self::default() };
        }
    }
}

impl Profile {
    pub(super) fn baseline(&self) -> Option<f64> {
        (self.samples > 0.0).then_some(self.cost * self.scale)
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
                    self.quickest.observe(latency);
                }
            }
            _ if latency < ordinary && baseline.is_some() => timed.other_time += weight * latency,
            _ => {}
        }
    }

    /// Learns from this window's samples. `in_flight` is the class's own.
    pub(super) fn learn(&mut self, lesson: Lesson, in_flight: f64) {
        let timed = self.timed;
        if timed.samples > 0.0 || in_flight > 0.0 {
            self.first_seen.get_or_insert(lesson.now - lesson.length);
        }
        if timed.served == 0.0 {
            return;
        }
        let latency = timed.time / timed.requests;
        if self.trusted {
            return self.refine(latency, lesson);
        }
        self.samples = self.samples.min(FEWEST_SAMPLES) + timed.samples;
        let unqueued = latency / lesson.slowdown.max(1.0);
        blend(&mut self.cost, unqueued / self.scale, timed.samples / self.samples);

        let age = lesson.now - self.first_seen.unwrap_or(lesson.now);
        let explained = in_flight < 1.5 * timed.whole_time / lesson.length + 3.0 || age > SETTLING_SECONDS;
        let settled = explained && age > SETTLING_LATENCIES * self.cost * self.scale;
        self.trusted = self.samples >= FEWEST_SAMPLES
            && lesson.state != Queueing::Long
            && (settled || self.quickest.shows_queue);
    }

    /// Follows the latency while no queue is to blame for it.
    fn refine(&mut self, latency: f64, lesson: Lesson) {
        let samples = self.timed.samples;
        let memory = MEMORY_SAMPLES.max(MEMORY_SECONDS * samples / lesson.length);
        let weight = match lesson.state {
            Queueing::No => self.samples.min(memory),
            Queueing::Perhaps => memory,
            Queueing::Short | Queueing::Long => return,
        };
        self.samples += samples;
        blend(&mut self.cost, latency / self.scale, samples / (samples + weight));
    }
}
