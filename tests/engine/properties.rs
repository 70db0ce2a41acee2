//! What holds over any sequence of operations.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use proptest::{option, sample};
use tidegate::{Class, ClassSnapshot, OwnedPermit, Priority};

use crate::support::{Rig, drain, ms};

#[derive(Clone, Debug)]
enum Step {
    Admit {
        cost: u32,
        times: u32,
    },
    /// Reserves up to `most`, starts some, and hands the rest back.
    Reserve {
        most: u32,
        used: u32,
    },
    End {
        outcome: u8,
        permits: usize,
    },
    Tick,
    Advance(Duration),
    Rewind(Duration),
    Change(Settings),
    Override(f64, Option<Duration>),
    ClearOverride,
    Shadow(bool),
}

#[derive(Clone, Debug)]
struct Settings {
    priority: Priority,
    floor: Option<f64>,
    ceiling: f64,
    burst: Option<u32>,
}

fn rate() -> impl Strategy<Value = f64> {
    (-1.0..6.0).prop_map(|power: f64| 10_f64.powf(power))
}

fn time() -> impl Strategy<Value = Duration> {
    (-7.0..1.5).prop_map(|power: f64| Duration::from_secs_f64(10_f64.powf(power)))
}

fn settings() -> impl Strategy<Value = Settings> {
    let floor_share = option::of(sample::select(&[1.0, 0.5, 0.001][..]));
    let parts = (sample::select(&Priority::ALL[..]), floor_share, rate(), option::of(1..300_u32));
    parts.prop_map(|(priority, share, ceiling, burst)| Settings {
        priority,
        floor: share.map(|share| share * ceiling),
        ceiling,
        burst,
    })
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        6 => (prop_oneof![3 => Just(1), 1 => 0..20_u32], 1..200_u32).prop_map(|(cost, times)| Step::Admit { cost, times }),
        1 => (0..50_u32, 0..50_u32).prop_map(|(most, used)| Step::Reserve { most, used }),
        5 => (0..5_u8, 1..300_usize).prop_map(|(outcome, permits)| Step::End { outcome, permits }),
        4 => Just(Step::Tick),
        6 => time().prop_map(Step::Advance),
        1 => time().prop_map(Step::Rewind),
        1 => settings().prop_map(Step::Change),
        1 => (option::of(rate()), option::of(time())).prop_map(|(rate, expiry)| Step::Override(rate.unwrap_or(0.0), expiry)),
        1 => Just(Step::ClearOverride),
        1 => any::<bool>().prop_map(Step::Shadow),
    ];
    vec(step, 1..100)
}

/// One class, and the permits that it has out.
struct Subject {
    class: Class,
    held: Vec<OwnedPermit>,
    admitted: u64,
}

impl Subject {
    fn new(rig: &Rig, name: &str, settings: &Settings, leases: bool) -> Self {
        let builder = rig.engine.class_builder(name, settings.priority).max_rate(settings.ceiling);
        let subject = Self { class: builder.leases(leases).build().unwrap(), held: Vec::new(), admitted: 0 };
        subject.change(settings);
        subject
    }

    fn change(&self, settings: &Settings) {
        let change = self.class.change().priority(settings.priority).burst(settings.burst);
        change.min_rate(settings.floor).max_rate(Some(settings.ceiling)).apply().unwrap();
    }

    /// Gives the tokens that the step's admissions cost.
    fn take(&mut self, rig: &mut Rig, step: &Step) -> f64 {
        let (before, mut each) = (self.held.len(), 1);
        match *step {
            Step::Admit { cost, times } => {
                each = cost;
                self.held.extend(
                    (0..times).flat_map(|_| self.class.try_admit_n(cost)).map(|permit| permit.into_owned()),
                );
            }
            Step::Reserve { most, used } => {
                if let Ok(mut reservation) = self.class.try_reserve(most) {
                    self.held.extend((0..used).map_while(|_| reservation.start()));
                }
            }
            Step::End { outcome, permits } => {
                let ends = [
                    OwnedPermit::success,
                    OwnedPermit::success,
                    OwnedPermit::overload,
                    OwnedPermit::ignore,
                    drop,
                ];
                self.held.drain(..permits.min(before)).for_each(ends[usize::from(outcome)]);
            }
            Step::Tick => _ = rig.controller.tick(),
            Step::Advance(time) => rig.clock.advance(time),
            Step::Rewind(time) => rig.clock.rewind(time),
            Step::Change(ref settings) => self.change(settings),
            Step::Override(rate, expiry) => self.class.override_rate(rate, expiry).unwrap(),
            Step::ClearOverride => self.class.clear_override(),
            Step::Shadow(shadow) => self.class.set_shadow(shadow),
        }
        let admitted = self.held.len().saturating_sub(before);
        self.admitted += admitted as u64;
        admitted as f64 * f64::from(each)
    }
}

fn rig(classic: bool) -> Rig {
    if classic { Rig::classic() } else { Rig::adaptive() }
}

