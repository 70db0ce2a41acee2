//! The measurements of one bottleneck: its demand, its slowdown, and how far they can be trusted.
//!
//! Ticks are too short to judge by, so they are gathered into rounds, each a latency long at least.

use super::class::{Lesson, Member, Memory, NOTICEABLE};
use super::flows::{Flows, SLOW_REQUESTS};
use super::parked::Parked;
use super::tally::Tally;
use super::units::{InFlight, PerSecond, Seconds, WorkRate, gain, ratio};

/// Latency up to this many baselines is healthy, unless the user sets a target.
pub(super) const HEALTHY_SLOWDOWN: f64 = 2.0;

/// From this many baselines on there may be a queue. Below, it is as likely an error in the baselines.
pub(super) const SOME_QUEUE: f64 = 1.2;

/// From this many on there is one.
pub(super) const QUEUED: f64 = SOME_QUEUE * SOME_QUEUE;

/// A difference counts from this many standard errors on: about one false alarm in a hundred.
pub(super) const SIGNIFICANT: f64 = 2.5;

/// This many requests may wait at a healthy resource, however small it is.
pub(super) const SLACK: InFlight = InFlight(6.0);

/// A round waits for this many requests to end, which measures a steady latency to about an eighth.
pub(super) const ROUND_REQUESTS: f64 = 16.0;

/// A verdict on the baselines waits for enough samples to have this relative error, within bounds.
const PRECISION: f64 = 0.2;
const MOST_SAMPLES: f64 = 300.0;

/// However rare the requests, a wait for evidence ends after this long, or this many latencies.
const PATIENCE: Seconds = Seconds(1.0);
const PATIENCE_LATENCIES: f64 = 30.0;

/// Baselines follow a healthy service over this many times the patience: half a minute or more.
const BASELINE_PATIENCES: f64 = 30.0;

/// The shortest tick: a few of the scheduler's time slices.
pub(super) const SHORTEST_TICK: Seconds = Seconds(0.025);

/// The relative error of baselines that were learned at a cold start, and may hold a queue.
pub(super) const COLD: f64 = 0.5;

/// From this relative error on, baselines are in doubt.
pub(super) const DOUBTFUL: f64 = 0.25;

/// With latency up, this share of errors over the usual one shows a bounded queue that overflows.
const OVERFLOW: f64 = 0.03;

#[derive(Debug, Default)]
pub(super) struct Meter {
    /// The logarithm of what every class's learned latency is multiplied by, and its standard error.
    log_scale: f64,
    pub(super) uncertainty: f64,
    pub(super) is_past_youth: bool,
    /// The slowdown less one: over all classes and slowly, and over the known ones and quickly.
    drift: f64,
    queueing: f64,
    mean_cost: Seconds,
    pub(super) latency: Seconds,
    latency_squared: f64,
    pub(super) variance: f64,
    rounds: f64,
    pub(super) target: Option<Seconds>,
    pub(super) arrivals: PerSecond,
    calm_arrivals: PerSecond,
    pub(super) served: WorkRate,
    /// By priority.
    pub(super) demand: [WorkRate; 3],
    pub(super) refused_share: [f64; 3],
    pub(super) classes: [f64; 3],
    flows: Flows,
    /// In this tick: the refusals by a concurrency limit, the successes of bulk work, and the shortest latency.
    pub(super) limited: [f64; 3],
    pub(super) bulk_succeeded: f64,
    pub(super) shortest: Option<Seconds>,
    /// What is in flight but left out of the measurements, as its class has a bound of its own.
    set_aside: InFlight,
    /// That of the flows, smoothed.
    slow_baseline: Seconds,
    pub(super) parked: Parked,
    pub(super) tick: Tally,
    /// The part of the tick that is of classes under suspicion.
    pub(super) suspects: Tally,
    pub(super) open_round: Tally,
    /// The last whole round, and whether this tick ended it.
    pub(super) round: Tally,
    pub(super) round_ended: bool,
    /// By priority, what was refused in the round under way, or in the one that has just ended.
    pub(super) refused: [f64; 3],
    /// The last few rounds, with about enough samples for a verdict.
    pub(super) recent: Tally,
}

impl Meter {
    pub(super) fn cold() -> Self {
        Self { uncertainty: COLD, ..Self::default() }
    }

    /// The meter of one class that leaves this bottleneck, with what is known of it.
    pub(super) fn for_class(&self, cost: Seconds) -> Self {
        let Self { log_scale, uncertainty, variance, .. } = *self;
        Self {
            log_scale,
            uncertainty,
            variance,
            mean_cost: cost,
            latency: cost * self.scale(),
            ..Self::default()
        }
    }

