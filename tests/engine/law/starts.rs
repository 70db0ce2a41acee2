//! Starts with no healthy time to learn from.

use tidegate::Priority::{Bulk, Critical, Normal};

use super::cases::{Caller, Case, Checks, cases, seeded};
use super::world::{Resource, World};
use crate::support::ms;

#[test]
fn a_start_in_a_flood_protects_critical_work_and_uses_the_workers() {
    let mut checks = Checks::default();
    for (case, flooding) in cases().flat_map(|case| [(case, Bulk), (case, Normal)]) {
        for (workers, service) in [(20, 0.025), (4, 0.01), (60, 0.05)] {
            let (mut world, capacity) = (World::new(case, workers), workers as f64 / service);
            world.add(Critical, Resource::Workers, 0.2 * capacity, service);
            world.add(flooding, Resource::Workers, 3.5 * capacity, service);
            world.run(2.0);
            let tallies = world.run(15.0);
            let goodput = (tallies[0].succeeded + tallies[1].succeeded) / 15.0 / capacity;
            checks.that(
                tallies[0].served() > 0.99 && goodput > 0.88,
                format!(
                    "{case}, {flooding}, {workers} workers: critical {}, goodput {goodput:.2}",
                    tallies[0]
                ),
            );
        }
    }
}

#[test]
fn a_load_test_from_a_cold_start_is_not_taken_for_the_baseline() {
    let mut checks = Checks::default();
    for (case, flooding) in cases().flat_map(|case| [(case, Bulk), (case, Normal)]) {
        for (workers, connections) in [(4, 200), (10, 100)] {
            let mut world = World::new(case, workers);
            let critical = world.add(Critical, Resource::Workers, 20.0, 0.005);
            let load = world.add(flooding, Resource::Workers, 0.0, 0.04);
            world.flows[load].deadline = 10.0;
            world.flows[critical].deadline = 0.3;
            world.connect(load, connections);
            world.run(6.0);
            let tally = world.run(10.0)[critical];
            checks.that(
                tally.served() > 0.95,
                format!("{case}, {flooding}, {connections} connections: {tally}"),
            );
        }
    }
}

#[test]
fn a_start_in_which_no_call_succeeds_recovers() {
    let mut checks = Checks::default();
    for case in cases() {
        let mut world = World::new(case, 20);
        world.add(Critical, Resource::Workers, 200.0, 0.02);
        world.add(Bulk, Resource::Workers, 2000.0, 0.02);
        world.stall(3.0);
        world.run(9.0);
        let tally = world.run(5.0)[0];
        checks.that(tally.served() > 0.95, format!("{case}: {tally}"));
    }
}

#[test]
fn a_flood_in_shadow_mode_leaves_the_baseline_as_it_was() {
    let mut checks = Checks::default();
    for (case, in_shadow) in cases().zip([1.0, 2.0, 4.0].into_iter().cycle()) {
        let mut world = World::new(case, 10);
        world.engine.set_shadow(true);
        world.add(Critical, Resource::Workers, 50.0, 0.02);
        let bulk = world.add(Bulk, Resource::Workers, 200.0, 0.02);
        world.set_deadlines(30.0);
        world.run(3.0);
        world.flows[bulk].rate = 1200.0;
        world.run(in_shadow);
        world.engine.set_shadow(false);
        let mut highest = None;
        for _ in 0..20 {
            world.run(1.0);
            highest = highest.max(world.engine.signal().baseline);
        }
        let backlog = world.backlog();
        checks.that(
            highest < Some(ms(30)) && backlog < 0.05,
            format!("{case}: a baseline of up to {highest:.1?}, and {backlog:.3} s of backlog"),
        );
    }
}

#[test]
fn the_end_of_an_outage_at_the_start_is_not_taken_for_a_queue() {
    let mut checks = Checks::default();
    for case in seeded(0..20) {
        // In shadow mode no cut can put a wrong baseline right, so it stays to be seen.
        let mut world = World::new(case, 24);
        world.engine.set_shadow(true);
        let (service, outage) = (0.02 + 0.1 * world.random.f64(), 1.0 + 7.0 * world.random.f64());
        let flow = world.add(Critical, Resource::Flaky(1.0), 12.0 / service, service);
        world.run(outage);
        world.flows[flow].resource = Resource::Workers;
        world.run(10.0);
        world.engine.set_shadow(false);
        let tally = world.run(5.0)[flow];
        checks.that(tally.refused() < 0.01, format!("{case}: {tally}"));
    }
}

#[test]
fn a_load_test_of_slow_bulk_work_from_the_first_moment_leaves_critical_work_served() {
    // They fill the pool before a critical request has ended.
    let mut checks = Checks::with_known_misses(2);
    for (seed, (workers, service)) in (0..30).zip([(10, 0.7), (16, 1.0)].into_iter().cycle()) {
        let mut world = World::new(Case { seed, caller: Caller::Waiting }, workers);
        let critical = world.add(Critical, Resource::Workers, 0.0, 0.005);
        let bulk = world.add(Bulk, Resource::Workers, 0.0, service);
        // A server takes a moment to listen.
        world.run(0.1);
        (world.flows[critical].rate, world.flows[bulk].deadline) = (20.0, 10.0);
        world.connect(bulk, 200);
        let tally = world.run(12.0)[critical];
        checks.that(tally.served() > 0.95, format!("seed {seed}, {workers} workers: {tally}"));
    }
}
