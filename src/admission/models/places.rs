//! The counts of work in flight: the engine's, its loans, and a class's own.

use std::sync::Arc;

use super::{
    admits, become_thread, class, class_with_burst, classes, drain, end, explore, in_flight, limit_in_flight,
    make_busy, make_shards, now, spawn, start, steering, unthrottled,
};
use crate::admission::ClassDecision;
use crate::admission::settings::{MAX_RATE, Settings};
use crate::admission::shard::Full;
use crate::admission::shard::thread_index::MAX_THREADS;
use crate::{Class, Priority};

/// Thread 0 is busy, and has places on loan under this limit.
fn with_loan(limit: f64) -> Arc<Class> {
    let class = unthrottled();
    make_shards(&class, 1);
    limit_in_flight(&class, limit);
    make_busy(&class);
    assert!(class.core().shards.mine().unwrap().shard.places.spare() > 0);
    class
}

/// Gives the exact count.
fn recall(class: &Class) -> u64 {
    class.core().shared.limit.unfinished()
}

#[test]
fn racers_never_pass_the_limit_and_the_loser_keeps_its_token() {
    explore(|| {
        let class = class_with_burst(1.0, 3);
        limit_in_flight(&class, 1.0);
        let other = spawn(&class, admits);
        assert_eq!(admits(&class) + other.join().unwrap(), 1);
        assert_eq!(in_flight(&class), 1);
        limit_in_flight(&class, 10.0);
        assert_eq!(drain(&class), 2);
    });
}

#[test]
fn a_recall_that_races_the_borrower_loses_no_place() {
    explore(|| {
        let class = with_loan(100.0);
        let work = start(&class).unwrap();
        let tick = spawn(&class, recall);
        end(&class, work);
        let _ = start(&class);
        tick.join().unwrap();
        assert_eq!(recall(&class), 1);
    });
}

#[test]
fn two_recalls_take_each_empty_place_once() {
    explore(|| {
        let class = with_loan(100.0);
        let _ = start(&class);
        let other = spawn(&class, recall);
        let seen = [recall(&class), other.join().unwrap()];
        assert!(seen.iter().all(|&count| count >= 1) && recall(&class) == 1, "{seen:?}");
    });
}

#[test]
fn of_two_racers_one_finds_the_last_place_although_it_is_lent() {
    for limit in [2, 8] {
        explore(move || {
            let class = with_loan(limit.into());
            become_thread(MAX_THREADS);
            (1..limit).for_each(|_| _ = start(&class).unwrap());
            let other = spawn(&class, admits);
            assert_eq!(admits(&class) + other.join().unwrap(), 1);
        });
    }
}

#[test]
fn a_loan_that_races_a_lower_limit_is_recalled() {
    explore(|| {
        let class = with_loan(100.0);
        let local = class.core().shards.mine().unwrap();
        limit_in_flight(&class, 100.0);
        let tick = spawn(&class, |class| limit_in_flight(class, 0.0));
        class.core().shared.limit.lend(&local.shard.places, 2);
        tick.join().unwrap();
        assert_eq!(local.shard.places.spare(), 0);
    });
}

#[test]
fn max_in_flight_holds_against_a_racing_reservation() {
    explore(|| {
        let class = class(MAX_RATE, |settings| Settings { max_in_flight: Some(2), ..settings });
        let other = spawn(&class, |class| class.try_reserve(5).unwrap());
        let admitted = admits(&class) as u64;
        let reservation = other.join().unwrap();
        assert_eq!(admitted + u64::from(reservation.len()), 2);
        assert_eq!((in_flight(&class), class.snapshot().reserved), (admitted, 2 - admitted));
    });
}

#[test]
fn racing_reservations_are_all_counted_as_reserved() {
    explore(|| {
        let class = unthrottled();
        let other = spawn(&class, |class| class.try_reserve(2).unwrap());
        let _held = (class.try_reserve(3).unwrap(), other.join().unwrap());
        assert_eq!((in_flight(&class), class.snapshot().reserved), (0, 5));
    });
}

#[test]
fn a_limit_that_is_set_while_work_ends_is_exact_after_a_tick() {
    explore(|| {
        let class = unthrottled();
        make_shards(&class, 1);
        let [first, _second] = [(); 2].map(|()| start(&class).unwrap());
        let operator = spawn(&class, |class| class.change().max_in_flight(Some(3)).apply().unwrap());
        end(&class, first);
        operator.join().unwrap();
        steering(&class).end_tick(class.core().shared.shards.is_sampling());
        assert_eq!(drain(&class), 2);
    });
}

#[test]
fn a_class_that_is_limited_alone_while_its_work_ends_is_counted_exactly() {
    explore(|| {
        let [hung, healthy] = classes(MAX_RATE, [Settings::new(Priority::Normal); 2]);
        make_shards(&hung, 1);
        limit_in_flight(&hung, 3.0);
        let [first, _second] = [(); 2].map(|()| start(&hung).unwrap());
        let decision = ClassDecision { alone: Some(2), ..ClassDecision::default() };
        let other = spawn(&hung, |class| end(class, first));
        steering(&hung).apply(decision, now(&hung));
        other.join().unwrap();
        steering(&hung).end_tick(hung.core().shared.shards.is_sampling());
        assert_eq!((drain(&hung), drain(&healthy)), (1, 1));
    });
}

#[test]
fn the_user_s_and_the_law_s_limit_do_not_overwrite_each_other() {
    explore(|| {
        let class = unthrottled();
        let tick = spawn(&class, |class| class.core().own_limit.set(Full::Alone, Some(5)));
        class.core().own_limit.set(Full::MaxInFlight, Some(1));
        tick.join().unwrap();
        assert_eq!((class.core().own_limit.get(Full::Alone), drain(&class)), (Some(5), 1));
    });
}

#[test]
fn a_drain_sees_every_request_that_a_close_did_not_refuse() {
    for reserves in [false, true] {
        explore(move || {
            let class = unthrottled();
            let closer = spawn(&class, |class| {
                class.core().controls.closed.store(true, crate::sync::Relaxed);
                class.core().shared.limit.unfinished()
            });
            let reservation = reserves.then(|| class.try_reserve(1).ok()).flatten();
            let admitted = if reserves { usize::from(reservation.is_some()) } else { admits(&class) };
            assert!(closer.join().unwrap() >= admitted as u64);
            assert_eq!(class.snapshot().rejected.total(), 1 - admitted as u64);
        });
    }
}

#[test]
fn a_drain_sees_work_that_is_turning_untimed() {
    explore(|| {
        let class = unthrottled();
        let permit = class.try_admit_owned().unwrap();
        let drain = spawn(&class, |class| class.core().shared.limit.unfinished());
        let _work = permit.into_untimed();
        assert!(drain.join().unwrap() >= 1);
    });
}
