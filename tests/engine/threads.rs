//! What a busy thread batches and samples, and what stays exact all the same.

use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tidegate::Priority::{Bulk, Critical};
use tidegate::{Cause, Class, Permit};

use crate::guard::warm;
use crate::support::{Rig, hold_all, ms, race};

fn keep_busy(class: &Class) {
    (0..3000).flat_map(|_| class.try_admit()).for_each(Permit::ignore);
}

#[test]
fn one_free_place_has_one_winner_among_64_racers_in_different_classes() {
    for are_busy in [false, true] {
        let (rig, filler) = warm(Critical);
        let classes: Vec<Class> =
            (0..64).map(|name| rig.engine.class(name.to_string(), Critical).unwrap()).collect();
        let (next, step) = (AtomicUsize::new(0), Barrier::new(64));
        let won = race(64, || {
            let class = &classes[next.fetch_add(1, Relaxed)];
            if are_busy {
                keep_busy(class);
            }
            let mut held = if step.wait().is_leader() { hold_all(&filler) } else { Vec::new() };
            held.pop();
            step.wait();
            let permit = class.try_admit();
            step.wait();
            permit.is_ok()
        });
        assert_eq!(won.into_iter().filter(|&won| won).count(), 1);
    }
}

#[test]
fn places_lent_to_a_thread_that_has_gone_quiet_are_not_lost() {
    let (rig, class) = warm(Critical);
    let (limit, other) = (hold_all(&class).len(), rig.engine.class("other", Critical).unwrap());
    race(3, || keep_busy(&other));
    assert_eq!((rig.engine.signal().in_flight, hold_all(&class).len()), (0, limit));
}

#[test]
fn a_rare_class_is_timed_beside_a_thread_s_flood_of_others() {
    for (busy_classes, calls) in [(1, 200_000), (20, 100_000)] {
        let mut rig = Rig::with_law(tidegate::Law::classic().percentile(100.0));
        let free = |name: usize| rig.engine.class_builder(name.to_string(), Bulk).initial_rate(1e10).build();
        let busy: Vec<Class> = (0..=busy_classes).flat_map(free).collect();
        let (rare, busy) = busy.split_first().unwrap();
        let flood = || (0..calls / 2).for_each(|call| busy[call % busy.len()].try_admit().unwrap().success());
        flood();
        rig.finish_tick();
        flood();
        let slow = rare.try_admit().unwrap();
        rig.clock.advance(ms(300));
        slow.success();
        flood();
        rig.finish_tick();
        assert_eq!(rig.engine.signal().cause, Cause::Latency);
    }
}

#[test]
fn owned_permits_of_a_busy_thread_keep_their_class_alive_and_no_longer() {
    let rig = Rig::adaptive();
    let class = rig.class(Bulk);
    (0..3000).for_each(|_| class.try_admit_owned().unwrap().ignore());
    let permit = class.try_admit_owned().unwrap();
    drop(class);
    let next = permit.class().try_admit_owned().unwrap();
    std::thread::spawn(move || permit.success()).join().unwrap();
    assert_eq!(rig.engine.find_class("bulk").unwrap().snapshot().in_flight, 1);
    next.success();
    assert!(rig.engine.find_class("bulk").is_none());
    assert_eq!(rig.engine.signal().in_flight, 0);
}

#[test]
fn time_that_is_excluded_is_no_latency() {
    for (excluded, latency) in [(ms(70), ms(30)), (Duration::MAX, ms(0))] {
        let mut rig = Rig::classic();
        let mut permit = rig.probe().try_admit_owned().unwrap();
        rig.clock.advance(ms(100));
        permit.exclude(excluded);
        permit.success();
        rig.finish_tick();
        assert!(rig.engine.signal().latency_p50.unwrap().abs_diff(latency) < ms(1));
    }
}
