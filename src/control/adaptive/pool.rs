//! One resource and its limit. All classes share one pool, and a class that is set apart has one of its own.

use super::baseline::{Baseline, STEP};
use super::flood::{Flood, Pile, Verdict};
use super::limit::Limit;
use super::meter::Meter;
use super::overdraft::Overdraft;
use super::parked::Parked;
use super::probe::Probe;
use super::tally::{Tally, follow, ratio};

/// By priority, how fast the first limit grows, in places a second, until a request ends.
const FIRST_GROWTH: [f64; 3] = [400.0, 180.0, 45.0];

/// By priority, what may be overdrawn before the first tick.
const FIRST_OVERDRAFT: [f64; 3] = [512.0, 128.0, 32.0];

/// For this many latencies after the start, no demand is usual yet.
const YOUTH: f64 = 30.0;

/// Slowdowns: up to the first there is no queue, from the second there is one, and the limit does not explain the third.
const SLOWDOWN: (f64, f64, f64) = (1.25, 1.4, 2.0);

/// By priority, multiples of the limit. A more important request need not wait for an end to find a place.
const TIERS: [f64; 3] = [1.3, 1.07, 1.0];

/// A dip's limit over what is being worked on, and at least over the work in flight.
const DIP: (f64, f64) = (0.6, 0.33);

/// Shedding ends after this many latencies in which the limit has held nothing back from a queue.
const CALM: f64 = 8.0;

/// What a pool is told of a tick, beside what its classes did.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Setting {
    pub(super) time_of_day: f64,
    pub(super) target: Option<f64>,
    pub(super) usual_errors: f64,
    /// While a slow class may be the cause of a queue, how long its requests take.
    pub(super) crowded_for: f64,
}

#[derive(Debug, Default)]
pub(super) struct Pool {
    pub(super) meter: Meter,
    pub(super) baseline: Baseline,
    pub(super) limit: Limit,
    pub(super) probe: Probe,
    pub(super) is_shedding: bool,
    pub(super) is_losing: bool,
    flood: Flood,
    parked: Parked,
    overdraft: Overdraft,
    setting: Setting,
    tick: Tally,
    /// Since the first request, and since the limit last held one.
    age: f64,
    calm_for: f64,
    /// The age and the work in flight when the first request ended.
    first_end: Option<(f64, f64)>,
    /// Work a second that is asked for, over the last few latencies.
    demand: f64,
    held_rounds: u32,
}

impl Pool {
    /// For a class whose baseline is known, and which has done this much work a second.
    pub(super) fn known(pace: f64, throughput: f64, cost: f64, is_shedding: bool) -> Self {
        let mut pool = Self { baseline: Baseline::new(pace, f64::MAX), is_shedding, ..Self::default() };
        (pool.meter.cost, pool.meter.usual, pool.limit.capacity) = (cost, throughput, throughput);
        pool
    }

    pub(super) fn is_cold(&self) -> bool {
        self.baseline.pace == 0.0
    }

    pub(super) fn is_young(&self) -> bool {
        self.is_cold() || self.age < YOUTH * self.span()
    }

    /// Of the average request, when nothing queues.
    pub(super) fn least_latency(&self) -> f64 {
        self.baseline.pace * self.meter.cost
    }

    /// The baseline, or what the user's target makes of it.
    fn pace(&self) -> f64 {
        let tolerance = self.setting.target.map_or(1.0, |target| ratio(target, 2.0 * self.least_latency()));
        self.baseline.pace * tolerance.clamp(0.75, 1e6)
    }

    /// How long it takes to see a change. Where latency varies, the slow requests set that.
    pub(super) fn span(&self) -> f64 {
        let warm = self.least_latency() * (0.5 + self.meter.variation / 2.0).max(1.0);
        if self.is_cold() { self.age.min(self.meter.open.stay()) } else { warm }
    }

    fn slowdown_of(&self, tally: &Tally) -> f64 {
        if self.is_cold() { 1.0 } else { tally.pace_in_flight(self.parked.count) / self.pace() }
    }

    /// Latency over the baseline, smoothed.
    pub(super) fn slowdown(&self) -> f64 {
        self.slowdown_of(&self.meter.smooth)
    }

    pub(super) fn latency(&self) -> f64 {
        self.span() * self.slowdown().clamp(1.0, STEP)
    }

    fn has_risen(&self) -> bool {
        let requests = (2.0 * self.span() * self.meter.smooth.asked).max(16.0);
        self.demand > (1.2 + 1.6 / requests.sqrt()) * self.meter.usual
    }

    /// Whether those who can wait are held to a little over the capacity. That takes less evidence than a refusal.
    fn is_tight(&self) -> bool {
        self.is_shedding || self.has_risen() && self.slowdown() > SLOWDOWN.1 && self.limit.reach == 0.0
    }

