//! The classic law is the table, literally.

use tidegate::Priority::{Bulk, Critical, Normal};
use tidegate::{Cause, Class, Engine, Law, Priority};

use crate::support::{Rig, TARGET, assert_near, drain, ms, secs};

fn ask(classes: &[Class]) {
    classes.iter().flat_map(Class::try_admit).for_each(|permit| permit.ignore());
}

#[track_caller]
fn assert_rates(classes: &[Class], expected: &[f64]) {
    assert_eq!(classes.len(), expected.len());
    classes.iter().zip(expected).for_each(|(class, &rate)| assert_near(class.rate(), rate, 1e-6));
}

fn judgement(rig: &Rig) -> Cause {
    rig.engine.signal().cause
}

fn with_three_classes(rig: Rig) -> (Rig, [Class; 3]) {
    let classes = Priority::ALL.map(|priority| rig.class(priority));
    (rig, classes)
}

#[test]
fn a_congested_tick_multiplies_every_rate_even_of_a_class_long_idle() {
    let (mut rig, classes) = with_three_classes(Rig::classic());
    rig.pass(secs(100));
    rig.slow_tick();
    assert_rates(&classes, &[80.0, 60.0, 40.0]);
    ask(&classes);
    assert_rates(&classes, &[80.0, 60.0, 40.0]);
}

#[test]
fn a_clear_tick_adds_the_sum_once_to_a_class_that_is_asked() {
    let (mut rig, classes) = with_three_classes(Rig::classic());
    (0..10).for_each(|_| rig.clear_tick());
    assert_rates(&classes, &[100.0; 3]);
    for _ in 0..3 {
        ask(&classes);
        assert_rates(&classes, &[115.0, 110.0, 105.0]);
    }
}

#[test]
fn a_tick_with_no_outcome_changes_nothing() {
    for (before, rates) in
        [(Rig::clear_tick as fn(&mut Rig), [100.0; 3]), (Rig::slow_tick, [80.0, 60.0, 40.0])]
    {
        let (mut rig, classes) = with_three_classes(Rig::classic());
        before(&mut rig);
        for _ in 0..3 {
            rig.finish_tick();
            ask(&classes);
            assert_eq!(judgement(&rig), Cause::Idle);
            assert_rates(&classes, &rates);
        }
    }
}

#[test]
fn alternating_ticks_settle_at_the_fixed_points_from_any_start() {
    for start in [0.1, 100.0, 1e6] {
        let mut rig = Rig::classic();
        let classes =
            Priority::ALL.map(|priority| rig.builder(priority).initial_rate(start).build().unwrap());
        for _ in 0..150 {
            rig.slow_tick();
            rig.clear_tick();
            ask(&classes);
        }
        assert_rates(&classes, &[75.0, 25.0, 25.0 / 3.0]);
    }
}

#[test]
fn a_thousand_ticks_end_exactly_on_the_floor_or_the_ceiling() {
    let mut rig = Rig::classic();
    let classes = [rig.builder(Critical).min_rate(3.3).max_rate(333.3).build().unwrap(), rig.class(Bulk)];
    (0..1000).for_each(|_| rig.slow_tick());
    assert_eq!([classes[0].rate(), classes[1].rate()], [3.3, 0.1]);
    for _ in 0..1000 {
        rig.clear_tick();
        ask(&classes);
    }
    assert_eq!(classes[0].rate(), 333.3);
    rig.slow_tick();
    assert_rates(&classes, &[333.3 * 0.8, 5000.1 * 0.4]);
}

/// Each priority's mean rate against a resource that is slow above 1,000 requests a second.
fn mean_rates(law: Law, ticks_a_second: u32) -> [f64; 3] {
    let builder = Engine::builder().law(law).latency_target(TARGET).tick(secs(1) / ticks_a_second);
    let (mut rig, classes) = with_three_classes(Rig::new(builder));
    let (mut means, ticks) = ([0.0; 3], 1000 * ticks_a_second);
    for _ in 0..ticks {
        ask(&classes);
        means.iter_mut().zip(&classes).for_each(|(mean, class)| *mean += class.rate() / f64::from(ticks));
        if classes.iter().map(Class::rate).sum::<f64>() > 1000.0 { rig.slow_tick() } else { rig.clear_tick() }
    }
    means
}

