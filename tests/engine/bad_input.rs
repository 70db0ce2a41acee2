//! A senseless setting is an error that names it, and an extreme one is no panic.

use std::fmt::Debug;
use std::time::Duration;

use tidegate::{Engine, EngineBuilder, Error, Law, ManualClock, Priority, Priority::Bulk};

use crate::support::{HOUR, Rig, TARGET, drain, secs};

const SENSELESS: [f64; 6] = [0.0, -0.0, -1.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];

#[track_caller]
fn assert_names<T: Debug>(result: Result<T, Error>, setting: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.setting(), setting);
    let message = error.to_string();
    assert!(message.contains(setting) && message.contains("must"), "{message}");
}

fn build(builder: EngineBuilder) -> Result<(), Error> {
    builder.clock(ManualClock::new()).build_manual().map(drop)
}

fn build_law(law: Law) -> Result<(), Error> {
    build(Engine::builder().law(law).latency_target(TARGET))
}

#[test]
fn a_senseless_class_setting_is_named() {
    for rig in Rig::both_laws() {
        for number in SENSELESS {
            assert_names(rig.builder(Bulk).initial_rate(number).build(), "initial_rate");
            assert_names(rig.builder(Bulk).min_rate(number).build(), "min_rate");
            assert_names(rig.builder(Bulk).max_rate(number).build(), "max_rate");
            assert_names(rig.builder(Bulk).coefficients(number, 0.5).build(), "increase");
            assert_names(rig.builder(Bulk).coefficients(1.0, number).build(), "decrease");
        }
        assert_names(rig.builder(Bulk).coefficients(1.0, 1.0).build(), "decrease");
        assert_names(rig.builder(Bulk).max_rate(f64::MIN_POSITIVE).build(), "max_rate");
        assert_names(rig.builder(Bulk).burst(0).build(), "burst");
        assert_eq!(rig.engine.snapshot().classes, []);
    }
}

#[test]
fn a_floor_above_the_ceiling_names_both() {
    let error = Rig::classic().builder(Bulk).min_rate(9.0).max_rate(5.0).build().unwrap_err();
    assert_eq!(error.to_string(), "min_rate is 9.0, but must be at most max_rate, 5");
}

#[test]
fn a_senseless_change_is_named_and_changes_nothing() {
    let rig = Rig::adaptive();
    let class = rig.fixed(10.0, 3);
    let before = class.snapshot();
    let change = || class.change().priority(Priority::Critical);
    for number in SENSELESS {
        assert_names(change().min_rate(Some(number)).apply(), "min_rate");
        assert_names(change().max_rate(Some(number)).apply(), "max_rate");
        assert_names(change().coefficients(Some((number, 0.5))).apply(), "increase");
        assert_names(change().coefficients(Some((1.0, number))).apply(), "decrease");
    }
    for &number in &SENSELESS[2..] {
        assert_names(class.override_rate(number, None), "rate");
    }
    assert_names(change().burst(Some(0)).apply(), "burst");
    assert_names(change().max_rate(Some(9.0)).apply(), "min_rate");
    assert_names(class.override_rate(1.0, Some(Duration::ZERO)), "expiry");
    assert_eq!(class.snapshot(), before);
    assert_eq!(drain(&class), 3);
}

#[test]
fn a_senseless_law_setting_is_named() {
    for number in SENSELESS.into_iter().chain([100.5]) {
        assert_names(build_law(Law::classic().percentile(number)), "percentile");
        assert_names(build_law(Law::classic().smoothing(number)), "smoothing");
        assert_names(build_law(Law::classic().hysteresis(number)), "hysteresis");
        assert_names(build_law(Law::default().coefficients(Bulk, 1.0, number)), "decrease");
    }
    for number in SENSELESS {
        assert_names(build_law(Law::classic().coefficients(Bulk, number, 0.5)), "increase");
    }
}

#[test]
fn an_option_of_the_classic_law_is_not_ignored_under_the_default_one() {
    assert_names(build_law(Law::default().smoothing(0.5)), "smoothing");
}

