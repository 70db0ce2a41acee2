//! New settings and overrides apply at once, and mint no token.

use std::sync::{Barrier, Mutex};

use tidegate::Priority::{Bulk, Critical};
use tidegate::{Class, Reason};

use crate::support::{HOUR, Rig, assert_near, drain, ms, race, reason, secs};

fn set_rate(class: &Class, rate: f64) {
    class.change().min_rate(Some(rate)).max_rate(Some(rate)).apply().unwrap();
}

fn pin_rate(class: &Class, rate: f64) {
    class.override_rate(rate, None).unwrap();
}

const WAYS_TO_SET_A_RATE: [fn(&Class, f64); 2] = [set_rate, pin_rate];

#[test]
fn no_change_puts_a_token_in_an_empty_bucket() {
    for rig in Rig::both_laws() {
        let class = rig.drained(10.0, 10);
        let changes: [&dyn Fn(); 8] = [
            &|| set_rate(&class, 10.0),
            &|| set_rate(&class, 1e6),
            &|| set_rate(&class, 0.01),
            &|| class.change().burst(Some(1000)).priority(Critical).apply().unwrap(),
            &|| class.change().burst(None).apply().unwrap(),
            &|| pin_rate(&class, 1e6),
            &|| pin_rate(&class, 0.0),
            &|| class.clear_override(),
        ];
        let in_turn = changes.iter().cycle().take(800);
        for change in changes.iter().flat_map(|change| [change; 100]).chain(in_turn) {
            change();
            assert_eq!(drain(&class), 0);
        }
    }
}

#[test]
fn a_change_keeps_the_tokens_there_are_and_their_fractions() {
    for change in WAYS_TO_SET_A_RATE {
        for rate in [0.1, 10.0, 1e4] {
            let rig = Rig::adaptive();
            let class = rig.drained(10.0, 100);
            for _ in 0..35 {
                rig.clock.advance(ms(10));
                change(&class, 10.0);
            }
            change(&class, rate);
            assert_eq!(drain(&class), 3);
            assert_near(class.try_admit().unwrap_err().retry_after().as_secs_f64(), 0.5 / rate, 1e-8);
        }
    }
}

#[test]
fn a_larger_burst_does_not_count_the_idle_time_before_it() {
    let rig = Rig::adaptive();
    let class = rig.fixed(10.0, 5);
    rig.clock.advance(HOUR);
    class.change().burst(Some(1000)).apply().unwrap();
    assert_eq!(drain(&class), 5);
}

#[test]
fn a_cut_holds_from_the_next_request() {
    for change in WAYS_TO_SET_A_RATE {
        for from in [1e3, 1e7] {
            for mut rig in Rig::both_laws() {
                let class = rig.fixed(from, None);
                (0..from as u32 / 1000).for_each(|_| class.try_admit().unwrap().ignore());
                change(&class, 10.0);
                assert_eq!(class.snapshot().burst, 2);
                assert_eq!(drain(&class) + rig.flood(&class, secs(1)), 12, "from {from} a second");
            }
        }
    }
}

#[test]
fn a_cut_holds_against_the_leases_of_eight_threads() {
    for change in WAYS_TO_SET_A_RATE {
        let class = Rig::adaptive().fixed(1e7, None);
        let (together, turn) = (Barrier::new(8), Mutex::new(()));
        let admitted = race(8, || {
            (0..1000).for_each(|_| class.try_admit().unwrap().ignore());
            if together.wait().is_leader() {
                change(&class, 10.0);
            }
            together.wait();
            let _turn = turn.lock();
            drain(&class)
        });
        assert_eq!(admitted.iter().sum::<u64>(), 2);
    }
}

#[test]
fn a_raise_ends_a_refusal_that_a_busy_thread_remembers() {
    let rig = Rig::adaptive();
    let class = rig.drained(0.01, 1);
    (0..100).for_each(|_| assert!(class.try_admit().is_err()));
    set_rate(&class, 1000.0);
    rig.clock.advance(ms(1));
    assert_eq!(drain(&class), 1);
}

#[test]
fn a_paused_class_passes_nothing_and_resumes_with_an_empty_bucket() {
    let resumptions: [fn(&Class); 2] = [Class::clear_override, |class| pin_rate(class, 10.0)];
    for resume in resumptions {
        for mut rig in Rig::both_laws() {
            let class = rig.fixed(10.0, 10);
            pin_rate(&class, 0.0);
            assert_eq!(reason(class.try_admit_n(0)), Some(Reason::Paused));
            assert_eq!((class.rate(), rig.flood(&class, secs(60))), (0.0, 0));
            resume(&class);
            assert_eq!((drain(&class), rig.flood(&class, secs(1))), (0, 10));
        }
    }
}

