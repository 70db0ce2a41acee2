//! The default law: the same table, with everything that the classic law is told learned instead.

mod baseline;
mod blame;
mod errors;
mod load;
mod profile;

use std::time::Duration;

pub(super) use profile::Profile;

use self::errors::Errors;
use self::load::Load;
use super::decision::Decision;
use super::window::{ClassWindow, Outside, Window};
use super::{Cause, Verdict};
use crate::admission::guard::Limits;
use crate::clock::duration;

pub(super) const SHORTEST_TICK: Duration = Duration::from_millis(25);

pub(super) const COLD_LIMITS: Limits =
    Limits { modest: [4096.0, 2048.0, 32.0], greedy: [4096.0, 2048.0, 32.0], retry_after: 1_000_000 };

const HEALTHY_SLOWDOWN: f64 = 2.0;
const CUT_FROM_LEVEL: [f64; 3] = [8.0, 4.0, 0.0];
const GROW_BELOW_LEVEL: [f64; 3] = [f64::INFINITY, 6.0, 2.0];
const CALM_TICKS: f64 = 50.0;

fn blend(average: &mut f64, value: f64, gain: f64) {
    *average += gain * (value - *average);
}

/// One class in one tick: what the law reads of it, and what the law leaves for it.
#[derive(Debug)]
pub(super) struct Member<'a> {
    class: ClassWindow,
    profile: &'a mut Profile,
    pub(super) greedy: bool,
    pub(super) increase_unit: f64,
    pub(super) cut_from: Option<f64>,
}

