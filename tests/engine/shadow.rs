//! Shadow mode admits everything, and counts what it would have refused.

use tidegate::Priority::{Bulk, Critical};
use tidegate::{Class, Engine, Reason};

use crate::support::backend::Backend;
use crate::support::{HOUR, Rig, drain, ms, reason, secs};

fn admit_all(class: &Class, requests: u32) {
    (0..requests).for_each(|_| class.try_admit().unwrap().ignore());
}

#[test]
fn what_the_rate_would_refuse_is_admitted_and_counted() {
    for (rate, burst) in [(10.0, 10), (1e7, 5000)] {
        for mut rig in Rig::both_laws() {
            let class = rig.fixed(rate, burst);
            class.set_shadow(true);
            admit_all(&class, 3 * burst);
            rig.controller.tick();
            let (counts, burst) = (class.snapshot(), u64::from(burst));
            assert_eq!(
                [counts.admitted, counts.would_reject, counts.rejected.total()],
                [3 * burst, 2 * burst, 0]
            );
            assert_eq!(rig.engine.signal().in_flight, 0);
        }
    }
}

#[test]
fn only_a_close_refuses() {
    let rig = Rig::adaptive();
    let class = rig.builder(Bulk).burst(3).shadow(true).build().unwrap();
    class.try_admit_n(4).unwrap().ignore();
    rig.engine.sensor("blocked", HOUR).unwrap().flag(true);
    class.try_admit().unwrap().ignore();
    class.override_rate(0.0, None).unwrap();
    class.admit_blocking(1, None).unwrap().ignore();
    assert_eq!((class.snapshot().would_reject, rig.engine.signal().in_flight), (3, 0));
    class.close();
    assert_eq!(reason(class.try_admit()), Some(Reason::Closed));
    assert_eq!(reason(class.try_reserve(1)), Some(Reason::Closed));
}

#[test]
fn a_class_is_in_shadow_when_it_or_its_engine_is() {
    let rig = Rig::new(Engine::builder().shadow(true));
    let class = rig.fixed(0.01, 1);
    admit_all(&class, 100);
    for (engine, own) in [(false, false), (true, false), (false, false), (false, true), (true, true)] {
        rig.engine.set_shadow(engine);
        class.set_shadow(own);
        let admitted = (0..100).filter(|_| class.try_admit().is_ok()).count();
        assert_eq!(admitted, if engine || own { 100 } else { 0 });
        assert_eq!((rig.engine.snapshot().shadow, class.snapshot().shadow), (engine, engine || own));
    }
}

#[test]
fn waived_requests_leave_neither_debt_nor_tokens() {
    let mut rig = Rig::adaptive();
    let class = rig.drained(10.0, 10);
    class.set_shadow(true);
    admit_all(&class, 1000);
    drop(class.try_reserve(10).unwrap());
    class.set_shadow(false);
    assert_eq!((drain(&class), rig.flood(&class, secs(1))), (0, 10));
}

#[test]
fn a_reservation_is_whole_and_counts_each_permit_that_it_owes_to_shadow_mode() {
    let rig = Rig::adaptive();
    let class = rig.fixed(10.0, 3);
    class.set_shadow(true);
    for would_reject in [12, 27] {
        let mut reservation = class.try_reserve(20).unwrap();
        assert_eq!(reservation.len(), 20);
        (0..15).for_each(|_| reservation.start().unwrap().success());
        drop(reservation);
        assert_eq!(class.snapshot().would_reject, would_reject);
    }
    assert_eq!(rig.engine.signal().in_flight, 0);
}

#[test]
fn a_healthy_service_shows_no_would_be_rejection() {
    let mut backend = Backend::new(Rig::new(Engine::builder().shadow(true)), 20, ms(20));
    let class = backend.rig.class(Bulk);
    backend.run([(&class, 500.0)], secs(60));
    assert_eq!(class.snapshot().would_reject, 0);
}

#[test]
fn switching_it_on_and_off_under_overload_leaves_the_law_sound() {
    // 20 workers of 20 ms serve 1,000 a second.
    for time_in_shadow in [ms(300), secs(5)] {
        let mut backend = Backend::new(Rig::adaptive(), 20, ms(20));
        let (critical, bulk) = (backend.rig.class(Critical), backend.rig.class(Bulk));
        let (healthy, flood) = ([(&critical, 300.0), (&bulk, 200.0)], [(&critical, 300.0), (&bulk, 1700.0)]);
        backend.run(healthy, secs(10));
        backend.run(flood, secs(10));
        for _ in 0..3 {
            backend.rig.engine.set_shadow(true);
            let waived = bulk.snapshot().would_reject;
            let [_, shadowed] = backend.run(flood, time_in_shadow);
            assert_eq!(shadowed.admitted, shadowed.offered);
            assert!(bulk.snapshot().would_reject - waived > u64::from(shadowed.offered) / 2);

            backend.rig.engine.set_shadow(false);
            // The queue takes as long to drain as it took to build.
            backend.run(flood, 2 * time_in_shadow + secs(10));
            let [kept, shed] = backend.run(flood, secs(5));
            assert!(kept.success_share() >= 0.99 && kept.mean_latency() < ms(60), "{kept:?}");
            assert!(kept.succeeded + shed.succeeded >= 5 * 850, "{kept:?} {shed:?}");
        }
        backend.run(healthy, secs(10));
        let [_, recovered] = backend.run(healthy, secs(5));
        assert_eq!(recovered.succeeded, recovered.offered);
    }
}