/// The tokens that a step may have added, at the higher of the rates around it, plus a thousandth.
fn accrued(step: &Step, before: &ClassSnapshot, after: &ClassSnapshot) -> f64 {
    let Step::Advance(time) = step else { return 0.0 };
    1.001 * time.as_secs_f64() * before.rate.max(after.rate)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// A plain bucket that is given every doubt never runs dry before the class does.
    #[test]
    fn no_interval_admits_more_than_the_rate_plus_the_burst(
        classic: bool, leases: bool, settings in settings(), steps in steps(),
    ) {
        let mut rig = rig(classic);
        let mut subject = Subject::new(&rig, "subject", &settings, leases);
        let mut tokens = f64::from(subject.class.snapshot().burst);
        for step in &steps {
            let before = subject.class.snapshot();
            match *step {
                Step::Rewind(_) | Step::Shadow(_) => continue,
                // It would stretch the burst.
                Step::Admit { cost, .. } if cost > before.burst => continue,
                _ => {}
            }
            let spent = subject.take(&mut rig, step);
            let after = subject.class.snapshot();
            let most = 1.001 * f64::from(before.burst.max(after.burst));
            tokens = (tokens + accrued(step, &before, &after)).min(most) - 0.999 * spent;
            prop_assert!(tokens >= -1e-6, "{tokens} tokens after {step:?}");
        }
    }

    #[test]
    fn a_clock_that_steps_back_adds_nothing_to_the_total(
        classic: bool, rate in rate(), burst in 1..300_u32, steps in steps(),
    ) {
        let mut rig = rig(classic);
        let mut subject = Subject { class: rig.fixed(rate, burst), held: Vec::new(), admitted: 0 };
        let (mut tokens, fixed) = (f64::from(burst), subject.class.snapshot());
        for step in steps.iter().filter(|step| !matches!(step, Step::Change(_) | Step::Override(..) | Step::Shadow(_))) {
            tokens += accrued(step, &fixed, &fixed) - 0.999 * subject.take(&mut rig, step);
            prop_assert!(tokens >= 0.0, "{tokens} tokens after {step:?}");
        }
    }

    #[test]
    fn rates_stay_within_the_floor_and_the_ceiling(classic: bool, settings in settings(), steps in steps()) {
        let mut rig = rig(classic);
        let mut subject = Subject::new(&rig, "subject", &settings, true);
        let mut settings = &settings;
        for step in &steps {
            subject.take(&mut rig, step);
            if let Step::Change(changed) = step {
                settings = changed;
            }
            let snapshot = subject.class.snapshot();
            let bounds = settings.floor.unwrap_or(0.1)..=settings.ceiling;
            prop_assert!(snapshot.rate.is_finite());
            prop_assert!(snapshot.overridden || bounds.contains(&snapshot.rate), "{snapshot:?}");
        }
    }

    #[test]
    fn admitted_equals_ended_plus_in_flight(classic: bool, settings in settings(), steps in steps()) {
        let mut rig = rig(classic);
        let mut subject = Subject::new(&rig, "subject", &settings, true);
        for step in steps.iter().chain([&Step::Tick]) {
            subject.take(&mut rig, step);
            let (counts, held) = (subject.class.snapshot(), subject.held.len() as u64);
            let ended = counts.succeeded + counts.overloaded + counts.ignored + counts.cancelled;
            prop_assert_eq!([counts.admitted, ended + held, counts.in_flight], [subject.admitted, subject.admitted, held]);
            if let Step::Tick = step {
                prop_assert_eq!(rig.engine.signal().in_flight, held);
            }
        }
    }

    #[test]
    fn under_the_classic_law_a_rate_does_not_depend_on_other_classes(
        own in settings(), others in vec(settings(), 1..5), steps in steps(), seed: u64,
    ) {
        let history = |others: &[Settings]| {
            let (mut rig, mut signal) = (Rig::classic(), fastrand::Rng::with_seed(seed));
            let mut subject = Subject::new(&rig, "subject", &own, true);
            let (probe, mut neighbour) = (rig.probe(), None);
            let record = |(index, step): (usize, &Step)| {
                // Neighbours come, take all they can, and go. Nobody but the probe feeds the signal.
                if let Some(settings) = others.get(index % 5) {
                    drain(&neighbour.insert(Subject::new(&rig, &index.to_string(), settings, true)).class);
                }
                if let Step::Tick = step {
                    rig.clock.advance(ms(1));
                    probe.try_admit().into_iter().for_each(|permit| if signal.bool() { permit.success() } else { permit.overload() });
                }
                subject.take(&mut rig, step);
                subject.held.drain(..).for_each(OwnedPermit::ignore);
                (subject.class.rate(), subject.admitted)
            };
            steps.iter().enumerate().map(record).collect::<Vec<_>>()
        };
        prop_assert_eq!(history(&[]), history(&others));
    }

    /// With no tick, only wake-ups move the line.
    #[cfg(feature = "tokio")]
    #[test]
    fn waiters_leave_in_order_and_none_is_stranded_however_they_come_and_go(
        moves in vec((0..5_u8, 0..40_usize), 1..80),
    ) {
        use crate::support::task::{Task, finish_times, settle};

        let rig = Rig::adaptive();
        let class = rig.fixed(100.0, 4);
        let mut line = Vec::new();
        for (kind, size) in moves {
            match kind {
                0 | 1 => line.push(Task::start(class.admit_n(size as u32 % 5, None))),
                2 if !line.is_empty() => drop(line.remove(size % line.len())),
                3 => class.override_rate(10.0 * size as f64, Some(ms(50))).unwrap(),
                _ => rig.clock.advance(ms(size as u64)),
            }
            // Every other time, tasks that were woken are left unpolled for the next move to find.
            if size % 2 == 0 {
                let done = settle(&mut line);
                prop_assert!(line.drain(..done).all(|mut waiter| waiter.is_admitted()));
            }
        }
        prop_assert!(finish_times(&rig.clock, &mut line, ms(5)).is_sorted());
        drop(line);
        prop_assert_eq!((class.snapshot().waiters, rig.engine.signal().in_flight), (0, 0));
    }
}