#[test]
fn half_the_sums_at_twice_the_tick_rate_behave_the_same() {
    let halved = Law::classic()
        .coefficients(Critical, 7.5, 0.8)
        .coefficients(Normal, 5.0, 0.6)
        .coefficients(Bulk, 2.5, 0.4);
    let (plain, quick) = (mean_rates(Law::classic(), 1), mean_rates(halved, 2));
    assert!(plain[0] > 2.0 * plain[1] && plain[1] > 2.0 * plain[2], "{plain:?}");
    plain.into_iter().zip(quick).for_each(|(plain, quick)| assert_near(quick, plain, 0.02 * plain));
}

#[test]
fn the_median_must_be_over_the_target_and_not_just_on_it() {
    let mut rig = Rig::classic();
    rig.tick_with(&[TARGET, TARGET, ms(900)]);
    assert_eq!(judgement(&rig), Cause::Clear);
    rig.tick_with(&[ms(1), ms(51), ms(51)]);
    assert_eq!(judgement(&rig), Cause::Latency);
}

#[test]
fn another_percentile_can_be_held_against_the_target() {
    let mut rig = Rig::with_law(Law::classic().percentile(90.0));
    for (slow, cause) in [(1, Cause::Clear), (3, Cause::Latency)] {
        rig.tick_with(&[vec![ms(10); 20 - slow], vec![ms(100); slow]].concat());
        assert_eq!(judgement(&rig), cause);
    }
}

#[test]
fn overloads_must_be_over_a_tenth_of_the_outcomes() {
    let mut rig = Rig::classic();
    for outcomes in [10, 30, 70, 1000] {
        rig.tick_with_errors(outcomes / 10, outcomes - outcomes / 10);
        assert_eq!(judgement(&rig), Cause::Clear);
        rig.tick_with_errors(outcomes / 10 + 1, outcomes - outcomes / 10);
        assert_eq!(judgement(&rig), Cause::Errors);
    }
}

/// Which of the ticks with these latencies, in milliseconds, are cuts.
fn cuts<const N: usize>(law: Law, latencies: [u64; N]) -> [bool; N] {
    let mut rig = Rig::with_law(law);
    latencies.map(|latency| {
        rig.tick_with(&[ms(latency)]);
        judgement(&rig) == Cause::Latency
    })
}

#[test]
fn smoothing_rides_out_one_slow_tick_but_not_two() {
    assert_eq!(cuts(Law::classic(), [10, 100, 100]), [false, true, true]);
    assert_eq!(cuts(Law::classic().smoothing(0.3), [10, 100, 100]), [false, false, true]);
}

#[test]
fn hysteresis_keeps_cutting_until_latency_is_well_down() {
    assert_eq!(cuts(Law::classic(), [40, 60, 40, 20, 40]), [false, true, false, false, false]);
    assert_eq!(cuts(Law::classic().hysteresis(0.5), [40, 60, 40, 20, 40]), [false, true, true, false, false]);
}

#[test]
fn a_class_s_coefficients_win_over_its_priority_s() {
    let mut rig = Rig::with_law(Law::classic().coefficients(Bulk, 2.0, 0.5));
    let own = rig.engine.class_builder("own", Bulk).coefficients(7.0, 0.9).build().unwrap();
    let classes = [rig.class(Bulk), own];
    rig.slow_tick();
    rig.clear_tick();
    ask(&classes);
    assert_rates(&classes, &[52.0, 97.0]);
}

#[test]
fn the_bucket_follows_the_rate_that_the_law_sets() {
    let mut rig = Rig::classic();
    let class = rig.builder(Bulk).burst(10).build().unwrap();
    class.try_admit_n(10).unwrap().overload();
    rig.clock.advance(ms(30));
    rig.controller.tick();
    assert_eq!(drain(&class), 3, "a cut keeps the tokens that had accrued");
    assert_eq!(rig.flood(&class, secs(10)), 400);
}

#[test]
fn a_success_that_was_not_measured_is_no_sign_of_health() {
    let mut rig = Rig::classic();
    let class = rig.class(Bulk);
    let permit = class.try_admit().unwrap();
    rig.clock.rewind(ms(1));
    permit.success();
    rig.finish_tick();
    assert_eq!(judgement(&rig), Cause::Idle);
}
