//! The default law: the same table, with everything that the classic law is told learned instead.
//!
//! Each class has a [`profile`] and a [`demand`]. From those come the sums by priority, the [`tiers`], and
//! the [`load`]. This file turns them and the [`errors`] into a verdict, and by way of the [`level`] into the
//! rates' moves. [`limits`] turns them into the guard.

mod baseline;
mod batches;
mod blame;
mod demand;
mod errors;
mod knee;
mod level;
mod limits;
mod load;
mod lull;
mod parked;
mod profile;
mod slowdown;
mod tiers;

use std::time::Duration;

pub(super) use limits::COLD as COLD_LIMITS;

use self::demand::Demand;
use self::errors::Errors;
use self::level::Level;
use self::load::{Finding, Load};
use self::profile::Profile;
use self::tiers::Tiers;
use super::decision::Decision;
use super::window::{ClassWindow, Outside, Window};
use super::{Cause, Verdict};
use crate::admission::Limits;
use crate::time::duration;

pub(super) const SHORTEST_TICK: Duration = Duration::from_millis(25);

/// The histogram's precision. This law goes by means, so it is coarse, and quick to clear in a short tick.
pub(super) const LATENCY_DIGITS: u8 = 2;

/// Reading a busy class costs a tick up to a microsecond of cache misses. This much time for each keeps the
/// congestion thread under 2 % of a core. It lengthens the tick from 400 busy classes on, to `LONGEST_WAIT` at most.
const TICK_PER_CLASS: Duration = Duration::from_micros(60);

/// A tick lasts two baselines, up to the first of these in seconds. It also waits for `TICK_REQUESTS` to
/// end, up to the second.
const LONGEST_TICK: f64 = 10.0;
const LONGEST_WAIT: f64 = 0.25;
const TICK_REQUESTS: f64 = 15.0;

/// Latency up to this many baselines is healthy, unless the user sets a target.
const HEALTHY_SLOWDOWN: f64 = 2.0;

/// From this many, there may be a queue.
const SOME_QUEUE: f64 = 1.25;

/// On top of what is healthy, this many requests may queue, or this many seconds of throughput if that is more.
const LEAST_SLACK: f64 = 6.0;
const SLACK_SECONDS: f64 = 0.01;

/// The verdict turns at this share of what is healthy, before the guard hides the queue from it.
const EARLY: f64 = 0.9;

/// The table's increases are in this fraction of the capacity, shared by a priority's greedy classes.
const INCREASE_UNIT: f64 = 1.0 / 300.0;

/// Once congestion is over, the guard allows for this many standard deviations of random arrivals more.
const CHANCE: f64 = 2.5;

/// The guard, and not chance, is what holds work back when it refuses this share of what is admitted.
const PRESSING: f64 = 0.2;

/// What is assumed until it is measured: a baseline in seconds, and the least requests a second.
const GUESSED_BASELINE: f64 = 0.01;
const LEAST_THROUGHPUT: f64 = 10.0;

/// When the guard has let nothing in for this many seconds, it lets one request try.
const PROBE_SECONDS: f64 = 1.0;

fn blend(average: &mut f64, value: f64, gain: f64) {
    *average += gain * (value - *average);
}

/// What the law remembers of one class.
#[derive(Debug, Default)]
pub(super) struct Memory {
    pub(super) profile: Profile,
    demand: Demand,
}

/// One class in one tick: what the law reads of it, and what the law leaves for it.
#[derive(Debug)]
pub(super) struct Member<'a> {
    class: ClassWindow,
    memory: &'a mut Memory,
    /// The rate at which the class keeps one request being worked on.
    pub(super) tokens_per_work: f64,
    /// If the class is cut, the most that the cut starts from: cutting an unused rate changes nothing.
    pub(super) cut_from: Option<f64>,
}

impl<'a> Member<'a> {
    pub(super) fn new(class: ClassWindow, memory: &'a mut Memory) -> Self {
        Self { class, memory, tokens_per_work: 0.0, cut_from: None }
    }

    pub(super) fn is_greedy(&self) -> bool {
        self.memory.demand.greedy
    }
}

#[derive(Debug, Default)]
pub(super) struct Adaptive {
    /// Seconds of windows so far.
    now: f64,
    load: Load,
    errors: Errors,
    tiers: Tiers,
    level: Level,
    last_admitted: f64,
}

