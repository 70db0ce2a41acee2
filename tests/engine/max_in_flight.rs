//! A user's own limit on a class's work in flight.

use tidegate::Priority::{Bulk, Critical};
use tidegate::{Class, Reason};

use crate::support::{Rig, hold_all, race, reason, secs};

fn limited(rig: &Rig, most: u32) -> Class {
    rig.builder(Bulk).max_in_flight(most).burst(1000).initial_rate(1e6).build().unwrap()
}

#[test]
fn it_holds_under_both_laws_and_spares_other_classes() {
    for (rig, most) in Rig::both_laws().into_iter().zip([7, 2]) {
        let (class, other) = (limited(&rig, most), rig.class(Critical));
        let mut held = hold_all(&class);
        assert_eq!((held.len(), reason(class.try_admit())), (most as usize, Some(Reason::InFlight)));
        assert_eq!((class.snapshot().max_in_flight, reason(other.try_admit())), (Some(most), None));
        held.pop();
        assert_eq!(hold_all(&class).len(), 1);
    }
}

#[test]
fn neither_a_floor_nor_a_fixed_rate_nor_an_override_passes_it() {
    for rig in Rig::both_laws() {
        let builder = |name| rig.engine.class_builder(name, Bulk).max_in_flight(2);
        let overridden = builder("overridden").build().unwrap();
        overridden.override_rate(1000.0, None).unwrap();
        let floored = builder("floored").min_rate(1000.0).build().unwrap();
        let fixed = builder("fixed").min_rate(1000.0).max_rate(1000.0).build().unwrap();
        rig.clock.advance(secs(1));
        assert_eq!([overridden, floored, fixed].map(|class| hold_all(&class).len()), [2; 3]);
    }
}

#[test]
fn it_holds_against_racing_threads_and_reservations() {
    for rig in Rig::both_laws() {
        let class = limited(&rig, 5);
        for _ in 0..10 {
            let won = race(16, || (class.try_admit().ok(), class.try_reserve(2).ok()));
            let permits = won.iter().flat_map(|(permit, _)| permit).count() as u64;
            let reserved =
                won.iter().flat_map(|(_, reservation)| reservation).map(|held| u64::from(held.len())).sum();
            assert_eq!((permits + reserved, class.snapshot().reserved), (5, reserved));
        }
    }
}

#[test]
fn a_live_change_counts_the_work_that_is_already_out() {
    let rig = Rig::adaptive();
    let class = rig.class(Critical);
    (0..20_000).for_each(|_| class.try_admit().unwrap().ignore());
    let mut held: Vec<_> = race(5, || class.try_admit_owned().unwrap());
    held.push(class.try_admit_owned().unwrap());
    class.change().max_in_flight(Some(3)).apply().unwrap();
    for room in [0, 0, 0, 1, 2, 3] {
        held.pop().unwrap().ignore();
        assert_eq!(hold_all(&class).len(), room);
    }
    let held = hold_all(&class);
    class.change().max_in_flight(None).apply().unwrap();
    let more = [(); 4].map(|()| class.try_admit().unwrap());
    drop(held);
    class.change().max_in_flight(Some(6)).apply().unwrap();
    assert_eq!(hold_all(&class).len(), 6 - more.len());
}

#[test]
fn zero_is_an_error_that_names_the_setting() {
    let rig = Rig::adaptive();
    let error = rig.builder(Bulk).max_in_flight(0).build().unwrap_err();
    assert_eq!(error.to_string(), "max_in_flight is 0, but must be 1 or more");
    let class = limited(&rig, 1);
    assert_eq!(class.change().max_in_flight(Some(0)).apply().unwrap_err().setting(), "max_in_flight");
    assert_eq!(hold_all(&class).len(), 1);
}

#[test]
fn shadow_mode_counts_what_it_would_refuse() {
    let class = limited(&Rig::adaptive(), 2);
    class.set_shadow(true);
    let mut held: Vec<_> = (0..5).map(|_| class.try_admit().unwrap()).collect();
    assert_eq!(class.snapshot().would_reject, 3);
    class.set_shadow(false);
    held.truncate(1);
    assert_eq!(hold_all(&class).len(), 1);
}
