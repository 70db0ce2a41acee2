//! How busy the resource is, in requests being worked on at once.
//!
//! By Little's law, requests served a second times the time each takes unqueued is the number being worked
//! on. Whatever else is in flight is queueing. The measure holds for any mix of cheap and costly classes.

use super::baseline::{Baseline, Trial};
use super::knee::{Knee, Yield};
use super::lull::Lull;
use super::parked::Parked;
use super::profile::{Lesson, Queueing};
use super::slowdown::{LONG_QUEUE, Slowdown};
use super::tiers::Tiers;
use super::{LEAST_SLACK, Member, Memory, blend};
use crate::control::window::Window;

/// Capacity is averaged over about this many requests, and the mean baseline over this many.
const CAPACITY_MEMORY: f64 = 100.0;
const BASELINE_MEMORY: f64 = 20.0;

/// The other averages span this many latencies, and no window counts for more than this share of one.
const LATENCIES: f64 = 2.0;
const MOST_GAIN: f64 = 0.5;

/// How far capacity falls towards `busy` in a tick: at least, and at most. The longer the queue, the surer
/// it is that the resource is doing all it can.
const SLOWEST_FALL: f64 = 0.01;
const FASTEST_FALL: f64 = 0.3;

/// The engine is behind when it gets less done than this many times what it did in health.
const BEHIND: f64 = 1.1;

#[derive(Debug, Default)]
pub(super) struct Load {
    pub(super) baseline: Baseline,
    pub(super) knee: Knee,
    /// Whether any class's baseline can be trusted yet.
    pub(super) warm: bool,
    pub(super) lull: Lull,
    /// Requests being worked on.
    pub(super) busy: f64,
    /// The most that can be: `busy`, as it was when work last queued.
    pub(super) capacity: f64,
    steady_busy: f64,
    /// Requests served a second.
    pub(super) throughput: f64,
    /// The baseline of the mean request, in seconds.
    pub(super) mean_baseline: Option<f64>,
    /// The same, weighted by work: how long it takes for a change of load to show.
    lag: f64,
    pub(super) slowdown: Slowdown,
    pub(super) parked: Parked,
}

/// What latencies alone would not have said.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Finding {
    /// The first baselines were learned behind a queue.
    StartedInQueue,
    /// The slowdown that work was being shed for is not caused by load.
    NotLoad,
}

/// A window's work, in seconds at the baselines.
#[derive(Debug, Default)]
struct Work {
    served: f64,
    samples: f64,
    done: f64,
    /// The part of it by classes whose baselines may hold a queue's delay.
    doubtful: f64,
    /// Each request's work, squared.
    squared: f64,
    other_time: f64,
    whole_time: f64,
}

impl Load {
    pub(super) fn measure(
        &mut self,
        window: &Window<'_>,
        members: &mut [Member<'_>],
        tiers: &Tiers,
        now: f64,
        shedding: bool,
    ) -> Option<Finding> {
        let trial = self.trial(window, members);
        self.slowdown.observe(window, &trial, self.lull.is_on());
        let lesson = Lesson {
            now,
            length: window.length,
            slowdown: self.slowdown.recent,
            window_slowdown: self.slowdown.now.unwrap_or(1.0),
            state: self.slowdown.queueing(window, shedding, self.warm),
        };
        let was_warm = self.warm;
        let work = self.learn(members, lesson);
        self.follow(window, &work, lesson.state == Queueing::Long || window.total.is_draining());
        let started_in_queue = self.warm && !was_warm && self.discount_first_queue(window, members);
        self.parked.observe(window, work.whole_time, self.slowdown.now, self.lag);
        self.seek_knee(window, &work, tiers);
        if self.test_baselines(window, &trial, tiers, shedding) {
            return Some(Finding::NotLoad);
        }
        started_in_queue.then_some(Finding::StartedInQueue)
    }

    /// Work in flight that is being worked on or is queueing.
    pub(super) fn in_flight(&self, window: &Window<'_>) -> f64 {
        window.in_flight - self.parked.permits
    }

    fn trial(&self, window: &Window<'_>, members: &[Member<'_>]) -> Trial {
        let occupancy = self.in_flight(window) * window.length;
        let mut trial = Trial { length: window.length, occupancy, ..Trial::default() };
        for profile in members.iter().map(|member| &member.memory.profile).filter(|profile| profile.trusted) {
            trial.samples += profile.timed.samples;
            trial.requests += profile.timed.requests;
            trial.time += profile.timed.time;
            trial.scatter += profile.timed.scatter;
            trial.expected += profile.timed.requests * profile.baseline().unwrap_or(0.0);
        }
        trial
    }