#[test]
fn a_senseless_duration_is_named() {
    let rig = Rig::adaptive();
    for duration in [Duration::ZERO, Duration::from_nanos(1), 2 * HOUR, Duration::MAX] {
        assert_names(build(Engine::builder().tick(duration)), "tick");
        assert_names(build(Engine::builder().latency_target(duration)), "latency_target");
        assert_names(rig.engine.set_latency_target(Some(duration)), "latency_target");
    }
}

#[test]
fn the_classic_law_cannot_do_without_a_target() {
    let error = build(Engine::builder().law(Law::classic())).unwrap_err();
    assert!(error.to_string().contains("the classic law needs one"), "{error}");
    assert_eq!(Rig::classic().engine.set_latency_target(None), Err(error));
}

#[test]
fn a_name_is_not_empty_long_or_repeated() {
    let Rig { engine, .. } = &Rig::adaptive();
    let _taken = (engine.class("taken", Bulk).unwrap(), engine.sensor("taken", HOUR).unwrap());
    for name in ["", "taken", &"x".repeat(257)] {
        assert_names(engine.class(name, Priority::Critical), "name");
        assert_names(engine.sensor(name, HOUR), "name");
    }
    for name in ["Taken", "a \"b\"\né", &"x".repeat(256)] {
        assert_eq!(engine.class(name, Bulk).unwrap().name(), name);
    }
}

#[test]
fn a_senseless_reading_is_named() {
    let rig = Rig::adaptive();
    assert_names(rig.engine.sensor("depth", Duration::ZERO), "expiry");
    let sensor = rig.engine.sensor("depth", HOUR).unwrap();
    SENSELESS.into_iter().for_each(|limit| assert_names(sensor.level(1.0, limit), "limit"));
    SENSELESS[2..].iter().for_each(|&value| assert_names(sensor.level(value, 1.0), "value"));
    assert!(rig.class(Bulk).try_admit().is_ok());
}

#[test]
fn an_unknown_priority_lists_the_known_ones() {
    assert_eq!(" Critical ".parse(), Ok(Priority::Critical));
    let error = "urgent".parse::<Priority>().unwrap_err();
    assert_eq!(error.to_string(), "priority is \"urgent\", but must be `critical`, `normal` or `bulk`");
}

/// Fills a limit of `most`, sees one more refused, and sees room again once one is dropped.
fn assert_limit<T: Debug>(most: usize, setting: &str, add: impl Fn(String) -> Result<T, Error>) {
    let mut all: Vec<T> = (0..most).map(|index| add(index.to_string()).unwrap()).collect();
    let error = add("extra".to_owned()).unwrap_err();
    assert_eq!(error.setting(), setting);
    assert!(error.to_string().contains(&most.to_string()), "{error}");
    all.swap_remove(most / 2);
    add("extra".to_owned()).unwrap();
}

#[test]
fn classes_and_sensors_stop_at_their_stated_limits() {
    let rig = Rig::adaptive();
    assert_limit(Engine::MAX_CLASSES, "classes", |name| rig.engine.class(name, Bulk));
    assert_limit(Engine::MAX_SENSORS, "sensors", |name| rig.engine.sensor(name, secs(1)));
}

#[test]
fn extreme_settings_keep_the_rate_in_range() {
    for mut rig in Rig::both_laws() {
        for (rate, burst) in [(1e-6, 1), (1e-6, u32::MAX), (f64::MAX, 1), (f64::MAX, u32::MAX)] {
            let builder = rig.builder(Bulk).initial_rate(rate).min_rate(1e-6).burst(burst);
            let class = builder.coefficients(f64::MAX, f64::MIN_POSITIVE).build().unwrap();
            for (cost, overloads) in [(1, 0), (u32::MAX, 0), (0, 9), (u32::MAX, 9), (1, 0)] {
                drop((class.try_admit_n(cost), class.try_reserve(cost)));
                rig.tick_with_errors(overloads, 1);
                assert!(class.rate() >= 1e-6, "{class:?}");
            }
            class.override_rate(f64::MAX, Some(Duration::MAX)).unwrap();
            assert_eq!(class.rate(), f64::INFINITY);
        }
    }
}
