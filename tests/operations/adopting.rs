//! What the adoption guide says of shadow mode, on a simulated service under the default law.

use std::collections::VecDeque;
use std::time::Duration;

use tidegate::{ClassSnapshot, OwnedPermit};

use crate::support::{config, start};

/// Each worker finishes one request in each step: 400 a second in all.
const STEP: Duration = Duration::from_millis(20);
const WORKERS: usize = 8;
const HEALTHY_STEPS: usize = 500;
const FLOOD_STEPS: usize = 500;
const CRITICAL_PER_STEP: usize = 2;
/// While healthy, and in a flood of three times the capacity.
const BULK_PER_STEP: [usize; 2] = [2, 22];
/// An answer that takes longer is of no use.
const DEADLINE_STEPS: usize = 25;

const ENFORCING: &str = "classes.export.priority = 'bulk'\nclasses.checkout.priority = 'critical'\n";

#[derive(Debug)]
struct Run {
    first_refusal_step: Option<usize>,
    /// Rejections and would-be rejections.
    critical_refusals: u64,
    bulk_refusals: u64,
    /// The share of critical requests that were answered in time, in the last quarter of the flood.
    critical_served: f64,
}

fn refusals(class: &ClassSnapshot) -> u64 {
    class.would_reject + class.rejected.total()
}

/// `midway` is reloaded a quarter of the way into the flood.
fn run(at_first: &str, midway: &str) -> Run {
    let (live, mut controller, clock) = start(at_first);
    let checkout = live.class("checkout").unwrap();
    let export = live.class("export").or_else(|| live.class_for("GET", "/export")).unwrap();
    let end = HEALTHY_STEPS + FLOOD_STEPS;
    let judged = end - FLOOD_STEPS / 4..end;
    let mut queue: VecDeque<(usize, OwnedPermit)> = VecDeque::new();
    let (mut next_tick, mut first_refusal_step, mut served) = (Duration::ZERO, None, 0);
    for step in 0..end + DEADLINE_STEPS {
        clock.advance(STEP);
        for (arrived, permit) in queue.drain(..WORKERS.min(queue.len())) {
            let in_time = judged.contains(&arrived) && step - arrived <= DEADLINE_STEPS;
            served += usize::from(in_time && permit.class().name() == "checkout");
            permit.success();
        }
        if clock.now() >= next_tick {
            next_tick = clock.now() + controller.tick();
        }
        if step == HEALTHY_STEPS + FLOOD_STEPS / 4 {
            live.reload(config(midway)).unwrap();
        }
        let bulk = BULK_PER_STEP[usize::from(step >= HEALTHY_STEPS)];
        for class in [&export].repeat(bulk).into_iter().chain([&checkout; CRITICAL_PER_STEP]) {
            queue.extend(class.try_admit().map(|permit| (step, permit.into_owned())));
        }
        if refusals(&export.snapshot()) + refusals(&checkout.snapshot()) > 0 {
            first_refusal_step.get_or_insert(step);
        }
    }
    let run = Run {
        first_refusal_step,
        critical_refusals: refusals(&checkout.snapshot()),
        bulk_refusals: refusals(&export.snapshot()),
        critical_served: served as f64 / (judged.len() * CRITICAL_PER_STEP) as f64,
    };
    println!("{run:?}");
    run
}

fn shadow() -> String {
    format!("engine.shadow = true\n{ENFORCING}")
}

#[test]
fn shadow_mode_predicts_when_shedding_begins_and_overstates_how_much() {
    let (watched, enforced) = (run(&shadow(), &shadow()), run(ENFORCING, ENFORCING));
    assert!(watched.first_refusal_step >= Some(HEALTHY_STEPS), "{watched:?}");
    assert_eq!(watched.first_refusal_step, enforced.first_refusal_step);
    assert!(watched.bulk_refusals > enforced.bulk_refusals, "{watched:?} {enforced:?}");
    assert!(watched.critical_refusals > enforced.critical_refusals, "{watched:?} {enforced:?}");
}

#[test]
fn enforcing_bulk_alone_already_spares_critical_work() {
    let bulk_only = format!("{ENFORCING}classes.checkout.shadow = true");
    assert!(run(&bulk_only, &bulk_only).critical_served >= 0.99);
}

#[test]
fn enforcing_can_begin_in_the_middle_of_an_overload() {
    assert!(run(&shadow(), ENFORCING).critical_served >= 0.99);
}

#[test]
fn a_flood_on_paths_that_no_rule_names_spares_critical_work() {
    let text =
        "classes.checkout.priority = 'critical'\nrules = [{ route = '/checkout', class = 'checkout' }]";
    assert!(run(text, text).critical_served >= 0.99);
}
