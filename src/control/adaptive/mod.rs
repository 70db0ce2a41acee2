//! The default law. It spends delay on a guess, and refusals only on evidence.
//!
//! All classes share one [`pool`], whose [`limit`] is a little over the capacity: the throughput times the
//! [`baseline`], by Little's law. The pool's [`meter`] sums what each [`class`] did, [`flood`] tells a burst from an
//! overload, and a [`probe`] now and then puts the baseline right. [`parked`] permits are left out of the count, and
//! [`isolation`] gives each slow class a window. Requests that cannot wait have an [`overdraft`].
//!
//! The rest wait, with some [`patience`]. When that has not worked, a class's [`door`] cuts its rate. Quick
//! [`errors`] and sensors cut the [`rates`] too, and [`trouble`] reports on all of it.

mod baseline;
mod class;
mod door;
mod errors;
mod flood;
mod isolation;
mod limit;
mod members;
mod meter;
mod overdraft;
mod parked;
mod patience;
mod pool;
mod probe;
mod rates;
mod slow;
mod tally;
mod trouble;

use std::time::Duration;

use self::isolation::Isolation;
use self::members::{Member, Members};
use self::patience::Patience;
use self::pool::{Pool, Setting};
use self::rates::{Move, Rates};
use self::tally::{Tally, follow, ratio};
use self::trouble::{Sign, Trouble};
use super::decision::{Cause, ControlLaw, Decision, Mode};
use super::window::{Outside, Traffic, Window};
use crate::Outcome;
use crate::admission::{ClassDecision, Growth, Limits};
use crate::time::{Nanos, duration};

/// In seconds. A tick lasts half a baseline, within these bounds, and the first at least while the limit is in the way.
const TICK: (f64, f64, f64) = (0.01, 0.025, 0.25);

/// Reading a busy class costs up to two microseconds of cache misses. This much of a tick for each keeps the
/// congestion thread under 2 % of a core.
const TICK_PER_CLASS: f64 = 120e-6;

/// In baselines, the wait after which the newest goes first: in a line that stands, in a flood, and in a calm.
const STALE: [f64; 3] = [5.0, 10.0, 25.0];

/// Before the first tick nothing could raise the limit, so it is the overdraft.
pub(super) fn first_limits() -> Limits {
    let mut limits = Limits::NONE;
    for (rank, of) in limits.by_priority.iter_mut().enumerate() {
        [of.limit, of.overdraft] = [Pool::default().limits(rank, 0.0).1; 2];
    }
    limits
}

#[derive(Debug, Default)]
pub(super) struct Adaptive {
    now: f64,
    members: Members,
    common: Pool,
    isolation: Isolation,
    patience: [Patience; 3],
    rates: Rates,
    trouble: Trouble,
    /// By priority, the work a second that is asked of the common pool.
    demand: [f64; 3],
    /// Seconds from one end to the next while work is in flight, and since the last.
    gap: f64,
    since_end: f64,
}

impl Adaptive {
    /// How long the classes' recent sums remember.
    fn recent_time(&self) -> f64 {
        (4.0 * self.common.span()).max((32.0 * self.gap).min(2.0)).max(2.0 * TICK.1)
    }

