//! No history leaves the law stuck: too strict for a healthy service, or too lax for a flood.

use tidegate::Priority::{Bulk, Critical};

use super::cases::{Case, Checks, seeded};
use super::world::{Resource, World};

const WORKERS: usize = 24;

/// The time that the law is given, from when the workers have caught up.
const RECOVERY: f64 = 10.0;

fn set(world: &mut World, service: f64, loads: [f64; 2]) {
    for (flow, load) in world.flows.iter_mut().zip(loads) {
        (flow.resource, flow.service, flow.rate) =
            (Resource::Workers, service, load * WORKERS as f64 / service);
    }
}

/// Lives through floods, outages, stalls, idle hours and changes of latency. Returns the last latency.
fn after_a_history(case: Case) -> (World, f64, Vec<&'static str>) {
    let mut world = World::new(case, WORKERS);
    for priority in [Critical, Bulk] {
        let flow = world.add(priority, Resource::Workers, 0.0, 0.0);
        world.flows[flow].deadline = 3.0;
    }
    let (mut service, mut story) = (0.04, Vec::new());
    for _ in 0..6 {
        let kinds = ["calm", "flood", "critical flood", "outage", "errors", "stall", "idle", "new latency"];
        let (kind, mut time) = (world.random.choice(kinds).unwrap(), 1.0 + 7.0 * world.random.f64());
        if kind == "new latency" {
            service = 0.015 * 10_f64.powf(world.random.f64());
        }
        set(&mut world, service, [0.2, 0.3]);
        match kind {
            "flood" => set(&mut world, service, [0.2, 4.0]),
            "critical flood" => set(&mut world, service, [3.0, 0.3]),
            "outage" => world.flows.iter_mut().for_each(|flow| flow.resource = Resource::Flaky(1.0)),
            "errors" => world.flows.iter_mut().for_each(|flow| flow.resource = Resource::Flaky(0.3)),
            "stall" => world.stall(time),
            "idle" => {
                set(&mut world, service, [0.0, 0.0]);
                // An hour's ticks cost more than all the rest of a history.
                time = if case.seed.is_multiple_of(10) { 3600.0 } else { 60.0 };
            }
            _ => {}
        }
        world.run(time);
        story.push(kind);
    }
    (world, service, story)
}

#[test]
fn after_any_history_a_healthy_service_is_soon_refused_nothing() {
    let mut checks = Checks::default();
    for case in seeded(0..40) {
        let (mut world, service, story) = after_a_history(case);
        set(&mut world, service, [0.2, 0.3]);
        world.run(world.backlog() + RECOVERY);
        for tally in world.run(5.0) {
            checks.that(tally.refused() < 0.01, format!("{case}, {service:.3} s after {story:?}: {tally}"));
        }
    }
}

#[test]
fn after_any_history_critical_work_is_soon_served_through_a_flood() {
    let mut checks = Checks::default();
    for case in seeded(0..40) {
        let (mut world, service, story) = after_a_history(case);
        set(&mut world, service, [0.3, 3.0]);
        world.run(world.backlog() + RECOVERY);
        let tally = world.run(5.0)[0];
        checks.that(tally.served() > 0.95, format!("{case}, {service:.3} s after {story:?}: {tally}"));
    }
}
