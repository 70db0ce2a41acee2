//! How busy the resource is, in requests being worked on at once.
//!
//! By Little's law, requests served a second times the time each takes unqueued is the number being worked
//! on. Whatever else is in flight is queueing. The measure holds for any mix of cheap and costly classes.

use super::baseline::{Baseline, Trial};
use super::knee::{Knee, Yield};
use super::lull::Lull;
use super::profile::{Lesson, Queueing};
use super::tiers::Tiers;
use super::{HEALTHY_SLOWDOWN, Member, Memory, SOME_QUEUE, blend};
use crate::control::window::Window;

/// Capacity is averaged over about this many requests, and the usual slowdown over this many samples.
const CAPACITY_MEMORY: f64 = 100.0;
const SLOWDOWN_MEMORY: f64 = 20.0;
const LASTING_SECONDS: f64 = 5.0;

/// The slowdown from which a queue is long.
const LONG_QUEUE: f64 = 1.5;

/// The engine is behind when it gets less done than this many times what it did in health.
const BEHIND: f64 = 1.1;

/// Work in flight is filling or draining when admissions and ends differ by this factor.
const UNSTEADY: f64 = 1.25;

/// The seconds, and the latencies, over which permits come to count as parked.
const PARKING_SECONDS: f64 = 2.0;
const PARKING_LATENCIES: f64 = 20.0;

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
    /// Latency over baseline in this window, if it had samples.
    pub(super) slowdown: Option<f64>,
    /// The same less one: lately, and over `LASTING_SECONDS`.
    excess: f64,
    lasting_excess: f64,
    /// Permits that stay in flight while all others pass at a healthy pace. They are no queue.
    pub(super) parked: f64,
    timed_at: f64,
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
        self.slowdown = trial.slowdown();
        // Going by this window too would keep only the quick ones to learn from.
        let queued_before = 1.0 + self.excess.max(self.lasting_excess) > SOME_QUEUE;
        if !self.lull.is_on() {
            let gain = window.length / (window.length + LASTING_SECONDS);
            blend(&mut self.lasting_excess, self.excess.min(1.0), gain);
        }
        match self.slowdown {
            Some(slowdown) => {
                blend(&mut self.excess, slowdown - 1.0, trial.samples / (trial.samples + SLOWDOWN_MEMORY))
            }
            // With no news, an old slowdown must not keep new classes in doubt for good.
            None if window.total.ended > 0.0 => blend(&mut self.excess, 0.0, 0.2),
            None => {}
        }
        let draining = window.total.ended > UNSTEADY * window.total.admitted + 3.0;
        let state = match 1.0 + self.excess {
            slowdown if (slowdown > LONG_QUEUE && shedding) || (draining && !self.warm) => Queueing::Long,
            _ if shedding && self.warm => Queueing::Short,
            _ if queued_before => Queueing::Perhaps,
            _ => Queueing::No,
        };
        let lesson = Lesson {
            now,
            length: window.length,
            slowdown: 1.0 + self.excess,
            window_slowdown: self.slowdown.unwrap_or(1.0),
            state,
        };
        let was_warm = self.warm;
        let work = self.learn(members, lesson);
        self.follow(window, &work, state == Queueing::Long || draining);
        let shares = members.iter().filter_map(|member| member.memory.profile.share_without_queue());
        let first_queue = if self.warm && !was_warm { shares.reduce(f64::min) } else { None };
        if let Some(share) = first_queue {
            self.rescale(share);
            // No latency can show a queue that was there from the start, but Little's law does.
            self.excess = (window.in_flight / (self.busy + super::LEAST_SLACK) - 1.0).max(0.0);
        }
        let filling = window.total.admitted > UNSTEADY * window.total.ended + 3.0;
        self.park(window, &work, now, filling);
        let (ended, overloaded) = (window.total.ended, window.total.overloaded);
        let (samples, pressed) = (work.samples, if tiers.press_the_guard() { window.length } else { 0.0 });
        let starved = tiers.first_greedy().is_some_and(|first| tiers.0[first].is_starved(self.capacity));
        let side =
            Yield { length: window.length, samples, work: work.done, ended, overloaded, pressed, starved };
        if self.lull.is_on() {
            self.knee.restart();
        } else {
            self.knee.observe(
                side,
                self.lag,
                self.baseline.usual_work().is_none_or(|usual| self.steady_busy < BEHIND * usual),
            );
        }

        // Latencies cannot show what shedding does if nothing is really shed, or if the slow ones time out.
        let on_trial = shedding
            && window.total.waived == 0.0
            && window.total.overloaded <= window.total.succeeded
            && !self.lull.vouches();
        let rise = if self.lull.is_on() { None } else { self.baseline.rise(&trial, on_trial) };
        let standing = tiers.first_greedy().map(|_| 1.0 + self.lasting_excess);
        self.lull.advance(&trial, window.time_of_day, standing, self.lag);
        if let Some(factor) = rise.or_else(|| if filling { None } else { self.baseline.fall(&trial) }) {
            self.rescale(factor);
        }
        rise.map(|_| Finding::NotLoad).or(first_queue.map(|_| Finding::StartedInQueue))
    }

    fn trial(&self, window: &Window<'_>, members: &[Member<'_>]) -> Trial {
        let occupancy = (window.in_flight - self.parked) * window.length;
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

    fn follow(&mut self, window: &Window<'_>, work: &Work, doubt: bool) {
        if work.served > 0.0 {
            let memory = if self.warm && self.mean_baseline.is_some() { SLOWDOWN_MEMORY } else { 0.0 };
            let gain = work.served / (work.served + memory);
            blend(self.mean_baseline.get_or_insert(0.0), work.done / work.served, gain);
            blend(&mut self.lag, work.squared / work.done, gain);
        }
        let gain =
            |memory: f64| if self.warm { (window.length / (window.length + memory)).min(0.5) } else { 0.5 };
        let busy = (work.done + work.other_time / (1.0 + self.excess).max(1.0)) / window.length;
        blend(&mut self.busy, busy, gain(2.0 * self.lag));
        blend(&mut self.throughput, work.served / window.length, gain(2.0 * self.lag));

        let proven =
            if doubt { busy.min(self.capacity).max(busy - work.doubtful / window.length) } else { busy };
        let memory = CAPACITY_MEMORY * self.lag / self.capacity.max(self.busy).max(f64::MIN_POSITIVE);
        blend(&mut self.steady_busy, proven, gain(memory));
        let pressed = work.served > 0.0 && window.total.guarded > 0.0 && !self.lull.is_on();
        if self.steady_busy > self.capacity || !self.warm {
            self.capacity = self.steady_busy;
        } else if pressed && window.in_flight - self.parked > self.steady_busy {
            // The longer the queue, the surer it is that the resource is doing all it can.
            blend(&mut self.capacity, self.steady_busy, (0.3 * (self.excess - 0.5)).clamp(0.01, 0.3));
        }
    }

    fn park(&mut self, window: &Window<'_>, work: &Work, now: f64, filling: bool) {
        if let Some(slowdown) = self.slowdown {
            let waited = now - std::mem::replace(&mut self.timed_at, now);
            let unexplained = window.in_flight - work.whole_time / window.length;
            let memory = PARKING_SECONDS.max(PARKING_LATENCIES * self.lag);
            if (slowdown < HEALTHY_SLOWDOWN && !filling) || unexplained < self.parked {
                blend(&mut self.parked, unexplained, waited / (waited + memory));
            }
        }
        self.parked = self.parked.clamp(0.0, window.in_flight);
    }

    fn rescale(&mut self, factor: f64) {
        self.excess = (1.0 + self.excess) / factor - 1.0;
        self.slowdown = self.slowdown.map(|slowdown| slowdown / factor);
        self.mean_baseline = self.mean_baseline.map(|baseline| baseline * factor);
        self.knee.rescale(factor);
        let Self { baseline, busy, steady_busy, capacity, lag, .. } = self;
        [&mut baseline.scale, busy, steady_busy, capacity, lag]
            .into_iter()
            .for_each(|value| *value *= factor);
    }
}
