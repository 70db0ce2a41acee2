//! The default law. It spends delay on a guess, and refusals only on evidence.
//!
//! All classes share one [`pool`], whose [`limit`] is a little over the capacity: the throughput times the
//! [`baseline`], by Little's law. The pool's [`meter`] sums what each [`class`] did, [`flood`] tells a burst from an
//! overload, and a [`probe`] now and then puts the baseline right. [`parked`] permits and [`slow`] classes are left
//! out of the count. Requests that cannot wait have an [`overdraft`].
//!
//! The rest wait, with some [`patience`]. When that has not worked, a class's [`door`] cuts its rate. Quick
//! [`errors`] and sensors cut the [`rates`] too, and [`trouble`] reports on all of it.

mod baseline;
mod class;
mod door;
mod errors;
mod flood;
mod limit;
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

use self::class::Costs;
use self::door::{Door, Step};
use self::errors::{Errors, Outcomes};
use self::patience::Patience;
use self::pool::{Pool, Reading};
use self::rates::{INCREASE_UNIT, Move, Rates};
use self::slow::{Others, SlowWindow};
use self::tally::{Tally, follow, ratio};
use self::trouble::{Sign, Trouble};
use super::decision::{Cause, ControlLaw, Decision, Mode};
use super::window::{ClassWindow, Outside, Traffic, Window};
use crate::Priority;
use crate::admission::{ClassDecision, Cut, Growth, Limits};
use crate::time::{Nanos, duration};

/// In seconds. A tick lasts half a baseline, within these bounds, and 10 ms at least while the limit is in the way.
const TICK: (f64, f64) = (0.025, 0.25);

/// Reading a busy class costs up to two microseconds of cache misses. This much of a tick for each keeps the
/// congestion thread under 2 % of a core.
const TICK_PER_CLASS: f64 = 120e-6;

/// A class that has had this many successes in a row has no part in the others' errors.
const INNOCENT_STREAK: f64 = 50.0;

/// Before the first tick nothing could raise the limit, so it is the overdraft.
pub(super) fn first_limits() -> Limits {
    let mut limits = Limits::NONE;
    for (of, priority) in limits.by_priority.iter_mut().zip(Priority::ALL) {
        of.overdraft = Pool::default().limits(priority, 0.0).1;
        of.limit = of.overdraft;
    }
    limits
}

#[derive(Debug)]
struct Apart {
    pool: Pool,
    window: SlowWindow,
}

/// What the law keeps for one class.
#[derive(Debug, Default)]
struct Memory {
    id: u64,
    read_at: f64,
    costs: Costs,
    door: Door,
    apart: Option<Box<Apart>>,
    /// Its last tick.
    tick: Tally,
    /// Requests a second that start, and the tokens that each costs beyond one.
    admitted: f64,
    extra_tokens: f64,
    streak: f64,
    /// The rate that errors have called for, until its cuts have come down to it.
    aim: Option<f64>,
}

#[derive(Debug, Default)]
pub(super) struct Adaptive {
    now: f64,
    /// By slot.
    memories: Vec<Option<Box<Memory>>>,
    common: Pool,
    patience: [Patience; 3],
    errors: Errors,
    rates: Rates,
    trouble: Trouble,
    /// By priority, the work a second that is asked of the common pool.
    demand: [f64; 3],
    /// Seconds from one end to the next while work is in flight, and since the last.
    gap: f64,
    since_end: f64,
}

/// One class in one tick.
struct Member<'a> {
    class: &'a ClassWindow,
    memory: Box<Memory>,
    decision: &'a mut ClassDecision,
}

impl Member<'_> {
    fn moving(&self) -> f64 {
        (self.class.in_flight - self.class.aside).max(0.0)
    }
}

impl Adaptive {
    fn recall(&mut self, class: &ClassWindow, length: f64) -> Box<Memory> {
        self.memories.resize_with(self.memories.len().max(class.slot + 1), || None);
        let known = self.memories[class.slot].take().filter(|memory| memory.id == class.id);
        known.unwrap_or_else(|| {
            Box::new(Memory { id: class.id, read_at: self.now - length, ..Memory::default() })
        })
    }

