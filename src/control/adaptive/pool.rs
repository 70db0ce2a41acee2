//! One resource and its limit. All classes share one pool, and a class that is set apart has one of its own.

use super::baseline::Baseline;
use super::flood::{Flood, Verdict};
use super::limit::Limit;
use super::meter::Meter;
use super::overdraft::Overdraft;
use super::parked::Parked;
use super::pause::Pause;
use super::probe::Probe;
use super::start::Start;
use super::tally::{Tally, follow, ratio};

/// For this many latencies after the start, the slowest requests may not have ended.
const YOUTH: f64 = 33.0;

/// Slowdowns: up to the first there is no queue, from the second there is one, and the limit does not explain the third.
const SLOWDOWN: (f64, f64, f64) = (1.21, 1.5, 2.5);

/// By priority, multiples of the limit. A more important request need not wait for an end to find a place.
const TIERS: [f64; 3] = [1.5, 1.06, 1.0];

/// A dip's limit over what is being worked on, and at least over the work in flight.
const DIP: (f64, f64) = (0.72, 0.27);

/// A queue is over after this many latencies in which the limit has held nothing back from it.
const CALM: f64 = 9.6;

/// What a pool is told of a tick, beside what its classes did.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Setting {
    pub(super) time_of_day: f64,
    pub(super) target: Option<f64>,
    pub(super) usual_errors: f64,
    /// By priority, the requests that came.
    pub(super) asked: [f64; 3],
    /// Whether critical work waits, and is more than all that is done.
    pub(super) is_urgent: bool,
    /// Whether a slow class has work in flight, and whether that may be the cause of a queue.
    pub(super) has_slow: bool,
    pub(super) is_crowded: bool,
}

#[derive(Debug, Default)]
pub(super) struct Pool {
    pub(super) meter: Meter,
    pub(super) baseline: Baseline,
    pub(super) limit: Limit,
    pub(super) probe: Probe,
    /// Whether those who can wait are held to a little over the capacity. That takes less evidence than a refusal.
    is_tight: bool,
    pub(super) is_shedding: bool,
    pub(super) is_losing: bool,
    start: Start,
    flood: Flood,
    pub(super) parked: Parked,
    pause: Pause,
    overdraft: Overdraft,
    setting: Setting,
    tick: Tally,
    /// Since the first request, and since the limit last held one back from a queue.
    age: f64,
    calm_for: f64,
    /// Work a second: what is asked for, and the most that was done since the baseline was last confirmed.
    demand: f64,
    best: f64,
}

impl Pool {
    /// For a class whose baseline is known, and which has done this much work a second.
    pub(super) fn known(pace: f64, throughput: f64, cost: f64) -> Self {
        let mut pool = Self { baseline: Baseline::known(pace), ..Self::default() };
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
        let warm = self.least_latency() * (0.45 + self.meter.variation / 1.6).max(1.0);
        if self.is_cold() { self.age.min(self.start.seen.stay()) } else { warm }
    }

    fn slowdown_of(&self, tally: &Tally) -> f64 {
        if self.is_cold() { 1.0 } else { tally.pace_in_flight(self.parked.count) / self.pace() }
    }

    /// Latency over the baseline, smoothed.
    pub(super) fn slowdown(&self) -> f64 {
        self.slowdown_of(&self.meter.smooth)
    }

    pub(super) fn latency(&self) -> f64 {
        self.span() * self.slowdown().clamp(1.0, 3.7)
    }

    fn has_risen(&self) -> bool {
        let requests = (2.0 * self.span() * self.meter.smooth.asked).max(29.0);
        self.demand > (1.17 + 2.5 / requests.sqrt()) * self.meter.usual
    }

    /// Whether errors may be those of a queue that overflows.
    pub(super) fn may_overflow(&self) -> bool {
        let chance = if self.limit.ceiling.is_some() { -0.11 } else { 0.14 * self.meter.variation.min(1.0) };
        (self.slowdown() > SLOWDOWN.0 + chance || self.is_tight) && self.meter.smooth.in_flight() > 1.26
    }

    /// The places that are worked on.
    pub(super) fn busy(&self) -> f64 {
        self.meter.smooth.throughput() * self.baseline.pace
    }

    /// Whether requests take far longer than they should, if the time of these `waiters` is counted.
    pub(super) fn squeeze(&self, waiters: f64) -> f64 {
        self.slowdown_of(&self.meter.quick) * (1.0 + 0.27 * waiters / self.tick.moving.max(1.0))
    }

