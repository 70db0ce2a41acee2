//! One tick: gather a window, have the law judge it, and carry the decision out.

use std::time::Duration;

use super::adaptive::{self, Adaptive, Member};
use super::classic::{self, Classic};
use super::decision::Decision;
use super::ledger::Ledger;
use super::window::{Latencies, Outside, Traffic, Window};
use super::{Law, Signal, Verdict};
use crate::admission::settings::Defaults;
use crate::admission::{ClassDecision, Cut, Growth, Limits, RING, Sample, Shared, Stamp};
use crate::time::{NANOS_PER_SECOND, Nanos, Timestamp, duration};
use crate::{Class, Outcome};

/// Each sleeping class is read in full once in this many ticks, in case a thread was paused between
/// moving the stamp and counting.
const SWEEP_TICKS: usize = 256;

/// A window on a clock that stands still counts as this long, so that nothing is divided by zero.
const SHORTEST_WINDOW: Nanos = Nanos::from_micros(1);

#[derive(Debug)]
enum Judge {
    Classic(Classic),
    Adaptive(Box<Adaptive>),
}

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
    judge: Judge,
    fixed_tick: Option<Duration>,
    latencies: Latencies,
    samples: Vec<(Sample, f64)>,
    signal: Signal,
}

impl Law {
    /// What classes start from, before any tick.
    pub(crate) fn start(&self) -> (Defaults, Limits) {
        let (initial_rate, limits) = if self.classic {
            (classic::INITIAL_RATE, Limits::NONE)
        } else {
            (Class::MAX_RATE, adaptive::COLD_LIMITS)
        };
        (Defaults { coefficients: self.coefficients, initial_rate }, limits)
    }
}

impl Regulator {
    pub(crate) fn new(law: &Law, fixed_tick: Option<Duration>, target: Option<Duration>) -> Self {
        let (judge, tick, digits) = if law.classic {
            (Judge::Classic(Classic::new(law)), classic::DEFAULT_TICK, classic::LATENCY_DIGITS)
        } else {
            (Judge::Adaptive(Box::default()), adaptive::SHORTEST_TICK, adaptive::LATENCY_DIGITS)
        };
        Self {
            judge,
            fixed_tick,
            latencies: Latencies::new(digits),
            samples: Vec::new(),
            signal: Signal::before_first_tick(fixed_tick.unwrap_or(tick), target),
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
        let p99 = self.latencies.percentile(99.0);
        let length = input.elapsed.max(SHORTEST_WINDOW).as_secs_f64();
        let window = |total: Traffic| Window {
            length,
            time_of_day: input.time_of_day.as_secs_f64(),
            total,
            in_flight: shared.in_flight() as f64,
            latencies: &self.latencies,
            target,
            outside: input.outside,
        };
        let mut total = Traffic::default();
        let decision = match &mut self.judge {
            Judge::Classic(law) => {
                in_slots(ledgers, &slots).for_each(|ledger| total.add(&ledger.close_window().traffic));
                let decision = law.decide(&window(total));
                if decision.verdict == Verdict::Cut {
                    let cut = Cut { from: f64::INFINITY, at_least: 0.0 };
                    ledgers.iter().flatten().for_each(|ledger| ledger.class.cut(cut, input.now));
                }
                decision
            }
            Judge::Adaptive(law) => {
                profile_classes(&self.samples, ledgers, p99);
                let (mut classes, mut members) =
                    (Vec::with_capacity(slots.len()), Vec::with_capacity(slots.len()));
                for ledger in in_slots(ledgers, &slots) {
                    let class = ledger.close_window();
                    total.add(&class.traffic);
                    classes.push(&ledger.class);
                    members.push(Member::new(class, &mut ledger.books.memory));
                }
                let decision = law.decide(&window(total), &mut members);
                classes
                    .into_iter()
                    .zip(members)
                    .for_each(|(class, member)| class.apply(decision_for(&member), input.now));
                decision
            }
        };
        let throughput = (input.elapsed > Nanos::ZERO).then(|| total.succeeded / length);
        self.publish(shared, decision, throughput, p99);
        in_slots(ledgers, &slots).for_each(|ledger| ledger.class.end_tick());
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

    fn drain_samples(&mut self, shared: &Shared, ledgers: &[Option<Ledger>], target: Option<f64>) {
        self.samples.clear();
        self.latencies.clear();
        shared.drain_samples(|mut sample, weight| {
            // A caller that gives up late has seen slow work. One that hangs up early has seen nothing.
            let healthy = || {
                target.or_else(|| ledgers.get(sample.slot as usize)?.as_ref()?.books.memory.profile.healthy())
            };
            if sample.outcome == Outcome::Cancelled {
                let late = healthy().is_some_and(|healthy| seconds(sample) > healthy);
                sample.outcome = if late { Outcome::Cancelled } else { Outcome::Ignored };
            }
            if matches!(sample.outcome, Outcome::Success | Outcome::Cancelled) {
                self.latencies.record(sample.nanos, weight);
            }
            // The buffer is kept between ticks. Doubling it would add megabytes at one rare, full tick.
            if self.samples.len() == self.samples.capacity() {
                self.samples.reserve_exact(RING);
            }
            self.samples.push((sample, weight));
        });
    }

    fn publish(&mut self, shared: &Shared, decision: Decision, throughput: Option<f64>, p99: Option<f64>) {
        let signal = &mut self.signal;
        signal.ticks += 1;
        shared
            .publish(decision.limits, Growth::new(signal.ticks as Stamp, decision.scales, decision.released));
        (signal.verdict, signal.cause, signal.level) = (decision.verdict, decision.cause, decision.level);
        signal.tick = self.fixed_tick.unwrap_or(decision.tick);
        signal.in_flight = shared.in_flight();
        signal.baseline = decision.baseline.map(duration);
        signal.throughput = throughput.unwrap_or(signal.throughput);
        if p99.is_some() {
            signal.latency_p50 = self.latencies.percentile(50.0).map(duration);
            signal.latency_p90 = self.latencies.percentile(90.0).map(duration);
            signal.latency_p99 = p99.map(duration);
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

fn profile_classes(samples: &[(Sample, f64)], ledgers: &mut [Option<Ledger>], p99: Option<f64>) {
    for &(sample, weight) in samples {
        if let Some(Some(ledger)) = ledgers.get_mut(sample.slot as usize)
            && ledger.owns_samples()
        {
            ledger.books.memory.profile.observe(seconds(sample), weight, sample.outcome, p99);
        }
    }
}

/// What the default law left for a class.
fn decision_for(member: &Member<'_>) -> ClassDecision {
    ClassDecision {
        cut: member.cut_from.map(|from| Cut { from, at_least: 0.0 }),
        increase_unit: member.tokens_per_work,
        backlogged: member.is_greedy(),
        alone: None,
    }
}

fn seconds(sample: Sample) -> f64 {
    f64::from(sample.nanos) / NANOS_PER_SECOND
}