    fn learn(&mut self, members: &mut [Member<'_>], lesson: Lesson) -> Work {
        let mut work = Work::default();
        for member in members {
            let Memory { profile, demand } = &mut *member.memory;
            profile.learn(lesson, &member.class, demand.used / demand.tokens_per_request());
            self.warm |= profile.trusted;
            let (timed, baseline) = (std::mem::take(&mut profile.timed), profile.baseline().unwrap_or(0.0));
            work.served += timed.served;
            work.samples += timed.samples;
            work.done += timed.served * baseline;
            work.doubtful += if profile.trusted { 0.0 } else { timed.served * baseline };
            work.squared += timed.served * baseline * baseline;
            work.other_time += timed.other_time;
            work.whole_time += timed.whole_time;
        }
        work
    }

    /// In `doubt`, the work of classes that are not trusted yet cannot raise the capacity.
    fn follow(&mut self, window: &Window<'_>, work: &Work, doubt: bool) {
        if work.served > 0.0 {
            let memory = if self.warm && self.mean_baseline.is_some() { BASELINE_MEMORY } else { 0.0 };
            let gain = work.served / (work.served + memory);
            blend(self.mean_baseline.get_or_insert(0.0), work.done / work.served, gain);
            blend(&mut self.lag, work.squared / work.done, gain);
        }
        let gain = |memory: f64| {
            if self.warm { (window.length / (window.length + memory)).min(MOST_GAIN) } else { MOST_GAIN }
        };
        let busy = (work.done + work.other_time / self.slowdown.recent.max(1.0)) / window.length;
        blend(&mut self.busy, busy, gain(LATENCIES * self.lag));
        blend(&mut self.throughput, work.served / window.length, gain(LATENCIES * self.lag));

        let proven =
            if doubt { busy.min(self.capacity).max(busy - work.doubtful / window.length) } else { busy };
        let memory = CAPACITY_MEMORY * self.lag / self.capacity.max(self.busy).max(f64::MIN_POSITIVE);
        blend(&mut self.steady_busy, proven, gain(memory));
        let pressed = work.served > 0.0 && window.total.guarded > 0.0 && !self.lull.is_on();
        if self.steady_busy > self.capacity || !self.warm {
            self.capacity = self.steady_busy;
        } else if pressed && self.in_flight(window) > self.steady_busy {
            let gain = FASTEST_FALL * (self.slowdown.recent - LONG_QUEUE);
            blend(&mut self.capacity, self.steady_busy, gain.clamp(SLOWEST_FALL, FASTEST_FALL));
        }
    }

    /// Returns whether there was one.
    fn discount_first_queue(&mut self, window: &Window<'_>, members: &[Member<'_>]) -> bool {
        let shares = members.iter().filter_map(|member| member.memory.profile.share_without_queue());
        let Some(share) = shares.reduce(f64::min) else { return false };
        self.rescale(share);
        // No latency can show a queue that was there from the start, but Little's law does.
        self.slowdown.recent = (window.in_flight / (self.busy + LEAST_SLACK)).max(1.0);
        true
    }

    fn seek_knee(&mut self, window: &Window<'_>, work: &Work, tiers: &Tiers) {
        if self.lull.is_on() {
            return self.knee.restart();
        }
        let side = Yield {
            length: window.length,
            samples: work.samples,
            work: work.done,
            ended: window.total.ended,
            overloaded: window.total.overloaded,
            pressed: if tiers.press_the_guard() { window.length } else { 0.0 },
            starved: tiers.first_greedy().is_some_and(|first| tiers.0[first].is_starved(self.capacity)),
        };
        let behind = self.baseline.usual_work().is_none_or(|usual| self.steady_busy < BEHIND * usual);
        self.knee.observe(side, self.lag, behind);
    }

    /// Moves the baselines if they are proven wrong. Returns whether they rose.
    fn test_baselines(&mut self, window: &Window<'_>, trial: &Trial, tiers: &Tiers, shedding: bool) -> bool {
        // Latencies cannot show what shedding does if nothing is really shed, or if the slow ones time out.
        let total = &window.total;
        let telling = total.waived == 0.0 && total.overloaded <= total.succeeded;
        let on_trial = shedding && telling && !self.lull.vouches();
        let rise = if self.lull.is_on() { None } else { self.baseline.rise(trial, on_trial) };
        let standing = tiers.first_greedy().map(|_| self.slowdown.standing(self.lull.is_on()));
        self.lull.advance(trial, window.time_of_day, standing, self.lag);
        // The quickest requests of a burst end first.
        if let Some(factor) =
            rise.or_else(|| if total.is_filling() { None } else { self.baseline.fall(trial) })
        {
            self.rescale(factor);
        }
        rise.is_some()
    }

    fn rescale(&mut self, factor: f64) {
        self.slowdown.rescale(factor);
        self.mean_baseline = self.mean_baseline.map(|baseline| baseline * factor);
        self.knee.rescale(factor);
        let Self { baseline, busy, steady_busy, capacity, lag, .. } = self;
        [&mut baseline.scale, busy, steady_busy, capacity, lag]
            .into_iter()
            .for_each(|value| *value *= factor);
    }
}