    /// Whether errors may be those of a queue that overflows.
    pub(super) fn may_overflow(&self) -> bool {
        let chance = if self.limit.ceiling.is_some() { -0.1 } else { 0.15 * self.meter.variation.min(1.0) };
        self.slowdown() > SLOWDOWN.0 + chance && self.meter.smooth.in_flight() > 1.5
    }

    /// Whether something outside the pool has taken capacity from it.
    pub(super) fn is_squeezed(&self) -> bool {
        let has_less = !self.has_risen() || self.meter.smooth.throughput() < 0.7 * self.meter.usual;
        has_less && self.slowdown_of(&self.meter.quick) > if self.is_shedding { 2.5 } else { 3.5 }
    }

    /// Whether requests that took this long were parked permits, which then are fewer.
    pub(super) fn releases(&mut self, requests: f64, latency: f64) -> bool {
        self.parked.release(requests, latency / self.span())
    }

    /// Takes a tick. Gives the pace of a round that it has ended, for the classes to learn their costs by.
    pub(super) fn step(&mut self, tick: &Tally, setting: Setting) -> Option<f64> {
        self.age += if self.age + tick.moving + tick.asked > 0.0 { tick.length } else { 0.0 };
        (self.tick, self.setting) = (*tick, setting);
        let (span, smooth, limit) = (self.span(), self.meter.smooth, self.places());
        let memory = (2.0 * span).max(ratio(16.0, smooth.asked).min(2.0));
        follow(&mut self.demand, tick.demand / tick.length, tick.length, memory);
        if self.is_cold() {
            return self.start(tick);
        }
        let gap = span.max(ratio(1.0, smooth.ended()).min(1.0));
        let keeps_out = tick.held.min(tick.refused) + tick.waiters > 0.0 && !self.is_losing;
        self.parked.trial *= f64::from(tick.lost == 0.0 && tick.pace() < 3.0 * self.pace());
        self.parked.observe(tick, if tick.backlog > 0.0 { span } else { gap }, keeps_out.then_some(limit));
        self.is_losing &= tick.moving + tick.asked > 0.0;
        let has_queue = smooth.pace().max(self.meter.quick.pace()) > 1.15 * self.pace()
            || self.limit.ceiling.or(self.probe.limit()).is_some();
        self.calm_for =
            if tick.held > 0.0 && has_queue || self.is_losing { 0.0 } else { self.calm_for + tick.length };
        if self.calm_for > (CALM * gap).max(0.1) {
            (self.is_shedding, self.probe.dip) = (false, None);
        }
        self.tick.moving -= self.parked.count;
        let calm = self.limit.places(self.pace(), false, false);
        self.overdraft.observe(&self.tick, calm, self.is_shedding, self.flood.anchor.is_some());
        // A baseline that is far too high must not make its own correction slow.
        let least = span * (2.0 * self.slowdown_of(&self.meter.quick)).clamp(0.1, 1.0);
        let round = self.meter.add(tick, least, limit);
        // Failures say nothing of latency.
        let round =
            round.filter(|round| round.served >= 4.0 || round.failed <= 3.0 * (round.served + round.lost));
        round.inspect(|round| self.judge(round));
        self.step_probe();
        round.map(|round| round.pace()).filter(|&pace| pace > 0.0)
    }

    /// Waits for the first requests to end.
    fn start(&mut self, tick: &Tally) -> Option<f64> {
        self.meter.open.add(tick, f64::from(self.age > 0.0));
        let round = self.meter.open;
        // Cache hits end at once, and say nothing of the rest.
        if ratio(tick.squares, tick.took) > 0.3 * self.age.max(0.025) || tick.lost > 0.0 {
            self.first_end.get_or_insert((self.age, tick.moving));
        }
        let is_typical =
            self.first_end.is_some() || self.age > 0.02 && round.took > 0.3 * (round.area - round.idle_time);
        let enough = if is_typical { (0.2 * tick.moving).clamp(4.0, 100.0) } else { 1000.0 };
        if round.served + (round.lost - round.failed).max(0.0) < enough {
            return None;
        }
        // The first to end are the quickest.
        let pace = round.pace() * ratio(round.area - round.idle_time, round.took).clamp(1.0, 2.0);
        self.baseline = Baseline::new(pace, round.served.min(32.0));
        if round.lost > 1.0 + round.failed || round.served == 0.0 {
            self.baseline.back_off(round.deadline());
        }
        self.meter.learn(&round, true);
        (self.meter.open, self.meter.usual) = (Tally::default(), self.demand.min(2.0 * round.throughput()));
        self.limit.capacity = round.in_flight().max(tick.moving) / self.baseline.pace;
        Some(round.pace()).filter(|&pace| pace > 0.0)
    }

