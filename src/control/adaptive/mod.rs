//! The default law. It spends delay on a guess, and refusals only on evidence.
//!
//! All classes share one [`pool`], whose [`limit`] is a little over the capacity: the throughput times the
//! [`baseline`], by Little's law. The pool's [`meter`] sums what each [`class`] did, [`flood`] tells a burst from an
//! overload, and a [`probe`] now and then puts the baseline right. A [`start`] and a [`pause`] have no latency to go
//! by. [`parked`] permits are left out of the count, and [`isolation`] gives each slow class a window. Requests
//! that cannot wait have an [`overdraft`].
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
mod pause;
mod pool;
mod probe;
mod rates;
mod slow;
mod start;
mod tally;
mod trouble;

use self::isolation::Isolation;
use self::members::{Member, Members};
use self::patience::Patience;
use self::pool::{Pool, Setting};
use self::rates::{Move, Rates};
use self::start::Start;
use self::tally::{Tally, follow, ratio};
use self::trouble::{Sign, Trouble};
use super::decision::{Cause, ControlLaw, Decision, Mode};
use super::window::{Outside, Traffic, Window};
use crate::Outcome;
use crate::admission::{ClassDecision, Growth, Limits, PriorityLimits};
use crate::time::{Nanos, duration};

/// In seconds. A tick lasts half a baseline, within these bounds, and the first at least while the limit is in the way.
pub(super) const TICK: (f64, f64, f64) = (0.01, 0.025, 0.25);

/// Reading a busy class costs up to two microseconds of cache misses. This much of a tick for each keeps the
/// congestion thread under 2 % of a core.
const TICK_PER_CLASS: f64 = 120e-6;

/// In baselines, the wait after which the newest goes first: in a line that stands, in a flood, and in a calm.
const STALE: [f64; 3] = [12.0, 22.0, 86.0];

/// Before the first tick nothing could raise the limit, so it is the overdraft.
pub(super) fn first_limits() -> Limits {
    let by_priority = [0, 1, 2].map(|rank| Start::default().limits(rank).1);
    let limits = |limit| PriorityLimits { limit, overdraft: limit, ..Limits::NONE.by_priority[0] };
    Limits { by_priority: by_priority.map(limits), ..Limits::NONE }
}

