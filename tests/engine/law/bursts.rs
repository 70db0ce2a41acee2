//! Work that the resource serves in time is admitted, however it arrives.

use tidegate::Priority;

use super::cases::{Checks, cases_and_priorities, seeded};
use super::world::{Resource, World};

#[test]
fn a_baseline_learned_from_health_checks_gives_way_to_real_traffic() {
    // One refuses 11 %.
    let mut checks = Checks::with_known_misses(1);
    for (case, priority) in seeded(0..12).zip(Priority::ALL.into_iter().cycle()) {
        for (rate, service) in [(500.0, 0.04), (150.0, 0.1), (2000.0, 0.015)] {
            let mut world = World::new(case, 0);
            let flow = world.add(priority, Resource::Ample, 1.0, 0.001);
            world.run(600.0);
            (world.flows[flow].rate, world.flows[flow].service) = (rate, service);
            world.run(10.0);
            let tally = world.run(5.0)[flow];
            checks.that(tally.refused() < 0.01, format!("{case}, {priority}, {rate} a second: {tally}"));
        }
    }
}

#[test]
fn a_recurring_burst_on_a_quiet_service_is_learned_by_the_third() {
    let mut checks = Checks::default();
    for (case, priority) in cases_and_priorities() {
        for (calls, service) in [(100, 0.02), (140, 0.2), (60, 0.005)] {
            let mut world = World::new(case, 0);
            let flow = world.add(priority, Resource::Ample, 5.0, service);
            world.run(60.0);
            let mut refused = Vec::new();
            for _ in 0..8 {
                world.burst(flow, calls, 0.01);
                let tally = world.run(60.0)[flow];
                refused.push(tally.offered - tally.admitted);
            }
            checks.that(
                refused[2..] == [0.0; 6],
                format!("{case}, {priority}, bursts of {calls}: refused {refused:?}"),
            );
        }
    }
}

#[test]
fn bursts_that_queue_but_drain_in_time_are_admitted() {
    // One refuses 0.7 %.
    let mut checks = Checks::with_known_misses(1);
    for (case, priority) in cases_and_priorities() {
        for (workers, calls, least) in [(20, 150, 0.995), (12, 80, 0.99)] {
            let mut world = World::new(case, workers);
            let flow = world.add(priority, Resource::Workers, workers as f64 * 25.0, 0.02);
            world.flows[flow].deadline = 0.4;
            let (mut offered, mut served) = (0.0, 0.0);
            for _ in 0..20 {
                let tally = world.run(3.0)[flow];
                (offered, served) = (offered + tally.offered, served + tally.succeeded);
                world.burst(flow, calls, 0.05);
            }
            checks.that(
                served > least * offered,
                format!("{case}, {priority}, {workers} workers: {served} of {offered}"),
            );
        }
    }
}

#[test]
fn a_recurring_rise_in_the_share_of_slow_requests_is_no_overload() {
    // The baseline follows too slowly, and up to an eighth of the calls are refused.
    let mut checks = Checks::with_known_misses(14);
    for (case, priority) in cases_and_priorities() {
        for (rate, slow) in [(300.0, 0.3), (200.0, 0.2)] {
            let mut world = World::new(case, 0);
            let flow = world.add(priority, Resource::Ample, rate, 0.005);
            let (mut offered, mut admitted) = (0.0, 0.0);
            for (share, time) in [(0.02, 45.0), (0.3, 15.0)].repeat(5) {
                world.flows[flow].slow = (share, slow);
                let tally = world.run(time)[flow];
                (offered, admitted) = (offered + tally.offered, admitted + tally.admitted);
            }
            checks.that(
                admitted > 0.99 * offered,
                format!("{case}, {priority}, {rate} a second: {admitted} of {offered}"),
            );
        }
    }
}

#[test]
fn a_short_pause_is_waited_out() {
    let mut checks = Checks::default();
    for (case, priority) in cases_and_priorities() {
        let mut world = World::new(case, 40);
        let flow = world.add(priority, Resource::Workers, 600.0, 0.02);
        world.run(10.0);
        world.stall(0.4);
        let tally = world.run(3.0)[flow];
        checks.that(tally.served() > 0.98, format!("{case}, {priority}: {tally}"));
    }
}