    fn judge(&mut self, round: &Tally) {
        let (pace, error, is_young) = (self.pace(), self.meter.error(round.served), self.is_young());
        let (by_latency, by_count, is_held) =
            (round.pace() / pace, self.slowdown_of(round), round.held > 0.0);
        self.is_losing = round.is_losing();
        let is_quick = (0.4..SLOWDOWN.0 + error).contains(&by_latency) && !self.is_losing;
        self.parked.judge(
            round,
            is_quick
                && (!self.has_risen()
                    || self.tick.backlog > 0.0
                    || !self.is_shedding && self.parked.count > 8.0),
        );
        if self.is_losing {
            self.baseline.back_off(round.deadline() / self.meter.cost);
            self.overdraft.lose(round.in_flight());
        }
        if self.probe.limit().is_some() {
            return;
        }
        self.meter.learn(round, by_count.min(self.slowdown()) > SLOWDOWN.1 && (is_held || !is_young));
        let (smooth, slowdown, variation) = (self.meter.smooth, self.slowdown(), self.meter.variation);
        let usual = self.may_overflow().then_some(self.setting.usual_errors);
        let overflows = self.limit.overflows(round, &smooth, usual, self.limit.capacity * pace);
        // What ends as quickly as usual shows that the rest is parked. Cache hits show nothing.
        let has_waited = by_latency.max(smooth.pace() / pace) > SLOWDOWN.1 || by_latency < 0.3;
        let is_high = is_held || slowdown > SLOWDOWN.2 || self.flood.anchor.is_some();
        let is_piled = is_high && has_waited && slowdown.min(by_count) > SLOWDOWN.1;
        let verdict = self.watch(round, is_piled && !self.is_shedding, self.is_losing || overflows);
        let is_filling =
            by_count > SLOWDOWN.1 && round.asked > 1.6 * round.ended() + 2.0 * round.asked.sqrt();
        if round.served > 0.0
            && !self.is_losing
            && (verdict == Verdict::Slower || slowdown.max(by_count) < 0.55)
        {
            self.baseline.revise(
                smooth.pace_in_flight(self.parked.count).min(2.0 * round.pace()),
                round.served,
                variation,
            );
        } else if round.served > 0.0 && !is_held && !is_filling {
            self.baseline.learn(
                round.pace_in_flight(self.parked.count).max(round.pace()),
                round.served,
                variation,
                is_young,
            );
        }
        let (is_tight, is_far_off) = (self.is_tight(), slowdown > SLOWDOWN.2);
        self.limit.learn(smooth.throughput(), is_tight && (is_held || is_far_off) || self.is_losing);
        let has_kept_up = by_count < SLOWDOWN.1 || by_latency > 0.75 && round.ended() >= 0.9 * round.admitted;
        if is_held && by_latency < SLOWDOWN.0 && has_kept_up && !self.is_losing {
            // A burst that meets no queue. Those who wait for a rate prove nothing.
            let places = if self.tick.waiters > 0.0 { 3.0 * self.tick.moving + 4.0 } else { f64::INFINITY };
            let proven = if is_tight { round.throughput() } else { 0.9 * self.places().min(places) / pace };
            self.limit.learn(proven, false);
        }
        self.held_rounds = if is_held && is_tight { self.held_rounds + 1 } else { 0 };
        if self.held_rounds > 0 && is_far_off && self.probe.dip.is_none() {
            (self.probe.confirmed, self.held_rounds) = (self.probe.confirmed.min(0), 4);
        }
        // Cuts do not take hold in shadow mode, so no dip could conclude anything.
        let needs_dip = self.held_rounds > 3 && slowdown > SLOWDOWN.1 && !self.is_losing || overflows;
        if needs_dip && round.waived == 0.0 && (self.is_shedding || self.tick.waiters > 0.0) {
            self.probe.plan(self.setting.time_of_day, self.span());
        }
    }

    /// Looks for a flood in a round. `is_failing` says that a queue has cost requests.
    fn watch(&mut self, round: &Tally, is_piled: bool, is_failing: bool) -> Verdict {
        // A few requests cannot make a long queue.
        let is_usual =
            self.is_young() || !self.has_risen() || self.slowdown() > 3.0 * round.in_flight().max(2.0);
        let excuse = if self.has_risen() { 0.0 } else { self.setting.crowded_for };
        let latency = (self.span() * ratio(round.pace(), self.baseline.pace).max(1.0)).max(excuse);
        let is_all_served =
            round.refused + round.waived + self.tick.waiters + self.setting.crowded_for == 0.0;
        let (variation, burst) = (self.meter.variation, self.overdraft.burst);
        let pile = Pile { latency, variation, burst, is_all_served, is_usual };
        let verdict = if is_piled { self.flood.judge(round, pile) } else { Verdict::Open };
        self.is_shedding |= is_failing || verdict == Verdict::Flood;
        if self.is_shedding || !is_piled {
            (self.flood, self.limit.reach) = Default::default();
        } else if verdict == Verdict::Growing && (is_usual || round.throughput() > self.limit.capacity) {
            self.limit.reach = 2.0 * round.passing().min(round.in_flight()).min(self.places());
        }
        verdict
    }