    /// How long the classes' recent sums remember.
    fn recent_time(&self) -> f64 {
        (4.0 * self.common.span()).max((32.0 * self.gap).min(2.0)).max(TICK.0 * 2.0)
    }

    /// Sums the tick into the pools, and lets the classes learn their costs.
    fn measure(&mut self, window: &Window<'_>, members: &mut [Member<'_>]) {
        for sample in window.samples {
            let Memory { costs, apart, .. } = &mut *members[sample.class].memory;
            let pool = apart.as_mut().map_or(&mut self.common, |apart| &mut apart.pool);
            let tally = costs.observe(sample, pool.usual_cost(), pool.pace());
            pool.observe(sample.seconds, sample.weight, &tally, window.length);
        }
        let tick = Tally { length: window.length, ..Tally::default() };
        let (tolerated_errors, time_of_day, target) =
            (self.errors.tolerated(), window.time_of_day, window.target);
        let empty = Reading { tick, tolerated_errors, time_of_day, target, ..Reading::default() };
        let (mut common, mut demand, recent_time) = (empty, [0.0; 3], self.recent_time());
        for member in members.iter_mut() {
            let (moving, class, memory) = (member.moving(), member.class, &mut *member.memory);
            // A sleeping class is not read, so more than a tick may have passed.
            let (traffic, gap) =
                (&class.traffic, self.now - std::mem::replace(&mut memory.read_at, self.now));
            follow(&mut memory.admitted, ratio(traffic.admitted, gap), gap, recent_time.min(self.now - gap));
            follow(
                &mut memory.extra_tokens,
                ratio(traffic.tokens, traffic.admitted) - 1.0,
                traffic.admitted,
                1.0,
            );
            let (pool, held) = memory
                .apart
                .as_ref()
                .map_or((&self.common, traffic.held), |apart| (&apart.pool, traffic.held_alone));
            memory.tick =
                memory.costs.close(class, held, pool.usual_cost(), (window.length, gap), recent_time);
            let mut own = empty;
            let reading = if memory.apart.is_some() { &mut own } else { &mut common };
            reading.tick.add(&memory.tick, 1.0);
            (reading.in_flight, reading.admitted) =
                (reading.in_flight + moving, reading.admitted + traffic.admitted);
            reading.has_backlog |= class.backlog > 0.0;
            match &mut memory.apart {
                Some(apart) => _ = apart.pool.step(own),
                None => demand[class.priority.index()] += memory.tick.demand / window.length,
            }
        }
        self.demand
            .iter_mut()
            .zip(demand)
            .for_each(|(mean, now)| follow(mean, now, window.length, recent_time));
        let Some(pace) = self.common.step(common) else { return };
        let sharing = || {
            members
                .iter()
                .filter(|member| member.memory.apart.is_none())
                .map(|member| member.memory.costs.known_sums())
        };
        // A new class is compared with those that are known, or it would take its own cost for a queue.
        let (took, work) = sharing().fold((0.0, 0.0), |sums, own| (sums.0 + own.0, sums.1 + own.1));
        let pace = if work > 4.0 * self.common.usual_cost() { took / work } else { pace };
        for member in members.iter_mut().filter(|member| member.memory.apart.is_none()) {
            member.memory.costs.learn(pace, self.common.usual_cost());
        }
    }

    /// Sets slow classes apart, and gives each its limit. Returns the places that they hold.
    fn isolate(&mut self, window: &Window<'_>, members: &mut [Member<'_>]) -> f64 {
        let (usual, pace) = (self.common.usual_cost(), self.common.pace());
        let (mut others, mut first, mut served) = (Others::default(), Priority::Bulk, 0.0);
        for member in members.iter().filter(|member| member.memory.apart.is_none()) {
            others.add(member.memory.costs.recent(), member.memory.costs.cost(usual), 1.0);
            (first, served) = (first.min(member.class.priority), served + member.memory.tick.served);
        }
        let (is_squeezed, mut places) = (self.common.is_squeezed(), 0.0);
        let latencies = ratio(window.length, self.common.span().max(TICK.0));
        for member in members {
            let (moving, class, memory) = (member.moving(), member.class, &mut *member.memory);
            let (recent, cost, mut rest) = (*memory.costs.recent(), memory.costs.cost(usual), others);
            if memory.apart.is_none() {
                if moving < 2.0 {
                    continue;
                }
                rest.add(&recent, cost, -1.0);
            }
            // The user has bounded a class that meets its `max_in_flight`, so its wait is no reason to hold the others.
            let is_slow = rest
                .finds_slow(&recent, pace, memory.apart.is_some())
                .map(|is_slow| is_slow || class.traffic.capped > 0.0);
            match (is_slow, &memory.apart) {
                (Some(true), None) => {
                    let is_known = memory.costs.is_known() && pace > 0.0;
                    let pool = if is_known {
                        Pool::known(
                            pace,
                            ratio(recent.demand, recent.length).min(self.common.capacity()),
                            cost,
                        )
                    } else {
                        Pool::default()
                    };
                    (memory.apart, others) =
                        (Some(Box::new(Apart { pool, window: SlowWindow::new(moving) })), rest);
                }
                (Some(false), Some(_)) => memory.apart = None,
                (None, Some(_)) if moving == 0.0 => memory.apart = None,
                _ => {}
            }
            let Some(Apart { pool, window }) = memory.apart.as_deref_mut() else { continue };
            // It yields to work that is as important, and to any if more places gain it nothing.
            let yields = first <= class.priority && is_slow.is_some();
            let is_frozen = self.common.is_probing() && class.traffic.held_alone > 0.0;
            let by_window = window.step(moving, is_squeezed && yields || is_frozen, latencies, served);
            let is_bound = pool.is_shedding() || pool.is_probing() || is_squeezed && !pool.is_cold();
            let by_pool = if is_bound { pool.limits(Priority::Bulk, 0.0).0.ceil() } else { f64::INFINITY };
            let limit = if yields { by_window.min(by_pool) } else { by_pool };
            member.decision.alone = Some((limit + class.aside).max(1.0) as u32);
            places += moving;
        }
        places
    }

    /// Moves the rates for errors and sensors, or else for standing lines.
    fn steer(&mut self, window: &Window<'_>, members: &mut [Member<'_>]) -> Move {
        let (mut tick, mut used, mut sharing) =
            (Outcomes { length: window.length, ..Outcomes::default() }, [0.0; 3], [0.0; 3]);
        for Member { class, memory, .. } in members.iter() {
            sharing[class.priority.index()] += f64::from(class.can_grow);
            if memory.streak < INNOCENT_STREAK || class.can_grow {
                (tick.succeeded, tick.failed) =
                    (tick.succeeded + class.traffic.succeeded, tick.failed + memory.tick.failed);
                used[class.priority.index()] += memory.admitted;
            }
        }
        let latency = self.common.latency().min(TICK.1 * 4.0);
        let is_throttled = self.rates.are_cut() && sharing.iter().sum::<f64>() > 0.0;
        let advice = self.errors.step(tick, latency, self.common.is_queued(), is_throttled);
        let chosen = self.rates.choose(advice, &window.outside, window.total.ended, window.length, latency);
        // A rate on its floor must be able to leave it.
        let flow = self
            .errors
            .successes()
            .max(ratio(1.0, self.gap).min(window.total.ended / window.length))
            .max(10.0);
        for Member { class, memory, decision } in members {
            let (tokens, rank, traffic) = (1.0 + memory.extra_tokens, class.priority.index(), &class.traffic);
            // The average is still catching up just after a start.
            let from = tokens
                * memory.admitted.max((traffic.admitted - 2.0 * traffic.admitted.sqrt()) / window.length);
            let share = tokens * flow / sharing[rank].max(1.0);
            let is_involved = (memory.streak < INNOCENT_STREAK || class.can_grow) && from > 0.0;
            memory.streak = if memory.tick.failed > 0.0 { 0.0 } else { memory.streak + traffic.succeeded };
            decision.increase_unit = 0.0;
            match chosen {
                Move::Cut(allowed) if is_involved => {
                    let kept = rates::kept(class.priority, used, allowed);
                    memory.aim = (kept < 1.0).then_some(kept * from);
                }
                // A class that only waits at the shut gate has added nothing.
                Move::Shut(first)
                    if rank >= first
                        && (traffic.admitted > 0.0
                            || class.waiters == 0.0 && traffic.refused > 0.0 && class.rate > share) =>
                {
                    decision.cut = Some(Cut { from: from.max(share), at_least: 0.0 });
                }
                Move::Grow(steps) => {
                    (decision.increase_unit, memory.aim) = (steps * INCREASE_UNIT * share, None)
                }
                Move::Released => memory.aim = None,
                _ => {}
            }
            if let Some(aim) = memory.aim.filter(|&aim| class.rate > 1.01 * aim) {
                decision.cut = Some(Cut { from: from.max(aim), at_least: aim });
            }
            let is_free = chosen == Move::Released || !class.can_grow && decision.cut.is_none();
            let step = memory.door.step(class, class.rate / tokens, window.length, self.common.latency());
            if chosen == Move::Released && is_free && step != Step::Open {
                decision.guards_line = true;
                match step {
                    Step::Cut { asked, at_least } => {
                        decision.cut = Some(Cut { from: asked * tokens, at_least: at_least * tokens })
                    }
                    Step::Grow { flow } => decision.increase_unit = 3.0 * INCREASE_UNIT * flow * tokens,
                    Step::Open | Step::Hold => {}
                }
            }
        }
        chosen
    }

    /// Takes the overdraft from the classes that are the flood, and gives each priority its limits.
    fn share_out(&mut self, window: &Window<'_>, members: &mut [Member<'_>], apart: f64) -> Limits {
        let (mut traffic, mut classes, mut is_standing) = ([Traffic::default(); 3], [0.0_f64; 3], [false; 3]);
        for member in members.iter() {
            let rank = member.class.priority.index();
            traffic[rank].add(&member.class.traffic, 1.0);
            classes[rank] += 1.0;
            is_standing[rank] |= member.decision.guards_line;
        }
        let capacity = self.common.capacity();
        let above = [0.0, self.demand[0], self.demand[0] + self.demand[1]];
        for member in members.iter_mut().filter(|_| self.common.is_shedding()) {
            let (rank, recent) = (member.class.priority.index(), member.memory.costs.recent());
            let left = 0.95 * capacity - above[rank];
            let is_over_share =
                ratio(recent.demand, recent.length) >= left / classes[rank] / 2.0 || classes[rank] == 1.0;
            let is_flood = (self.demand[rank] > left
                || rank == 2
                || self.demand[rank + 1..].iter().sum::<f64>() < 0.1 * capacity)
                && is_over_share;
            member.decision.may_overdraw = !is_flood || member.memory.apart.is_some();
        }
        let (latency, in_flight) =
            (self.common.latency(), members.iter().map(|member| member.class.in_flight).sum::<f64>());
        self.since_end += if in_flight + window.total.ended > 0.0 { window.length } else { 0.0 };
        if window.total.ended > 0.0 {
            let memory = if self.gap > 0.0 { 16.0 } else { 0.0 };
            follow(
                &mut self.gap,
                std::mem::take(&mut self.since_end) / window.total.ended,
                window.total.ended,
                memory,
            );
        }
        let by_priority = Priority::ALL.map(|priority| {
            let rank = priority.index();
            self.patience[rank].observe(&traffic[rank], window.length, latency);
            let (limit, overdraft) = self.common.limits(priority, ratio(above[rank], capacity));
            // A stated figure is believed until a queue shows behind it.
            let least = window.stated.filter(|_| !self.common.is_shedding()).unwrap_or(0.0);
            let limits = ((limit + apart).max(least), overdraft + apart);
            self.patience[rank].limits(limits, latency, self.gap / 4.0, is_standing[rank])
        });
        Limits {
            by_priority,
            // By then a good part of the work in flight has ended.
            retry_after: Nanos::from_secs_f64((latency / 4.0).clamp(1e-3, 60.0)),
            time_per_waiter: Nanos::from_secs_f64(self.gap.min(1.0)),
            starved_after: Nanos::from_secs_f64((40.0 * latency).max(1.0)),
        }
    }

    fn report(&self, window: &Window<'_>, chosen: Move, sign: Option<Sign>) -> (Mode, Cause) {
        let is_shedding = self.common.is_shedding();
        let cause = match (&window.outside, sign) {
            (Outside::Over(name, _) | Outside::Easing(name), _) => Cause::Sensor(name.clone()),
            _ if self.errors.is_outage() || matches!(chosen, Move::Cut(_)) => Cause::Errors,
            _ if is_shedding => Cause::Latency,
            (_, Some(Sign::Rate)) if self.errors.has_quota() || chosen == Move::Hold => Cause::Errors,
            (_, Some(Sign::Rate)) => Cause::Recovering,
            (_, Some(Sign::Limit)) => Cause::InFlight,
            (_, Some(Sign::Errors)) => Cause::Errors,
            (_, Some(Sign::GivenUp)) => Cause::Latency,
            (_, None) if window.total.ended > 0.0 => Cause::Clear,
            (_, None) => Cause::Idle,
        };
        let mode = match sign {
            _ if self.errors.is_outage() => Mode::Outage,
            _ if is_shedding && self.common.is_probing() => Mode::Probing,
            Some(Sign::Errors | Sign::GivenUp) if !is_shedding => Mode::Failing,
            _ if !matches!(cause, Cause::Clear | Cause::Idle) => Mode::Shedding,
            _ if self.common.is_cold() => Mode::Learning,
            _ => Mode::Healthy,
        };
        (mode, cause)
    }

    fn next_tick(&self, window: &Window<'_>) -> f64 {
        let least = if window.total.held > 0.0 { 0.01 } else { TICK.0 };
        let baseline = self.common.pace() * self.common.usual_cost();
        let tick = (baseline / 2.0).max(TICK_PER_CLASS * window.classes.len() as f64).clamp(least, TICK.1);
        self.common.next_dip().map_or(tick, |due| tick.min((due - window.time_of_day).max(1e-3)))
    }
}

