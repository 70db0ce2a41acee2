//! How busy the resource is, in requests being worked on at once.
//!
//! By Little's law, requests served a second times the time each takes unqueued is the number being worked
//! on. Whatever else is in flight is queueing. The measure holds for any mix of cheap and costly classes.

use super::baseline::{Baseline, Trial};
use super::{Member, blend};
use crate::control::window::Window;

/// Capacity is averaged over about this many requests.
const CAPACITY_MEMORY: f64 = 100.0;

#[derive(Debug, Default)]
pub(super) struct Load {
    pub(super) baseline: Baseline,
    /// Whether any class's baseline can be trusted yet.
    pub(super) warm: bool,
    /// Requests being worked on.
    pub(super) busy: f64,
    /// The most that can be: `busy`, as it was when work last queued.
    pub(super) capacity: f64,
    /// Requests served a second.
    pub(super) throughput: f64,
    /// The baseline of the mean request, in seconds.
    pub(super) mean_baseline: Option<f64>,
    /// The same, weighted by work: how long it takes for a change of load to show.
    lag: f64,
    steady_busy: f64,
    /// Latency over baseline, lately, and in this window alone.
    usual_slowdown: f64,
    pub(super) slowdown: Option<f64>,
}

impl Load {
    pub(super) fn measure(
        &mut self,
        window: &Window<'_>,
        members: &mut [Member<'_>],
        now: f64,
        shedding: bool,
    ) {
        let mut trial = Trial {
            length: window.length,
            occupancy: window.in_flight * window.length,
            guarded: window.total.guarded > 0.0,
            shedding,
            spoiled: window.total.waived > 0.0,
            ..Trial::default()
        };
        for profile in members.iter().map(|member| &member.profile).filter(|profile| profile.trusted) {
            trial.samples += profile.timed.samples;
            trial.requests += profile.timed.requests;
            trial.time += profile.timed.time;
            trial.expected += profile.timed.requests * profile.baseline().unwrap_or(0.0);
        }
        self.slowdown = (trial.samples > 0.0).then(|| trial.time / trial.expected);
        if let Some(slowdown) = self.slowdown {
            blend(&mut self.usual_slowdown, slowdown - 1.0, trial.samples / (trial.samples + 10.0));
        }
        let (mut served, mut work, mut squared, mut other) = (0.0, 0.0, 0.0, 0.0);
        for profile in members.iter_mut().map(|member| &mut *member.profile) {
            profile.learn(1.0 + self.usual_slowdown, now);
            let (timed, baseline) = (std::mem::take(&mut profile.timed), profile.baseline().unwrap_or(0.0));
            served += timed.served;
            work += timed.served * baseline;
            squared += timed.served * baseline * baseline;
            other += timed.other_time;
            self.warm |= profile.trusted;
            if self.slowdown.is_none() && timed.served > 0.0 {
                self.slowdown = Some(1.0);
            }
        }
        if served > 0.0 {
            let gain = if self.mean_baseline.is_none() { 1.0 } else { served / (served + 20.0) };
            blend(self.mean_baseline.get_or_insert(0.0), work / served, gain);
            blend(&mut self.lag, squared / work, gain);
        }
        let busy = (work + other / (1.0 + self.usual_slowdown).max(1.0)) / window.length;
        let gain = window.length / (window.length + 2.0 * self.lag);
        blend(&mut self.busy, busy, gain.min(0.5));
        blend(&mut self.throughput, served / window.length, gain.min(0.5));

        let requests = window.length * self.capacity.max(self.busy) / self.lag.max(1e-9);
        blend(&mut self.steady_busy, busy, (requests / (requests + CAPACITY_MEMORY)).min(0.5));
        if self.steady_busy > self.capacity {
            self.capacity = self.steady_busy;
        } else if served > 0.0 && trial.guarded && window.in_flight > self.capacity {
            blend(&mut self.capacity, self.steady_busy, 0.2);
        }

        trial.spoiled |=
            window.total.overloaded > 0.0 && self.slowdown.is_some_and(|slowdown| slowdown > 5.0);
        let factor = self.baseline.observe(trial, self.capacity);
        self.usual_slowdown = (1.0 + self.usual_slowdown) / factor - 1.0;
        for value in [&mut self.busy, &mut self.steady_busy, &mut self.capacity, &mut self.lag] {
            *value *= factor;
        }
        self.mean_baseline = self.mean_baseline.map(|baseline| baseline * factor);
    }
}
