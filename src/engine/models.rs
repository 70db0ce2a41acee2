//! Loom models that need the registry or a whole tick.

use std::time::Duration;

use loom::thread;

use crate::admission::Count;
use crate::admission::models::{become_thread, explore, is_admitted_after, make_busy, make_shards};
use crate::{Controller, Engine, Law, ManualClock, Outcome, Priority, Reason};

fn engine() -> (Engine, Controller) {
    let builder = Engine::builder().law(Law::classic()).latency_target(Duration::from_millis(50));
    builder.clock(ManualClock::new()).build_manual().unwrap()
}

#[test]
fn an_outcome_that_races_a_tick_is_judged_exactly_once() {
    for (has_shard, idle_ticks) in [(true, 0), (false, 0), (false, 3)] {
        explore(move || {
            let (engine, mut controller) = engine();
            let class = engine.class("model", Priority::Normal).unwrap();
            make_shards(&class, usize::from(has_shard));
            (0..idle_ticks).for_each(|_| _ = controller.tick());
            let ticker = thread::spawn(move || {
                controller.tick();
                controller
            });
            class.try_admit().unwrap().overload();
            let mut controller = ticker.join().unwrap();
            (0..2).for_each(|_| _ = controller.tick());
            assert_eq!(class.rate(), 60.0);
        });
    }
}

#[test]
fn a_class_dropped_during_a_tick_leaves_its_counts_and_nothing_in_flight() {
    explore(|| {
        let (engine, mut controller) = engine();
        let class = engine.class_builder("model", Priority::Normal).initial_rate(1e6).build().unwrap();
        make_shards(&class, 1);
        make_busy(&class);
        // On a lent place, which the tick recalls.
        let permit = class.try_admit_owned().unwrap();
        drop(class);
        let user = thread::spawn(move || {
            become_thread(0);
            permit.success();
        });
        controller.tick();
        user.join().unwrap();
        let snapshot = engine.snapshot();
        let retired = snapshot.retired[Priority::Normal.index()];
        assert_eq!((snapshot.classes.len(), snapshot.signal.in_flight), (0, 0));
        assert_eq!([retired[Count::Admitted], retired[Count::Ended(Outcome::Success)]], [9, 9]);
    });
}

#[test]
fn a_dropped_name_is_free_during_a_snapshot_or_a_switch_of_shadow_mode() {
    explore(|| {
        let (engine, _controller) = engine();
        let (class, shared) = (engine.class("model", Priority::Normal).unwrap(), engine.clone());
        let reader = thread::spawn(move || (shared.snapshot(), shared.set_shadow(true)));
        drop(class);
        engine.class("model", Priority::Normal).unwrap();
        reader.join().unwrap();
    });
}

#[test]
fn a_class_added_while_the_engine_closes_is_closed() {
    explore(|| {
        let (engine, _controller) = engine();
        let shared = engine.clone();
        let closer = thread::spawn(move || shared.close());
        let class = engine.class("model", Priority::Normal).unwrap();
        closer.join().unwrap();
        assert_eq!(class.try_admit().unwrap_err().reason(), Reason::Closed);
    });
}

#[test]
fn a_sensor_that_clears_reaches_a_waiter_that_is_joining() {
    explore(|| {
        let (engine, _controller) = Engine::builder().clock(ManualClock::new()).build_manual().unwrap();
        let class = engine.class("model", Priority::Normal).unwrap();
        let blocked = engine.sensor("blocked", Duration::from_secs(1)).unwrap();
        blocked.flag(true);
        assert!(is_admitted_after(&class, thread::spawn(move || blocked.flag(false))));
    });
}
