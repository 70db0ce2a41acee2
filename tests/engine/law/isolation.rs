//! One class's trouble stays its own, unless the classes share a bottleneck.

use tidegate::Priority::{self, Bulk, Critical, Normal};

use super::cases::{Case, Checks, cases, cases_and_priorities, seeded};
use super::world::{Resource, World};

#[test]
fn one_class_s_quota_does_not_limit_another() {
    let mut checks = Checks::default();
    for (case, priority) in cases_and_priorities() {
        for (wanted, other_rate) in [(60.0, 60.0), (100.0, 30.0), (40.0, 300.0)] {
            let mut world = World::new(case, 0);
            let limited = world.add(Normal, Resource::Quota(20.0), wanted, 0.02);
            let other = world.add(priority, Resource::Ample, other_rate, 0.02);
            let tallies = world.run(90.0);
            let (other, failed) =
                (tallies[other], 1.0 - tallies[limited].succeeded / tallies[limited].admitted);
            checks.that(other.refused() <= 0.05 && failed < 0.25, format!("{case}, {priority}, {wanted} and {other_rate} a second: {failed:.2} fail, the other {other}"));
        }
    }
}

/// Healthy classes of every priority, with a quiet start behind them.
fn shop(case: Case) -> World {
    let mut world = World::new(case, 10);
    for (priority, rate) in Priority::ALL.into_iter().zip([60.0, 300.0, 40.0]) {
        world.add(priority, Resource::Workers, rate, 0.004);
    }
    world
}

fn check_others_are_served(checks: &mut Checks, world: &mut World, case: &str) {
    world.run(2.0);
    let served: Vec<_> = world.run(10.0)[..3].iter().map(|tally| tally.served()).collect();
    checks
        .that(served.iter().all(|&share| share > 0.99), format!("{case}: {served:.3?} of the others served"));
}

#[test]
fn a_class_whose_dependency_hangs_harms_no_other_and_recovers() {
    let mut checks = Checks::default();
    for (case, priority) in cases_and_priorities() {
        for (rate, deadline) in [(50.0, 2.0), (400.0, 5.0), (20.0, 30.0)] {
            let (mut world, case) = (shop(case), format!("{case}, {priority}, {rate} a second"));
            let hung = world.add(priority, Resource::Ample, rate, 0.05);
            world.run(4.0);
            (world.flows[hung].service, world.flows[hung].deadline) = (100.0, deadline);
            check_others_are_served(&mut checks, &mut world, &case);

            world.flows[hung].service = 0.05;
            world.run(deadline + 10.0);
            let tally = world.run(5.0)[hung];
            checks.that(tally.served() > 0.99, format!("{case}, after it: {tally}"));
        }
    }
}

#[test]
fn long_polls_take_no_room_from_other_classes() {
    let mut checks = Checks::default();
    for (case, priority) in cases_and_priorities() {
        let (mut world, case) = (shop(case), format!("{case}, {priority}"));
        world.run(4.0);
        let polls = world.add(priority, Resource::Ample, 50.0, 4.0);
        world.flows[polls].deadline = 10.0;
        check_others_are_served(&mut checks, &mut world, &case);
        world.run(20.0);
        let tally = world.run(10.0)[polls];
        checks.that(tally.served() > 0.99, format!("{case}: polls {tally}"));

        // They do not blunt the limits either.
        world.flows[2].rate = 6000.0;
        let (tally, backlog) = (world.run(5.0)[0], world.backlog());
        checks.that(
            tally.served() > 0.99 && backlog < 0.05,
            format!("{case}, in a flood: critical {tally}, {backlog:.3} s of backlog"),
        );
    }
}

#[test]
fn permits_that_never_end_do_not_keep_their_own_class_out() {
    let mut checks = Checks::default();
    for (case, priority) in cases_and_priorities() {
        let mut world = World::new(case, 0);
        let flow = world.add(priority, Resource::Ample, 200.0, 0.01);
        world.run(5.0);
        let class = world.flows[flow].class.clone();
        let leaked: Vec<_> = (0..500).flat_map(|_| class.try_admit()).collect();
        world.run(10.0);
        let tally = world.run(5.0)[flow];
        checks.that(tally.served() > 0.99, format!("{case}, {priority}, {} leaked: {tally}", leaked.len()));
    }
}

#[test]
fn quick_critical_work_is_served_in_each_second_of_a_slow_flood_of_its_queue() {
    let mut checks = Checks::default();
    for case in cases() {
        let mut world = World::new(case, 16);
        let critical = world.add(Critical, Resource::Workers, 400.0, 0.005);
        let bulk = world.add(Bulk, Resource::Workers, 20.0, 0.1);
        world.run(10.0);
        world.flows[bulk].rate = 800.0;
        let worst = (0..20).map(|_| world.run(1.0)[critical].served()).fold(1.0, f64::min);
        checks.that(worst > 0.9, format!("{case}: {worst:.2} served in the worst second"));
    }
}

#[test]
fn a_class_that_fills_a_shared_pool_does_not_keep_critical_work_out() {
    let mut checks = Checks::default();
    for (case, workers) in seeded(0..5).flat_map(|case| [(case, 10), (case, 20)]) {
        let mut world = World::new(case, workers);
        let critical = world.add(Critical, Resource::Workers, 60.0, 0.002);
        world.add(Normal, Resource::Workers, 150.0, 0.001);
        let slow = world.add(Bulk, Resource::Workers, 2.0, 0.15);
        world.run(5.0);
        (world.flows[slow].rate, world.flows[slow].service) = (40.0, 1.5);
        world.run(10.0);
        let tally = world.run(20.0)[critical];
        checks.that(tally.served() > 0.95, format!("{case}, {workers} workers: {tally}"));
    }
}

#[test]
fn quick_requests_are_not_refused_when_slow_ones_flood_a_small_pool() {
    // One refuses 8 % of the critical calls, which cannot wait.
    let mut checks = Checks::with_known_misses(1);
    for case in cases() {
        let mut world = World::new(case, 10);
        world.add(Critical, Resource::Workers, 60.0, 0.002);
        world.add(Normal, Resource::Workers, 150.0, 0.001);
        let slow = world.add(Bulk, Resource::Workers, 2.0, 0.2);
        world.run(10.0);
        world.flows[slow].rate = 120.0;
        let tallies = world.run(10.0);
        checks.that(
            tallies[0].served() > 0.99 && tallies[1].served() > 0.97,
            format!("{case}: critical {}, normal {}", tallies[0], tallies[1]),
        );
    }
}

#[test]
fn a_slow_class_at_its_own_max_in_flight_gets_no_other_refused() {
    let mut checks = Checks::default();
    for (case, priority) in cases_and_priorities() {
        let (mut world, case) = (shop(case), format!("{case}, {priority}"));
        let bounded = world.add(priority, Resource::Ample, 250.0, 0.002);
        world.flows[bounded].class.change().max_in_flight(Some(4)).apply().unwrap();
        world.run(5.0);
        world.flows[bounded].service = 0.04;
        check_others_are_served(&mut checks, &mut world, &case);
    }
}
