//! One resource and its limit. All classes share one pool, and a class that is set apart has one of its own.

use super::baseline::Baseline;
use super::flood::Flood;
use super::limit::{Evidence, Limit};
use super::meter::{Meter, is_losing};
use super::overdraft::Overdraft;
use super::parked::Parked;
use super::probe::{Finding, Level, Moment, Probe};
use super::tally::{Tally, follow, ratio};
use crate::Priority;

/// The limit before anything has ended, and the share of later arrivals that it grows by until then.
const FIRST_LIMIT: f64 = 8.0;
const COLD_GROWTH: f64 = 0.25;

/// By priority, what may be overdrawn in each tick until then.
const FIRST_OVERDRAFT: [f64; 3] = [512.0, 128.0, 32.0];

/// Slowdowns: up to the first there is no queue, and from the second there is one.
const CLEAR: f64 = 1.25;
const QUEUED: f64 = 1.4;

/// By priority, multiples of the limit. A more important request need not wait for an end to find a place.
const TIERS: [f64; 3] = [1.3, 1.07, 1.0];

/// A dip's limit over what is being worked on, and at least over the work in flight.
const DIP: (f64, f64) = (0.6, 0.33);

/// What the pool's classes add up to in one tick.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reading {
    pub(super) tick: Tally,
    pub(super) in_flight: f64,
    pub(super) admitted: f64,
    pub(super) has_backlog: bool,
    /// The share of quick errors that load does not cause, or may not.
    pub(super) tolerated_errors: f64,
    pub(super) time_of_day: f64,
    pub(super) target: Option<f64>,
}

#[derive(Debug, Default)]
pub(super) struct Pool {
    meter: Meter,
    baseline: Baseline,
    limit: Limit,
    flood: Flood,
    probe: Probe,
    parked: Parked,
    overdraft: Overdraft,
    /// Since the first request.
    age: f64,
    last: Reading,
    /// What the first limit has grown by.
    cold_growth: f64,
    /// Work a second that is asked for, over the last few latencies.
    demand: f64,
    /// The latency that is allowed, over what would be with no target.
    tolerance: f64,
    may_rise: bool,
    is_losing: bool,
}

impl Pool {
    /// For a class whose baseline is known, and which has done this much work a second.
    pub(super) fn known(pace: f64, throughput: f64, cost: f64) -> Self {
        let mut pool = Self {
            meter: Meter::for_class(throughput, cost),
            baseline: Baseline::settled(pace),
            tolerance: 1.0,
            may_rise: true,
            ..Self::default()
        };
        pool.limit.set_capacity(throughput);
        pool
    }

    pub(super) fn pace(&self) -> f64 {
        self.baseline.pace()
    }

    pub(super) fn usual_cost(&self) -> f64 {
        self.meter.usual_cost()
    }

    pub(super) fn is_cold(&self) -> bool {
        self.pace() == 0.0
    }

    pub(super) fn is_shedding(&self) -> bool {
        self.flood.is_shedding()
    }

    pub(super) fn is_probing(&self) -> bool {
        self.probe.limit().is_some()
    }

    pub(super) fn next_dip(&self) -> Option<f64> {
        self.probe.due()
    }

    /// Work a second.
    pub(super) fn capacity(&self) -> f64 {
        self.limit.capacity()
    }

    pub(super) fn span(&self) -> f64 {
        if self.is_cold() { self.age } else { self.meter.span(self.pace()) }
    }

    /// Latency over the baseline, smoothed.
    pub(super) fn slowdown(&self) -> f64 {
        self.slowdown_of(self.meter.smooth())
    }

    fn slowdown_of(&self, tally: &Tally) -> f64 {
        if self.is_cold() {
            1.0
        } else {
            tally.pace_in_flight(self.parked.count()) / (self.pace() * self.tolerance)
        }
    }

    /// How long a request takes now.
    pub(super) fn latency(&self) -> f64 {
        self.span() * self.slowdown().clamp(1.0, 4.0)
    }

    /// Whether errors are a queue's doing, and so the limit's to answer.
    pub(super) fn is_queued(&self) -> bool {
        self.is_shedding() && self.slowdown() > CLEAR
    }

    /// Whether something outside the pool has taken capacity from it.
    pub(super) fn is_squeezed(&self) -> bool {
        let (smooth, open, peak) = (self.meter.smooth(), self.meter.open(), self.meter.peak());
        let has_less = smooth.work < 0.85 * peak || self.demand < 1.2 * peak && !self.is_shedding();
        let is_slow = self.slowdown() > QUEUED * (1.0 + self.meter.error(32.0));
        let is_piling = open.area
            > 4.0 * (open.work + self.usual_cost()) * self.pace() + self.parked.count() * open.length;
        !self.is_cold() && (is_slow && has_less || is_piling && self.demand < 2.0 * peak)
    }

    /// Takes a timed request of the tick that is about to be read.
    pub(super) fn observe(&mut self, seconds: f64, weight: f64, sample: &Tally, tick_length: f64) {
        self.probe.observe(self.age + tick_length / 2.0 - seconds, weight, sample);
    }

