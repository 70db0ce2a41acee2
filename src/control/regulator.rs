//! One tick: gather a window, have the law judge it, and carry the decision out.

use std::time::Duration;

use super::adaptive::{self, Adaptive, Member};
use super::classic::{self, Classic};
use super::decision::{ControlLaw, Decision};
use super::ledger::Ledger;
use super::window::{Latencies, Outside, Traffic, Window};
use super::{Law, Signal};
use crate::Outcome;
use crate::admission::settings::Defaults;
use crate::admission::{Cut, Growth, Limits, Shared, Stamp};
use crate::time::{NANOS_PER_SECOND, Nanos, Timestamp, duration};

/// Each sleeping class is read in full once in this many ticks, in case a thread was paused between
/// moving the stamp and counting.
const SWEEP_TICKS: usize = 256;

/// A window on a clock that stands still counts as this long, so that nothing is divided by zero.
const SHORTEST_WINDOW: Nanos = Nanos::from_micros(1);

/// What the engine hands to a tick.
#[derive(Debug)]
pub(crate) struct TickInput {
    pub(crate) now: Timestamp,
    pub(crate) elapsed: Nanos,
    pub(crate) time_of_day: Duration,
    pub(crate) target: Option<Duration>,
    pub(crate) outside: Outside,
}

#[derive(Debug)]
pub(crate) struct Regulator {
    law: Box<dyn ControlLaw>,
    fixed_tick: Option<Duration>,
    latencies: Latencies,
    signal: Signal,
}

impl Law {
    /// What classes start from, before any tick.
    pub(crate) fn start(&self) -> (Defaults, Limits) {
        let (initial_rate, limits) = if self.classic {
            (classic::INITIAL_RATE, Limits::NONE)
        } else {
            (crate::admission::settings::MAX_RATE, adaptive::first_limits())
        };
        (Defaults { coefficients: self.coefficients, initial_rate }, limits)
    }
}

impl Regulator {
    pub(crate) fn new(law: &Law, fixed_tick: Option<Duration>, target: Option<Duration>) -> Self {
        let law: Box<dyn ControlLaw> =
            if law.classic { Box::new(Classic::new(law)) } else { Box::new(Adaptive::new()) };
        Self {
            fixed_tick,
            latencies: Latencies::new(law.latency_digits()),
            signal: Signal::before_first_tick(fixed_tick.unwrap_or(law.first_tick()), target),
            law,
        }
    }

    pub(crate) fn signal(&self) -> &Signal {
        &self.signal
    }

    /// `ledgers` is indexed by the slots that samples carry. Returns the slots of the classes read.
    pub(crate) fn tick(
        &mut self,
        shared: &Shared,
        ledgers: &mut [Option<Ledger>],
        input: TickInput,
    ) -> Vec<usize> {
        let target = input.target.map(|target| target.as_secs_f64());
        // Samples first: each belongs to an admission that the counts below will then include.
        self.drain_samples(shared, ledgers, target);
        let slots = self.slots_to_read(shared, ledgers);
        let (mut total, mut classes, mut members) =
            (Traffic::default(), Vec::with_capacity(slots.len()), Vec::with_capacity(slots.len()));
        for ledger in in_slots(ledgers, &slots) {
            let class = ledger.close_window();
            total.add(&class.traffic);
            members.push(Member::new(classes.len(), class, &mut ledger.books.memory));
            classes.push(&ledger.class);
        }
        let window = Window {
            length: input.elapsed.max(SHORTEST_WINDOW).as_secs_f64(),
            time_of_day: input.time_of_day.as_secs_f64(),
            total,
            latencies: &self.latencies,
            target,
            outside: input.outside,
        };
        let decision = self.law.decide(&window, &mut members);
        let mut has_backlog = [false; 3];
        for member in members {
            has_backlog[member.priority()] |= member.decision.backlogged && member.decision.alone.is_none();
            classes[member.position].apply(member.decision, input.now);
        }
        if decision.cuts_every_class {
            let cut = Cut { from: f64::INFINITY, at_least: 0.0 };
            ledgers.iter().flatten().for_each(|ledger| ledger.class.cut(cut, input.now));
        }
        if input.elapsed > Nanos::ZERO {
            self.signal.throughput = total.succeeded / window.length;
        }
        self.signal.cause_times.add(&self.signal.cause, input.elapsed.into());
        self.publish(shared, decision, has_backlog);
        let is_sampling = shared.is_sampling();
        in_slots(ledgers, &slots).for_each(|ledger| ledger.class.end_tick(is_sampling));
        slots
    }

