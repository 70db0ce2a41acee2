//! The default law against a simulated resource, with no setting.

use std::time::Duration;

use tidegate::Priority::{Bulk, Critical, Normal};
use tidegate::{Cause, Priority};

use crate::support::backend::{Backend, Health};
use crate::support::{HOUR, Rig, ms, secs};

const MINUTE: Duration = secs(60);

/// The resource, and how many requests a second it can serve.
fn resource(workers: usize, service: Duration) -> (Backend, f64) {
    (Backend::new(Rig::adaptive(), workers, service), workers as f64 / service.as_secs_f64())
}

fn assert_latency_does_not_creep(workers: usize, service: Duration, priority: Priority, time: Duration) {
    let (mut backend, capacity) = resource(workers, service);
    let class = backend.rig.class(priority);
    backend.run([(&class, capacity / 2.0)], secs(30));
    let overload = [(&class, 2.0 * capacity)];
    let [first] = backend.run(overload, MINUTE);
    for minute in 1..time.as_secs() / 60 {
        let [later] = backend.run(overload, MINUTE);
        let (first, latency) = (first.mean_latency(), later.mean_latency());
        assert!(latency <= first.mul_f64(1.25), "{priority}, minute {minute}: {latency:?} after {first:?}");
        assert!(f64::from(later.succeeded) >= 0.85 * 60.0 * capacity, "minute {minute}: {later:?}");
    }
}

#[test]
fn after_an_hour_at_twice_the_capacity_latency_is_as_in_the_first_minute() {
    Priority::ALL.into_iter().for_each(|priority| assert_latency_does_not_creep(8, ms(100), priority, HOUR));
}

#[test]
fn latency_does_not_creep_on_a_faster_resource_either() {
    assert_latency_does_not_creep(20, ms(20), Bulk, 5 * MINUTE);
}

#[test]
fn through_a_delay_that_load_did_not_cause_floors_hold_and_rates_come_back() {
    for (load, priority) in [(50.0, Bulk), (500.0, Critical), (500.0, Bulk), (3000.0, Normal)] {
        let (mut backend, _) = resource(10_000, ms(20));
        let floor = load / 5.0;
        let class = backend.rig.builder(priority).min_rate(floor).build().unwrap();
        backend.run([(&class, load)], secs(20));
        backend.health = Health::Serving(ms(200));
        let (mut admitted, mut refused, mut explained) = (0, false, false);
        for _ in 0..400 {
            let [tally] = backend.run([(&class, load)], ms(25));
            admitted += tally.admitted;
            refused |= tally.admitted < tally.offered;
            explained |= matches!(backend.rig.engine.signal().cause, Cause::Latency | Cause::InFlight);
            assert!(class.rate() >= floor);
        }
        assert!(f64::from(admitted) >= 0.95 * 10.0 * floor, "{admitted} at {load} a second");
        assert!(explained || !refused, "nothing says why, at {load} a second");
        backend.run([(&class, load)], secs(50));
        let [back] = backend.run([(&class, load)], secs(10));
        assert!(back.success_share() >= 0.99, "{priority} at {load} a second: {back:?}");
    }
}

#[test]
fn a_thousand_congested_ticks_end_on_the_floor() {
    for (priority, floor) in [(Critical, Some(7.0)), (Bulk, Some(7.0)), (Bulk, None)] {
        let (mut backend, _) = resource(10, ms(20));
        let class = backend.rig.class(priority);
        class.change().min_rate(floor).apply().unwrap();
        backend.run([(&class, 200.0)], secs(5));
        for _ in 0..1000 {
            class.try_admit().into_iter().for_each(|permit| permit.overload());
            backend.rig.tick_with_errors(20, 0);
        }
        assert_eq!(class.rate(), floor.unwrap_or(0.1));
    }
}