    /// Takes a tick. Gives the pace of a round that it has ended, for the classes to learn their costs by.
    pub(super) fn step(&mut self, tick: &Tally, setting: Setting) -> Option<f64> {
        self.age += if self.age + tick.moving + tick.asked > 0.0 { tick.length } else { 0.0 };
        // A dip that has mostly timed a class which is now apart says nothing of the rest.
        let has_left = setting.has_slow && !self.setting.has_slow && tick.moving < self.tick.moving / 2.0;
        self.probe.dip.take_if(|_| has_left);
        (self.tick, self.setting) = (*tick, setting);
        self.setting.is_crowded &= !self.is_young();
        let (span, limit) = (self.span(), self.places());
        let memory = (1.8 * span).max(ratio(22.0, self.meter.smooth.asked).min(2.5));
        follow(&mut self.demand, tick.demand / tick.length, tick.length, memory);
        if self.is_cold() {
            self.baseline = self.start.step(tick, setting.asked, setting.has_slow)?;
            let seen = self.start.seen;
            self.meter.learn(&seen, true);
            (self.best, self.meter.usual) = (seen.throughput(), self.demand.min(2.0 * seen.throughput()));
            let by_count = seen.in_flight().max(tick.moving) / self.baseline.pace;
            self.limit.capacity = if self.start.is_losing() { 2.0 * seen.throughput() } else { by_count };
            self.is_shedding = self.start.is_flood();
            self.is_tight = self.is_shedding || tick.waiters > 4.0 * tick.moving;
            return Some(seen.pace());
        }
        let gap = span.max(ratio(1.0, self.meter.smooth.ended()).min(1.0));
        self.make_way(span, gap);
        self.is_losing &= tick.moving + tick.asked > 0.0;
        let (quick, is_probing) = (self.slowdown_of(&self.meter.quick), self.probe.dip.is_some());
        let has_queue = self.slowdown().max(quick) > 1.18 || self.limit.ceiling.is_some() || is_probing;
        let is_held = (tick.held > 0.0 || self.tick.moving > limit) && has_queue || self.is_losing;
        self.calm_for = if is_held { 0.0 } else { self.calm_for + tick.length };
        if self.calm_for > (CALM * gap).max(0.051) {
            self.relax(self.meter.quick.held > 1.0);
        }
        self.overdraft.observe(&self.tick, self.calm_places(), self.is_shedding);
        // A baseline that is far too high must not make its own correction slow.
        let round = self.meter.add(tick, span * (1.7 * quick).clamp(0.076, 1.0), limit);
        round.inspect(|round| self.judge(round));
        self.step_probe();
        round.map(|round| round.pace())
    }

    /// Allows for work in flight that may be no queue: parked permits, and what piles up in a pause.
    fn make_way(&mut self, span: f64, gap: f64) {
        let (Meter { smooth, quick, usual, cost, .. }, has_risen) = (self.meter, self.has_risen());
        let tick = &mut self.tick;
        // Callers who give up undo a deadlock themselves, slow work explains a silence, and a flood would fill a stall.
        let is_explained = smooth.lost > 1e-4 * smooth.ended() || self.setting.has_slow || has_risen;
        let gap = gap.max(0.04) * if is_explained { 6.0 } else { 1.0 };
        let period = 5.0 * if tick.backlog > 0.0 { span.max(0.04) } else { gap };
        let flow = quick.throughput() + cost * ratio(quick.released, quick.length);
        let is_starved = self.parked.count > 8.0 && flow < 0.3 * self.best && !self.is_losing;
        let is_stuck = (self.pause.still_for > period || is_starved) && tick.held > 0.0;
        self.parked.observe(tick, period, is_stuck);
        self.probe.dip.take_if(|_| is_stuck);
        tick.moving -= self.parked.count;
        tick.area -= self.parked.count * tick.length;
        let is_known = self.is_shedding || self.setting.has_slow || self.overdraft.is_spoiled;
        let is_usual = !has_risen || self.pause.has_stopped && self.demand < 2.5 * usual;
        self.pause.step(&self.tick, usual / cost, span, self.is_tight, is_usual && !is_known);
    }

    /// The queue is gone. A flood is over only once the limit holds nothing.
    fn relax(&mut self, is_held: bool) {
        (self.is_tight, self.probe.dip, self.probe.due, self.flood) = Default::default();
        self.is_shedding &= is_held;
    }

