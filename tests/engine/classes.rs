//! Classes and engines come and go.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use tidegate::Priority::{Bulk, Critical};
use tidegate::{Class, Clock, Engine, ErrorKind, OwnedPermit, Permit, Reason, Rejected, Reservation, Sensor};

use crate::support::{Rig, drain, eventually, ms, reason, secs};

const _: () = {
    const fn handle<T: Clone + Send + Sync + 'static>() {}
    const fn sendable<T: Send>() {}
    const fn error<T: std::error::Error + Send + Sync + 'static>() {}
    handle::<(Engine, Class, Sensor)>();
    sendable::<(Permit<'_>, OwnedPermit, Reservation)>();
    error::<Rejected>();
    error::<tidegate::Error>();
};

#[test]
fn clones_and_lookups_share_one_budget() {
    let rig = Rig::adaptive();
    let class = rig.fixed(1.0, 10);
    let mut handles = vec![class; 100];
    handles.insert(0, rig.engine.clone().find_class("fixed").unwrap());
    assert_eq!(handles.iter().filter(|class| class.try_admit().is_ok()).count(), 10);
}

#[test]
fn a_class_lives_until_its_last_permit_ends() {
    let rig = Rig::adaptive();
    let permit = rig.class(Bulk).try_admit().unwrap().into_owned();
    assert_eq!(rig.engine.snapshot().classes[0].in_flight, 1);
    assert!(rig.builder(Bulk).build().is_err());
    permit.success();
    assert!(rig.engine.find_class("bulk").is_none());
    assert_eq!(rig.engine.snapshot().classes, []);
    assert_eq!(rig.class(Bulk).snapshot().admitted, 0);
}

#[test]
fn a_dropped_name_is_free_at_once_whatever_other_threads_do() {
    let Rig { engine, mut controller, .. } = Rig::adaptive();
    let _others: Vec<Class> = (0..20).map(|index| engine.class(index.to_string(), Bulk).unwrap()).collect();
    let done = AtomicBool::new(false);
    let refused = thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                engine.snapshot();
                engine.set_shadow(false);
                controller.tick();
            }
        });
        eventually(|| engine.signal().ticks > 0);
        let refused = (0..20_000).filter(|_| engine.class("tenant", Bulk).is_err()).count();
        done.store(true, Relaxed);
        refused
    });
    assert_eq!(refused, 0);
}

#[test]
fn a_class_outlives_its_engine_and_is_still_controlled() {
    let rig = Rig::classic();
    let class = rig.class(Bulk);
    let Rig { engine, mut controller, .. } = rig;
    drop(engine);
    class.try_admit().unwrap().overload();
    controller.tick();
    assert_eq!(class.rate(), 40.0);
}

#[test]
fn the_snapshot_lists_classes_by_name_with_their_settings() {
    let rig = Rig::classic();
    let _classes = (rig.class(Critical), rig.builder(Bulk).min_rate(2.0).max_rate(50.0).burst(7).build());
    let [bulk, critical] = &rig.engine.snapshot().classes[..] else { panic!("not two classes") };
    assert_eq!((&*bulk.name, bulk.priority, bulk.burst), ("bulk", Bulk, 7));
    assert_eq!((bulk.min_rate, bulk.rate, bulk.max_rate), (2.0, 50.0, Some(50.0)));
    assert_eq!((critical.min_rate, critical.rate, critical.max_rate), (0.1, 100.0, None));
}

#[test]
fn closing_the_engine_closes_present_and_future_classes() {
    let rig = Rig::adaptive();
    let earlier = rig.class(Critical);
    let permit = earlier.try_admit().unwrap();
    rig.engine.close();
    for class in [&earlier, &rig.class(Bulk)] {
        class.override_rate(100.0, None).unwrap();
        assert_eq!(reason(class.try_admit()), Some(Reason::Closed));
        assert!(class.snapshot().closed);
    }
    permit.success();
    assert_eq!(earlier.snapshot().succeeded, 1);
}

#[test]
fn stalled_ticks_freeze_rates_and_show_in_the_signal() {
    let mut rig = Rig::classic();
    let class = rig.class(Critical);
    rig.clear_tick();
    assert!(!rig.engine.signal().stalled);
    for _ in 0..60 {
        rig.clock.advance(secs(1));
        assert!(drain(&class) > 0);
    }
    assert_eq!(class.rate(), 115.0);
    let signal = rig.engine.signal();
    assert_eq!((signal.stalled, signal.last_tick_age), (true, secs(60)));
    rig.controller.tick();
    assert!(!rig.engine.signal().stalled);
    drop(rig.controller);
    assert!(rig.engine.signal().stalled);
}

#[test]
fn the_congestion_thread_cuts_on_either_real_clock() {
    for clock in [Clock::default(), Clock::standard()] {
        let builder = Engine::builder().law(tidegate::Law::classic()).latency_target(ms(1));
        let engine = builder.tick(ms(2)).clock(clock).build().unwrap();
        let class = engine.class("slow", Bulk).unwrap();
        let permit = class.try_admit().unwrap();
        thread::sleep(ms(5));
        permit.success();
        eventually(|| class.rate() == 40.0 && engine.signal().latency_p50 >= Some(ms(4)));
    }
}

#[test]
fn a_class_learns_nothing_from_the_one_that_had_its_slot() {
    let baseline_after = |predecessor_latency| {
        let mut rig = Rig::adaptive();
        let old = rig.class(Bulk);
        let permits: Vec<_> = (0..30).map(|_| old.try_admit_owned().unwrap()).collect();
        rig.clock.advance(predecessor_latency);
        permits.into_iter().for_each(OwnedPermit::success);
        rig.clock.advance(ms(15) - predecessor_latency);
        drop(old);
        let new = rig.class(Bulk);
        assert_eq!(new.snapshot().admitted, 0);
        let held = new.try_admit().unwrap();
        rig.finish_tick();
        held.ignore();
        let first = rig.engine.signal().baseline;
        rig.warm_up(&new);
        (first, rig.engine.signal().baseline)
    };
    let (after_quick, after_slow) = (baseline_after(ms(1)), baseline_after(ms(15)));
    assert_eq!((after_quick.0, after_quick), (None, after_slow));
}

#[test]
fn no_rate_limit_reads_as_infinity() {
    let rig = Rig::adaptive();
    let (free, fixed) = (rig.class(Bulk), rig.fixed(5.0, None));
    assert_eq!([free.rate(), free.snapshot().rate], [f64::INFINITY; 2]);
    assert_eq!([fixed.rate(), fixed.snapshot().rate], [5.0; 2]);
}

#[test]
fn an_error_s_kind_tells_a_taken_name_from_a_bad_value_and_a_full_engine() {
    let rig = Rig::adaptive();
    let _class = rig.class(Bulk);
    let sensor = |name: usize| rig.engine.sensor(name.to_string(), secs(1));
    let _sensors: Vec<Sensor> = (0..Engine::MAX_SENSORS).flat_map(sensor).collect();
    assert_eq!(rig.builder(Bulk).build().unwrap_err().kind(), ErrorKind::NameInUse);
    assert_eq!(sensor(0).unwrap_err().kind(), ErrorKind::NameInUse);
    assert_eq!(sensor(Engine::MAX_SENSORS).unwrap_err().kind(), ErrorKind::LimitReached);
    assert_eq!(rig.builder(Critical).burst(0).build().unwrap_err().kind(), ErrorKind::InvalidSetting);
}
