//! Waiters that a concurrency limit holds. No test here ticks or moves the clock to serve them.

use futures_util::{StreamExt, stream};
use tidegate::Priority::{Bulk, Critical, Normal};
use tidegate::{Class, OwnedPermit, Reason};

use crate::guard::warm;
use crate::support::task::{Task, line_up, settle};
use crate::support::{Rig, fill, ms, reason, secs};

/// A class with room for ten under the shared limit, and one with room for ten under its own.
fn with_room_for_ten() -> [(Class, Vec<OwnedPermit>); 2] {
    let (_, shared) = warm(Critical);
    let mut held = fill(&shared);
    held.truncate(held.len() - 10);
    let own = Rig::classic().builder(Bulk).max_in_flight(10).burst(1_000_000).build().unwrap();
    [(shared, held), (own, Vec::new())]
}

#[test]
fn each_ending_permit_wakes_one_waiter_and_nobody_polls() {
    for (class, _held) in with_room_for_ten() {
        let mut running = fill(&class);
        let mut waiters = line_up(&class, 5);
        for served in 1..=5 {
            running.pop().unwrap().success();
            assert_eq!(settle(&mut waiters), served);
            assert!(waiters[served - 1].is_admitted());
        }
        assert!(waiters.iter().all(|waiter| waiter.polls <= 3));
    }
}

#[test]
fn room_goes_to_the_most_important_waiter_and_to_equals_by_turns() {
    let (rig, filler) = warm(Critical);
    let names = [("bulk", Bulk), ("normal", Normal), ("first", Critical), ("second", Critical)];
    let classes = names.map(|(name, priority)| rig.engine.class(name, priority).unwrap());
    let mut held = fill(&filler);
    let mut waiters: Vec<_> = classes.iter().flat_map(|class| line_up(class, 2)).collect();
    let mut order = Vec::new();
    while let Some(permit) = held.pop() {
        permit.success();
        settle(&mut waiters);
        // Each stays in flight until another permit ends.
        while let Some(served) = waiters.iter().position(|waiter| waiter.output.is_some()) {
            let permit = waiters.remove(served).output.unwrap().unwrap().into_owned();
            order.push(permit.class().name().to_owned());
            held.insert(0, permit);
        }
    }
    assert_eq!(order, ["first", "second", "first", "second", "normal", "normal", "bulk", "bulk"]);
}

#[test]
fn a_thousand_reservations_share_the_room_for_ten() {
    for (class, _held) in with_room_for_ten() {
        let mut tasks: Vec<_> = (0..1000).map(|_| Task::start(class.reserve(10, None))).collect();
        assert_eq!(settle(&mut tasks), 1);
        let mut first = tasks.remove(0).output.unwrap().unwrap();
        let _running = [first.start(), first.start(), first.start()];
        assert_eq!(first.len(), 7);
        drop(first);
        assert_eq!(settle(&mut tasks), 1);
        assert_eq!(tasks.remove(0).output.unwrap().unwrap().len(), 7);
    }
}

#[test]
fn a_thousand_paced_streams_share_the_room_for_ten() {
    for (class, _held) in with_room_for_ten() {
        let first_item = |_| Task::start(class.pace(stream::repeat(())).into_future());
        assert_eq!(settle(&mut (0..1000).map(first_item).collect::<Vec<_>>()), 10);
    }
}

#[test]
fn idle_streams_keep_no_room_and_wait_for_it_when_their_item_comes() {
    for (class, _held) in with_room_for_ten() {
        let (senders, mut streams): (Vec<_>, Vec<_>) = (0..100)
            .map(|_| tokio::sync::oneshot::channel())
            .map(|(sender, receiver)| (sender, Task::start(class.pace(stream::once(receiver)).into_future())))
            .unzip();
        assert_eq!(fill(&class).len(), 10);
        senders.into_iter().for_each(|sender| sender.send(()).unwrap());
        assert_eq!(settle(&mut streams), 10);
    }
}

#[test]
fn a_refusal_behind_waiters_has_their_wait_and_their_reason() {
    for (rate, cost) in [(10.0, 1000), (200.0, 50_000)] {
        let rig = Rig::adaptive();
        let class = rig.drained(rate, None);
        let _costly = Task::start(class.admit_n(cost, None));
        rig.clock.advance(secs(20));
        let refused = class.try_admit().unwrap_err();
        let expected = secs(1).mul_f64(f64::from(cost + 1) / rate) - secs(20);
        assert_eq!(refused.reason(), Reason::Rate);
        assert!(refused.retry_after().abs_diff(expected) < ms(1), "{refused}");
    }
    for (class, _held) in with_room_for_ten() {
        let (_running, _waiter) = (fill(&class), line_up(&class, 1));
        assert_eq!(reason(class.try_admit()), Some(Reason::InFlight));
    }
    let rig = Rig::adaptive();
    let class = rig.class(Bulk);
    rig.engine.sensor("blocked", secs(1)).unwrap().flag(true);
    let _waiter = line_up(&class, 1);
    assert_eq!(reason(class.try_admit()), Some(Reason::Sensor));
}

#[test]
fn a_heavy_key_waits_in_its_own_lane_and_light_ones_do_not_wait_behind_it() {
    let rig = Rig::adaptive();
    let class = rig.drained(10.0, 1);
    let keys = ["noisy"; 50].into_iter().chain(["a", "b"]);
    let mut waiters: Vec<_> = keys.map(|key| Task::start(class.admit_owned_for(key, None))).collect();
    for served in 1..=3 {
        rig.clock.advance(ms(100));
        assert_eq!(settle(&mut waiters), served);
    }
    assert!([0, 50, 51].into_iter().all(|at| waiters[at].is_admitted()));
}
