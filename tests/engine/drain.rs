//! After a close, the signal's work in flight reaches zero only when nothing is left.

use tidegate::{Outcome, Priority::Critical, Reason};

use crate::support::{Rig, reason};

#[test]
fn a_drain_waits_for_leased_permits_reservations_and_untimed_work() {
    let rig = Rig::adaptive();
    let class = rig.class(Critical);
    (0..20_000).for_each(|_| class.try_admit().unwrap().ignore());
    let leased = [(); 3].map(|()| class.try_admit().unwrap());
    let mut reservation = class.try_reserve(2).unwrap();
    let upload = class.try_admit_owned().unwrap().into_untimed();
    let last = class.try_admit_owned().unwrap();
    let left = || rig.engine.signal().in_flight;
    assert_eq!(left(), 4);

    rig.engine.close();
    assert_eq!((left(), reason(class.try_admit())), (7, Some(Reason::Closed)));
    drop((leased, last));
    assert_eq!(left(), 3);
    let started = reservation.start().unwrap();
    drop(reservation);
    assert_eq!(left(), 2);
    started.finish(Outcome::Success);
    assert_eq!(left(), 1);
    drop(upload);
    assert_eq!(left(), 0);
}
