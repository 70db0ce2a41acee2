//! Requests that cost more or less than one token.

use tidegate::{Priority, Reason};

use crate::support::{HOUR, Rig, drain, ms, reason, secs};

#[test]
fn a_cost_takes_all_its_tokens_or_none() {
    let class = Rig::adaptive().fixed(3.0, 10);
    class.try_admit_n(7).unwrap().success();
    assert_eq!(reason(class.try_admit_n(4)), Some(Reason::Rate));
    assert_eq!(drain(&class), 3);
    assert_eq!(class.snapshot().admitted, 4);
}

#[test]
fn a_cost_of_zero_takes_no_token_but_is_in_flight() {
    let rig = Rig::adaptive();
    let class = rig.drained(1.0, 1);
    let _permit = class.try_admit_n(0).unwrap();
    assert_eq!((class.snapshot().in_flight, rig.engine.signal().in_flight), (1, 1));
}

#[test]
fn a_cost_that_never_fits_has_its_own_reason_and_no_wait() {
    for rig in Rig::both_laws() {
        let class = rig.fixed(10.0, 3);
        for cost in [4, u32::MAX] {
            assert_eq!(reason(class.try_admit_n(cost)), Some(Reason::CostTooLarge));
            assert_eq!(reason(class.admit_blocking(cost, None)), Some(Reason::CostTooLarge));
        }
        assert_eq!(class.snapshot().rejected.get(Reason::CostTooLarge), 4);
        assert_eq!(reason(class.try_admit_n(3)), None);
    }
}

#[test]
fn a_cost_over_a_learned_burst_is_admitted_once_the_rate_has_paid_for_it() {
    for (rate, cost) in [(100.0, 500), (2.0, 500), (1e4, 50_000)] {
        for mut rig in Rig::both_laws() {
            let class = rig.builder(Priority::Normal).max_rate(rate).initial_rate(rate).build().unwrap();
            drain(&class);
            for _ in 0..2 {
                let wait = class.try_admit_n(cost).unwrap_err().retry_after();
                assert_eq!(wait, secs(1).mul_f64(f64::from(cost) / rate));
                rig.pass(wait - ms(1));
                assert_eq!(reason(class.try_admit_n(cost)), Some(Reason::Rate));
                rig.pass(ms(1));
                class.try_admit_n(cost).unwrap().ignore();
            }
        }
    }
}

#[test]
fn cheap_requests_delay_a_costly_one_only_by_what_they_cost() {
    let mut rig = Rig::adaptive();
    let class = rig.drained(100.0, None);
    let admitted = |_: &u32| {
        let admitted = class.try_admit_n(500).is_ok();
        rig.pass(ms(20));
        class.try_admit().unwrap().ignore();
        admitted
    };
    assert_eq!((0..1000).find(admitted), Some(500));
}

#[test]
fn the_burst_is_back_to_its_size_once_the_costly_request_is_in() {
    let rig = Rig::adaptive();
    let class = rig.drained(100.0, None);
    rig.clock.advance(class.try_admit_n(500).unwrap_err().retry_after());
    class.try_admit_n(500).unwrap().ignore();
    rig.clock.advance(HOUR);
    assert_eq!(drain(&class), 7);
}

#[test]
fn the_burst_is_back_to_its_size_a_minute_after_a_costly_request_gave_up() {
    for cost in [500, u32::MAX] {
        for mut rig in Rig::both_laws() {
            let class = rig.drained(10.0, None);
            assert_eq!(reason(class.try_admit_n(cost)), Some(Reason::Rate));
            rig.pass(secs(62));
            assert_eq!((drain(&class), class.snapshot().burst), (2, 2));
        }
    }
}

#[test]
fn a_refused_costly_request_leaves_cheaper_ones_their_usual_burst() {
    for (rate, usual, refused) in [(10.0, 2, 100_000), (1000.0, 52, u32::MAX), (1.0, 2, 5000)] {
        for rig in Rig::both_laws() {
            let class = rig.fixed(rate, None);
            rig.clock.advance(HOUR);
            assert_eq!(reason(class.try_admit_n(refused)), Some(Reason::Rate));
            assert_eq!(drain(&class), usual);
            rig.clock.advance(secs(50));
            assert_eq!(u64::from(class.try_reserve(u32::MAX).unwrap().len()), usual);
            // Nor may requests of a middling cost spend the savings in one go.
            rig.clock.advance(secs(59) + HOUR);
            assert_eq!((0..100).filter(|_| class.try_admit_n(100).is_ok()).count(), 1);
        }
    }
}
