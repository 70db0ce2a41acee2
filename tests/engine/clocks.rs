//! Clocks that jump, step back, disagree or stand still.

use std::time::Duration;

use tidegate::{Cause, Priority};

use crate::support::{HOUR, Rig, YEAR, drain, ms, race, secs};

#[test]
fn readings_that_alternate_mint_no_tokens() {
    for (rate, burst, threads) in [(10.0, 1, 1), (10.0, 1, 4), (10.0, 100, 1), (1e6, 2000, 1)] {
        for (mut rig, ticking) in [(Rig::adaptive(), false), (Rig::adaptive(), true), (Rig::classic(), true)]
        {
            let class = rig.fixed(rate, burst);
            let mut admitted = 0;
            for index in 0..if threads == 1 { 2000 } else { 50 } {
                admitted +=
                    if threads == 1 { drain(&class) } else { race(threads, || drain(&class)).iter().sum() };
                if ticking {
                    rig.controller.tick();
                }
                if index % 2 == 0 { rig.clock.advance(secs(1)) } else { rig.clock.rewind(secs(1)) }
            }
            assert_eq!(admitted, u64::from(burst + burst.min(rate as u32)), "{rate} a second");
        }
    }
}

#[test]
fn a_step_back_takes_no_token_away_and_adds_none() {
    for (rate, burst) in [(10.0, 10), (0.01, 10), (1e6, 5000)] {
        for step in [Duration::from_nanos(1), ms(1600), 48 * HOUR, 30 * YEAR] {
            for rig in Rig::both_laws() {
                let class = rig.fixed(rate, burst);
                class.try_admit().unwrap().success();
                rig.clock.rewind(step);
                assert_eq!(drain(&class), u64::from(burst) - 1, "{rate} a second, back by {step:?}");
            }
        }
    }
}

#[test]
fn tokens_flow_again_within_three_ticks_of_a_lasting_step_back() {
    for step in [ms(1600), HOUR, YEAR] {
        for mut rig in Rig::both_laws() {
            let class = rig.fixed(100.0, None);
            rig.flood(&class, ms(2500));
            rig.clock.rewind(step);
            (0..3).for_each(|_| rig.finish_tick());
            drain(&class);
            assert_eq!(rig.flood(&class, secs(5)), 500, "back by {step:?}");
        }
    }
}

#[test]
fn a_step_back_is_no_latency_sample() {
    for mut rig in Rig::both_laws() {
        let class = rig.class(Priority::Bulk);
        let permit = class.try_admit().unwrap();
        rig.clock.rewind(secs(5));
        permit.success();
        rig.controller.tick();
        assert_eq!(rig.engine.signal().latency_p50, None);
        assert_ne!(rig.engine.signal().cause, Cause::Latency);
        assert_eq!(class.snapshot().succeeded, 1);
    }
}

#[test]
fn a_permit_that_lives_for_years_is_clamped_and_counts_as_slow() {
    for (age, cancelled) in [(YEAR, false), (YEAR, true), (400 * YEAR, false)] {
        for (mut rig, classic) in [(Rig::classic(), true), (Rig::adaptive(), false)] {
            let class = rig.class(Priority::Bulk);
            rig.warm_up(&class);
            rig.finish_tick();
            let permit = class.try_admit().unwrap();
            rig.clock.advance(age);
            if cancelled {
                drop(permit)
            } else {
                permit.success()
            }
            rig.controller.tick();
            let signal = rig.engine.signal();
            assert!((23 * HOUR..=48 * HOUR).contains(&signal.latency_p50.unwrap()), "{signal:?}");
            assert!(!classic || signal.cause == Cause::Latency);
        }
    }
}

#[test]
fn no_clock_causes_a_panic_or_a_senseless_rate() {
    let steps = [Duration::ZERO, Duration::from_nanos(1), ms(30), HOUR, 100 * YEAR, Duration::MAX];
    let mut random = fastrand::Rng::with_seed(2);
    for mut rig in (0..30).flat_map(|_| Rig::both_laws()) {
        let class = rig.class(Priority::Bulk);
        let sensor = rig.engine.sensor("depth", Duration::MAX).unwrap();
        for _ in 0..60 {
            let permits = [class.try_admit(), class.admit_blocking(3, Some(Duration::ZERO))];
            let step = random.choice(steps).unwrap();
            if random.bool() {
                rig.clock.advance(step)
            } else {
                rig.clock.rewind(step)
            }
            for permit in permits.into_iter().flatten() {
                if random.bool() { permit.success() } else { permit.overload() }
            }
            match random.u8(..10) {
                0 => sensor.flag(random.bool()),
                1 => class.override_rate(5.0, Some(step.max(ms(1)))).unwrap(),
                _ => assert!((ms(1)..=HOUR).contains(&rig.controller.tick())),
            }
            let snapshot = rig.engine.snapshot();
            assert!(snapshot.classes[0].rate >= 0.1, "{snapshot:?}");
            assert!(snapshot.signal.throughput.is_finite() && snapshot.signal.in_flight == 0, "{snapshot:?}");
        }
    }
}

#[test]
fn a_class_that_sleeps_through_a_wrap_of_the_tick_count_is_still_heard() {
    let mut rig = Rig::classic();
    let class = rig.class(Priority::Bulk);
    (0..1 << 16).for_each(|_| rig.finish_tick());
    class.try_admit().unwrap().overload();
    rig.pass(secs(65));
    assert_eq!(class.rate(), 40.0);
}