#[test]
fn a_pause_or_a_close_stops_a_thread_in_the_middle_of_a_lease() {
    let stops: [fn(&Class); 2] = [Class::close, |class| pin_rate(class, 0.0)];
    for stop in stops {
        let class = Rig::adaptive().fixed(1e7, None);
        (0..1000).for_each(|_| class.try_admit().unwrap().ignore());
        stop(&class);
        assert_eq!(drain(&class), 0);
    }
}

#[test]
fn an_override_ends_on_time_with_no_tick() {
    let rig = Rig::adaptive();
    let class = rig.fixed(10.0, 100);
    class.override_rate(0.0, Some(secs(5))).unwrap();
    rig.clock.advance(secs(2));
    assert_eq!(class.try_admit().unwrap_err().retry_after(), secs(3));
    rig.clock.advance(secs(4));
    assert_eq!(drain(&class), 10);

    class.override_rate(2.0, Some(secs(5))).unwrap();
    assert!(class.snapshot().overridden);
    rig.clock.advance(secs(6));
    assert_eq!(drain(&class), 2 * 5 + 10);
    assert!(!class.snapshot().overridden);
}

#[test]
fn a_new_override_replaces_the_old_one_and_its_expiry() {
    let rig = Rig::adaptive();
    let class = rig.fixed(10.0, 1);
    class.override_rate(1.0, Some(secs(1))).unwrap();
    pin_rate(&class, 2.0);
    rig.clock.advance(HOUR);
    assert_eq!(class.rate(), 2.0);
}

#[test]
fn the_law_goes_on_beneath_an_override() {
    let mut rig = Rig::classic();
    let class = rig.builder(Bulk).max_rate(100.0).build().unwrap();
    pin_rate(&class, 500.0);
    rig.slow_tick();
    assert_eq!(class.rate(), 500.0);
    class.clear_override();
    assert_eq!(class.rate(), 40.0);
}

#[test]
fn a_new_priority_brings_its_coefficients_and_keeps_the_rate() {
    let mut rig = Rig::classic();
    let class = rig.class(Bulk);
    rig.slow_tick();
    class.change().priority(Critical).apply().unwrap();
    assert_eq!((class.priority(), class.rate()), (Critical, 40.0));
    rig.slow_tick();
    assert_eq!(class.rate(), 32.0);
}

#[test]
fn a_new_latency_target_judges_the_next_tick() {
    let mut rig = Rig::classic();
    rig.engine.set_latency_target(Some(ms(5))).unwrap();
    assert_eq!(rig.engine.signal().latency_target, Some(ms(5)));
    rig.clear_tick();
    assert_eq!(rig.engine.signal().cause, tidegate::Cause::Latency);
}

#[test]
fn after_every_kind_of_change_the_reported_rate_is_the_enforced_one() {
    type Step = (fn(&mut Rig, &Class), f64);
    let steps: [Step; 11] = [
        (|rig, _| rig.slow_tick(), 40.0),
        (|rig, _| rig.clear_tick(), 45.0),
        (|_, class| class.change().min_rate(Some(70.0)).apply().unwrap(), 70.0),
        (|_, class| class.change().min_rate(None).apply().unwrap(), 70.0),
        (|_, class| class.change().max_rate(Some(20.0)).apply().unwrap(), 20.0),
        (|_, class| class.change().max_rate(None).priority(Critical).apply().unwrap(), 20.0),
        (|_, class| pin_rate(class, 300.0), 300.0),
        (|_, class| pin_rate(class, 0.0), 0.0),
        (|_, class| class.clear_override(), 20.0),
        (|_, class| class.override_rate(3.0, Some(secs(11))).unwrap(), 3.0),
        (|rig, _| rig.pass(secs(1)), 20.0),
    ];
    let mut rig = Rig::classic();
    let class = rig.class(Bulk);
    for (change, rate) in steps {
        change(&mut rig, &class);
        drain(&class);
        assert_eq!((class.rate(), class.snapshot().rate), (rate, rate));
        assert_near(rig.flood(&class, secs(10)) as f64, 10.0 * rate, 1.0);
    }
}

#[test]
fn the_rate_that_the_default_law_reports_is_the_enforced_one() {
    let mut rig = Rig::adaptive();
    let class = rig.class(Bulk);
    rig.warm_up(&class);
    for _ in 0..5 {
        (0..10).flat_map(|_| class.try_admit()).for_each(|permit| permit.overload());
        rig.finish_tick();
    }
    drain(&class);
    assert!(class.rate() < 1000.0, "errors did not cut the rate");
    let step = secs(1).div_f64(class.rate());
    let take_step = |_| {
        rig.clock.advance(step);
        drain(&class)
    };
    assert_near((0..1000).map(take_step).sum::<u64>() as f64, 1000.0, 1.0);
}
