//! Any sequence of operations on a fixed-rate class, against a plain model of its bucket.

mod model;

use std::time::Duration;

use arbitrary::{Result, Unstructured};
use tidegate::{Class, Controller, Engine, ManualClock, OwnedPermit, Priority, Rejected};

use self::model::Model;

/// With steps of 18 minutes at most, no run comes near the years at which a bucket's time wraps.
const MOST_OPERATIONS: usize = 500;

pub fn check(input: &[u8]) {
    // An error only says that the input has run out.
    let _ = run(&mut Unstructured::new(input));
}

fn run(input: &mut Unstructured<'_>) -> Result<()> {
    let mut pair = Pair::new(rate(input)?, tokens(input)?.max(1), input.arbitrary()?);
    for _ in 0..MOST_OPERATIONS {
        if input.is_empty() {
            break;
        }
        pair.operate(input)?;
    }
    let counts = pair.class.snapshot();
    assert_eq!((counts.admitted, counts.rejected.total()), (pair.admitted, pair.rejected));
    assert_eq!(counts.in_flight, pair.held.len() as u64);
    pair.controller.tick();
    assert_eq!(pair.engine.signal().in_flight, counts.in_flight);
    Ok(())
}

/// From a thousandth to a billion a second, with the powers of ten among them.
fn rate(input: &mut Unstructured<'_>) -> Result<f64> {
    Ok(10_f64.powf(f64::from(input.int_in_range(-60..=180_i16)?) / 20.0))
}

/// A number of up to `bits` bits. Small ones are as likely as large ones.
fn magnitude(input: &mut Unstructured<'_>, bits: u8) -> Result<u64> {
    let bits = input.int_in_range(0..=bits)?;
    input.int_in_range(0..=1 << bits)
}

fn tokens(input: &mut Unstructured<'_>) -> Result<u32> {
    magnitude(input, 16).map(|tokens| tokens as u32)
}

fn nanos(input: &mut Unstructured<'_>) -> Result<u64> {
    magnitude(input, 40)
}

/// The real class and its model, moved together.
struct Pair {
    clock: ManualClock,
    engine: Engine,
    controller: Controller,
    class: Class,
    model: Model,
    held: Vec<OwnedPermit>,
    admitted: u64,
    rejected: u64,
}

impl Pair {
    fn new(rate: f64, burst: u32, leases: bool) -> Self {
        let clock = ManualClock::new();
        let (engine, controller) = Engine::builder().clock(clock.clone()).build_manual().unwrap();
        let class = engine.class_builder("fuzz", Priority::Normal).min_rate(rate).max_rate(rate);
        let class = class.burst(burst).leases(leases).build().unwrap();
        let model = Model::full(rate, burst);
        Self { clock, engine, controller, class, model, held: Vec::new(), admitted: 0, rejected: 0 }
    }

    fn operate(&mut self, input: &mut Unstructured<'_>) -> Result<()> {
        match input.int_in_range(0..=11_u8)? {
            0 => self.admit(tokens(input)?),
            // A run of calls is what makes a thread sample, and remember a refusal.
            1 | 2 => (0..input.int_in_range(1..=80_u8)?).for_each(|_| self.admit(1)),
            3 => self.admit_in_the_past(tokens(input)?, nanos(input)?),
            4 => self.reserve(tokens(input)?.max(1), input.int_in_range(0..=20)?),
            5 | 6 => {
                let step = nanos(input)?;
                self.clock.advance(Duration::from_nanos(step));
                self.model.advance(step);
            }
            7 => {
                let (rate, burst) = (rate(input)?, tokens(input)?.max(1));
                self.class
                    .change()
                    .min_rate(Some(rate))
                    .max_rate(Some(rate))
                    .burst(Some(burst))
                    .apply()
                    .unwrap();
                self.model.set(rate, burst);
            }
            8 => {
                let rate = if input.ratio(1, 4_u8)? { 0.0 } else { rate(input)? };
                let lasting = nanos(input)?.max(1);
                self.class.override_rate(rate, Some(Duration::from_nanos(lasting))).unwrap();
                self.model.pin(Some((rate, lasting)));
            }
            9 => {
                self.class.clear_override();
                self.model.pin(None);
            }
            10 => {
                let ends = [OwnedPermit::success, OwnedPermit::overload, OwnedPermit::ignore, drop];
                self.held.drain(..).for_each(*input.choose(&ends)?);
            }
            _ => _ = self.controller.tick(),
        }
        assert_eq!(self.class.rate(), self.model.rate());
        Ok(())
    }

    fn hold(&mut self, permit: OwnedPermit) {
        self.admitted += 1;
        self.held.push(permit);
    }

    fn try_admit(&mut self, cost: u32) -> std::result::Result<(), Rejected> {
        let answer = self.class.try_admit_n(cost).map(|permit| permit.into_owned());
        answer.map(|permit| self.hold(permit)).inspect_err(|_| self.rejected += 1)
    }

    fn admit(&mut self, cost: u32) {
        match self.try_admit(cost) {
            Ok(()) => self.model.take(cost),
            Err(rejected) => self.model.refuse(cost, rejected.retry_after().as_nanos() as u64),
        }
    }

    /// As a core whose clock is behind the others' would. It may be refused, but must mint no token.
    fn admit_in_the_past(&mut self, cost: u32, behind: u64) {
        self.clock.rewind(Duration::from_nanos(behind));
        match self.try_admit(cost) {
            Ok(()) => self.model.take_in_the_past(cost),
            Err(_) => self.model.refuse_in_the_past(behind),
        }
        self.clock.advance(Duration::from_nanos(behind));
    }

    fn reserve(&mut self, most: u32, to_start: u32) {
        match self.class.try_reserve(most) {
            Ok(mut reservation) => {
                let given = reservation.len();
                assert!((1..=most).contains(&given), "reserved {given} of {most}");
                self.model.take(given);
                assert!(
                    given == most || self.model.certain() < 1.0,
                    "reserved {given}, left {:?}",
                    self.model
                );
                (0..to_start).map_while(|_| reservation.start()).for_each(|permit| self.hold(permit));
                self.model.add(reservation.len().into());
            }
            Err(rejected) => {
                self.rejected += 1;
                self.model.refuse(1, rejected.retry_after().as_nanos() as u64);
            }
        }
    }
}
