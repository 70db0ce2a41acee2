//! Long runs at one load, outages, and what follows them.

use tidegate::Priority::{Bulk, Critical, Normal};
use tidegate::{Cause, Priority};

use super::cases::{Case, Checks, seeded};
use super::tally::Tally;
use super::world::{Resource, World};

/// A flow whose times vary little.
fn add(world: &mut World, priority: Priority, rate: f64, service: f64) -> usize {
    let flow = world.add(priority, Resource::Workers, rate, service);
    world.flows[flow].spread = 0.2;
    flow
}

/// One seed with each of `variants`, as these runs are long.
fn each<T: Copy, const N: usize>(variants: [T; N]) -> impl Iterator<Item = (Case, T)> {
    seeded(1..2).flat_map(move |case| variants.map(|variant| (case, variant)))
}

#[test]
fn after_long_at_twice_the_capacity_latency_is_as_in_the_first_minute() {
    let mut checks = Checks::default();
    let variants = [(Critical, 8, 0.1, 10), (Normal, 8, 0.1, 10), (Bulk, 8, 0.1, 60), (Bulk, 20, 0.02, 5)];
    for (case, (priority, workers, service, minutes)) in each(variants) {
        let (mut world, capacity) = (World::new(case, workers), workers as f64 / service);
        let flow = add(&mut world, priority, capacity / 2.0, service);
        world.run(30.0);
        world.flows[flow].rate = 2.0 * capacity;
        let first = world.run(60.0)[flow].mean_latency();
        let later: Vec<_> = (1..minutes).map(|_| world.run(60.0)[flow]).collect();
        let latency = later.iter().map(Tally::mean_latency).fold(0.0, f64::max);
        let goodput = later.iter().map(|tally| tally.succeeded / 60.0 / capacity).fold(1.0, f64::min);
        checks.that(
            latency <= 1.25 * first && goodput >= 0.85,
            format!("{case}, {priority}, {workers} workers: at worst {latency:.3} s after {first:.3}, goodput {goodput:.2}"),
        );
    }
}

#[test]
fn through_a_delay_that_load_did_not_cause_floors_hold_and_rates_come_back() {
    let mut checks = Checks::default();
    for (case, (load, priority)) in each([(50.0, Bulk), (500.0, Critical), (500.0, Bulk), (3000.0, Normal)]) {
        let (mut world, floor) = (World::new(case, 10_000), load / 5.0);
        let flow = add(&mut world, priority, load, 0.02);
        world.flows[flow].class.change().min_rate(Some(floor)).apply().unwrap();
        world.run(20.0);
        world.flows[flow].service = 0.2;
        let (mut during, mut is_explained, mut lowest) = (Tally::default(), false, f64::INFINITY);
        for _ in 0..400 {
            during += world.run(0.025)[flow];
            is_explained |= matches!(world.engine.signal().cause, Cause::Latency | Cause::InFlight);
            lowest = lowest.min(world.flows[flow].class.rate());
        }
        world.run(50.0);
        let after = world.run(10.0)[flow];
        checks.that(
            lowest >= floor
                && during.admitted >= 0.95 * 10.0 * floor
                && (is_explained || during.refused() == 0.0)
                && after.served() >= 0.99,
            format!("{case}, {priority}, {load} a second: {during}, lowest rate {lowest:.0}, explained {is_explained}; then {after}"),
        );
    }
}

#[test]
fn a_long_outage_cuts_no_rate_below_its_floor_or_to_nothing() {
    let mut checks = Checks::default();
    for (case, (priority, floor)) in each([(Critical, Some(7.0)), (Bulk, Some(7.0)), (Bulk, None)]) {
        let mut world = World::new(case, 10);
        let flow = add(&mut world, priority, 200.0, 0.02);
        world.flows[flow].class.change().min_rate(floor).apply().unwrap();
        world.run(5.0);
        world.flows[flow].resource = Resource::Flaky(1.0);
        world.run(60.0);
        let rate = world.run(60.0)[flow].admitted / 60.0;
        checks.that(
            rate > 0.95 * floor.unwrap_or(0.0) && rate < 20.0,
            format!("{case}, {priority}, floor {floor:?}: {rate:.2} a second admitted"),
        );
    }
}

