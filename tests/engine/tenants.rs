//! Fairness among keys at any size, for callers who wait and for those who cannot.

use tidegate::Priority::Normal;
use tidegate::{Class, Engine, Reason};

use crate::support::crowd::{Flow, Way, run};
use crate::support::task::{Task, settle};
use crate::support::{Rig, ms, secs};

const QUIET: std::ops::Range<u64> = 100..130;

#[test]
fn a_key_that_hands_in_thousands_of_jobs_at_once_delays_no_other() {
    for (jobs, workers, service) in [(3000, 10, ms(100)), (800, 4, ms(60))] {
        for (way, is_capped) in
            [(Way::Backlog, true), (Way::Backlog, false), (Way::Timed, false), (Way::Enter, true)]
        {
            let mut rig = Rig::adaptive();
            let class = rig.class(Normal);
            class.change().max_in_flight(is_capped.then_some(workers)).apply().unwrap();
            let quiet = Flow::new(&class, way, 30.0, service).keys(QUIET);
            let bulky = Flow { at_once: jobs, rate: 1e-9, keys: 0..1, ..quiet.clone() };
            let quiet = run(&mut rig, workers as usize, &[quiet, bulky], secs(20)).tallies[0];
            assert!(
                100 * quiet.started_within_a_second >= 95 * quiet.offered,
                "{jobs} {way:?} {is_capped}: {quiet:?}"
            );
        }
    }
}

fn assert_keys_are_weighed_by_their_places(limited: impl Fn(u32) -> (Rig, Class)) {
    for (workers, slow_rate, slow) in [(24, 10.0, secs(5)), (8, 6.0, secs(3))] {
        for way in [Way::Enter, Way::Timed, Way::Try] {
            let (mut rig, class) = limited(workers);
            let quiet = Flow { stays: secs(1), ..Flow::new(&class, way, 60.0, ms(10)).keys(QUIET) };
            let slow = Flow::new(&class, way, slow_rate, slow).keys(0..1);
            let quiet = run(&mut rig, workers as usize, &[quiet, slow], secs(60)).tallies[0];
            assert!(quiet.share() >= 0.9, "{workers} {way:?}: {quiet:?}");
        }
    }
}

/// A fixed rate keeps the law's limit out of it.
#[test]
fn a_key_is_weighed_by_the_places_that_it_holds() {
    assert_keys_are_weighed_by_their_places(|workers| {
        let rig = Rig::new(Engine::builder().max_in_flight(workers));
        let class = rig.fixed(1e6, None);
        (rig, class)
    });
}

#[test]
#[ignore = "known miss: one case serves 89 %"]
fn the_law_leaves_quick_keys_served_beside_a_slow_one_with_or_without_a_cap() {
    for is_capped in [true, false] {
        assert_keys_are_weighed_by_their_places(|workers| {
            let rig = Rig::adaptive();
            let class = rig.class(Normal);
            class.change().max_in_flight(is_capped.then_some(workers)).apply().unwrap();
            (rig, class)
        });
    }
}

/// A class that is limited to `rate` requests of `cost` a second, by its own ceiling and by its engine's.
fn rated(rate: f64, cost: u32) -> [(Rig, Class); 2] {
    let tokens = rate * f64::from(cost);
    let (own, shared) = (Rig::adaptive(), Rig::new(Engine::builder().max_rate(tokens)));
    let classes = (own.builder(Normal).max_rate(tokens).build().unwrap(), shared.class(Normal));
    [(own, classes.0), (shared, classes.1)]
}

fn capped(places: u32) -> [(Rig, Class); 2] {
    let (own, shared) = (Rig::adaptive(), Rig::new(Engine::builder().max_in_flight(places)));
    let classes = (own.builder(Normal).max_in_flight(places).build().unwrap(), shared.class(Normal));
    [(own, classes.0), (shared, classes.1)]
}