    /// Sums the tick into the pools. Returns the common pool's, by priority.
    fn measure(&mut self, window: &Window<'_>, members: &mut [Member<'_>]) -> [Tally; 3] {
        for sample in window.samples {
            let Member { memory, tick, .. } = &mut members[sample.class];
            let pool = memory.apart.as_mut().map_or(&mut self.common, |apart| &mut apart.0);
            // A parked permit was no load, so it counts as if it had never come.
            let tally =
                match pool.releases(sample.weight, sample.seconds) && sample.outcome == Outcome::Success {
                    true => Tally { asked: -sample.weight, ..Tally::default() },
                    false => memory.costs.observe(sample, pool.meter.cost, pool.baseline.pace),
                };
            pool.probe.observe(sample.seconds - window.length / 2.0, sample.weight, &tally);
            tick.add(&tally, 1.0);
        }
        let (length, recent_time, usual_errors) =
            (window.length, self.recent_time(), self.rates.errors.usual);
        let own = Setting {
            time_of_day: window.time_of_day,
            target: window.target,
            usual_errors,
            crowded_for: 0.0,
        };
        let (mut setting, mut ticks) = (own, [Tally::default(); 3]);
        for Member { class, rank, memory, tick, .. } in members.iter_mut() {
            let usual = memory.apart.as_ref().map_or(&self.common, |apart| &apart.0).meter.cost;
            memory.costs.close(tick, class, memory.moving, usual, length);
            let deadline = self.patience[*rank].deadline.unwrap_or(0.0);
            tick.lost_wait = tick.lost_wait.max(0.8 * deadline * tick.lost - tick.lost_time);
            // A sleeping class is not read, so more than a tick may have passed.
            let gap = self.now - std::mem::replace(&mut memory.read_at, self.now);
            memory.quick_at = if memory.moving == 0.0 { self.now - length } else { memory.quick_at };
            memory.recent.roll((-gap / recent_time).exp(), &Tally { length: gap, ..*tick });
            memory.moving = tick.moving;
            let Some((pool, _)) = memory.apart.as_deref_mut() else {
                ticks[*rank].add(&Tally { held: class.traffic.held, ..*tick }, 1.0);
                continue;
            };
            let held = class.traffic.held_alone;
            pool.step(&Tally { length, held: held * f64::from(!memory.is_yielding), ..*tick }, own);
            if tick.moving > 1.5
                && memory.recent.stay() > 5.0 * self.common.least_latency()
                && (pool.slowdown() > 2.5 || memory.is_yielding && held + class.waiters > 0.0)
            {
                setting.crowded_for = setting.crowded_for.max(memory.recent.stay());
            }
        }
        let mut all = Tally { length, ..Tally::default() };
        for (rank, tick) in ticks.iter_mut().enumerate() {
            all.add(tick, 1.0);
            tick.length = length;
            follow(&mut self.demand[rank], tick.demand / length, length, recent_time);
            self.isolation.asked_at[rank] =
                (tick.asked > 0.0).then_some(self.now).or(self.isolation.asked_at[rank]);
        }
        self.isolation.others.roll((-length / recent_time).exp(), &all);
        if let Some(pace) = self.common.step(&all, setting) {
            let mut sharing: Vec<_> =
                members.iter_mut().filter(|member| member.memory.apart.is_none()).collect();
            sharing
                .iter_mut()
                .for_each(|member| member.memory.costs.discard_unless_steady(&member.memory.recent));
            // A new class is compared with those that are known, or it would take its own cost for a queue.
            let (took, work) = sharing
                .iter()
                .map(|member| member.memory.costs.known_sums())
                .fold((0.0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1));
            let (pace, usual) = (
                if work > 4.0 * self.common.meter.cost { took / work } else { pace },
                self.common.meter.cost,
            );
            sharing.into_iter().for_each(|member| member.memory.costs.learn(pace, usual));
        }
        ticks
    }

    /// Takes the overdraft from the classes that are the flood, and gives each priority its limits.
    fn share_out(&mut self, window: &Window<'_>, members: &mut [Member<'_>], ticks: &[Tally; 3]) -> Limits {
        let (mut traffic, mut classes, mut is_standing) = ([Traffic::default(); 3], [0.0; 3], [false; 3]);
        let (common, mut apart, mut in_flight) = (&self.common, 0.0, window.total.ended);
        for Member { class, rank, memory, tick, decision, .. } in members.iter() {
            traffic[*rank].add(&class.traffic, 1.0);
            (classes[*rank], is_standing[*rank]) =
                (classes[*rank] + 1.0, is_standing[*rank] || decision.guards_line);
            (apart, in_flight) =
                (apart + tick.moving * f64::from(memory.apart.is_some()), in_flight + class.in_flight);
        }
        let left =
            [0, 1, 2].map(|rank| 1.3 * common.limit.capacity - self.demand[..rank].iter().sum::<f64>());
        for Member { rank, memory, decision, .. } in members.iter_mut().filter(|_| common.is_shedding) {
            let is_over_share =
                2.0 * classes[*rank] * ratio(memory.recent.demand, memory.recent.length) >= left[*rank];
            decision.may_overdraw =
                self.demand[*rank] <= left[*rank] || !is_over_share || memory.apart.is_some();
        }
        self.since_end += window.length * f64::from(in_flight > 0.0);
        let (ended, memory) = (window.total.ended, 16.0 * f64::from(self.gap > 0.0));
        follow(&mut self.gap, ratio(self.since_end, ended), ended, memory);
        self.since_end *= f64::from(ended == 0.0);
        let latency = common.latency().max(self.gap / 4.0);
        let by_priority = [0, 1, 2].map(|rank| {
            let lost = if common.is_losing { ticks[rank] } else { Tally::default() };
            self.patience[rank].observe(&traffic[rank], &lost, window.length, latency);
            let below = ticks[rank + 1..].iter().map(|tick| tick.moving).sum::<f64>();
            let (limit, overdraft) =
                common.limits(rank, below * f64::from(self.demand[rank] < left[rank] / 1.3));
            // A stated figure is believed until a queue shows behind it.
            let limit = (limit + apart).max(window.stated.filter(|_| !common.is_shedding).unwrap_or(0.0));
            let stale = STALE[if is_standing[rank] { 0 } else { 1 + usize::from(!common.is_shedding) }];
            let stale_after =
                if common.is_cold() { 1.0 } else { stale * common.least_latency().max(self.gap / 2.0) };
            self.patience[rank].limits((limit, overdraft + apart), latency, stale_after, is_standing[rank])
        });
        // Within a quarter of a latency, a good part of the work in flight has ended.
        let times = [(latency / 4.0).clamp(1e-3, 60.0), self.gap.min(1.0), (15.0 * latency).max(0.25)];
        let [retry_after, time_per_waiter, starved_after] = times.map(Nanos::from_secs_f64);
        Limits { by_priority, retry_after, time_per_waiter, starved_after }
    }

    fn report(&self, window: &Window<'_>, chosen: Move, sign: Option<Sign>) -> (Mode, Cause) {
        let (is_shedding, errors) = (self.common.is_shedding, &self.rates.errors);
        let cause = match (&window.outside, sign) {
            (Outside::Over(name, _) | Outside::Easing(name), _) => Cause::Sensor(name.clone()),
            _ if errors.is_outage() || matches!(chosen, Move::Cut(_)) => Cause::Errors,
            _ if is_shedding || sign == Some(Sign::GivenUp) => Cause::Latency,
            (_, Some(Sign::Rate)) if errors.quota.is_none() && chosen != Move::Hold => Cause::Recovering,
            (_, Some(Sign::Limit)) => Cause::InFlight,
            (_, Some(_)) => Cause::Errors,
            (_, None) if window.total.ended > 0.0 => Cause::Clear,
            (_, None) => Cause::Idle,
        };
        let mode = match sign {
            _ if errors.is_outage() => Mode::Outage,
            _ if is_shedding && self.common.probe.limit().is_some() => Mode::Probing,
            Some(Sign::Errors | Sign::GivenUp) if !is_shedding => Mode::Failing,
            _ if !matches!(cause, Cause::Clear | Cause::Idle) => Mode::Shedding,
            _ if self.common.is_cold() => Mode::Learning,
            _ => Mode::Healthy,
        };
        (mode, cause)
    }
}

