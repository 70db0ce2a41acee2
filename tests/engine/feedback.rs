//! Every permit's end is counted once, and its latency reaches the signal.

use std::cell::Cell;
use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::Duration;

use tidegate::{Cause, OwnedPermit, Priority::Bulk, Reason};

use crate::support::{Rig, TARGET, assert_near, ms, race, secs};

#[track_caller]
fn assert_latency(measured: Option<Duration>, expected: Duration) {
    assert_near(measured.unwrap().as_secs_f64(), expected.as_secs_f64(), 0.01 * expected.as_secs_f64());
}

#[test]
fn each_kind_of_end_has_its_count_for_borrowed_and_owned_permits() {
    let rig = Rig::adaptive();
    let class = rig.fixed(1.0, 21);
    let admit = || class.try_admit().unwrap();
    (0..1).for_each(|_| (admit().success(), admit().into_owned().success()).0);
    (0..2).for_each(|_| (admit().overload(), admit().into_owned().overload()).0);
    (0..3).for_each(|_| (admit().ignore(), admit().into_owned().ignore()).0);
    (0..4).for_each(|_| drop((admit(), admit().into_owned())));
    let _held = admit();
    assert!(class.try_admit().is_err());
    let counts = class.snapshot();
    assert_eq!([counts.succeeded, counts.overloaded, counts.ignored, counts.cancelled], [2, 4, 6, 8]);
    assert_eq!([counts.admitted, counts.in_flight, rig.engine.signal().in_flight], [21, 1, 1]);
    assert_eq!([counts.rejected.get(Reason::Rate), counts.rejected.total()], [1, 1]);
}

#[test]
fn the_signal_has_the_tick_s_percentiles_and_throughput() {
    let mut rig = Rig::classic();
    rig.tick_with(&(1..=100).map(ms).collect::<Vec<_>>());
    let signal = rig.engine.signal();
    assert_latency(signal.latency_p50, ms(50));
    assert_latency(signal.latency_p90, ms(90));
    assert_latency(signal.latency_p99, ms(99));
    assert_eq!((signal.throughput, signal.ticks, signal.tick), (100.0, 1, secs(1)));
}

#[test]
fn a_dropped_permit_is_slow_only_if_it_outlived_a_healthy_one_and_an_ignored_one_never() {
    type Case = (fn(OwnedPermit), Duration, Cause);
    let cases: [Case; 3] = [
        (drop, TARGET / 2, Cause::Idle),
        (drop, TARGET * 2, Cause::Latency),
        (OwnedPermit::ignore, TARGET * 2, Cause::Idle),
    ];
    for (end, age, cause) in cases {
        let mut rig = Rig::classic();
        let class = rig.class(Bulk);
        let permit = class.try_admit().unwrap().into_owned();
        rig.pass(age);
        end(permit);
        rig.finish_tick();
        assert_eq!(rig.engine.signal().cause, cause);
    }
}

#[test]
fn a_permit_held_through_many_ticks_is_heard_in_the_tick_it_ends() {
    let mut rig = Rig::classic();
    let class = rig.class(Bulk);
    let permit = class.try_admit().unwrap();
    rig.pass(secs(10));
    permit.overload();
    rig.finish_tick();
    assert_eq!(rig.engine.signal().cause, Cause::Errors);
}

#[test]
fn the_sample_of_a_thread_that_parks_or_exits_is_seen() {
    for parks in [true, false] {
        for mut rig in Rig::both_laws() {
            let class = rig.class(Bulk);
            let permit = class.try_admit().unwrap().into_owned();
            rig.clock.advance(ms(7));
            let ((recorded, heard), (release, parked)) = (mpsc::channel(), mpsc::channel::<()>());
            let thread = thread::spawn(move || {
                permit.success();
                recorded.send(()).unwrap();
                parked.recv().unwrap_err();
            });
            heard.recv().unwrap();
            if !parks {
                drop(release);
                thread.join().unwrap();
            }
            rig.controller.tick();
            assert_latency(rig.engine.signal().latency_p50, ms(7));
        }
    }
}

