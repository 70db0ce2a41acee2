//! Outside readings feed the signal.

use tidegate::Priority::Bulk;
use tidegate::{Cause, Priority, Reason};

use crate::support::{HOUR, Rig, drain, ms, reason, secs};

fn judgement(rig: &Rig) -> Cause {
    rig.engine.signal().cause
}

fn sensor(name: &str) -> Cause {
    Cause::Sensor(name.to_owned())
}

#[test]
fn a_level_over_its_limit_cuts_and_the_snapshot_names_it() {
    for mut rig in Rig::both_laws() {
        let class = rig.class(Bulk);
        let [depth, memory] = ["depth", "memory"].map(|name| rig.engine.sensor(name, HOUR).unwrap());
        depth.level(500.0, 500.0).unwrap();
        rig.warm_up(&class);
        assert_eq!(judgement(&rig), Cause::Clear);
        let before = class.rate();
        memory.level(501.0, 500.0).unwrap();
        drop(class.try_admit());
        rig.finish_tick();
        assert_eq!(judgement(&rig), sensor("memory"));
        assert!(class.rate() < before);
    }
}

#[test]
fn the_default_law_shuts_priorities_out_at_once_by_how_far_the_level_is_over() {
    let rig = Rig::adaptive();
    let classes = Priority::ALL.map(|priority| rig.class(priority));
    let depth = rig.engine.sensor("depth", HOUR).unwrap();
    for (level, open) in [(100.0, 3), (101.0, 2), (200.0, 2), (201.0, 1), (401.0, 0), (150.0, 2), (0.0, 3)] {
        depth.level(level, 100.0).unwrap();
        let expected = [0, 1, 2].map(|index| (index >= open).then_some(Reason::Sensor));
        assert_eq!(classes.each_ref().map(|class| reason(class.try_admit())), expected, "at {level}");
    }
}

#[test]
fn a_raised_flag_leaves_only_the_floors_that_were_set() {
    let mut rig = Rig::adaptive();
    let (critical, floored) =
        (rig.class(Priority::Critical), rig.builder(Bulk).min_rate(5.0).build().unwrap());
    rig.engine.sensor("blocked", HOUR).unwrap().flag(true);
    assert_eq!(rig.flood(&critical, secs(10)), 0);
    rig.flood(&floored, secs(10));
    assert!((49..=51).contains(&rig.flood(&floored, secs(10))));
}

#[test]
fn a_dead_reporter_cannot_hold_the_gate_shut() {
    for mut rig in Rig::both_laws() {
        let class = rig.class(Bulk);
        rig.engine.sensor("blocked", ms(2500)).unwrap().flag(true);
        rig.flood(&class, secs(2));
        assert_eq!(judgement(&rig), sensor("blocked"));
        rig.flood(&class, secs(1));
        assert_ne!(judgement(&rig), sensor("blocked"));
        (0..4).for_each(|_| rig.warm_up(&class));
        assert!(class.rate() > 50.0 && rig.engine.signal().throughput > 50.0, "{class:?}");
    }
}

#[test]
fn the_gravest_of_several_sensors_is_the_cause() {
    let mut rig = Rig::adaptive();
    for (name, level) in [("a", 1.5), ("b", 9.0), ("c", 3.0), ("d", 0.5)] {
        rig.engine.sensor(name, HOUR).unwrap().level(level, 1.0).unwrap();
    }
    rig.finish_tick();
    assert_eq!(judgement(&rig), sensor("b"));
}

#[test]
fn a_level_that_is_already_falling_holds_rates() {
    let mut rig = Rig::classic();
    let depth = rig.engine.sensor("depth", HOUR).unwrap();
    let class = rig.class(Bulk);
    for (level, rate) in [(3.0, 40.0), (3.0, 16.0), (2.0, 16.0), (0.5, 21.0)] {
        depth.level(level, 1.0).unwrap();
        rig.clear_tick();
        drain(&class);
        assert_eq!(class.rate(), rate, "at {level}");
    }
}

#[test]
fn a_slow_reporter_causes_one_step_for_each_reading() {
    let mut rig = Rig::classic();
    let class = rig.class(Bulk);
    let depth = rig.engine.sensor("depth", secs(30)).unwrap();
    depth.level(0.0, 1.0).unwrap();
    rig.pass(secs(5));
    for (level, rate) in [(2.0, 40.0), (2.0, 16.0), (0.5, 21.0), (0.5, 26.0)] {
        depth.level(level, 1.0).unwrap();
        for _ in 0..5 {
            rig.clear_tick();
            drain(&class);
        }
        assert_eq!(class.rate(), rate);
    }
}

#[test]
fn a_new_reporter_takes_over_the_reading_of_a_dropped_one() {
    let rig = Rig::adaptive();
    let class = rig.class(Bulk);
    rig.engine.sensor("blocked", HOUR).unwrap().flag(true);
    let successor = rig.engine.sensor("blocked", HOUR).unwrap();
    assert_eq!(reason(class.try_admit()), Some(Reason::Sensor));
    successor.flag(false);
    assert_eq!(reason(class.try_admit()), None);
}