    /// `is_calm` says that nothing is queueing or held back, so that latencies are fit to learn from.
    pub(super) fn read(&mut self, now: Seconds, length: Seconds, is_calm: bool, members: &mut [Member<'_>]) {
        let lesson = self.lesson(now, length, is_calm, members);
        if self.round_ended {
            self.refused = [0.0; 3];
        }
        (self.tick, self.suspects, self.classes) = (Tally::empty(length), Tally::empty(length), [0.0; 3]);
        (self.flows, self.limited, self.bulk_succeeded, self.set_aside) = Default::default();
        let (mut asked, mut refused) = ([Seconds::ZERO; 3], [Seconds::ZERO; 3]);
        self.shortest = members.iter().filter_map(|member| member.memory.timed.shortest).reduce(Seconds::min);
        for member in members {
            let (class, priority) = (member.read(&lesson), member.priority());
            self.tick.join(&class);
            self.set_aside += InFlight(member.class.in_flight) - class.mean_in_flight();
            if member.memory.suspect {
                self.suspects.join(&class);
            }
            asked[priority] += member.memory.cost * (class.admitted - class.shadow_admitted + class.refused);
            refused[priority] += member.memory.cost * class.refused;
            self.refused[priority] += class.refused;
            self.classes[priority] += 1.0;
            self.limited[priority] += class.limited;
            self.bulk_succeeded += if priority == 2 { class.succeeded } else { 0.0 };
            self.flows.add(member);
        }
        let in_flight = self.tick.mean_in_flight().0;
        let weight = gain(length.0 * in_flight.min(1.0), PATIENCE.0);
        self.slow_baseline.follow(self.flows.slow_baseline(), weight);
        // A queue of the slowest requests must have had time to move.
        let period = self.patience().max(self.baseline() * ((1.0 + self.variance) * 10.0));
        let parked =
            self.parked.observe(&self.tick, self.scale(), self.busy(self.served), self.slack(), period);
        self.tick.in_flight = (self.tick.in_flight - length * parked.0).max(Seconds::ZERO);

        let (tick, by_time) = (self.tick, gain(length.0, lesson.demand_memory.0));
        self.arrivals.follow(PerSecond(ratio(tick.admitted + tick.refused, length.0)), by_time);
        self.served.follow(tick.work_rate(), by_time);
        for priority in 0..3 {
            self.demand[priority].follow(WorkRate(asked[priority] / length), by_time);
            self.refused_share[priority] +=
                by_time * (refused[priority] / asked[priority] - self.refused_share[priority]);
        }
        if tick.samples > 0.0 {
            let memory = if self.rounds == 0.0 { self.open_round.samples } else { 2.0 * ROUND_REQUESTS };
            let by_samples = gain(tick.samples, memory);
            self.mean_cost.follow(tick.expected * tick.weight.recip(), by_samples);
            self.latency.follow(tick.mean_latency(), by_samples);
            self.latency_squared += by_samples * (tick.latency_squared / tick.weight - self.latency_squared);
            self.drift += gain(tick.samples, 2.0 * self.enough()) * (self.slowdown(&tick) - 1.0 - self.drift);
        }
        self.gather_round();
    }

    fn lesson(&mut self, now: Seconds, length: Seconds, is_calm: bool, members: &[Member<'_>]) -> Lesson {
        let mut witnesses = Tally::default();
        for memory in members.iter().map(|member| &member.memory).filter(|memory| memory.is_known) {
            witnesses.samples += memory.timed.samples;
            witnesses.latency += memory.timed.latency;
            witnesses.expected += memory.cost * memory.timed.weight;
        }
        // It is taken from earlier ticks, or the samples that teach would be picked for being quick.
        let slowdown = 1.0 + self.queueing;
        self.queueing += gain(witnesses.samples, ROUND_REQUESTS) * (self.slowdown(&witnesses) - slowdown);
        let is_witnessed =
            witnesses.samples > 0.0 && slowdown < QUEUED && self.slowdown(&witnesses) < HEALTHY_SLOWDOWN;
        // Latency that has risen together with demand may be a queue, and must not become the baseline.
        let has_drifted = self.drift > SOME_QUEUE.powi(2) - 1.0 && !self.is_cold();
        if is_calm && !has_drifted {
            self.calm_arrivals.follow(self.arrivals, gain(length.0, self.patience().0));
        }
        let for_known = (is_calm && (!has_drifted || self.arrivals < self.calm_arrivals)).then_some(1.0);

        Lesson {
            now,
            length,
            scale: self.scale(),
            mean_cost: self.mean_cost,
            variance: self.variance,
            for_known,
            for_new: for_known.or(is_witnessed.then_some(slowdown)),
            is_cold: self.is_cold(),
            demand_memory: self.demand_memory(),
            baseline_memory: PATIENCE.max(self.baseline() * SLACK.0) * BASELINE_PATIENCES,
        }
    }

    fn gather_round(&mut self) {
        self.open_round.extend(&self.tick);
        let round = self.open_round;
        // A few timeouts say as much as many successes.
        let is_full = round.ended + round.timed_out * SIGNIFICANT >= ROUND_REQUESTS;
        self.round_ended = round.length >= self.latency.max(SHORTEST_TICK * 2.0).max(self.slow_work_time())
            && (is_full || round.length >= self.patience());
        if !self.round_ended {
            return;
        }
        (self.round, self.open_round) = (round, Tally::default());
        self.recent.fade((1.0 - round.ended / self.enough()).max(0.5));
        self.recent.extend(&round);
        if round.samples > 2.0 {
            self.rounds += 1.0;
            let weight = gain(round.samples, MOST_SAMPLES).max(self.rounds.recip());
            self.variance += weight * (round.variance() - self.variance);
        }
    }

    /// If a few slow requests are most of the work, a measurement has to span several of them.
    fn slow_work_time(&self) -> Seconds {
        let is_lopsided = self.slow_baseline > self.baseline() * SLOW_REQUESTS * 2.0 && !self.is_cold();
        if is_lopsided { self.slow_baseline * SLOW_REQUESTS } else { Seconds::ZERO }
    }

    pub(super) fn convoy(&self, priority: usize) -> InFlight {
        self.flows.convoy(priority, self.busy(self.served))
    }

    pub(super) fn in_flight_above(&self, priority: usize) -> InFlight {
        self.flows.in_flight_above(priority)
    }

    /// What is in flight and is no load. Every limit has room for it.
    pub(super) fn uncounted(&self) -> InFlight {
        self.parked.count + self.set_aside
    }

    /// The most important priority that does not fit, or else the least important in use.
    pub(super) fn marginal(&self, capacity: WorkRate) -> usize {
        let over = |&priority: &usize| self.demand_through(priority) > capacity * 1.05;
        let in_use = |&priority: &usize| self.demand[priority] > self.served * 0.01;
        (0..3).find(over).or((0..3).rfind(in_use)).unwrap_or(2)
    }

    /// Whether requests are being lost behind a queue. A bounded one shows no other way.
    pub(super) fn is_overflowing(&self, usual_errors: f64) -> bool {
        let (round, recent) = (&self.round, &self.recent);
        let is_crowded = round.mean_in_flight() > self.busy(round.work_rate()) * QUEUED + InFlight(1.0);
        // A queue that serves the newest first shows only in the work in flight.
        let slowdown = self.slowdown(recent).max(self.crowding(recent) / 1.3);
        let is_slow = slowdown > QUEUED + 2.0 * self.error(recent) && self.in_flight() > InFlight(2.0);
        is_crowded && round.timed_out > 2.0 + 0.08 * round.ended
            || is_slow && recent.lost_over(usual_errors + OVERFLOW)
    }

    /// Whether the requests that ended are like those in flight, as they are not while a backlog builds or drains.
    pub(super) fn is_steady(&self, tally: &Tally) -> bool {
        let mismatch = (self.crowding(tally) / self.slowdown(tally)).ln().abs();
        tally.admitted > tally.ended / SOME_QUEUE - 2.0 && mismatch < QUEUED.ln() + self.error(tally)
    }

    /// Drops what was measured together with classes that have now been set apart.
    pub(super) fn forget_suspects(&mut self) {
        self.tick = self.tick.without(&self.suspects);
        (self.open_round, self.round, self.recent) = Default::default();
        (self.round_ended, self.parked, self.drift) = Default::default();
    }

    /// What one of the class's requests costs, where the average request costs 1.
    pub(super) fn relative_cost(&self, class: &Memory) -> f64 {
        if self.mean_cost > Seconds::ZERO && class.cost > Seconds::ZERO {
            class.cost / self.mean_cost
        } else {
            1.0
        }
    }

    /// Multiplies every baseline.
    pub(super) fn rebase(&mut self, factor: f64) {
        self.log_scale += factor.ln();
        (self.drift, self.queueing) = (0.0, (1.0 + self.queueing) / factor - 1.0);
    }

    /// The same for a finding that probes should check soon.
    pub(super) fn rebase_in_doubt(&mut self, factor: f64) {
        self.rebase(factor);
        (self.uncertainty, self.is_past_youth) =
            (self.uncertainty.clamp(DOUBTFUL * SOME_QUEUE, COLD / SOME_QUEUE), true);
    }

    /// Whether the first baselines are still being learned. The slowest requests may have yet to end.
    pub(super) fn is_young(&self) -> bool {
        !self.is_past_youth && self.uncertainty > DOUBTFUL / SOME_QUEUE
    }

    pub(super) fn scale(&self) -> f64 {
        self.log_scale.exp()
    }

    pub(super) fn is_cold(&self) -> bool {
        self.uncertainty >= COLD
    }

    /// The latency of the average request when nothing queues. Zero until a request has succeeded.
    pub(super) fn baseline(&self) -> Seconds {
        self.mean_cost * self.scale()
    }

    /// The requests that are being worked on at this rate, by Little's law. Any others in flight are waiting.
    pub(super) fn busy(&self, rate: WorkRate) -> InFlight {
        InFlight(rate.0 * self.scale())
    }

    pub(super) fn rate_for(&self, busy: InFlight) -> WorkRate {
        WorkRate(busy.0 / self.scale())
    }

    /// The work done, but no more than its latencies leave time for: cache hits end first in a flood.
    pub(super) fn proven(&self, tally: &Tally) -> WorkRate {
        tally.work_rate() * self.slowdown(tally).min(tally.latency / tally.in_flight * QUEUED).min(1.0)
    }

    /// Latency over baseline.
    pub(super) fn slowdown(&self, tally: &Tally) -> f64 {
        if tally.expected > Seconds::ZERO { tally.latency / tally.expected / self.scale() } else { 1.0 }
    }

    /// The same by Little's law, which also sees the requests that do not end.
    pub(super) fn crowding(&self, tally: &Tally) -> f64 {
        tally.in_flight / tally.work / self.scale()
    }

    /// The relative standard error of a slowdown. The variance is itself measured, so it has a floor.
    pub(super) fn error(&self, tally: &Tally) -> f64 {
        (self.variance.max(0.1) / tally.samples.max(1.0)).sqrt()
    }

    /// The samples that a verdict on the baselines needs.
    pub(super) fn enough(&self) -> f64 {
        (self.variance / PRECISION.powi(2)).clamp(2.0 * ROUND_REQUESTS, MOST_SAMPLES)
    }

    /// The slowdown that is still healthy. A target under the baseline cannot be met by shedding.
    pub(super) fn tolerance(&self) -> f64 {
        self.target
            .map_or(HEALTHY_SLOWDOWN, |target| (target / self.baseline().max(Seconds(1e-9))).max(SOME_QUEUE))
    }

    /// The slowdown from which a lasting queue is looked into.
    pub(super) fn queued(&self) -> f64 {
        (self.tolerance() / 1.25).max(SOME_QUEUE.sqrt())
    }

    /// What may wait without being a queue.
    pub(super) fn slack(&self) -> InFlight {
        SLACK.max(self.requests(self.served) * NOTICEABLE)
    }

    pub(super) fn requests(&self, rate: WorkRate) -> PerSecond {
        PerSecond(if self.mean_cost > Seconds::ZERO { rate.0 / self.mean_cost.0 } else { 0.0 })
    }

    /// The latency of a request picked from those in flight, which favours slow ones: how long a change of
    /// load takes to show. One outlier must not stretch it without end.
    pub(super) fn settling_time(&self) -> Seconds {
        Seconds(ratio(self.latency_squared, self.latency.0))
            .min(self.latency * ROUND_REQUESTS)
            .max(self.latency)
    }

    pub(super) fn patience(&self) -> Seconds {
        PATIENCE.max(self.latency * PATIENCE_LATENCIES)
    }

    /// Demand is averaged over a round and a half of arrivals, and a baseline at least.
    pub(super) fn demand_memory(&self) -> Seconds {
        let for_arrivals = Seconds(ratio(1.5 * ROUND_REQUESTS, self.arrivals.0));
        for_arrivals
            .min(PATIENCE + self.baseline() * PATIENCE_LATENCIES)
            .max(self.baseline())
            .max(self.slow_work_time() * 0.5)
            .max(SHORTEST_TICK)
    }

    /// The demand of this priority and all more important ones.
    pub(super) fn demand_through(&self, priority: usize) -> WorkRate {
        self.demand[..=priority].iter().fold(WorkRate::ZERO, |sum, &demand| sum + demand)
    }

    pub(super) fn in_flight(&self) -> InFlight {
        self.tick.mean_in_flight()
    }
}