#[derive(Debug, Default)]
pub(super) struct Adaptive {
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
            let is_parked = pool.parked.release(sample.weight, sample.seconds / pool.span());
            match is_parked && sample.outcome == Outcome::Success {
                true => tick.released += sample.weight,
                false => tick.add(&memory.costs.observe(sample, pool.meter.cost, pool.baseline.pace), 1.0),
            }
        }
        let (&Window { length, time_of_day, target, .. }, recent_time) = (window, self.recent_time());
        let usual_errors = self.rates.errors.usual;
        let own = Setting { time_of_day, target, usual_errors, ..Setting::default() };
        let (mut setting, mut ticks) = (own, [Tally::default(); 3]);
        for Member { class, rank, memory, tick, .. } in members.iter_mut() {
            let usual = memory.apart.as_ref().map_or(&self.common, |apart| &apart.0).meter.cost;
            memory.costs.close(tick, class, memory.moving, usual);
            let deadline = self.patience[*rank].deadline.unwrap_or(0.0);
            tick.lost_wait = tick.lost_wait.max(0.8 * deadline * tick.lost - tick.lost_time);
            // A sleeping class is not read, so more than a tick may have passed.
            let gap = self.members.now - std::mem::replace(&mut memory.read_at, self.members.now);
            memory.quick_at = if memory.moving == 0.0 { self.members.now - length } else { memory.quick_at };
            memory.recent.roll((-gap / recent_time).exp(), &Tally { length: gap, ..*tick });
            memory.moving = tick.moving;
            let Some((pool, window)) = memory.apart.as_deref_mut() else {
                ticks[*rank].add(&Tally { held: class.traffic.held, ..*tick }, 1.0);
                continue;
            };
            let held = class.traffic.held_alone * f64::from(!memory.is_yielding);
            pool.step(&Tally { held, ..*tick }, Setting { asked: [tick.asked; 3], ..own });
            setting.has_slow |= tick.moving > 1.0 || window.is_curbed();
            setting.is_crowded |= tick.moving > 1.0 && memory.is_yielding && window.is_curbed();
        }
        let mut all = Tally::default();
        for (rank, tick) in ticks.iter_mut().enumerate() {
            all.add(tick, 1.0);
            (tick.length, all.length) = (length, length);
            follow(&mut self.demand[rank], tick.demand / length, length, recent_time);
        }
        setting.is_urgent = ticks[0].waiters > 0.0 && self.demand[0] > self.common.meter.smooth.throughput();
        setting.asked = ticks.map(|tick| tick.asked);
        self.isolation.others.roll((-length / recent_time).exp(), &all);
        let Some(pace) = self.common.step(&all, setting).filter(|&pace| pace > 0.0) else { return ticks };
        let (mut known, usual) = (Tally::default(), self.common.meter.cost);
        let shares = |member: &&mut Member<'_>| member.memory.apart.is_none();
        for Member { memory, .. } in members.iter_mut().filter(shares) {
            known.add(&memory.costs.settle(&memory.recent), 1.0);
        }
        // A new class is compared with those that are known, or it would take its own cost for a queue.
        let pace = if known.work > 4.6 * usual { known.pace() } else { pace };
        members.iter_mut().filter(shares).for_each(|member| member.memory.costs.learn(pace, usual));
        ticks
    }

    /// Takes the overdraft from the classes that are the flood, and gives each priority its limits.
    fn share_out(&mut self, window: &Window<'_>, members: &mut [Member<'_>], ticks: &[Tally; 3]) -> Limits {
        let (mut traffic, mut classes, mut is_standing) = ([Traffic::default(); 3], [0.0; 3], [false; 3]);
        let (common, mut apart, mut longest) = (&self.common, 0.0, [0.0_f64; 3]);
        // A stated figure is believed until a queue shows behind it.
        let stated = window.stated.filter(|_| !common.is_shedding);
        for Member { class, rank, memory, tick, decision, .. } in members.iter_mut() {
            let usual = memory.costs.cost(common.meter.cost) * common.baseline.pace;
            longest[*rank] = longest[*rank].max(usual).max(memory.costs.typical);
            traffic[*rank].add(&class.traffic, 1.0);
            classes[*rank] += 1.0;
            is_standing[*rank] |= decision.guards_line;
            decision.alone = decision.alone.max(stated.filter(|_| memory.is_yielding).map(|n| n as u32));
            apart += tick.moving * f64::from(memory.apart.is_some());
        }
        let above = [0.0, self.demand[0], self.demand[0] + self.demand[1]];
        let left = above.map(|above| 1.22 * common.limit.capacity - above);
        for Member { rank, memory, decision, .. } in members.iter_mut().filter(|_| common.is_shedding) {
            let share = classes[*rank] * ratio(memory.recent.demand, memory.recent.length);
            let fits = self.demand[*rank].min(2.0 * share) < left[*rank];
            decision.may_overdraw = fits || memory.apart.is_some();
        }
        let is_busy = window.total.ended > 0.0 || window.classes.iter().any(|class| class.in_flight > 0.0);
        self.since_end += window.length * f64::from(is_busy);
        let (ended, memory) = (window.total.ended, 16.0 * f64::from(self.gap > 0.0));
        follow(&mut self.gap, ratio(self.since_end, ended), ended, memory);
        self.since_end *= f64::from(ended == 0.0);
        let latency = common.latency().max(self.gap / 2.3);
        let least_latency = common.least_latency().max(self.gap / 2.0);
        let by_priority = [0, 1, 2].map(|rank| {
            let lost = if common.is_losing { ticks[rank] } else { Tally::default() };
            self.patience[rank].observe(&traffic[rank], &lost, window.length, latency);
            // Requests that pass a flood so quickly share no queue with it, as when it fights over one lock.
            self.patience[rank].is_quick = (1e-12..common.meter.quick.stay() / 4.5).contains(&longest[rank]);
            let below = ticks[rank + 1..].iter().map(|tick| tick.moving).sum::<f64>();
            let fits = self.demand[rank] < left[rank] / 1.4;
            let (limit, overdraft) = common.limits(rank, above[rank], below * f64::from(fits));
            let stale = STALE[if is_standing[rank] { 0 } else { 1 + usize::from(!common.is_shedding) }];
            let stale_after = if common.is_cold() { 1.0 } else { stale * least_latency };
            // However low the limit, less important work does not have the only place.
            let limit = (limit.max(1.5 * below.min(1.0)) + apart).max(stated.unwrap_or(0.0));
            self.patience[rank].limits([limit, overdraft + apart], latency, stale_after, is_standing[rank])
        });
        // Within a quarter of a latency, a good part of the work in flight has ended.
        let retry_after = Nanos::from_secs_f64((latency / 4.0).clamp(1e-3, 60.0));
        Limits { by_priority, retry_after, time_per_waiter: Nanos::from_secs_f64(self.gap.min(1.0)) }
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
            _ if is_shedding && self.common.probe.dip.is_some() => Mode::Probing,
            Some(Sign::Errors | Sign::GivenUp) if !is_shedding => Mode::Failing,
            _ if !matches!(cause, Cause::Clear | Cause::Idle) => Mode::Shedding,
            _ if self.common.is_cold() => Mode::Learning,
            _ => Mode::Healthy,
        };
        (mode, cause)
    }
}

impl ControlLaw for Adaptive {
    fn decide(&mut self, window: &Window<'_>, decisions: &mut [ClassDecision]) -> Decision {
        let mut members = self.members.wake(window, decisions);
        self.members.now += window.length;
        let ticks = self.measure(window, &mut members);
        self.isolation.step(&mut members, &self.common, &ticks, self.members.now);
        let chosen = self.rates.steer(window, &mut members, &self.common);
        let limits = self.share_out(window, &mut members, &ticks);
        let trouble = self.trouble.step(window, |index| members[index].tick.lost);
        self.members.keep(members, self.members.now - 3.0 * self.recent_time());
        let (mode, cause) = self.report(window, chosen, trouble.map(|(sign, _)| sign));
        let (common, least) = (&self.common, if window.total.held > 0.0 { TICK.0 } else { TICK.1 });
        let tick = (common.least_latency() / 2.0).max(TICK_PER_CLASS * window.classes.len() as f64);
        let until_dip = common.probe.due.map_or(TICK.2, |due| (due - window.time_of_day).max(1e-3));
        Decision {
            cause,
            mode: Some(mode),
            troubled: trouble.map(|(_, slot)| slot),
            growth: if chosen == Move::Released { Growth::Release } else { Growth::Add },
            cuts_every_class: false,
            limits,
            tick: duration(tick.clamp(least, TICK.2).min(until_dip)),
            baseline: (!common.is_cold()).then(|| common.least_latency()),
            capacity: (!common.is_cold()).then_some(common.baseline.pace * common.limit.capacity),
        }
    }
}