impl ControlLaw for Adaptive {
    fn first_tick(&self) -> Duration {
        duration(TICK.1)
    }

    /// This law goes by means, so the histogram is coarse, and quick to clear in a short tick.
    fn latency_digits(&self) -> u8 {
        2
    }

    fn decide(&mut self, window: &Window<'_>, decisions: &mut [ClassDecision]) -> Decision {
        let mut members = self.members.recall(window, decisions, self.now);
        self.now += window.length;
        let ticks = self.measure(window, &mut members);
        self.isolation.step(&mut members, &self.common, &ticks, self.now);
        let chosen = self.rates.steer(window, &mut members, &self.common);
        let limits = self.share_out(window, &mut members, &ticks);
        let trouble = self.trouble.step(window, |index| members[index].tick.lost);
        self.members.keep(members, self.now - 3.0 * self.recent_time());
        let (mode, cause) = self.report(window, chosen, trouble.map(|(sign, _)| sign));
        let (common, least) = (&self.common, if window.total.held > 0.0 { TICK.0 } else { TICK.1 });
        let tick = (common.least_latency() / 2.0)
            .max(TICK_PER_CLASS * window.classes.len() as f64)
            .clamp(least, TICK.2);
        Decision {
            cause,
            mode: Some(mode),
            troubled: trouble.map(|(_, slot)| slot),
            growth: if chosen == Move::Released { Growth::Release } else { Growth::Add },
            cuts_every_class: false,
            limits,
            tick: duration(
                common.probe.due.map_or(tick, |due| tick.min((due - window.time_of_day).max(1e-3))),
            ),
            baseline: (!common.is_cold()).then(|| common.least_latency()),
            capacity: (!common.is_cold()).then_some(common.baseline.pace * common.limit.capacity),
        }
    }
}
