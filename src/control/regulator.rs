//! One tick: gather a window, have the law judge it, and carry the decision out.

use std::time::Duration;

use super::adaptive::{self, Adaptive};
use super::classic::{self, Classic};
use super::decision::{ControlLaw, Decision};
use super::headroom::Needs;
use super::ledger::Ledger;
use super::window::{ClassWindow, Latencies, Outside, Sample, Traffic, Window};
use super::{Law, Signal};
use crate::Outcome;
use crate::admission::settings::{Defaults, MAX_RATE};
use crate::admission::{ClassDecision, Cut, Limits, Shared, Stamp, Stated};
use crate::time::{NANOS_PER_SECOND, Nanos, Timestamp, duration};

/// Each sleeping class is read in full once in this many ticks, in case a thread was paused between
/// moving the stamp and counting.
const SWEEP_TICKS: usize = 256;

/// A window on a clock that stands still counts as this long, so that nothing is divided by zero.
const SHORTEST_WINDOW: Nanos = Nanos::from_micros(1);

/// Indexed by the slots that samples carry.
type Ledgers = [Option<Ledger>];

/// What the engine hands to a tick.
#[derive(Debug)]
pub(crate) struct TickInput {
    pub(crate) now: Timestamp,
    pub(crate) elapsed: Nanos,
    pub(crate) time_of_day: Duration,
    pub(crate) target: Option<Duration>,
    pub(crate) stated: Stated,
    pub(crate) outside: Outside,
}

#[derive(Debug)]
pub(crate) struct Regulator {
    law: Box<dyn ControlLaw>,
    fixed_tick: Option<Duration>,
    latencies: Latencies,
    samples: Vec<Sample>,
    needs: Needs,
    signal: Signal,
    troubled: Option<usize>,
}

impl Law {
    /// What classes start from, before any tick.
    pub(crate) fn start(&self) -> (Defaults, Limits) {
        let initial_rate = if self.classic { classic::INITIAL_RATE } else { MAX_RATE };
        let limits = if self.classic { Limits::NONE } else { adaptive::first_limits() };
        (Defaults { coefficients: self.coefficients, initial_rate }, limits)
    }
}

impl Regulator {
    pub(crate) fn new(law: &Law, fixed_tick: Option<Duration>, target: Option<Duration>) -> Self {
        // The classic law holds a percentile against a target. The other goes by means, so its histogram has fewer
        // digits, and is quick to clear in a short tick.
        let (law, tick, digits): (Box<dyn ControlLaw>, _, _) = match law.classic {
            true => (Box::new(Classic::new(law)), classic::DEFAULT_TICK, 3),
            false => (Box::new(Adaptive::default()), duration(adaptive::TICK.1), 2),
        };
        let (latencies, (samples, needs, troubled)) = (Latencies::new(digits), Default::default());
        let signal = Signal::before_first_tick(fixed_tick.unwrap_or(tick), target);
        Self { law, fixed_tick, latencies, samples, needs, signal, troubled }
    }

    pub(crate) fn signal(&self) -> &Signal {
        &self.signal
    }

    /// The slot of the most important class that was refused or failed in the last tick.
    #[cfg(feature = "tracing")]
    pub(crate) fn troubled(&self) -> Option<usize> {
        self.troubled
    }

