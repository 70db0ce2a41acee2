//! A pause that a downstream asks for.

use tidegate::{Priority::Normal, Reason};

use crate::support::{Rig, drain, reason, secs};

#[test]
fn a_pause_refuses_until_it_ends_and_shows_in_the_snapshot() {
    let rig = Rig::adaptive();
    let class = rig.class(Normal);
    class.try_admit().unwrap().ignore();
    class.pause_for(secs(30));
    class.pause_for(secs(5));
    rig.clock.advance(secs(10));
    let refused = class.try_admit().unwrap_err();
    assert_eq!((refused.reason(), refused.retry_after()), (Reason::Paused, secs(20)));
    assert_eq!(class.snapshot().paused_for, Some(secs(20)));
    rig.clock.advance(secs(20));
    assert_eq!((reason(class.try_admit()), class.snapshot().paused_for), (None, None));
}

#[test]
fn an_override_wins_over_a_pause_for_as_long_as_it_lasts() {
    for rig in Rig::both_laws() {
        let class = rig.fixed(1.0, 3);
        class.pause_for(secs(60));
        class.override_rate(100.0, Some(secs(10))).unwrap();
        assert_eq!((drain(&class), class.snapshot().paused_for), (3, Some(secs(60))));
        rig.clock.advance(secs(10));
        assert_eq!(reason(class.try_admit()), Some(Reason::Paused));
    }
}