    /// Takes a tick. Gives the pace of a round that it has ended, for the classes to learn their costs by.
    pub(super) fn step(&mut self, reading: Reading) -> Option<f64> {
        let (tick, in_flight) = (&reading.tick, reading.in_flight);
        if self.age == 0.0 && in_flight + tick.asked == 0.0 {
            return None;
        }
        let is_first = self.age == 0.0;
        (self.age, self.last) = (self.age + tick.length, reading);
        let baseline = self.pace() * self.usual_cost();
        self.tolerance = reading.target.map_or(1.0, |target| ratio(target, 2.0 * baseline).clamp(0.75, 1e6));
        let span = self.span();
        follow(
            &mut self.demand,
            tick.demand / tick.length,
            tick.length,
            (2.0 * span).max(ratio(16.0, self.meter.smooth().asked).min(2.0)),
        );
        if self.is_cold() {
            self.cold_growth += if is_first {
                0.0
            } else {
                COLD_GROWTH * tick.asked + FIRST_LIMIT * tick.length * tick.held.min(1.0)
            };
            return self.start(tick, in_flight);
        }
        let usual_arrivals = self.meter.usual() / self.usual_cost();
        self.parked.observe(tick, in_flight, span, usual_arrivals, reading.has_backlog);
        self.flood.cool(tick.length, tick.held > 0.0 || self.is_losing || self.probe.is_running(), span);
        let moving = in_flight - self.parked.count();
        let calm = self.limit.calm(self.pace() * self.tolerance);
        self.overdraft.observe(moving, tick.refused.min(tick.held), calm, self.is_shedding(), self.is_losing);
        let round = self.meter.add(tick, span, self.limit_now());
        round.inspect(|round| self.judge(round));
        self.step_probe(moving);
        round.map(|round| round.pace())
    }

    /// Waits for the first requests to end.
    fn start(&mut self, tick: &Tally, in_flight: f64) -> Option<f64> {
        self.meter.add(tick, f64::INFINITY, 0.0);
        let open = *self.meter.open();
        if open.served + open.lost < (0.3 * in_flight).max(4.0) {
            return None;
        }
        let round = self.meter.restart();
        if round.served > 0.0 {
            // The first to end are the quickest.
            let pace = round.pace() * ratio(round.area - round.idle_time, round.took).clamp(1.0, 2.0);
            self.baseline.learn(pace, round.served);
        } else {
            self.baseline.back_off(round.lost_time / round.lost);
        }
        self.meter.learn(&round, true);
        self.limit.set_capacity(round.in_flight().max(in_flight) / 2.0 / self.pace());
        self.may_rise = true;
        Some(round.pace())
    }

    fn judge(&mut self, round: &Tally) {
        let (pace, error) = (self.pace() * self.tolerance, self.meter.error(round.served));
        let (by_latency, by_count) = (round.pace() / pace, self.slowdown_of(round));
        self.is_losing = is_losing(round);
        let has_risen = self.demand > 1.3 * self.meter.usual().max(f64::MIN_POSITIVE);
        self.parked.judge(
            round,
            (0.5..CLEAR + error).contains(&by_latency)
                && !self.is_losing
                && !has_risen
                && !self.is_shedding(),
        );
        if self.is_losing {
            self.baseline.back_off(round.lost_time / round.lost / self.usual_cost());
            if self.probe.is_rising() {
                self.probe.cancel();
                self.flood.set_shedding(true);
            }
        }
        if self.is_probing() {
            return;
        }
        self.meter.learn(round, by_count > QUEUED * (1.0 + error) && !self.baseline.is_young());
        let (smooth, slowdown) = (*self.meter.smooth(), self.slowdown());
        let moving = round.in_flight() - self.parked.count();
        let is_held = round.held > 0.0;
        let is_clear = by_latency.max(by_count / CLEAR) < CLEAR && slowdown < QUEUED && !self.is_losing;
        let is_piled = slowdown.min(by_count) > QUEUED
            && (is_held || moving > self.limit.calm(pace).min(3.0 * smooth.work * pace + 8.0));
        if round.served > 0.0 && !self.is_losing && (!is_piled && !is_held || by_latency < CLEAR + error) {
            self.baseline.learn(round.pace(), round.served / self.meter.variation().max(1.0));
        }
        // Cuts do not take hold in shadow mode, so no probe could conclude anything.
        let is_enforced = round.waived == 0.0;
        if self.flood.judge(round, is_piled, self.is_losing, self.span()) {
            let usual = self.meter.usual();
            let has_slowed = self.flood.throughput() < 0.85 * usual && round.throughput() < 1.1 * usual;
            let is_in_doubt = (has_slowed || self.baseline.is_young() && is_held) && !self.is_losing;
            self.limit.guard(if is_in_doubt { 0.4 * moving } else { 0.0 });
            if is_in_doubt && is_enforced && std::mem::take(&mut self.may_rise) {
                let before = Level { in_flight: moving, pace: self.flood_pace(round) };
                return self.probe.begin(
                    self.age,
                    2.0 * moving.max(self.last.in_flight - self.parked.count()) + 1.0,
                    before,
                );
            }
            self.flood.set_shedding(true);
            self.limit.set_capacity(self.capacity().min(smooth.work.max(round.throughput())));
        }
        self.may_rise |= is_clear && !is_held;
        let proven = if is_held && is_clear && !self.is_shedding() {
            0.7 * self.limit_now() / pace
        } else {
            round.throughput() / (1.0 + 2.0 * error)
        };
        let errors = self.last.tolerated_errors * round.ended();
        let is_overflowing = self.is_queued() && round.failed > errors + 2.0 * errors.sqrt();
        let (is_shedding, is_losing) = (self.is_shedding(), self.is_losing);
        self.limit.learn(Evidence {
            throughput: smooth.work,
            proven,
            is_held,
            is_clear,
            is_shedding,
            is_losing,
            is_overflowing,
        });
        if is_shedding && is_held && is_enforced && !is_losing && slowdown > CLEAR {
            if slowdown > QUEUED * QUEUED && moving > 2.0 {
                self.probe.note(false);
            }
            self.probe.plan(self.last.time_of_day, self.span());
        }
    }

