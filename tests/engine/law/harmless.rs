//! Services that need no limiter lose nothing to it.

use tidegate::Priority::{self, Critical, Normal};

use super::cases::{Caller, Checks, cases, cases_and_priorities, seeded};
use super::world::{NEVER, Resource, World};

#[test]
fn watches_that_hold_permits_and_no_worker_leave_room_for_short_calls_of_their_class() {
    let mut checks = Checks::default();
    for case in cases() {
        for (watches, held, rate, service) in
            [(300, 60.0, 100.0, 0.02), (100, 30.0, 200.0, 0.005), (600, 60.0, 50.0, 0.05)]
        {
            let mut world = World::new(case, 20);
            let short = world.add(Normal, Resource::Workers, rate, service);
            let watch = world.add(Normal, Resource::Ample, 0.0, held);
            world.flows[watch].class = world.flows[short].class.clone();
            (world.flows[watch].deadline, world.flows[watch].spread) = (NEVER, 0.1);
            world.run(10.0);
            world.flows[watch].rate = f64::from(watches) / held;
            let tallies = world.run(3.0 * held);
            checks.that(
                tallies[short].served() >= 0.99 && tallies[watch].served() >= 0.95,
                format!(
                    "{case}, {watches} watches: short calls {}; watches {}",
                    tallies[short], tallies[watch]
                ),
            );
        }
    }
}

#[test]
fn a_start_at_a_light_load_of_slow_requests_refuses_nearly_nothing() {
    let mut checks = Checks::default();
    for case in cases() {
        for (rates, service) in
            [([10.0, 50.0, 50.0], 1.0), ([5.0, 20.0, 30.0], 3.0), ([50.0, 200.0, 100.0], 0.4)]
        {
            let mut world = World::new(case, (rates.iter().sum::<f64>() * service / 0.11) as usize);
            for (priority, rate) in Priority::ALL.into_iter().zip(rates) {
                world.add(priority, Resource::Workers, rate, service);
            }
            world.set_deadlines(10.0 * service);
            for (priority, tally) in Priority::ALL.into_iter().zip(world.run(30.0)) {
                checks.that(tally.refused() < 0.01, format!("{case}, {service} s, {priority}: {tally}"));
            }
        }
    }
}

#[test]
fn work_that_turns_slow_on_idle_workers_is_not_refused() {
    // They take the change for a queue, and refuse most calls until a dip.
    let mut checks = Checks::with_known_misses(5);
    for case in seeded(0..10) {
        for (rate, quick, slow) in [(20.0, 0.1, 2.0), (60.0, 0.05, 1.0), (10.0, 0.2, 3.0)] {
            let mut world = World::new(case, 1000);
            world.add(Critical, Resource::Workers, 0.25 * rate, quick);
            world.add(Normal, Resource::Workers, 0.75 * rate, quick);
            world.set_deadlines(10.0);
            world.run(30.0);
            world.flows.iter_mut().for_each(|flow| flow.service = slow);
            let [critical, normal] = world.run(60.0)[..] else { unreachable!() };
            checks.that(
                critical.refused() < 0.01 && normal.refused() < 0.01,
                format!("{case}, {quick} to {slow} s: critical {critical}; normal {normal}"),
            );
        }
    }
}

#[test]
fn quick_failures_that_load_does_not_cause_get_little_refused() {
    // They refuse up to 5 %.
    let mut checks = Checks::with_known_misses(4);
    for case in seeded(0..6) {
        for (rate, share, service) in [(35.0, 0.5, 0.05), (15.0, 0.4, 0.2), (100.0, 0.6, 0.02)] {
            let mut world = World::new(case, 0);
            world.add(Critical, Resource::Ample, 0.2 * rate, service);
            let normal = world.add(Normal, Resource::Ample, 0.8 * rate, service);
            // Half of the seeds have no healthy start.
            world.run(20.0 * (case.seed % 2) as f64);
            world.flows.iter_mut().for_each(|flow| flow.resource = Resource::FailsQuickly(share));
            let tally = world.run(120.0)[normal];
            checks.that(tally.refused() < 0.02, format!("{case}, {share} of {rate} a second: {tally}"));
        }
    }
}

#[test]
fn requests_that_hold_a_permit_and_wait_for_a_second_all_end() {
    // They end after 10 to 12 s.
    let mut checks = Checks::with_known_misses(4);
    for (case, priority) in cases_and_priorities().filter(|(case, _)| case.caller == Caller::Waiting) {
        for &caller in Caller::ALL.iter().filter(|&&caller| caller != Caller::Trying) {
            for (workers, service, spike) in [(10, 0.02, 2.0), (4, 0.05, 3.0), (30, 0.1, 2.0)] {
                let (mut world, capacity) = (World::new(case, workers), workers as f64 / service);
                let flow = world.add(priority, Resource::Workers, 0.3 * capacity, service);
                (world.flows[flow].caller, world.flows[flow].is_nested) = (caller, true);
                world.set_deadlines(NEVER);
                for (load, time) in [(0.3, 10.0), (spike, 2.0), (0.3, 10.0), (0.0, 10.0)] {
                    world.flows[flow].rate = load * capacity;
                    world.run(time);
                }
                let (class, longest) = (world.flows[flow].class.snapshot(), world.longest);
                checks.that(
                    longest <= 10.0 && class.in_flight + class.waiters == 0,
                    format!(
                        "{caller:?}, seed {}, {priority}, {workers} workers: the longest took {longest:.1} s; {} in flight and {} wait",
                        case.seed, class.in_flight, class.waiters
                    ),
                );
            }
        }
    }
}

#[cfg(feature = "tokio")]
#[test]
fn a_consumer_that_reserves_before_a_slow_fetch_keeps_its_throughput() {
    use std::task::{Context, Poll, Waker};

    use crate::support::{Rig, ms};

    // One keeps 80 %.
    let mut checks = Checks::with_known_misses(1);
    for (seed, priority) in (0..).zip(Priority::ALL) {
        for (most, fetch, handler, floor) in
            [(100, 100, 10, None), (100, 100, 10, Some(2000.0)), (50, 200, 40, None), (200, 50, 4, None)]
        {
            let (mut rig, mut random) = (Rig::adaptive(), fastrand::Rng::with_seed(seed));
            let class = rig.class(priority);
            class.change().min_rate(floor).apply().unwrap();
            let mut reserving = Box::pin(class.reserve(most, None));
            let (mut fetching, mut handlers, mut handled) = (None, Vec::new(), 0);
            // In milliseconds.
            let time = 30_000;
            for now in 0..time {
                for (_, permit) in handlers.extract_if(.., |(end, _)| *end <= now) {
                    tidegate::OwnedPermit::success(permit);
                }
                if let Some((_, mut reservation)) = fetching.take_if(|(end, _)| *end <= now) {
                    while let Some(permit) = tidegate::Reservation::start(&mut reservation) {
                        handlers.push((now + random.u32(handler / 2..=handler * 3 / 2), permit));
                        handled += 1;
                    }
                    reserving = Box::pin(class.reserve(most, None));
                }
                if fetching.is_none()
                    && let Poll::Ready(answer) =
                        reserving.as_mut().poll(&mut Context::from_waker(Waker::noop()))
                {
                    fetching = Some((now + fetch, answer.unwrap()));
                }
                rig.pass(ms(1));
            }
            let share = f64::from(handled) / f64::from(most * time / fetch);
            checks.that(
                share >= 0.9,
                format!("{priority}, {most} in {fetch} ms, min_rate {floor:?}: {share:.2} of the throughput"),
            );
        }
    }
}
