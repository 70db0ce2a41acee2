//! Loom models that need the registry or a whole tick.

use std::time::Duration;

use loom::thread;

use crate::admission::counters::{Count, Outcome};
use crate::admission::models::{explore, furnish, sit};
use crate::{Controller, Engine, Law, ManualClock, Priority, Reason};

fn engine() -> (Engine, Controller) {
    let builder = Engine::builder().law(Law::classic()).latency_target(Duration::from_millis(50));
    builder.clock(ManualClock::new()).build_manual().unwrap()
}

#[test]
fn an_outcome_that_races_a_tick_is_judged_exactly_once() {
    for (seated, idle_ticks) in [(true, 0), (false, 0), (false, 3)] {
        explore(move || {
            let (engine, mut controller) = engine();
            let class = engine.class("model", Priority::Normal).unwrap();
            furnish(&class.state, usize::from(seated));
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
        furnish(&class.state, 1);
        (0..4).for_each(|_| class.try_admit().unwrap().success());
        // On a lease, so the guard hears of it only from the tick.
        let permit = class.try_admit().unwrap().into_owned();
        drop(class);
        let user = thread::spawn(move || {
            sit(0);
            permit.success();
        });
        controller.tick();
        user.join().unwrap();
        let snapshot = engine.snapshot();
        let retired = snapshot.retired[Priority::Normal.index()];
        assert_eq!((snapshot.classes.len(), snapshot.signal.in_flight), (0, 0));
        assert_eq!([retired[Count::Admitted], retired[Count::Ended(Outcome::Success)]], [5, 5]);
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