    fn flood_pace(&self, round: &Tally) -> f64 {
        round.pace_in_flight(self.parked.count())
    }

    fn step_probe(&mut self, moving: f64) {
        let smooth = *self.meter.smooth();
        if !self.is_shedding() && !self.probe.is_running() {
            self.probe.cancel();
        } else if self.probe.due().is_some_and(|due| self.last.time_of_day >= due) {
            let in_flight = (smooth.in_flight() - self.parked.count()).max(0.1);
            let limit = (DIP.0 * (smooth.work * self.pace()).min(in_flight)).max(DIP.1 * in_flight);
            self.probe.begin(self.age, limit, Level { in_flight, pace: self.flood_pace(&smooth) });
        }
        let was_probing = self.is_probing();
        let latency = if self.probe.is_rising() {
            self.span() * self.slowdown().max(1.0) / 2.0
        } else {
            self.latency()
        };
        let moment = Moment {
            now: self.age,
            in_flight: moving,
            admitted: self.last.admitted,
            latency,
            variation: self.meter.variation(),
        };
        let tick = Tally {
            area: self.last.tick.area - self.parked.count() * self.last.tick.length,
            ..self.last.tick
        };
        let finding = self.probe.step(&tick, moment);
        if was_probing && !self.is_probing() {
            self.meter.restart();
        }
        finding.inspect(|finding| self.conclude(finding));
    }

    fn conclude(&mut self, finding: &Finding) {
        let (pace, weight) = (finding.during.pace, finding.requests / self.meter.variation().max(0.25));
        let has_followed = finding.elasticity() > 0.5;
        if finding.is_dip
            && (pace < self.pace() || !finding.met_backlog && (!has_followed || pace < QUEUED * self.pace()))
        {
            let is_confirmed = self.baseline.revise(pace, weight, false);
            self.probe.note(is_confirmed);
        } else if !finding.is_dip && !has_followed && !finding.met_backlog {
            self.baseline.revise(pace, weight, true);
            self.limit.set_capacity(self.capacity().min(finding.during.in_flight / pace));
            self.flood.set_shedding(false);
        } else if !finding.is_dip {
            self.limit.set_capacity(self.capacity().min(self.meter.smooth().work));
            return self.flood.set_shedding(true);
        }
        self.limit.guard(0.0);
    }

    /// For bulk work, and with what is parked left out.
    fn limit_now(&self) -> f64 {
        let pace = self.pace() * self.tolerance;
        match self.probe.limit() {
            _ if self.is_cold() => FIRST_LIMIT + self.cold_growth,
            Some(limit) => limit,
            None if self.is_shedding() => self.limit.in_flood(pace),
            None => self.limit.calm(pace),
        }
    }

    /// The limit and the overdraft of a priority. `above` is the demand of more important work over the capacity.
    pub(super) fn limits(&self, priority: Priority, above: f64) -> (f64, f64) {
        let (limit, tier) = (self.limit_now(), TIERS[priority.index()]);
        let (limit, overdraft) = if self.is_cold() {
            (limit * tier, FIRST_OVERDRAFT[priority.index()] + 2.0 * self.last.in_flight)
        } else if self.is_shedding() {
            // What cannot wait must also leave the queue behind the limit to more important work.
            let yielding = if above > 1.0 { QUEUED * above * above } else { 1.0 };
            let steady = self.limit.in_flood(self.pace() * self.tolerance).max(limit);
            (limit * tier / yielding, Overdraft::in_flood(priority, steady) / yielding.powi(2))
        } else {
            let is_usual = self.demand < 1.5 * self.meter.usual() && !self.probe.is_rising();
            let arrivals = if is_usual { self.meter.usual() / self.usual_cost() } else { 0.0 };
            (limit * tier, self.overdraft.in_calm(priority, limit, arrivals))
        };
        (limit + self.parked.count(), overdraft + self.parked.count())
    }
}
