//! One class's trouble stays its own, unless the classes share a bottleneck.

use tidegate::Priority::{self, Bulk, Critical, Normal};

use super::world::{Resource, SEEDS, World, seeds_and_priorities};

fn is_alone(world: &World, flow: usize) -> bool {
    world.flows[flow].class.snapshot().limited_alone.is_some()
}

#[test]
fn one_class_s_quota_does_not_limit_another() {
    for (seed, priority) in seeds_and_priorities() {
        for (wanted, other_rate) in [(60.0, 60.0), (100.0, 30.0), (40.0, 300.0)] {
            let mut world = World::new(seed, 0);
            let limited = world.add(Normal, Resource::Quota(20.0), wanted, 0.02);
            let other = world.add(priority, Resource::Ample, other_rate, 0.02);
            let tallies = world.run(90.0);
            let case = format!("seed {seed}, {priority}, {wanted} and {other_rate} a second: {tallies:?}");
            assert!(tallies[other].refused() <= 0.05 && !is_alone(&world, other), "{case}");
            assert!(tallies[limited].succeeded > 0.75 * tallies[limited].admitted, "{case}");
        }
    }
}

/// Healthy classes of every priority, with a quiet start behind them.
fn shop(seed: u64) -> World {
    let mut world = World::new(seed, 10);
    for (priority, rate) in Priority::ALL.into_iter().zip([60.0, 300.0, 40.0]) {
        world.add(priority, Resource::Workers, rate, 0.004);
    }
    world
}

fn assert_others_are_served(world: &mut World, case: &str) {
    world.run(2.0);
    for tally in &world.run(10.0)[..3] {
        assert!(tally.served() > 0.99, "{case}: {tally:?}");
    }
}

#[test]
fn a_class_whose_dependency_hangs_is_limited_alone_until_that_is_over() {
    for (seed, priority) in seeds_and_priorities() {
        for (rate, deadline) in [(50.0, 2.0), (400.0, 5.0), (20.0, 30.0)] {
            let (mut world, case) = (shop(seed), format!("seed {seed}, {priority}, {rate} a second"));
            let hung = world.add(priority, Resource::Ample, rate, 0.05);
            world.run(4.0);
            (world.flows[hung].service, world.flows[hung].deadline) = (100.0, deadline);
            assert_others_are_served(&mut world, &case);
            assert!(is_alone(&world, hung), "{case}");

            world.flows[hung].service = 0.05;
            world.run(deadline + 10.0);
            assert!(world.run(5.0)[hung].served() > 0.99 && !is_alone(&world, hung), "{case}");
        }
    }
}

#[test]
fn long_polls_take_no_room_from_other_classes() {
    for (seed, priority) in seeds_and_priorities() {
        let (mut world, case) = (shop(seed), format!("seed {seed}, {priority}"));
        world.run(4.0);
        let polls = world.add(priority, Resource::Ample, 50.0, 4.0);
        world.flows[polls].deadline = 10.0;
        assert_others_are_served(&mut world, &case);
        world.run(20.0);
        assert!(world.run(10.0)[polls].served() > 0.99, "{case}");

        // They do not blunt the limits either.
        world.flows[2].rate = 6000.0;
        let tallies = world.run(5.0);
        assert!(tallies[0].served() > 0.99 && world.backlog() < 0.05, "{case}: {tallies:?}");
    }
}

#[test]
fn permits_that_never_end_do_not_keep_their_own_class_out() {
    for (seed, priority) in seeds_and_priorities() {
        let mut world = World::new(seed, 0);
        let flow = world.add(priority, Resource::Ample, 200.0, 0.01);
        world.run(5.0);
        let class = world.flows[flow].class.clone();
        let leaked: Vec<_> = (0..500).flat_map(|_| class.try_admit()).collect();
        world.run(10.0);
        let tally = world.run(5.0)[flow];
        assert!(tally.served() > 0.99, "seed {seed}, {priority}, {} leaked: {tally:?}", leaked.len());
    }
}

#[test]
fn classes_that_share_a_queue_are_not_set_apart() {
    for seed in SEEDS {
        let mut world = World::new(seed, 16);
        let critical = world.add(Critical, Resource::Workers, 400.0, 0.005);
        let bulk = world.add(Bulk, Resource::Workers, 20.0, 0.1);
        world.run(10.0);
        world.flows[bulk].rate = 800.0;
        for _ in 0..20 {
            let tally = world.run(1.0)[critical];
            assert!(
                tally.served() > 0.9 && !is_alone(&world, critical) && !is_alone(&world, bulk),
                "seed {seed}: {tally:?}"
            );
        }
    }
}

#[test]
fn a_class_that_fills_a_shared_pool_does_not_stay_apart_while_critical_work_is_refused() {
    let mut set_apart = 0;
    // The small pool is full before the verdict on the class, and the large one after it.
    for (seed, workers) in (0..10).flat_map(|seed| [(seed, 10), (seed, 20)]) {
        let mut world = World::new(seed, workers);
        let critical = world.add(Critical, Resource::Workers, 60.0, 0.002);
        world.add(Normal, Resource::Workers, 150.0, 0.001);
        let slow = world.add(Bulk, Resource::Workers, 2.0, 0.15);
        world.run(5.0);
        (world.flows[slow].rate, world.flows[slow].service) = (40.0, 1.5);
        let mut steps = (0..80).map(|_| (world.run(0.05)[critical], is_alone(&world, slow)));
        set_apart += u32::from(steps.any(|(_, is_alone)| is_alone));
        let stay = steps.take(38).take_while(|&(_, is_alone)| is_alone);
        let refusing = stay.filter(|(tally, _)| tally.admitted < tally.offered).count();
        assert!(refusing <= 5, "seed {seed}, {workers} workers: refused in {refusing} steps");
    }
    assert!(set_apart > 0);
}

#[test]
fn quick_requests_are_not_refused_when_slow_ones_flood_a_small_pool() {
    for seed in SEEDS {
        let mut world = World::new(seed, 10);
        world.add(Critical, Resource::Workers, 60.0, 0.002);
        world.add(Normal, Resource::Workers, 150.0, 0.001);
        let slow = world.add(Bulk, Resource::Workers, 2.0, 0.2);
        world.run(10.0);
        world.flows[slow].rate = 120.0;
        let tallies = world.run(10.0);
        assert!(tallies[0].served() > 0.99 && tallies[1].served() > 0.97, "seed {seed}: {tallies:?}");
    }
}

#[test]
fn a_slow_class_at_its_own_max_in_flight_gets_no_other_refused() {
    for (seed, priority) in seeds_and_priorities() {
        let (mut world, case) = (shop(seed), format!("seed {seed}, {priority}"));
        let bounded = world.add(priority, Resource::Ample, 250.0, 0.002);
        world.flows[bounded].class.change().max_in_flight(Some(4)).apply().unwrap();
        world.run(5.0);
        world.flows[bounded].service = 0.04;
        assert_others_are_served(&mut world, &case);
    }
}