    /// The classes that are awake, and this tick's share of the rest, in order.
    fn slots_to_read(&self, shared: &Shared, ledgers: &[Option<Ledger>]) -> Vec<usize> {
        let sweep = self.signal.ticks as usize % SWEEP_TICKS;
        let mut slots = Vec::new();
        for ((slot, ledger), woken) in ledgers.iter().enumerate().zip(shared.activity().take()) {
            let is_due = |ledger: &Ledger| woken || slot % SWEEP_TICKS == sweep || !ledger.is_asleep();
            if ledger.as_ref().is_some_and(is_due) {
                slots.push(slot);
            }
        }
        slots
    }

    fn drain_samples(&mut self, shared: &Shared, ledgers: &mut [Option<Ledger>], target: Option<f64>) {
        self.latencies.clear();
        shared.drain_samples(|sample, weight| {
            let seconds = f64::from(sample.nanos) / NANOS_PER_SECOND;
            let ledger = ledgers.get_mut(sample.slot as usize).and_then(Option::as_mut);
            let memory = ledger.filter(|ledger| ledger.owns_samples()).map(|ledger| &mut ledger.books.memory);
            // A caller that gives up late has seen slow work. One that hangs up early has seen nothing.
            let healthy = || target.or_else(|| memory.as_ref()?.healthy_latency());
            let outcome = match sample.outcome {
                Outcome::Cancelled if healthy().is_none_or(|healthy| seconds <= healthy) => Outcome::Ignored,
                outcome => outcome,
            };
            if matches!(outcome, Outcome::Success | Outcome::Cancelled) {
                self.latencies.record(sample.nanos, weight);
            }
            if let Some(memory) = memory {
                memory.observe(seconds, weight, outcome);
            }
        });
    }

    fn publish(&mut self, shared: &Shared, decision: Decision, has_backlog: [bool; 3]) {
        let (signal, limits) = (&mut self.signal, decision.limits);
        signal.ticks += 1;
        shared.publish(limits, Growth::new(signal.ticks as Stamp, decision.scales, decision.released));
        (signal.cause, signal.mode) = (decision.cause, decision.mode);
        signal.capacity = decision.capacity;
        signal.concurrency_limits = std::array::from_fn(|priority| {
            let limit = if has_backlog[priority] { limits.backlogged } else { limits.app_limited }[priority];
            limit.is_finite().then_some(limit.ceil() as u64)
        });
        signal.tick = self.fixed_tick.unwrap_or(decision.tick);
        signal.in_flight = shared.in_flight();
        signal.baseline = decision.baseline.map(duration);
        if let Some(p99) = self.latencies.percentile(99.0) {
            signal.latency_p50 = self.latencies.percentile(50.0).map(duration);
            signal.latency_p90 = self.latencies.percentile(90.0).map(duration);
            signal.latency_p99 = Some(duration(p99));
        }
    }
}

/// The ledgers in `slots`, which must be in order.
fn in_slots<'a>(
    ledgers: &'a mut [Option<Ledger>],
    slots: &'a [usize],
) -> impl Iterator<Item = &'a mut Ledger> {
    let (mut rest, mut next_slot) = (ledgers.iter_mut(), 0);
    slots
        .iter()
        .filter_map(move |&slot| rest.nth(slot - std::mem::replace(&mut next_slot, slot + 1))?.as_mut())
}
