//! Work that the resource serves in time is admitted, however it arrives.

use tidegate::Priority;

use super::world::{Resource, World, seeds_and_priorities};

#[test]
fn a_baseline_learned_from_health_checks_gives_way_to_real_traffic() {
    for (seed, priority) in (0..16).flat_map(|seed| Priority::ALL.map(|priority| (seed, priority))) {
        for (rate, service) in [(500.0, 0.04), (150.0, 0.1), (2000.0, 0.015)] {
            let mut world = World::new(seed, 0);
            let flow = world.add(priority, Resource::Ample, 1.0, 0.001);
            world.run(600.0);
            (world.flows[flow].rate, world.flows[flow].service) = (rate, service);
            world.run(10.0);
            let tally = world.run(5.0)[flow];
            assert!(tally.refused() < 0.01, "seed {seed}, {priority}, {rate} a second: {tally:?}");
        }
    }
}

#[test]
fn a_recurring_burst_on_a_quiet_service_is_learned_by_the_third() {
    for (seed, priority) in seeds_and_priorities() {
        for (calls, service) in [(100, 0.02), (140, 0.2), (60, 0.005)] {
            let mut world = World::new(seed, 0);
            let flow = world.add(priority, Resource::Ample, 5.0, service);
            world.run(60.0);
            for burst in 1..=8 {
                world.burst(flow, calls, 0.01);
                let tally = world.run(60.0)[flow];
                assert!(
                    burst < 3 || tally.refused() < 0.002,
                    "seed {seed}, {priority}, {calls} in burst {burst}: {tally:?}"
                );
            }
        }
    }
}

#[test]
fn bursts_that_queue_but_drain_in_time_are_admitted() {
    for (seed, priority) in seeds_and_priorities() {
        for (workers, calls, least) in [(20, 150, 0.995), (12, 80, 0.99)] {
            let mut world = World::new(seed, workers);
            let flow = world.add(priority, Resource::Workers, workers as f64 * 25.0, 0.02);
            world.flows[flow].deadline = 0.4;
            let (mut offered, mut served) = (0.0, 0.0);
            for _ in 0..20 {
                let tally = world.run(3.0)[flow];
                (offered, served) = (offered + tally.offered, served + tally.succeeded);
                world.burst(flow, calls, 0.05);
            }
            assert!(
                served > least * offered,
                "seed {seed}, {priority}, {workers} workers: {served} of {offered}"
            );
        }
    }
}

#[test]
fn a_recurring_rise_in_the_share_of_slow_requests_is_no_overload() {
    for (seed, priority) in seeds_and_priorities() {
        for (rate, slow) in [(300.0, 0.3), (200.0, 0.2)] {
            let mut world = World::new(seed, 0);
            let flow = world.add(priority, Resource::Ample, rate, 0.005);
            let (mut offered, mut admitted) = (0.0, 0.0);
            for (share, time) in [(0.02, 45.0), (0.3, 15.0)].repeat(5) {
                world.flows[flow].slow = (share, slow);
                let tally = world.run(time)[flow];
                (offered, admitted) = (offered + tally.offered, admitted + tally.admitted);
            }
            assert!(
                admitted > 0.99 * offered,
                "seed {seed}, {priority}, {rate} a second: {admitted} of {offered}"
            );
        }
    }
}

#[test]
fn a_short_pause_is_waited_out() {
    for (seed, priority) in seeds_and_priorities() {
        let mut world = World::new(seed, 40);
        let flow = world.add(priority, Resource::Workers, 600.0, 0.02);
        world.run(10.0);
        world.stall(0.4);
        let tally = world.run(3.0)[flow];
        assert!(tally.served() > 0.98, "seed {seed}, {priority}: {tally:?}");
    }
}