#[test]
fn a_permit_may_end_in_a_panic_or_in_a_thread_local_s_destructor() {
    thread_local!(static KEPT: Cell<Option<OwnedPermit>> = const { Cell::new(None) });
    let mut rig = Rig::adaptive();
    let class = rig.fixed(1e7, None);
    for calls in [0, 1000] {
        let class = class.clone();
        let work = move || {
            // Set first, so that it is destroyed after whatever the engine keeps for the thread.
            KEPT.set(None);
            (0..calls).for_each(|_| class.try_admit().unwrap().success());
            KEPT.set(Some(class.try_admit().unwrap().into_owned()));
            let _permit = class.try_admit().unwrap();
            std::panic::resume_unwind(Box::new(()));
        };
        thread::spawn(work).join().unwrap_err();
    }
    rig.finish_tick();
    let counts = class.snapshot();
    assert_eq!([counts.succeeded, counts.cancelled, counts.in_flight], [1000, 4, 0]);
    assert_eq!(rig.engine.signal().in_flight, 0);
}

#[test]
fn counts_balance_when_leased_permits_end_on_other_threads_during_ticks() {
    let mut rig = Rig::adaptive();
    let class = rig.fixed(1e7, None);
    let (sender, receiver) = mpsc::channel();
    thread::scope(|scope| {
        for sender in vec![sender; 4] {
            let class = &class;
            scope.spawn(move || {
                for _ in 0..5000 {
                    class.try_admit().unwrap().success();
                    sender.send(class.try_admit().unwrap()).unwrap();
                }
            });
        }
        for (index, permit) in receiver.into_iter().enumerate() {
            permit.overload();
            if index % 100 == 0 {
                rig.finish_tick();
            }
        }
    });
    rig.finish_tick();
    let counts = class.snapshot();
    assert_eq!([counts.admitted, counts.succeeded, counts.overloaded], [40_000, 20_000, 20_000]);
    assert_eq!(rig.engine.signal().in_flight, 0);
}

#[test]
fn threads_beyond_the_256_that_get_a_private_share_are_counted_too() {
    let mut rig = Rig::classic();
    let class = rig.fixed(1e7, None);
    let all_alive = Barrier::new(300);
    race(300, || {
        (0..100).for_each(|_| class.try_admit().unwrap().success());
        all_alive.wait();
    });
    rig.finish_tick();
    let signal = rig.engine.signal();
    assert_eq!((signal.throughput, signal.in_flight), (30_000.0, 0));
}

#[test]
fn sampling_sees_a_slow_request_that_comes_in_a_fixed_rhythm() {
    let (fast, slow) = (Duration::from_nanos(100), Duration::from_nanos(300));
    for phase in 0..4 {
        let mut rig = Rig::classic();
        let class = rig.fixed(1e8, None);
        for index in 0..200_000 {
            let permit = class.try_admit().unwrap();
            rig.clock.advance(if index % 4 == phase { slow } else { fast });
            permit.success();
        }
        rig.finish_tick();
        let signal = rig.engine.signal();
        assert_eq!((signal.latency_p50, signal.latency_p90), (Some(fast), Some(slow)));
    }
}

#[test]
fn a_sampled_class_weighs_as_much_as_its_requests() {
    let mut rig = Rig::classic();
    let (busy, quiet) = (rig.fixed(1e8, None), rig.probe());
    (0..100_000).for_each(|_| busy.try_admit().unwrap().success());
    let slow: Vec<_> = (0..2000).map(|_| quiet.try_admit().unwrap()).collect();
    rig.pass(ms(100));
    slow.into_iter().for_each(|permit| permit.success());
    rig.finish_tick();
    let signal = rig.engine.signal();
    assert!(signal.latency_p90 < Some(ms(1)), "{signal:?}");
    assert_latency(signal.latency_p99, ms(100));
}
