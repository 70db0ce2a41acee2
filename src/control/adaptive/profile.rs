//! What the default law remembers of one class: how long its work takes, and how much of it there is.

use super::blend;
use crate::admission::counters::Outcome;
use crate::control::window::ClassWindow;

/// A latency over this many baselines is no ordinary request's.
const OUTLIER: f64 = 4.0;

/// The samples that a class's baseline is averaged over, and the fewest it can be trusted on.
const MEMORY: f64 = 200.0;
const FEWEST_SAMPLES: f64 = 10.0;

/// The quickest requests end first, so early samples understate a class. It is trusted once it is older
/// than this many of its mean latencies, or, as a growing queue never allows that, of its shortest.
const SETTLED_MEANS: f64 = 3.0;
const SETTLED_SHORTEST: f64 = 10.0;

/// Work counts as at least this long, in seconds, so that a clock that stands still divides nothing by zero.
pub(super) const SHORTEST_WORK: f64 = 1e-8;

/// Demand and usage are averaged over this many seconds.
const RATE_MEMORY: f64 = 0.25;

/// One window's samples. Times are sums of seconds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Timed {
    /// Successes, and requests that were given up on late.
    pub(super) requests: f64,
    /// The samples behind them, which are fewer at high rates.
    pub(super) samples: f64,
    pub(super) time: f64,
    /// The successes among them.
    pub(super) served: f64,
    /// The time of requests that ended otherwise, and as soon as served ones do: they kept the resource busy too.
    pub(super) other_time: f64,
}

#[derive(Debug, Default)]
pub(crate) struct Profile {
    pub(super) timed: Timed,
    /// Seconds that a request takes when nothing queues, at a `scale` of one.
    cost: f64,
    /// The engine's scale when the class was last read.
    scale: f64,
    samples: f64,
    shortest: Option<f64>,
    first_asked: Option<f64>,
    pub(super) trusted: bool,
    last_read: f64,
    /// Tokens a second asked for, and admitted.
    pub(super) demand: f64,
    pub(super) usage: f64,
    extra_tokens: f64,
}

impl Profile {
    pub(super) fn baseline(&self) -> Option<f64> {
        (self.samples > 0.0).then_some(self.cost * self.scale)
    }

    /// The longest that a healthy request takes, in seconds.
    pub(crate) fn healthy(&self) -> Option<f64> {
        self.baseline().map(|baseline| super::HEALTHY_SLOWDOWN * baseline)
    }

    pub(super) fn tokens_per_request(&self) -> f64 {
        1.0 + self.extra_tokens
    }

    /// Takes one sample. Clipping at the window's 99th percentile keeps an outlier from moving the mean.
    pub(crate) fn observe(&mut self, latency: f64, weight: f64, outcome: Outcome, p99: Option<f64>) {
        let latency = latency.max(SHORTEST_WORK);
        let ordinary = OUTLIER * self.baseline().unwrap_or(latency);
        let timed = &mut self.timed;
        match outcome {
            Outcome::Success | Outcome::Cancelled => {
                timed.requests += weight;
                timed.samples += 1.0;
                timed.time += weight * latency.min(p99.unwrap_or(latency).max(ordinary));
                timed.served += if outcome == Outcome::Success { weight } else { 0.0 };
                self.shortest = Some(self.shortest.map_or(latency, |shortest| shortest.min(latency)));
            }
            _ if latency < ordinary && self.samples > 0.0 => timed.other_time += weight * latency,
            _ => {}
        }
    }

    /// Follows the class's demand, up to `now` on the law's own clock.
    pub(super) fn read(&mut self, class: &ClassWindow, now: f64, length: f64, scale: f64) {
        self.scale = scale;
        let traffic = &class.traffic;
        if traffic.admitted > 0.0 {
            self.first_asked.get_or_insert(now - length);
            blend(&mut self.extra_tokens, traffic.tokens / traffic.admitted - 1.0, 0.5);
        }
        let slept = (now - length - std::mem::replace(&mut self.last_read, now)).max(0.0);
        let fade = RATE_MEMORY / (RATE_MEMORY + slept);
        let gain = length / (length + RATE_MEMORY);
        let usage = traffic.tokens - traffic.waived * self.tokens_per_request();
        let unmet = (traffic.refused + class.waiters) * self.tokens_per_request();
        (self.usage, self.demand) = (self.usage * fade, self.demand * fade);
        blend(&mut self.usage, usage / length, gain);
        blend(&mut self.demand, (usage + unmet) / length, gain);
    }

    /// Learns from this window's samples, less the `slowdown` that all classes share. That moves costs
    /// between classes, and leaves their sum to the engine's scale.
    pub(super) fn learn(&mut self, slowdown: f64, now: f64) {
        let timed = self.timed;
        if timed.served == 0.0 {
            return;
        }
        let latency = timed.time / timed.requests;
        let memory = if self.trusted { MEMORY } else { FEWEST_SAMPLES };
        self.samples = self.samples.min(memory) + timed.samples;
        blend(&mut self.cost, latency / (slowdown * self.scale), timed.samples / self.samples);
        let age = now - self.first_asked.unwrap_or(now);
        let settled = (SETTLED_MEANS * latency).min(SETTLED_SHORTEST * self.shortest.unwrap_or(latency));
        self.trusted |= self.samples >= FEWEST_SAMPLES && age > settled;
    }
}
