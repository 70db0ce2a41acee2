//! What the law knows of one class: its baseline latency, and how much it asks for.

use super::isolation::Alone;
use super::meter::{HEALTHY_SLOWDOWN, SOME_QUEUE};
use super::tally::Tally;
use super::units::{PerSecond, Seconds, WorkRate, gain, ratio};
use crate::Outcome;
use crate::admission::ClassDecision;
use crate::control::window::ClassWindow;

/// A class's baseline is known after this many samples for each unit of variance: to within a fifth.
const KNOWN_SAMPLES: f64 = 25.0;

/// A known baseline forgets no faster than this many samples, so that a rare class keeps its own.
const BASELINE_SAMPLES: f64 = 500.0;

/// An overload after this many baselines is a timeout. Few healthy requests take so long.
const TIMEOUT_BASELINES: f64 = 4.0;

/// A deadline ends the slowest requests, so what fails before this share of the slowest success is no timeout.
/// That success keeps the second share with each later outcome, and so counts for about a hundred.
const NEAR_LONGEST: f64 = 0.7;
const LONGEST_KEPT: f64 = 0.99;

/// Shorter waits are as likely the scheduler's or the network's doing as a queue's.
pub(super) const NOTICEABLE: Seconds = Seconds(0.01);

/// This tick's samples. Times are weighted by the requests that each sample stands for.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Timed {
    pub(super) samples: f64,
    pub(super) weight: f64,
    pub(super) latency: Seconds,
    latency_squared: f64,
    /// The time spent on requests that did not succeed, up to a baseline each.
    other_work: Seconds,
    timed_out: f64,
    /// Cancellations that count as timeouts.
    hung_up: f64,
    pub(super) shortest: Option<Seconds>,
}

#[derive(Debug, Default)]
pub(in crate::control) struct Memory {
    /// The mean latency with no queue, in units of its bottleneck's scale, and the samples behind it.
    pub(super) learned: Seconds,
    pub(super) samples: f64,
    /// Whether enough of them were taken in a calm. Until then it also learns beside a short queue.
    pub(super) is_known: bool,
    /// Whether it may be mostly a queue, which leaves timeouts little longer.
    is_cold: bool,
    /// What was learned, leaning on the other classes while samples are few; and that times the scale.
    pub(super) cost: Seconds,
    pub(super) baseline: Seconds,
    /// The latency of the slowest recent success.
    longest: Seconds,
    pub(super) timed: Timed,
    pub(super) asked: PerSecond,
    pub(super) admitted: PerSecond,
    pub(super) succeeded: PerSecond,
    pub(super) failed: PerSecond,
    extra_tokens: f64,
    pub(super) read_at: Seconds,
    /// Until when it counts as held by its own `max_in_flight`.
    capped_until: Seconds,
    pub(super) suspect: bool,
    pub(super) alone: Option<Box<Alone>>,
}

/// How a bottleneck's classes learn in this tick.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lesson {
    pub(super) now: Seconds,
    pub(super) length: Seconds,
    pub(super) scale: f64,
    /// The cost of the average request, for a class that has none yet.
    pub(super) mean_cost: Seconds,
    pub(super) variance: f64,
    /// The slowdown to take out of what a known class and a new one learn. `None` teaches nothing.
    pub(super) for_known: Option<f64>,
    pub(super) for_new: Option<f64>,
    pub(super) is_cold: bool,
    /// How long demand and baselines are remembered.
    pub(super) demand_memory: Seconds,
    pub(super) baseline_memory: Seconds,
}

impl Memory {
    /// The latency beyond which a caller that gives up has seen slow work.
    pub(in crate::control) fn healthy_latency(&self) -> Option<f64> {
        (self.samples > 0.0)
            .then_some(self.baseline.0 * if self.is_cold { SOME_QUEUE } else { HEALTHY_SLOWDOWN })
    }

    pub(in crate::control) fn observe(&mut self, seconds: f64, weight: f64, outcome: Outcome) {
        // A clock too coarse for the work must not give a baseline of zero.
        let (latency, timed) = (Seconds(seconds.max(1e-9)), &mut self.timed);
        let is_slow = self.baseline > Seconds::ZERO
            && latency > self.baseline * if self.is_cold { SOME_QUEUE } else { TIMEOUT_BASELINES };
        let is_late = is_slow && latency > self.longest * NEAR_LONGEST;
        let is_timeout = is_late && latency > NOTICEABLE * TIMEOUT_BASELINES;
        if outcome == Outcome::Success {
            self.longest = (self.longest * LONGEST_KEPT).max(latency);
        } else if is_slow {
            self.longest = self.longest * LONGEST_KEPT;
        }
        match outcome {
            // As a latency, it would be learned into a baseline that is still being formed.
            Outcome::Cancelled if is_timeout && self.is_cold => timed.hung_up += weight,
            Outcome::Success | Outcome::Cancelled => {
                timed.samples += 1.0;
                timed.shortest = Some(timed.shortest.map_or(latency, |shortest| shortest.min(latency)));
                timed.weight += weight;
                timed.latency += latency * weight;
                timed.latency_squared += weight * latency.0.powi(2);
            }
            Outcome::Overload if is_timeout => timed.timed_out += weight,
            _ if is_late => {}
            _ => timed.other_work += latency.min(self.baseline) * weight,
        }
    }

