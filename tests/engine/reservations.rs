//! Permits taken ahead of the work.

use tidegate::{Cause, Priority::Bulk, Reason};

use crate::guard::warm;
use crate::support::{Rig, drain, hold_all, ms, reason, secs};

#[test]
fn a_reservation_takes_what_there_is_up_to_what_is_asked() {
    let rig = Rig::adaptive();
    let class = rig.fixed(3.0, 10);
    let reservations = [4, 0, u32::MAX].map(|most| class.try_reserve(most).unwrap());
    assert_eq!(reservations.each_ref().map(|reservation| reservation.len()), [4, 0, 6]);
    assert_eq!(reason(class.try_reserve(5)), Some(Reason::Rate));
    assert_eq!(class.snapshot().rejected.total(), 1);
    rig.clock.advance(secs(1));
    assert_eq!(class.try_reserve(5).unwrap().len(), 3);
}

#[test]
fn a_reservation_starts_as_many_permits_as_it_holds() {
    let class = Rig::adaptive().fixed(1.0, 10);
    let mut reservation = class.try_reserve(3).unwrap();
    assert_eq!(std::iter::from_fn(|| reservation.start()).take(10).count(), 3);
    assert!(reservation.is_empty());
}

#[test]
fn unused_permits_go_back_but_never_past_the_burst() {
    let rig = Rig::adaptive();
    let class = rig.fixed(3.0, 10);
    let mut reservation = class.try_reserve(10).unwrap();
    (0..4).for_each(|_| reservation.start().unwrap().success());
    drop(reservation);
    let reservation = class.try_reserve(10).unwrap();
    assert_eq!(reservation.len(), 6);
    rig.clock.advance(secs(3));
    drop(reservation);
    assert_eq!(drain(&class), 10);
    assert_eq!(class.snapshot().cancelled, 0);
}

#[test]
fn a_permit_is_in_flight_and_timed_only_from_its_start() {
    let mut rig = Rig::classic();
    let class = rig.class(Bulk);
    let mut reservation = class.try_reserve(5).unwrap();
    rig.pass(secs(10));
    assert_eq!((class.snapshot().admitted, rig.engine.signal().in_flight), (0, 0));
    let permit = reservation.start().unwrap();
    assert_eq!((class.snapshot().admitted, rig.engine.signal().in_flight), (1, 1));
    rig.pass(ms(10));
    permit.success();
    rig.finish_tick();
    assert_eq!(rig.engine.signal().cause, Cause::Clear);
}

#[test]
fn a_reservation_fits_the_room_under_the_guard() {
    let (_rig, class) = warm(Bulk);
    let mut held = hold_all(&class);
    assert_eq!(reason(class.try_reserve(100)), Some(Reason::InFlight));
    held.truncate(held.len() - 2);
    assert_eq!(class.try_reserve(100).unwrap().len(), 2);
}

#[test]
fn work_in_hand_can_start_after_a_close() {
    let class = Rig::adaptive().fixed(1.0, 1);
    let mut reservation = class.try_reserve(1).unwrap();
    class.close();
    assert!(reservation.start().is_some());
}
