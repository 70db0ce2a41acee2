//! The buckets.

use std::time::Duration;

use super::{admits, advance, class, class_with_burst, drain, explore, in_flight, now, spawn};
use crate::Class;
use crate::admission::admit::admit;
use crate::admission::settings::Settings;
use crate::time::Nanos;

#[test]
fn racing_takes_never_exceed_the_bucket() {
    explore(|| {
        let class = class_with_burst(1.0, 2);
        let allowance = class.core().rate.allowance(now(&class), 1).unwrap();
        let take = move |class: &Class, most| {
            class.core().rate.take(&allowance, 1, most, &class.core().shared.time).unwrap_or(0)
        };
        let others = [1, 2].map(|most| spawn(&class, move |class| take(class, most)));
        assert_eq!(take(&class, 1) + others.into_iter().map(|other| other.join().unwrap()).sum::<u32>(), 2);
    });
}

#[test]
fn a_refund_racing_a_take_loses_neither() {
    explore(|| {
        let class = class_with_burst(1.0, 4);
        let mut reservation = class.try_reserve(3).unwrap();
        reservation.start().unwrap().success();
        let refund = spawn(&class, |_| drop(reservation));
        assert_eq!(admits(&class), 1);
        refund.join().unwrap();
        assert_eq!(drain(&class), 2);
    });
}

#[test]
fn a_change_with_an_old_reading_sells_no_time_twice() {
    explore(|| {
        let class = class_with_burst(1.0, 1);
        let old_reading = now(&class);
        advance(&class, 1000);
        let change = spawn(&class, move |class| class.core().rate.set_override(None, old_reading));
        let admitted = admits(&class);
        change.join().unwrap();
        assert_eq!(admitted + drain(&class), 1);
    });
}

#[test]
fn making_up_for_a_step_back_counts_the_lost_time_once() {
    explore(|| {
        let class = class_with_burst(1.0, 3);
        advance(&class, 5000);
        assert_eq!(admits(&class), 1);
        class.core().shared.time.manual().unwrap().rewind(Duration::from_secs(5));
        let tick = spawn(&class, |class| class.core().shared.time.make_up_for(Nanos::from_secs(5)));
        assert_eq!(admits(&class), 1);
        tick.join().unwrap();
        advance(&class, 1000);
        assert_eq!(drain(&class), 2);
    });
}

#[test]
fn of_two_costly_racers_the_one_that_is_paid_for_gets_in() {
    explore(|| {
        let class = class(1.0, |settings| settings);
        advance(&class, 10_000);
        let other = spawn(&class, |class| admit(class.core(), None, 10).is_ok());
        assert_ne!(admit(class.core(), None, 10).is_ok(), other.join().unwrap());
    });
}

#[test]
fn cheap_racers_get_the_usual_burst_of_what_is_saved_for_a_costly_request() {
    explore(|| {
        let class = class(1.0, |settings| settings);
        advance(&class, 50_000);
        assert!(admit(class.core(), None, 100).is_err());
        assert_eq!(admits(&class), 1);
        let other = spawn(&class, admits);
        assert_eq!(admits(&class) + other.join().unwrap(), 1);
    });
}

#[test]
fn racers_pass_a_shut_priority_only_on_the_floor_s_tokens() {
    explore(|| {
        let class = class(100.0, |settings| Settings { min_rate: Some(1.0), ..settings });
        class.core().shared.limit.keep_open(0);
        assert_eq!(admits(&class), 1);
        let other = spawn(&class, admits);
        assert_eq!(admits(&class) + other.join().unwrap(), 1);
        assert_eq!(in_flight(&class), 2);
    });
}