    fn judge(&mut self, round: &Tally) {
        let (pace, is_young, has_risen) = (self.pace(), self.is_young(), self.has_risen());
        let (by_latency, by_count) = (round.pace() / pace, self.slowdown_of(round));
        let (error, is_held) = (self.meter.error(round.served), round.held > 0.0);
        self.is_losing = round.is_losing();
        let is_troubled = self.is_losing || self.setting.is_crowded;
        let is_quick = (0.4..SLOWDOWN.0 + error).contains(&by_latency) && !is_troubled;
        let is_usual = !has_risen || self.tick.backlog > 0.0 || !self.is_shedding && self.parked.count > 5.0;
        self.parked.judge(round, self.span(), is_quick && is_usual);
        if self.is_losing {
            self.overdraft.lose(round.in_flight());
            self.baseline.back_off(round, self.meter.cost);
        }
        if self.probe.dip.is_some() {
            return;
        }
        let is_slow = by_count.min(self.slowdown()) > SLOWDOWN.1;
        self.meter.learn(round, is_slow && (is_held || !is_young) || is_troubled);
        let (Meter { smooth, variation, .. }, slowdown) = (self.meter, self.slowdown());
        let usual = self.may_overflow().then_some(self.setting.usual_errors);
        let is_failing = self.limit.overflows(round, &smooth, usual, pace) || self.is_losing;
        let is_filling = by_count > SLOWDOWN.1 && round.asked > 2.0 * round.ended() + round.asked.sqrt();
        let is_free = round.throughput() > 1.1 * self.best || by_latency < SLOWDOWN.1;
        let is_new = is_young && self.baseline.is_vague(variation) && is_free;
        if round.served > 0.0 && !self.is_losing && slowdown.max(by_count) < 0.37 {
            self.baseline.pace = (1.11 * pace * slowdown).min(self.baseline.pace);
        } else if round.served > 0.0 && !self.is_tight && (!is_held && !is_filling || is_new) {
            self.baseline.learn(pace * by_count.max(by_latency), round.served, variation, is_young);
        }
        // What ends as quickly as usual shows that the rest is parked. Cache hits show nothing.
        let has_waited = by_latency.max(smooth.pace() / pace) > SLOWDOWN.1 || by_latency < 0.23 || !is_usual;
        let in_flight = round.in_flight() - self.parked.count;
        let is_over = is_held || in_flight > self.places() || slowdown > 2.7 && has_risen;
        self.is_tight |= is_over && has_waited && slowdown.min(by_count) > SLOWDOWN.1 || is_failing;
        let is_queued = self.is_tight && is_over;
        let verdict = is_queued.then(|| self.flood.judge(round, self.overdraft.burst, has_risen));
        self.is_shedding |= is_failing || verdict == Some(Verdict::Flood);
        let is_far_slower = verdict == Some(Verdict::Slower) && by_latency > 7.0;
        if is_far_slower && !self.is_shedding && !self.setting.has_slow {
            self.baseline = Baseline::new(pace * by_latency.min(by_count), round.served);
            self.relax(false);
        }
        // A lower throughput is the capacity only if the resource had its fill.
        self.limit.learn(smooth.throughput(), is_queued && slowdown > 1.06 || self.is_losing);
        // A flood has room too, if throughput has just risen with the limit, or is far under what it has been.
        let is_unlike = !(0.25 * self.best..(1.15 + error) * self.best).contains(&round.throughput());
        let may_grow = (!self.is_tight || is_unlike && !self.is_losing) && self.limit.ceiling.is_none();
        self.best = self.best.max(smooth.throughput());
        if is_held && by_latency < SLOWDOWN.0 + error / 2.0 && by_count < 1.8 && may_grow {
            // It meets no queue. Those who wait for a rate prove nothing.
            let places = if self.tick.waiters > 0.0 { 2.6 * self.tick.moving + 3.4 } else { f64::INFINITY };
            self.limit.learn(0.85 * self.places().min(places) / pace, false);
        }
        let is_far_off = is_held && slowdown.min(by_count) > SLOWDOWN.2 + error;
        self.probe.after_round(is_far_off && self.may_be_slower());
    }

    /// Whether the baseline may be too low. A queue behind other replicas is short, and leaves the throughput as it was.
    /// A replica with many places is one of few.
    fn may_be_slower(&self) -> bool {
        let (Meter { smooth, variation, usual, .. }, slowdown) = (self.meter, self.slowdown());
        let is_long = slowdown > 2.2 * smooth.in_flight().max(2.5);
        let is_usual = (0.6 * self.best..8.0 * usual).contains(&smooth.throughput());
        let is_one_of_few = smooth.in_flight() > 30.0 && slowdown < 3.0;
        let is_unsure = !self.baseline.is_settled || self.baseline.is_vague(variation);
        is_long || is_one_of_few || !is_usual || is_unsure
    }

