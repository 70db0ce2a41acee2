//! Keys within a class. The backend's 20 workers of 20 ms serve 1,000 requests a second.

use tidegate::Priority::{Bulk, Critical, Normal};
use tidegate::{Class, Reason};

use crate::support::backend::{Backend, Tally};
use crate::support::{Rig, ms, reason, secs};

const QUIET: u64 = 1000;

/// A class that the law limits, one at a fixed rate, and one with its own concurrency limit.
fn each_kind_of_limit() -> [(Backend, Class); 3] {
    let classes: [fn(&Rig) -> Class; 3] = [
        |rig| rig.class(Normal),
        |rig| rig.fixed(980.0, None),
        |rig| rig.builder(Normal).max_in_flight(36).min_rate(1e6).max_rate(1e6).build().unwrap(),
    ];
    classes.map(|class| {
        let mut backend = Backend::new(Rig::adaptive(), 20, ms(20));
        let class = class(&backend.rig);
        backend.run_keyed([(&class, 500.0, QUIET..QUIET + 20)], secs(5));
        (backend, class)
    })
}

fn jain(tallies: &[Tally]) -> f64 {
    let served = || tallies.iter().map(|tally| f64::from(tally.succeeded));
    served().sum::<f64>().powi(2) / (tallies.len() as f64 * served().map(|count| count * count).sum::<f64>())
}

#[test]
fn quiet_keys_get_through_beside_noisy_ones_and_the_resource_stays_busy() {
    for (noisy_keys, quiet_keys, quiet_rate) in
        [(1, 20, 500.0), (10, 20, 400.0), (1, 1_000_000, 300.0), (10, 1_000_000, 600.0)]
    {
        for (mut backend, class) in each_kind_of_limit() {
            let load = [(&class, quiet_rate, QUIET..QUIET + quiet_keys), (&class, 3000.0, 0..noisy_keys)];
            backend.run_keyed(load.clone(), secs(2));
            let [quiet, noisy] = backend.run_keyed(load, secs(10));
            let case = format!(
                "{noisy_keys} noisy, {quiet_keys} quiet, {:?}: {quiet:?} {noisy:?}",
                class.snapshot().max_rate
            );
            assert!(quiet.success_share() >= 0.98 && quiet.succeeded + noisy.succeeded >= 9000, "{case}");
            let rejected = class.snapshot().rejected;
            assert!(10 * rejected.get(Reason::Fairness) > 8 * rejected.total(), "{case}");
        }
    }
}

#[test]
fn keys_that_want_more_than_their_share_get_equal_shares_whatever_they_want() {
    for rates in [[400.0; 8], [200.0, 200.0, 300.0, 300.0, 500.0, 500.0, 1000.0, 2000.0]] {
        for (mut backend, class) in each_kind_of_limit() {
            let load: [_; 8] = std::array::from_fn(|key| (&class, rates[key], key as u64..key as u64 + 1));
            backend.run_keyed(load.clone(), secs(2));
            let tallies = backend.run_keyed(load, secs(10));
            assert!(jain(&tallies) >= 0.95, "{tallies:?}");
        }
    }
}

#[test]
fn keys_are_weighed_by_what_their_requests_cost() {
    let mut rig = Rig::adaptive();
    let (class, mut tokens) = (rig.fixed(2000.0, None), [0, 0]);
    for _ in 0..20_000 {
        rig.pass(ms(1) / 2);
        for (key, cost) in [1, 10].into_iter().enumerate() {
            tokens[key] += class.try_admit_n_for(&key, cost).map_or(0, |_| cost);
        }
    }
    assert!(tokens.iter().all(|tokens| (8500..11_500).contains(tokens)), "{tokens:?}");
}

#[test]
fn a_key_that_calms_down_is_served_again_within_five_seconds() {
    for (mut backend, class) in each_kind_of_limit() {
        backend.run_keyed([(&class, 3000.0, 0..1), (&class, 3000.0, 1..2)], secs(10));
        let calm = [(&class, 100.0, 0..1), (&class, 3000.0, 1..2)];
        backend.run_keyed(calm.clone(), secs(3));
        let [calmed, _] = backend.run_keyed(calm, secs(2));
        assert!(calmed.success_share() >= 0.98, "{calmed:?}");
    }
}

#[test]
fn a_lone_key_may_use_all_the_burst_and_every_place() {
    let mut rig = Rig::adaptive();
    let fixed = rig.fixed(30.0, 30);
    let pooled = rig.builder(Critical).max_in_flight(9).build().unwrap();
    for _ in 0..10 {
        let hold = |class: &Class| {
            let held: Vec<_> = std::iter::from_fn(|| class.try_admit_owned_for("only").ok()).collect();
            held.into_iter().map(|permit| permit.ignore()).count()
        };
        assert_eq!((hold(&fixed), hold(&pooled)), (30, 9));
        assert_eq!(reason(fixed.try_admit_for("only")), Some(Reason::Rate));
        rig.pass(secs(1));
    }
}

#[test]
fn no_key_is_refused_while_the_class_is_not_limited() {
    let mut backend = Backend::new(Rig::adaptive(), 20, ms(20));
    let class = backend.rig.class(Normal);
    backend.run_keyed([(&class, 600.0, 0..1), (&class, 20.0, QUIET..QUIET + 20)], secs(30));
    assert_eq!(class.snapshot().rejected.total(), 0);
}

#[test]
fn a_flood_of_bulk_keys_leaves_critical_work_alone_also_when_each_key_is_new() {
    for keys in [0..1, 0..u64::MAX] {
        let mut backend = Backend::new(Rig::adaptive(), 20, ms(20));
        let (critical, bulk) = (backend.rig.class(Critical), backend.rig.class(Bulk));
        backend.run([(&critical, 300.0), (&bulk, 200.0)], secs(5));
        let load = [(&critical, 300.0, 0..0), (&bulk, 200.0, QUIET..QUIET + 20), (&bulk, 3000.0, keys)];
        backend.run_keyed(load.clone(), secs(2));
        let [kept, quiet, flood] = backend.run_keyed(load, secs(10));
        assert!(kept.success_share() >= 0.99 && kept.mean_latency() < ms(50), "{kept:?}");
        assert!(kept.succeeded + quiet.succeeded + flood.succeeded >= 9000, "{quiet:?} {flood:?}");
    }
}
