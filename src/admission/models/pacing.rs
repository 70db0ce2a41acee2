//! The rate word, the growth word, settings, overrides, and the epoch that revokes leases.

use std::time::Duration;

use super::{
    advance, class, class_with_burst, drain, explore, make_busy, make_shards, now, spawn, start, steering,
};
use crate::Class;
use crate::admission::settings::MAX_RATE;
use crate::admission::{Cut, Growth, Stamp};

fn publish_clear_tick(class: &Class, stamp: Stamp) {
    class.core().shared.growth.publish(stamp, Growth::Add);
}

fn refill(class: &Class) {
    class.core().refill(now(class));
}

#[test]
fn an_increase_racing_a_decrease_loses_neither_and_applies_each_once() {
    explore(|| {
        let class = class(100.0, |settings| settings);
        publish_clear_tick(&class, 1);
        let askers = [spawn(&class, refill), spawn(&class, refill)];
        class.core().rate.cut(f64::INFINITY, 0.0, now(&class));
        askers.into_iter().for_each(|asker| asker.join().unwrap());
        assert!([(100.0 + 10.0) * 0.6, 100.0 * 0.6 + 10.0].contains(&class.rate()), "{}", class.rate());
    });
}

#[test]
fn a_slow_asker_cannot_take_the_rate_back_to_an_earlier_tick() {
    explore(|| {
        let class = class(100.0, |settings| settings);
        publish_clear_tick(&class, 1);
        let slow = spawn(&class, refill);
        publish_clear_tick(&class, 2);
        refill(&class);
        slow.join().unwrap();
        refill(&class);
        assert!([110.0, 120.0].contains(&class.rate()), "{}", class.rate());
    });
}

#[test]
fn an_increase_uses_what_the_law_left_for_its_tick() {
    explore(|| {
        let class = class(100.0, |settings| settings);
        let tick = spawn(&class, |class| {
            class.core().rate.prepare_increase(3.0, false);
            publish_clear_tick(class, 1);
        });
        refill(&class);
        tick.join().unwrap();
        refill(&class);
        assert_eq!(class.rate(), 130.0);
    });
}

#[test]
fn a_new_ceiling_holds_against_a_racing_increase() {
    explore(|| {
        let class = class(100.0, |settings| settings);
        publish_clear_tick(&class, 1);
        let asker = spawn(&class, refill);
        class.change().max_rate(Some(100.0)).apply().unwrap();
        asker.join().unwrap();
        assert_eq!(class.rate(), 100.0);
    });
}

#[test]
fn an_override_is_seen_whole_or_not_at_all() {
    explore(|| {
        let class = class(100.0, |settings| settings);
        let reader = spawn(&class, Class::rate);
        class.override_rate(5.0, None).unwrap();
        assert!([100.0, 5.0].contains(&reader.join().unwrap()));
    });
}

#[test]
fn the_expiry_of_an_old_override_spares_a_new_one() {
    explore(|| {
        let class = class_with_burst(100.0, 1);
        class.override_rate(5.0, Some(Duration::from_nanos(1))).unwrap();
        advance(&class, 1);
        let reader = spawn(&class, Class::rate);
        class.override_rate(7.0, None).unwrap();
        reader.join().unwrap();
        assert_eq!(class.rate(), 7.0);
    });
}

#[test]
fn a_cut_revokes_a_lease_also_one_that_is_being_renewed() {
    for rate in [1e6, MAX_RATE] {
        explore(move || {
            let class = class(rate, |settings| settings);
            make_shards(&class, 1);
            make_busy(&class);
            class.core().revoke_leases();
            (0..3).for_each(|_| _ = start(&class));
            let tick =
                spawn(&class, |class| steering(class).cut(Cut { from: 10.0, at_least: 0.0 }, now(class)));
            let _ = start(&class);
            tick.join().unwrap();
            assert!(drain(&class) <= 2, "the burst at the new rate");
        });
    }
}

#[test]
fn the_longer_of_two_racing_pauses_stands() {
    explore(|| {
        let class = class(100.0, |settings| settings);
        let other = spawn(&class, |class| class.pause_for(Duration::from_secs(2)));
        class.pause_for(Duration::from_secs(1));
        other.join().unwrap();
        assert_eq!(class.snapshot().paused_for, Some(Duration::from_secs(2)));
    });
}

#[test]
fn a_request_that_races_the_end_of_shadow_mode_meets_no_limit_that_was_lifted_first() {
    race_the_end_of_shadow_mode(|class| start(class).is_some());
}

#[test]
fn a_request_that_can_wait_does_not_queue_for_that_limit_either() {
    race_the_end_of_shadow_mode(|class| {
        matches!(class.enter(None, crate::Terms::default), crate::Entry::Admitted(_))
    });
}

fn race_the_end_of_shadow_mode(is_admitted: fn(&Class) -> bool) {
    explore(move || {
        let class = class(MAX_RATE, |settings| settings);
        class.set_shadow(true);
        class.core().shared.limit.keep_open(0);
        let operator = spawn(&class, |class| {
            class.core().shared.limit.keep_open(3);
            class.core().revoke_leases();
            class.core().controls.shadow.store(false, crate::sync::Release);
        });
        assert!(is_admitted(&class));
        operator.join().unwrap();
    });
}