    fn step_probe(&mut self) {
        let (smooth, was_probing) = (self.meter.smooth, self.probe.limit().is_some());
        if self.probe.due.take_if(|due| self.setting.time_of_day >= *due).is_some() && self.is_tight() {
            let in_flight = smooth.in_flight() - self.parked.count;
            let limit =
                (DIP.0 * in_flight.min(smooth.throughput() * self.baseline.pace)).max(DIP.1 * in_flight);
            self.probe
                .begin(limit.max(Limit::floor(&smooth) / TIERS[0]), smooth.pace_in_flight(self.parked.count));
        }
        // A few requests cannot make a long queue, so they take that long.
        let latency =
            self.latency().max(self.span() * (2.0 * self.slowdown() / smooth.in_flight().max(2.0)).min(1e4));
        let dip = self.probe.step(&self.tick, latency, self.meter.variation);
        if was_probing && self.probe.limit().is_none() {
            (self.meter.open, self.held_rounds) = Default::default();
        }
        let Some((dip, cohort)) = dip.map(|dip| (dip, dip.cohort)) else { return };
        self.limit.after_dip(&cohort, &smooth);
        // Beside parked permits, those that are still out are likely to be more of them.
        let (unserved, time) = match self.parked.count < 1.0 {
            true => (cohort.lost + dip.out, cohort.took + cohort.lost_time),
            false => (0.0, cohort.took),
        };
        let pace = ratio(time, cohort.work + unserved * self.meter.cost);
        // If latency has fallen with the work in flight, it may have further to fall.
        let has_fallen = pace < DIP.0 * dip.pace_before;
        let met_backlog = has_fallen
            || !dip.has_drained
            || 15.0 * cohort.lost > cohort.ended()
            || self.setting.crowded_for > 0.0;
        if cohort.served > 0.0 && (pace < self.baseline.pace || !met_backlog) {
            // With less in flight nothing is slower, but by chance.
            let most = dip.pace_before * if dip.pace_before > 2.5 * self.baseline.pace { 2.0 } else { 0.9 };
            let pace = pace.min(self.baseline.pace.max(most));
            let is_confirmed = self.baseline.revise(pace, cohort.served + unserved, self.meter.variation);
            self.probe.confirmed = if is_confirmed { self.probe.confirmed.clamp(0, 8) + 1 } else { -2 };
        }
    }

    /// For bulk work, with what is parked left out.
    fn places(&self) -> f64 {
        let steady = self.limit.places(self.pace(), self.is_tight(), self.slowdown() > SLOWDOWN.1);
        self.probe.limit().unwrap_or(steady.max(Limit::floor(&self.meter.smooth)))
    }

    /// The limit and the overdraft of a priority. It need not yield to the work `below` it that is over the limit.
    pub(super) fn limits(&self, rank: usize, below: f64) -> (f64, f64) {
        if self.is_cold() {
            let (age, height) = self.first_end.unwrap_or((self.age, self.tick.moving));
            let most = self.first_end.map_or(f64::INFINITY, |_| SLOWDOWN.1 * height + 4.0);
            let first = FIRST_OVERDRAFT[rank] / if self.age > 0.0 { 4.0 } else { 1.0 };
            return ((4.0 + FIRST_GROWTH[rank] * age).min(most), first + 2.5 * height);
        }
        let steady = self.limit.places(self.pace(), self.is_shedding, self.slowdown() > SLOWDOWN.1);
        let overdraft = if self.is_shedding {
            Overdraft::in_flood(rank, steady) + f64::from(!self.is_losing) * (below - steady).max(0.0)
        } else {
            self.overdraft.in_calm(
                rank,
                steady,
                f64::from(!self.has_risen()) * self.meter.usual / self.meter.cost,
            )
        };
        let ceiling = self.limit.ceiling.unwrap_or(f64::INFINITY) * TIERS[rank] / TIERS[0].sqrt();
        let extra = self.parked.count + self.parked.trial;
        ((self.places() * TIERS[rank]).min(ceiling) + extra, overdraft.min(ceiling) + extra)
    }
}