#[test]
fn fast_errors_are_not_taken_for_good_latency() {
    for (load, priority, healthy_first) in [
        (1e3, Critical, false),
        (1e3, Critical, true),
        (1e3, Bulk, false),
        (100.0, Normal, true),
        (2e4, Normal, true),
    ] {
        let (mut backend, _) = resource(1000, ms(20));
        let class = backend.rig.class(priority);
        backend.run([(&class, load)], secs(5 * u64::from(healthy_first)));
        backend.health = Health::Failing(ms(2));
        backend.run([(&class, load)], secs(10));
        let [settled] = backend.run([(&class, load)], secs(20));
        assert!(settled.admitted_share() < 0.1, "{priority} at {load} a second: {settled:?}");
    }
}

#[test]
fn bulk_borrows_the_capacity_that_critical_leaves_idle_and_gives_it_back() {
    for (workers, service) in [(8, ms(100)), (20, ms(20)), (50, ms(10))] {
        let (mut backend, capacity) = resource(workers, service);
        let (critical, bulk) = (backend.rig.class(Critical), backend.rig.class(Bulk));
        backend.run([(&critical, capacity / 4.0), (&bulk, capacity / 4.0)], secs(10));
        backend.run([(&bulk, 2.0 * capacity)], secs(10));
        let [lent] = backend.run([(&bulk, 2.0 * capacity)], secs(20));
        assert!(f64::from(lent.succeeded) >= 0.85 * 20.0 * capacity, "{workers} workers: {lent:?}");
        let [back, _] = backend.run([(&critical, capacity / 2.0), (&bulk, 2.0 * capacity)], secs(20));
        assert!(back.success_share() >= 0.99, "{workers} workers: {back:?}");
    }
}

#[test]
fn an_hour_at_half_load_sees_no_rejection() {
    for (workers, service, time) in [(8, ms(100), HOUR), (40, ms(400), HOUR), (40, ms(10), 2 * MINUTE)] {
        let (mut backend, capacity) = resource(workers, service);
        let classes = Priority::ALL.map(|priority| backend.rig.class(priority));
        for tally in backend.run(classes.each_ref().map(|class| (class, capacity / 6.0)), time) {
            assert_eq!(tally.succeeded, tally.offered, "{workers} workers of {service:?}: {classes:?}");
        }
    }
}

fn assert_recovers_within_five_seconds(load: f64, failure: Duration, outage: Duration) {
    for priority in Priority::ALL {
        let (mut backend, _) = resource((2.0 * load * 0.02) as usize, ms(20));
        let class = backend.rig.class(priority);
        backend.run([(&class, load)], secs(3));
        backend.health = Health::Failing(failure);
        backend.run([(&class, load)], outage);
        backend.health = Health::Serving(ms(20));
        backend.run([(&class, load)], secs(4));
        for second in 5..=6 {
            let [tally] = backend.run([(&class, load)], secs(1));
            assert!(tally.success_share() >= 0.97, "{priority}, second {second} after {outage:?}: {tally:?}");
        }
    }
}

#[test]
fn a_slow_service_recovers_from_an_outage_within_five_seconds() {
    for outage in [secs(10), secs(13), 10 * MINUTE] {
        assert_recovers_within_five_seconds(100.0, ms(2), outage);
    }
}

#[test]
fn a_fast_service_recovers_from_an_outage_within_five_seconds() {
    assert_recovers_within_five_seconds(50_000.0, ms(2), secs(10));
}

#[test]
fn a_service_that_hung_recovers_within_five_seconds() {
    for load in [100.0, 5000.0] {
        assert_recovers_within_five_seconds(load, secs(1), secs(10));
    }
}

#[test]
fn the_first_cut_after_a_calm_is_not_undone_by_the_next_request() {
    let mut rig = Rig::adaptive();
    let class = rig.class(Bulk);
    rig.warm_up(&class);
    (0..10).flat_map(|_| class.try_admit()).for_each(|permit| permit.overload());
    rig.finish_tick();
    assert_eq!(rig.engine.signal().cause, Cause::Errors);
    let cut = class.rate();
    drop(class.try_admit());
    assert_eq!(class.rate(), cut);
}