    fn step_probe(&mut self) {
        let (before, old) = (self.meter.smooth, self.baseline.pace);
        let in_flight = before.in_flight() - self.parked.count;
        // Cuts do not take hold in shadow mode, so no dip could conclude anything.
        let is_cut = (self.is_shedding || self.tick.waiters > 0.0) && before.waived < 1e-3 * before.admitted;
        let is_paused = self.pause.has_stopped && self.pause.places >= self.tick.moving;
        let is_due = self.is_tight && is_cut && self.probe.is_due(self.setting.time_of_day, self.span());
        if is_due && !self.is_losing && !self.setting.is_crowded && !is_paused {
            let most = in_flight.max(self.tick.moving).min(2.3 * self.places().max(self.best * old));
            self.probe.begin((DIP.0 * in_flight.min(self.busy())).max(DIP.1 * most));
        }
        let Some(dip) = self.probe.step(&self.tick, self.meter.variation, old) else { return };
        self.limit.after_dip(&dip, &before);
        let (was, now) = (before.pace_in_flight(self.parked.count), dip.pace_in_flight(0.0));
        // Behind a queue, latency falls in proportion to the work in flight.
        let kept = ratio(dip.in_flight(), in_flight).min(0.7).powf(0.6).max(0.5);
        let has_stayed = now > kept * was && dip.in_flight() < (0.86 * in_flight).max(3.1);
        let most = 3.0 * was * f64::from(has_stayed && self.may_be_slower() && !self.setting.is_crowded);
        if dip.served > 0.0 && self.baseline.revise(&dip, self.meter.error(dip.served), most) {
            self.best = before.throughput().max(0.7 * self.best);
        } else if self.baseline.pace > old {
            self.limit.learn(self.best.min(0.54 * in_flight / self.baseline.pace), false);
            self.limit.capacity = self.limit.capacity.min(2.0 * before.throughput().max(dip.throughput()));
            // After a great change the past says nothing.
            self.is_tight &= self.baseline.pace < 2.5 * old;
            self.meter.smooth.roll(f64::from(self.is_tight), &Tally::default());
            self.meter.learn(&dip, true);
        }
        self.probe.in_vain *= f64::from((self.baseline.pace / old).ln().abs() < 0.085);
        // A baseline that has fallen may have further to go.
        self.probe.due = (self.baseline.pace < 0.85 * old).then_some(0.0).or(self.probe.due);
        self.meter.open = Tally::default();
    }

    pub(super) fn calm_places(&self) -> f64 {
        self.limit.places(self.pace(), false, 0.0)
    }

    /// For a class that is apart. It keeps most of its usual places, so that it is back at once after a hang.
    pub(super) fn places_alone(&self) -> f64 {
        self.limits(2, 0.0, 0.0).0.max(0.7 * self.meter.usual * self.baseline.pace).ceil()
    }

    /// For bulk work, with what is parked left out.
    fn places(&self) -> f64 {
        let steady = self.limit.places(self.pace(), self.is_tight, self.meter.variation);
        self.probe.dip.map_or(steady, |dip| dip.limit)
    }

    /// The limit and the overdraft of a priority. The work a second `above` it comes first, and it need not yield to
    /// the work in flight `below` it.
    pub(super) fn limits(&self, rank: usize, above: f64, below: f64) -> (f64, f64) {
        if self.is_cold() {
            return self.start.limits(rank);
        }
        let (places, share_above) = (self.places(), ratio(above, self.limit.capacity));
        // With no line to keep the order, what is behind the flood must leave it the places.
        let is_behind = self.is_tight && self.meter.smooth.waiters < 0.01 && share_above > 1.0;
        let floor = Limit::floor(&self.meter.smooth) * f64::from(share_above < 0.05);
        // A dip would not reach a flood of critical work on its own tier.
        let tier = TIERS[rank.max(usize::from(self.probe.dip.is_some() && self.setting.is_urgent))];
        let limit = (places * if is_behind { 0.52 } else { tier }).max(floor);
        let limit = if self.pause.has_stopped { limit.max(self.pause.places) } else { limit };
        let overdraft = if self.is_shedding {
            // A dip that is to raise the baseline must hold all work back.
            let tight = self.limit.places(self.pace(), true, self.meter.variation);
            let steady = if self.may_be_slower() { tight.min(places) } else { tight };
            Overdraft::in_flood(rank, steady) + f64::from(!self.is_losing) * (below - steady).max(0.0)
        } else {
            self.overdraft.in_calm(rank, self.calm_places()).max(self.pause.places * TIERS[rank])
        };
        let ceiling = self.limit.ceiling.unwrap_or(f64::INFINITY) * TIERS[rank] / TIERS[0].sqrt();
        [limit, overdraft].map(|places| places.min(ceiling) + self.parked.count).into()
    }
}