    fn learn(&mut self, timed: &Timed, gap: Seconds, lesson: &Lesson) {
        let noise = lesson.variance.max(1.0);
        self.is_known |= lesson.for_known.is_some() && self.samples >= KNOWN_SAMPLES * noise;
        self.is_cold = lesson.is_cold;
        if !self.is_known && lesson.for_known.is_none() {
            self.samples = self.samples.min(KNOWN_SAMPLES * noise);
        }
        let slowdown = if self.is_known { lesson.for_known } else { lesson.for_new };
        if let Some(slowdown) = slowdown.filter(|_| timed.samples > 0.0) {
            let forgetting = (timed.samples / BASELINE_SAMPLES).min(gap / lesson.baseline_memory).min(1.0);
            let mean = timed.latency * ratio(1.0, timed.weight * slowdown * lesson.scale);
            self.learned.follow(mean, gain(timed.samples, self.samples).max(forgetting));
            self.samples += timed.samples;
        }
        let prior = if self.samples >= KNOWN_SAMPLES * noise || lesson.mean_cost == Seconds::ZERO {
            0.0
        } else {
            noise
        };
        self.cost = lesson.mean_cost;
        self.cost.follow(self.learned, gain(self.samples, prior));
        self.baseline = self.cost * lesson.scale;
    }

    pub(super) fn tokens_per_request(&self) -> f64 {
        1.0 + self.extra_tokens
    }

    pub(super) fn work_at(&self, rate: PerSecond) -> WorkRate {
        WorkRate(rate.0 * self.cost.0)
    }
}

/// One class in one tick: what a law reads of it, and what the law leaves for it.
#[derive(Debug)]
pub(in crate::control) struct Member<'a> {
    /// Its place among the classes read, as a law may reorder them.
    pub(in crate::control) position: usize,
    pub(super) class: ClassWindow,
    pub(super) memory: &'a mut Memory,
    pub(in crate::control) decision: ClassDecision,
}

impl<'a> Member<'a> {
    pub(in crate::control) fn new(position: usize, class: ClassWindow, memory: &'a mut Memory) -> Self {
        let decision = ClassDecision { cut: None, increase_unit: 1.0, backlogged: false, alone: None };
        Self { position, class, memory, decision }
    }

    pub(in crate::control) fn priority(&self) -> usize {
        self.class.priority.index()
    }

    /// Learns from the class's window, and returns its sums.
    pub(super) fn read(&mut self, lesson: &Lesson) -> Tally {
        let (memory, class, traffic) = (&mut *self.memory, &self.class, &self.class.traffic);
        let timed = std::mem::take(&mut memory.timed);
        // A sleeping class is not read, so more than a tick may have passed.
        let gap = (lesson.now - std::mem::replace(&mut memory.read_at, lesson.now)).max(lesson.length);
        memory.learn(&timed, gap, lesson);
        let extra_tokens = ratio(traffic.tokens - traffic.admitted, traffic.admitted);
        memory.extra_tokens += gain(traffic.admitted, 1.0) * (extra_tokens - memory.extra_tokens);

        let refused = class.unmet();
        let failed = (traffic.overloaded - timed.timed_out).max(0.0);
        for (rate, count) in [
            (&mut memory.asked, traffic.admitted - traffic.shadow_admitted + refused),
            (&mut memory.admitted, traffic.admitted),
            (&mut memory.succeeded, traffic.succeeded),
            (&mut memory.failed, failed),
        ] {
            rate.follow(PerSecond(ratio(count, gap.0)), gain(gap.0, lesson.demand_memory.0));
        }
        if traffic.capped > 0.0 {
            memory.capped_until = lesson.now + lesson.demand_memory * 4.0;
        }
        // The user has bounded it, so its wait is no reason to refuse the others. A shared queue shows in theirs.
        let (timed, in_flight) = if lesson.now < memory.capped_until {
            let untimed =
                Timed { other_work: timed.other_work, timed_out: timed.timed_out, ..Timed::default() };
            (untimed, class.in_flight.min((memory.admitted * memory.baseline).0))
        } else {
            (timed, class.in_flight)
        };
        Tally {
            length: lesson.length,
            admitted: traffic.admitted,
            ended: traffic.ended,
            succeeded: traffic.succeeded,
            failed,
            timed_out: timed.timed_out + timed.hung_up,
            refused,
            limited: traffic.limited,
            shadow_admitted: traffic.shadow_admitted,
            in_flight: lesson.length * in_flight,
            work: memory.cost * traffic.succeeded + timed.other_work * lesson.scale.recip(),
            samples: timed.samples,
            weight: timed.weight,
            latency: timed.latency,
            expected: memory.cost * timed.weight,
            latency_squared: timed.latency_squared,
            product: timed.latency.0 * memory.cost.0,
            expected_squared: timed.weight * memory.cost.0.powi(2),
        }
    }
}