impl<'a> Member<'a> {
    pub(super) fn new(class: ClassWindow, profile: &'a mut Profile) -> Self {
        Self { class, profile, greedy: false, increase_unit: 0.0, cut_from: None }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Tier {
    asking: f64,
    greedy: f64,
    allowed: f64,
    used: f64,
    guarded: f64,
}

#[derive(Debug)]
pub(super) struct Adaptive {
    now: f64,
    load: Load,
    errors: Errors,
    level: f64,
    calm: f64,
}

impl Default for Adaptive {
    fn default() -> Self {
        Self { now: 0.0, load: Load::default(), errors: Errors::default(), level: 0.0, calm: CALM_TICKS }
    }
}

impl Adaptive {
    pub(super) fn decide(&mut self, window: &Window<'_>, members: &mut [Member<'_>]) -> Decision {
        let window = &Window { length: window.length.max(1e-6), outside: window.outside.clone(), ..*window };
        self.now += window.length;
        let mut tiers = [Tier::default(); 3];
        let fallback = self.load.mean_baseline.unwrap_or(0.01);
        for member in members.iter_mut() {
            let (class, profile) = (&member.class, &mut *member.profile);
            profile.read(class, self.now, window.length, self.load.baseline.scale);
            member.increase_unit = profile.tokens_per_request() / profile.baseline().unwrap_or(fallback);
            let tier = &mut tiers[class.priority.index()];
            member.greedy =
                class.can_grow && profile.demand > class.rate && profile.demand > 1.1 * profile.usage;
            tier.asking +=
                f64::from(u8::from(class.traffic.admitted + class.traffic.refused + class.waiters > 0.0));
            tier.guarded += class.traffic.guarded;
            if member.greedy {
                tier.greedy += 1.0;
                tier.allowed += class.rate / member.increase_unit;
                tier.used += profile.usage / member.increase_unit;
            }
        }
        let shedding = tiers.iter().any(|tier| tier.greedy + tier.guarded > 0.0);
        self.load.measure(window, members, self.now, shedding || self.level > 0.0);
        let load = &self.load;
        let baseline = load.mean_baseline.unwrap_or(0.01);

        let tolerance = window.target.map_or(HEALTHY_SLOWDOWN, |target| target / baseline);
        let slack = (0.01 * load.throughput).max(6.0);
        let queued =
            load.slowdown.map_or(f64::INFINITY, |slowdown| slowdown * load.busy).min(window.in_flight);
        let slow = load.warm && queued > 0.9 * tolerance * load.busy + slack;
        let failing = self.errors.are_failing(window, slow);
        let draining = window.total.admitted < window.total.ended;
        let wound_up =
            tiers.map(|tier| tier.guarded > 0.0 && tier.allowed > 2.0 * tier.used && tier.greedy > 0.0);

        let (verdict, cause) = match &window.outside {
            Outside::Over(name, _) => (Verdict::Cut, Cause::Sensor(name.clone())),
            _ if failing => (Verdict::Cut, Cause::Errors),
            _ if slow && !draining && (shedding || window.target.is_some() || window.total.waived > 0.0) => {
                (Verdict::Cut, Cause::Latency)
            }
            _ if slow => (Verdict::Hold, Cause::Latency),
            Outside::Easing(name) | Outside::Awaited(name) => (Verdict::Hold, Cause::Sensor(name.clone())),
            _ if wound_up.contains(&true) => (Verdict::Cut, Cause::InFlight),
            _ if window.total.ended == 0.0 => (Verdict::Grow, Cause::Idle),
            _ => (Verdict::Grow, Cause::Clear),
        };
        let cuts: [bool; 3] = std::array::from_fn(|p| match (&cause, &window.outside) {
            _ if verdict != Verdict::Cut => false,
            (Cause::InFlight, _) => wound_up[p],
            (_, Outside::Over(_, open)) => p >= usize::from(*open),
            _ => self.level + 1.0 >= CUT_FROM_LEVEL[p],
        });
        match verdict {
            Verdict::Cut if cause == Cause::InFlight => self.calm = 0.0,
            Verdict::Cut => (self.level, self.calm) = ((self.level + 1.0).min(10.0), 0.0),
            Verdict::Grow if cause == Cause::Idle && self.errors.is_outage() => {}
            Verdict::Grow => (self.level, self.calm) = ((self.level - 0.3).max(0.0), self.calm + 1.0),
            Verdict::Hold => {}
        }

        let capacity = load.capacity.max(load.busy).max(baseline * 10.0);
        for member in members.iter_mut() {
            let (class, p) = (&member.class, member.class.priority.index());
            let asked = class.traffic.admitted + class.traffic.refused + class.waiters > 0.0;
            let share = capacity / tiers[p].asking.max(1.0) * member.increase_unit;
            let from = if cause == Cause::InFlight { f64::INFINITY } else { share.max(member.profile.usage) };
            member.cut_from =
                (cuts[p] && asked && (cause != Cause::InFlight || member.greedy)).then_some(from);
        }
        let haste = ((self.calm - CALM_TICKS) / 10.0).clamp(0.0, 20.0).exp2();
        let scales = std::array::from_fn(|p| {
            let grows = verdict == Verdict::Grow && self.level < GROW_BELOW_LEVEL[p];
            if grows { haste * capacity / 300.0 / tiers[p].greedy.max(1.0) } else { 0.0 }
        });

        let limits = if load.warm {
            let capacity = load.capacity;
            let healthy = tolerance.max(1.0) * capacity.max(load.busy) + slack;
            let full = 1.05 * capacity + 1.0 + 0.3 * capacity.sqrt() + 0.001 * load.throughput;
            let greedy = [2.0 * full + 6.0, 1.5 * full + 3.0, full];
            let mut modest = [2.5 * healthy, 1.6 * healthy, healthy];
            if let Some(first) = tiers.iter().position(|tier| tier.greedy > 0.0) {
                modest[first] = modest[first].min(1.4 * greedy[first]);
                modest[first + 1..].copy_from_slice(&greedy[first + 1..]);
            }
            Limits { modest, greedy, retry_after: ((baseline / 4.0).max(0.001) * 1e9) as u64 }
        } else {
            COLD_LIMITS
        };
        let tick = (2.0 * baseline).max((15.0 * baseline / capacity).clamp(0.025, 0.25)).min(10.0);
        Decision {
            verdict,
            cause,
            level: self.level,
            scales,
            released: self.calm >= CALM_TICKS && !shedding,
            limits,
            tick: if load.warm { duration(tick) } else { SHORTEST_TICK },
            baseline: load.mean_baseline,
        }
    }
}