    /// Returns the slots of the classes read.
    pub(crate) fn tick(&mut self, shared: &Shared, ledgers: &mut Ledgers, input: TickInput) -> Vec<usize> {
        self.samples.shrink_to(4 * self.samples.len());
        // Samples first: each belongs to an admission that the counts below will then include.
        self.drain_samples(shared, ledgers, input.target);
        let slots = self.slots_to_read(shared, ledgers);
        self.samples.retain_mut(|one| slots.binary_search(&one.class).map(|at| one.class = at).is_ok());
        let classes: Vec<ClassWindow> = in_slots(ledgers, &slots).map(Ledger::close_window).collect();
        let mut total = Traffic::default();
        classes.iter().for_each(|class| total.add(&class.traffic, 1.0));
        let length = input.elapsed.max(SHORTEST_WINDOW).as_secs_f64();
        let window = Window {
            length,
            time_of_day: input.time_of_day.as_secs_f64(),
            total,
            classes: &classes,
            samples: &self.samples,
            latencies: &self.latencies,
            target: input.target.map(|target| target.as_secs_f64()),
            stated: input.stated.max_in_flight.map(f64::from),
            outside: input.outside,
        };
        let mut decisions = vec![ClassDecision::default(); classes.len()];
        let decision = self.law.decide(&window, &mut decisions);
        self.signal.in_flight = shared.limit.in_flight();
        for (ledger, decision) in in_slots(ledgers, &slots).zip(decisions) {
            ledger.class.apply(decision, input.now);
        }
        if decision.cuts_every_class {
            let cut = Cut { from: f64::INFINITY, at_least: 0.0 };
            ledgers.iter().flatten().for_each(|ledger| ledger.class.cut(cut, input.now));
        }
        if input.elapsed > Nanos::ZERO {
            self.signal.throughput = total.succeeded / length;
        }
        self.signal.cause_times.add(&self.signal.cause, input.elapsed.into());
        self.signal.ticks += 1;
        let latency = self.signal.latency_p50.unwrap_or_default().as_secs_f64();
        let headroom = self.needs.step(&window, latency, input.stated);
        shared.publish(&decision.limits, headroom, self.signal.ticks as Stamp, decision.growth);
        self.report(decision);
        let is_sampling = shared.shards.is_sampling();
        in_slots(ledgers, &slots).for_each(|ledger| ledger.class.end_tick(is_sampling));
        slots
    }

    /// The classes that are awake, and this tick's share of the rest, in order.
    fn slots_to_read(&self, shared: &Shared, ledgers: &Ledgers) -> Vec<usize> {
        let sweep = self.signal.ticks as usize % SWEEP_TICKS;
        let mut slots = Vec::new();
        for ((slot, ledger), woken) in ledgers.iter().enumerate().zip(shared.activity.take()) {
            let is_due = |ledger: &Ledger| woken || slot % SWEEP_TICKS == sweep || !ledger.is_asleep();
            slots.extend(ledger.as_ref().is_some_and(is_due).then_some(slot));
        }
        slots
    }

    fn drain_samples(&mut self, shared: &Shared, ledgers: &Ledgers, target: Option<Duration>) {
        self.latencies.clear();
        self.samples.clear();
        let healthy = target.or(self.signal.baseline.map(|baseline| baseline.saturating_mul(2)));
        shared.shards.drain_samples(|sample, weight| {
            let (class, seconds) = (sample.slot as usize, f64::from(sample.nanos) / NANOS_PER_SECOND);
            // A caller that gives up late has seen slow work. One that hangs up early has seen nothing.
            let is_late = || healthy.is_some_and(|healthy| seconds > healthy.as_secs_f64());
            if sample.outcome == Outcome::Success || sample.outcome == Outcome::Cancelled && is_late() {
                self.latencies.record(sample.nanos, weight);
            }
            if ledgers.get(class).and_then(Option::as_ref).is_some_and(|ledger| !ledger.shares_slot) {
                self.samples.push(Sample { class, seconds, weight, outcome: sample.outcome });
            }
        });
    }

    fn report(&mut self, decision: Decision) {
        let (signal, limits) = (&mut self.signal, decision.limits.by_priority);
        (signal.cause, signal.mode, signal.capacity) = (decision.cause, decision.mode, decision.capacity);
        self.troubled = decision.troubled;
        signal.concurrency_limits = limits.map(|of| of.limit.is_finite().then_some(of.limit.ceil() as u64));
        signal.patience = limits.iter().map(|of| of.patience.into()).max();
        signal.tick = self.fixed_tick.unwrap_or(decision.tick);
        signal.baseline = decision.baseline.map(duration);
        if let Some(p99) = self.latencies.percentile(99.0) {
            signal.latency_p50 = self.latencies.percentile(50.0).map(duration);
            signal.latency_p90 = self.latencies.percentile(90.0).map(duration);
            signal.latency_p99 = Some(duration(p99));
        }
    }
}

/// The ledgers in `slots`, which must be in order.
fn in_slots<'a>(ledgers: &'a mut Ledgers, slots: &[usize]) -> impl Iterator<Item = &'a mut Ledger> {
    let (mut rest, mut next) = (ledgers.iter_mut(), 0);
    slots.iter().filter_map(move |&slot| rest.nth(slot - std::mem::replace(&mut next, slot + 1))?.as_mut())
}