impl Adaptive {
    pub(super) fn decide(&mut self, window: &Window<'_>, members: &mut [Member<'_>]) -> Decision {
        self.now += window.length;
        self.read_classes(window, members);
        let shedding = self.tiers.hold_back_work();
        let finding =
            self.load.measure(window, members, &self.tiers, self.now, shedding || self.level.value > 0.0);
        if finding == Some(Finding::NotLoad) {
            members.iter_mut().for_each(|member| member.memory.demand.greedy = false);
            (self.level.value, self.tiers) = (0.0, Tiers::default());
        }
        let baseline = self.load.mean_baseline.unwrap_or(GUESSED_BASELINE);
        let tolerance = window.target.map_or(HEALTHY_SLOWDOWN, |target| target / baseline);
        let slack = (SLACK_SECONDS * self.load.throughput).max(LEAST_SLACK);

        let (verdict, cause) = self.judge(window, finding, EARLY * tolerance * self.load.busy + slack);
        let capacity = self.load.capacity.max(self.load.busy);
        let released = self.level.is_over() && !shedding;
        let by_chance = if released { CHANCE * capacity.sqrt() } else { 0.0 };
        let limits =
            limits::limits(&self.load, &self.tiers, tolerance.max(1.0) * capacity + slack + by_chance);
        let capacity = capacity.max(LEAST_THROUGHPUT * baseline);
        let pressed = self.tiers.press_the_guard() && window.total.guarded > PRESSING * window.total.admitted;
        self.level.follow(verdict, &cause, self.errors.is_outage(), pressed);
        if verdict == Verdict::Cut {
            self.cut(window, members, &cause, capacity);
        }
        let tick = (HEALTHY_SLOWDOWN * baseline).max((TICK_REQUESTS * baseline / capacity).min(LONGEST_WAIT));
        Decision {
            verdict,
            cause,
            level: self.level.value,
            scales: if verdict == Verdict::Grow { self.increases(capacity) } else { [0.0; 3] },
            released: finding == Some(Finding::NotLoad) || (released && verdict != Verdict::Cut),
            limits: self.with_probe(window, limits),
            tick: if self.load.warm { duration(tick.min(LONGEST_TICK)) } else { Duration::ZERO }
                .max(SHORTEST_TICK)
                .max((TICK_PER_CLASS * members.len() as u32).min(duration(LONGEST_WAIT))),
            baseline: self.load.mean_baseline,
        }
    }

    fn read_classes(&mut self, window: &Window<'_>, members: &mut [Member<'_>]) {
        let usual = self.load.mean_baseline.unwrap_or(GUESSED_BASELINE);
        for member in members.iter_mut() {
            let Memory { profile, demand } = &mut *member.memory;
            profile.scale = self.load.baseline.scale;
            member.tokens_per_work = demand.tokens_per_request() / profile.baseline().unwrap_or(usual);
            let fair_share = self.tiers.fair_share(member.class.priority.index(), self.load.capacity);
            demand.read(&member.class, self.now, window.length, fair_share * member.tokens_per_work);
        }
        self.tiers = Tiers::of(members);
    }

    fn judge(&mut self, window: &Window<'_>, finding: Option<Finding>, healthy: f64) -> (Verdict, Cause) {
        // Latency alone would take a short pause for a queue, and work in flight alone a burst.
        let by_latency = self.load.slowdown.now.map_or(f64::INFINITY, |slowdown| slowdown * self.load.busy);
        let slow = self.load.warm && by_latency.min(self.load.in_flight(window)) > healthy;
        let failing = self.errors.are_failing(window, slow);
        // One queue is not punished twice, and one that the guard has not had to stop may yet be a burst.
        let draining = window.total.admitted < window.total.ended;
        let lasting = self.tiers.hold_back_work() || window.target.is_some();
        match &window.outside {
            Outside::Over(name, _) => (Verdict::Cut, Cause::Sensor(name.clone())),
            _ if failing => (Verdict::Cut, Cause::Errors),
            _ if finding == Some(Finding::StartedInQueue) && window.target.is_none() => {
                (Verdict::Cut, Cause::Latency)
            }
            _ if slow && !draining && lasting => (Verdict::Cut, Cause::Latency),
            _ if slow => (Verdict::Hold, Cause::Latency),
            Outside::Easing(name) | Outside::Awaited(name) => (Verdict::Hold, Cause::Sensor(name.clone())),
            _ if self.tiers.0.iter().any(|tier| tier.is_wound_up(self.load.capacity)) => {
                (Verdict::Cut, Cause::InFlight)
            }
            _ if window.total.ended == 0.0 => (Verdict::Grow, Cause::Idle),
            _ => (Verdict::Grow, Cause::Clear),
        }
    }

    fn cut(&self, window: &Window<'_>, members: &mut [Member<'_>], cause: &Cause, capacity: f64) {
        for member in members.iter_mut().filter(|member| member.class.asked()) {
            let priority = member.class.priority.index();
            let tier = &self.tiers.0[priority];
            let in_use = (capacity / tier.asking * member.tokens_per_work).max(member.memory.demand.used);
            // A class that is only waiting its turn added nothing, and more cuts would just slow its return.
            let class = &member.class;
            let held =
                class.traffic.admitted == 0.0 && (class.waiters > 0.0 || matches!(cause, Cause::Sensor(_)));
            let in_use = Some(in_use).filter(|&in_use| !held || class.rate > in_use);
            member.cut_from = match (cause, &window.outside) {
                (Cause::InFlight, _) => {
                    (tier.is_wound_up(self.load.capacity) && member.is_greedy()).then_some(f64::INFINITY)
                }
                (_, Outside::Over(_, open)) => in_use.filter(|_| priority >= usize::from(*open)),
                _ => in_use.filter(|_| self.level.cuts(priority)),
            };
        }
    }

    /// By priority, the work that one unit of the table's increase adds.
    fn increases(&self, capacity: f64) -> [f64; 3] {
        let haste = self.level.haste();
        std::array::from_fn(|priority| {
            let each = haste * capacity * INCREASE_UNIT / self.tiers.0[priority].greedy.max(1.0);
            // The most important work that there is always grows, so that someone finds out when an outage ends.
            let leads = self.tiers.0[..priority].iter().all(|tier| tier.asking == 0.0);
            if leads || self.level.lets_grow(priority) { each } else { 0.0 }
        })
    }

    /// Permits that never end would otherwise hold the guard shut with nothing to show that it may open.
    fn with_probe(&mut self, window: &Window<'_>, limits: Limits) -> Limits {
        if window.total.admitted + window.total.ended > 0.0 {
            self.last_admitted = self.now;
        }
        if self.now - self.last_admitted < PROBE_SECONDS {
            return limits;
        }
        let open = |limits: [f64; 3]| limits.map(|limit| limit.max(window.in_flight + 1.0));
        Limits { app_limited: open(limits.app_limited), backlogged: open(limits.backlogged), ..limits }
    }
}
