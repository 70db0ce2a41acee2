//! The default law bounds the work in flight, without waiting for a tick.

use tidegate::Priority::{Bulk, Critical};
use tidegate::{Class, Priority, Reason};

use crate::support::{Rig, drain, fill, hold_all, ms, race, reason};

/// A class that has taught the law its resource. Its rate refuses nothing.
pub fn warm(priority: Priority) -> (Rig, Class) {
    let mut rig = Rig::adaptive();
    let class = rig.builder(priority).burst(1_000_000).leases(false).build().unwrap();
    rig.warm_up(&class);
    (rig, class)
}

#[test]
fn bulk_is_refused_first_and_critical_last() {
    let (rig, _) = warm(Critical);
    let mut held = Vec::new();
    for priority in Priority::ALL.into_iter().rev() {
        let class = rig.builder(priority).burst(1_000_000).leases(false).build().unwrap();
        let permits = fill(&class);
        // Normal work may have no limit apart from bulk work's.
        assert!(
            priority == Priority::Normal || (1..200).contains(&permits.len()),
            "{priority} has {}",
            permits.len()
        );
        held.extend(permits);
    }
    let class = rig.engine.find_class("critical").unwrap();
    held.extend(hold_all(&class));
    assert_eq!(reason(class.try_admit()), Some(Reason::InFlight));
    assert_eq!(rig.engine.signal().in_flight, held.len() as u64);
}

#[test]
fn each_end_makes_room_for_exactly_one_of_many_racers() {
    let (_rig, class) = warm(Bulk);
    let mut held = hold_all(&class);
    for _ in 0..10 {
        held.pop().unwrap().success();
        let before = held.len();
        held.extend(race(16, || hold_all(&class)).into_iter().flatten());
        assert_eq!(held.len(), before + 1);
    }
}

#[test]
fn a_refusal_by_the_guard_costs_no_token() {
    let (rig, class) = warm(Bulk);
    let slow = rig.engine.class_builder("slow", Bulk).max_rate(1.0).burst(3).build().unwrap();
    let held = hold_all(&class);
    (0..10).for_each(|_| assert_eq!(reason(slow.try_admit()), Some(Reason::InFlight)));
    drop(held);
    assert_eq!(drain(&slow), 3);
}

#[test]
fn a_floor_a_fixed_rate_and_an_override_are_kept_against_the_guard() {
    let (rig, class) = warm(Critical);
    let _held = hold_all(&class);
    let pinned = rig.engine.class("pinned", Bulk).unwrap();
    pinned.override_rate(20.0, None).unwrap();
    for class in [rig.builder(Bulk).min_rate(20.0).build().unwrap(), rig.fixed(20.0, None), pinned] {
        drain(&class);
        let take_step = |_| {
            rig.clock.advance(ms(10));
            drain(&class)
        };
        assert_eq!((0..500).map(take_step).sum::<u64>(), 100, "{class:?}");
    }
}

#[test]
fn leases_keep_a_lone_thread_within_the_guard() {
    let (rig, class) = warm(Critical);
    let limit = hold_all(&class).len();
    let leased = rig.engine.class("leased", Critical).unwrap();
    (0..10_000).for_each(|_| leased.try_admit().unwrap().ignore());
    assert_eq!(hold_all(&leased).len(), limit);
}

#[test]
fn the_classic_law_has_no_guard() {
    let class = Rig::classic().builder(Bulk).burst(50_000).build().unwrap();
    assert_eq!(hold_all(&class).len(), 50_000);
}