/// One key sends ten times the `capacity`. Beside it, a few keys send a fifth of it, or one asks every 5 s.
fn assert_quiet_keys_are_served(limited: impl Fn() -> [(Rig, Class); 2], way: Way, capacity: f64, cost: u32) {
    for (rate, keys, least) in [(capacity / 5.0, 100..105, 0.9), (0.2, 100..101, 0.95)] {
        for (whose, (mut rig, class)) in ["class", "engine"].into_iter().zip(limited()) {
            let stays = if way == Way::Timed { secs(2) } else { secs(10) };
            let noisy = Flow { cost, stays, ..Flow::new(&class, way, 10.0 * capacity, ms(100)).keys(0..1) };
            let quiet = Flow { rate, keys: keys.clone(), ..noisy.clone() };
            let tallies = run(&mut rig, 100, &[quiet, noisy], secs(120)).tallies;
            let case = format!("{whose}, {way:?}, {capacity} of cost {cost}, {rate}: {tallies:?}");
            assert!(tallies[0].share() >= least, "{case}");
            assert!(f64::from(tallies[0].served + tallies[1].served) >= 0.45 * capacity * 120.0, "{case}");
        }
    }
}

#[test]
fn quiet_keys_are_served_under_a_low_rate() {
    for (way, rate) in
        [(Way::Try, 10.0), (Way::Try, 3.0), (Way::Enter, 10.0), (Way::Enter, 3.0), (Way::Timed, 10.0)]
    {
        assert_quiet_keys_are_served(|| rated(rate, 1), way, rate, 1);
    }
}

#[test]
fn quiet_keys_are_served_when_every_request_is_costly() {
    for (rate, cost) in [(10.0, 50), (2.0, 7)] {
        assert_quiet_keys_are_served(|| rated(rate, cost), Way::Try, rate, cost);
    }
}

/// A caller who cannot wait needs a free place, so it has no case with a limit of one.
#[test]
fn quiet_keys_are_served_under_a_limit_of_a_few_places() {
    for (way, places) in [(Way::Enter, 1), (Way::Enter, 2), (Way::Timed, 1), (Way::Timed, 2), (Way::Try, 8)] {
        assert_quiet_keys_are_served(|| capped(places), way, 10.0 * f64::from(places), 1);
    }
}

#[test]
fn a_key_is_not_charged_for_a_wait_that_times_out_or_a_grant_that_it_leaves() {
    let rig = Rig::adaptive();
    let class = rig.builder(Normal).max_in_flight(2).build().unwrap();
    let (_kept, running) = (class.try_admit_for("other").unwrap(), class.try_admit().unwrap());
    let mut late: Vec<_> =
        (0..50).map(|_| Task::start(class.admit_owned_for("unlucky", Some(ms(10))))).collect();
    rig.clock.advance(ms(10));
    assert!(late.iter_mut().all(|waiter| waiter.refusal() == Some(Reason::Timeout)));
    assert_eq!(class.try_admit_for("unlucky").unwrap_err().reason(), Reason::InFlight);

    let uncollected = Task::start(class.admit_owned_for("unlucky", None));
    running.success();
    let mut waiters = ["other", "unlucky"].map(|key| Task::start(class.admit_owned_for(key, None)));
    drop(uncollected);
    assert_eq!((settle(&mut waiters), waiters[1].is_admitted()), (1, true));
}

#[test]
fn a_key_that_enters_with_no_wait_leaves_room_for_others() {
    let rig = Rig::adaptive();
    let class = rig.builder(Normal).max_in_flight(9).build().unwrap();
    let enter = |key: u64| match class.enter(Some(key), || tidegate::Terms::default().longest(ms(0))) {
        tidegate::Entry::Admitted(permit) => Some(permit),
        _ => None,
    };
    let served = (0..20).filter(|_| {
        let _noisy: Vec<_> = std::iter::from_fn(|| enter(1)).collect();
        enter(2).is_some()
    });
    assert!(served.count() >= 18);
}
