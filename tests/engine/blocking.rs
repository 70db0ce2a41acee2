//! Waiting on a plain thread, with no runtime.

use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tidegate::{Class, Clock, Engine, Priority, Reason};

use crate::support::{HOUR, Rig, drain, eventually, ms, race, reason, secs};

/// Starts threads that wait for one token, each after the one before is in line.
fn line_up(class: &Class, threads: u64, timeout: Option<Duration>) -> Vec<JoinHandle<Option<Reason>>> {
    let join_line = |ahead| {
        let own = class.clone();
        let thread = thread::spawn(move || reason(own.admit_blocking(1, timeout)));
        eventually(|| class.snapshot().waiters == ahead + 1);
        thread
    };
    (0..threads).map(join_line).collect()
}

fn answer(thread: JoinHandle<Option<Reason>>) -> Option<Reason> {
    eventually(|| thread.is_finished());
    thread.join().unwrap()
}

#[test]
fn threads_leave_in_the_order_they_came_one_for_each_token() {
    let rig = Rig::adaptive();
    let class = rig.drained(10.0, 1);
    for (gone, thread) in (1..).zip(line_up(&class, 8, None)) {
        rig.clock.advance(ms(100));
        assert_eq!(answer(thread), None);
        assert_eq!((class.snapshot().admitted, class.snapshot().waiters), (1 + gone, 8 - gone));
    }
}

#[test]
fn eight_threads_that_time_out_leave_all_the_capacity() {
    for rig in Rig::both_laws() {
        let class = rig.drained(10.0, 10);
        let threads = line_up(&class, 8, Some(secs(1)));
        class.override_rate(0.0, None).unwrap();
        rig.clock.advance(secs(1));
        threads.into_iter().for_each(|thread| assert_eq!(answer(thread), Some(Reason::Timeout)));
        class.clear_override();
        rig.clock.advance(secs(1));
        assert_eq!((drain(&class), rig.engine.signal().in_flight), (10, 0));
    }
}

#[test]
fn closing_the_engine_releases_every_thread() {
    let rig = Rig::adaptive();
    let threads = line_up(&rig.drained(1.0, 1), 4, Some(Duration::MAX));
    rig.engine.close();
    threads.into_iter().for_each(|thread| assert_eq!(answer(thread), Some(Reason::Closed)));
}

#[test]
fn a_thread_that_reserves_waits_for_one_token_and_takes_all_there_are() {
    let rig = Rig::adaptive();
    let class = rig.drained(10.0, 10);
    thread::scope(|scope| {
        let thread = scope.spawn(|| class.reserve_blocking(100, Some(HOUR)).unwrap().len());
        eventually(|| class.snapshot().waiters == 1);
        rig.clock.advance(ms(300));
        assert_eq!(thread.join().unwrap(), 3);
    });
}

#[test]
fn on_the_real_clock_threads_wake_themselves_and_are_never_early() {
    let (engine, _no_ticks) = Engine::builder().clock(Clock::standard()).build_manual().unwrap();
    let start = Instant::now();
    let class = engine.class_builder("paced", Priority::Bulk).max_rate(1000.0).burst(1).build().unwrap();
    race(4, || (0..25).for_each(|_| class.admit_blocking(1, Some(secs(60))).unwrap().success()));
    assert!(start.elapsed() >= ms(99));
    assert_eq!(class.snapshot().succeeded, 100);
}