impl ControlLaw for Adaptive {
    fn first_tick(&self) -> Duration {
        duration(TICK.0)
    }

    /// This law goes by means, so the histogram is coarse, and quick to clear in a short tick.
    fn latency_digits(&self) -> u8 {
        2
    }

    fn decide(&mut self, window: &Window<'_>, decisions: &mut [ClassDecision]) -> Decision {
        self.now += window.length;
        let member =
            |(class, decision)| Member { class, memory: self.recall(class, window.length), decision };
        let mut members: Vec<Member<'_>> = window.classes.iter().zip(decisions).map(member).collect();
        self.measure(window, &mut members);
        let apart = self.isolate(window, &mut members);
        let chosen = self.steer(window, &mut members);
        let limits = self.share_out(window, &mut members, apart);
        let trouble = self.trouble.step(window, |index| members[index].memory.tick.lost);
        members.into_iter().for_each(|member| self.memories[member.class.slot] = Some(member.memory));
        let (mode, cause) = self.report(window, chosen, trouble.map(|(sign, _)| sign));
        let pace = Some(self.common.pace()).filter(|&pace| pace > 0.0);
        Decision {
            cause,
            mode: Some(mode),
            troubled: trouble.map(|(_, slot)| slot),
            growth: if chosen == Move::Released { Growth::Release } else { Growth::Add },
            cuts_every_class: false,
            limits,
            tick: duration(self.next_tick(window)),
            baseline: pace.map(|pace| pace * self.common.usual_cost()),
            capacity: pace.map(|pace| pace * self.common.capacity()),
        }
    }
}