#[test]
fn fast_errors_are_not_taken_for_good_latency() {
    let mut checks = Checks::default();
    let variants = [
        (1e3, Critical, 0.0),
        (1e3, Critical, 5.0),
        (1e3, Bulk, 0.0),
        (100.0, Normal, 5.0),
        (2e4, Normal, 5.0),
    ];
    for (case, (load, priority, healthy)) in each(variants) {
        let mut world = World::new(case, 1000);
        let flow = add(&mut world, priority, load, 0.02);
        world.run(healthy);
        world.flows[flow].resource = Resource::FailsQuickly(1.0);
        world.run(10.0);
        let tally = world.run(10.0)[flow];
        checks.that(
            tally.refused() > 0.9,
            format!("{case}, {priority}, {load} a second after {healthy} s: {tally}"),
        );
    }
}

#[test]
fn bulk_borrows_the_capacity_that_critical_leaves_idle_and_gives_it_back() {
    let mut checks = Checks::default();
    for (case, (workers, service)) in each([(8, 0.1), (20, 0.02), (50, 0.01)]) {
        let (mut world, capacity) = (World::new(case, workers), workers as f64 / service);
        let [critical, bulk] =
            [Critical, Bulk].map(|priority| add(&mut world, priority, capacity / 4.0, service));
        world.run(10.0);
        (world.flows[critical].rate, world.flows[bulk].rate) = (0.0, 2.0 * capacity);
        world.run(10.0);
        let lent = world.run(20.0)[bulk].succeeded / 20.0 / capacity;
        world.flows[critical].rate = capacity / 2.0;
        let back = world.run(20.0)[critical];
        checks.that(
            lent >= 0.85 && back.served() >= 0.99,
            format!("{case}, {workers} workers: {lent:.2} lent, then critical {back}"),
        );
    }
}

#[test]
fn an_hour_at_half_load_sees_no_refusal() {
    let mut checks = Checks::default();
    for (case, (workers, service, time)) in each([(8, 0.1, 3600.0), (40, 0.4, 3600.0), (40, 0.01, 120.0)]) {
        let mut world = World::new(case, workers);
        for priority in Priority::ALL {
            add(&mut world, priority, workers as f64 / service / 6.0, service);
        }
        let lost: Vec<_> = world.run(time).iter().map(|tally| tally.offered - tally.succeeded).collect();
        checks.that(lost == [0.0; 3], format!("{case}, {workers} workers of {service} s: lost {lost:?}"));
    }
}

/// Each variant is a load, how long a call takes to fail, and how long the outage lasts.
fn check_recovery_within_five_seconds<const N: usize>(
    priorities: &[Priority],
    variants: [(f64, f64, f64); N],
) {
    let mut checks = Checks::default();
    for (case, (load, failure, outage)) in each(variants) {
        for &priority in priorities {
            let mut world = World::new(case, (2.0 * load * 0.02) as usize);
            let flow = add(&mut world, priority, load, 0.02);
            world.run(3.0);
            (world.flows[flow].resource, world.flows[flow].service) = (Resource::Flaky(1.0), failure);
            world.run(outage);
            (world.flows[flow].resource, world.flows[flow].service) = (Resource::Workers, 0.02);
            world.run(4.0);
            let served = [(); 2].map(|()| world.run(1.0)[flow].served());
            checks.that(
                served.iter().all(|&share| share >= 0.97),
                format!("{case}, {priority}, {load} a second, out for {outage} s: {served:.2?} served in seconds 5 and 6"),
            );
        }
    }
}

#[test]
fn a_slow_service_recovers_from_an_outage_within_five_seconds() {
    check_recovery_within_five_seconds(
        &Priority::ALL,
        [10.0, 13.0, 600.0].map(|outage| (100.0, 0.002, outage)),
    );
}

#[test]
fn a_fast_service_recovers_from_an_outage_within_five_seconds() {
    check_recovery_within_five_seconds(&[Normal], [(50_000.0, 0.002, 10.0)]);
}

#[test]
fn a_service_that_hung_recovers_within_five_seconds() {
    check_recovery_within_five_seconds(&Priority::ALL, [100.0, 5000.0].map(|load| (load, 100.0, 10.0)));
}
