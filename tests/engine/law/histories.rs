//! No history leaves the law stuck: too strict for a healthy service, or too lax for a flood.

use std::ops::Range;

use tidegate::Priority::{Bulk, Critical};

use super::world::{Resource, World};

/// Forty seeds, and one whose start in a stall leaves a wrong baseline that only a probe can put right.
const HISTORIES: [Range<u64>; 2] = [0..40, 382..383];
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
fn after_a_history(seed: u64) -> (World, f64, Vec<&'static str>) {
    let mut world = World::new(seed, WORKERS);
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
                time = 3600.0;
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
    for seed in HISTORIES.into_iter().flatten() {
        let (mut world, service, story) = after_a_history(seed);
        set(&mut world, service, [0.2, 0.3]);
        world.run(world.backlog() + RECOVERY);
        for tally in world.run(5.0) {
            assert!(tally.refused() < 0.01, "seed {seed}, {service} s after {story:?}: {tally:?}");
        }
    }
}

#[test]
fn after_any_history_critical_work_is_soon_served_through_a_flood() {
    for seed in HISTORIES.into_iter().flatten() {
        let (mut world, service, story) = after_a_history(seed);
        set(&mut world, service, [0.3, 3.0]);
        world.run(world.backlog() + RECOVERY);
        let tally = world.run(5.0)[0];
        assert!(tally.served() > 0.95, "seed {seed}, {service} s after {story:?}: {tally:?}");
    }
}
