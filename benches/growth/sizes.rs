//! The life of many classes, threads and waiters, step by step. The clock is manual, so nothing else runs.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::Barrier;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

use tidegate::{Class, Controller, Engine, ManualClock, Permit, Priority, Rejected};

use crate::meter::Meter;
use crate::queue;

pub type Run = fn(usize, &mut Meter);

/// Each size is ten times the one before.
pub const CASES: [(&str, [usize; 3], Run); 7] = [
    ("classes", [1_000, 10_000, Engine::MAX_CLASSES], classes),
    ("threads", [2, 20, 200], seated_threads),
    ("threads past 256", [10, 100, 1_000], further_threads),
    ("waiters for tokens", WAITERS, waiters),
    ("waiters of one class", WAITERS, queue::of_one_class),
    ("waiters of many classes", WAITERS, queue::of_many_classes),
    ("waiters of many keys", WAITERS, queue::of_many_keys),
];

const WAITERS: [usize; 3] = [1_000, 10_000, Engine::MAX_WAITERS];

pub const TICK: Duration = Duration::from_millis(25);

/// For each thread.
const CALLS: u64 = 10_000;

/// The threads of a process that get counters and leases of their own.
const SEATS: usize = 256;

pub fn engine() -> (Engine, Controller, ManualClock) {
    let clock = ManualClock::new();
    let (engine, controller) = Engine::builder().clock(clock.clone()).build_manual().expect("no setting");
    (engine, controller, clock)
}

pub fn add_classes(engine: &Engine, count: usize) -> Vec<Class> {
    let class = |index: usize| engine.class(format!("class {index}"), Priority::ALL[index % 3]);
    (0..count).map(|index| class(index).expect("within the limit")).collect()
}

fn classes(count: usize, meter: &mut Meter) {
    let (engine, mut controller, clock) = engine();
    let classes = meter.step("add", || add_classes(&engine, count));
    meter.step("call and tick", || {
        classes.iter().for_each(|class| class.try_admit().expect("a full bucket").success());
        clock.advance(TICK);
        controller.tick();
    });
    let snapshot = meter.step("snapshot", || engine.snapshot());
    assert_eq!(snapshot.classes.iter().map(|class| class.succeeded).sum::<u64>(), count as u64);
    meter.step("drop and tick", || {
        drop(classes);
        controller.tick();
    });
    assert!(engine.snapshot().classes.is_empty());
}

fn seated_threads(count: usize, meter: &mut Meter) {
    let (engine, mut controller, clock) = engine();
    let class = engine.class("shared", Priority::Critical).expect("a new name");
    meter.step("10,000 calls", || call_on_threads(&class, &clock, count, || ()));
    meter.step("tick", || controller.tick());
    assert_eq!(class.snapshot().succeeded, count as u64 * CALLS);
}

/// Threads past the seats share the class's words. That is dearer by a fixed amount, so it is a case apart.
fn further_threads(count: usize, meter: &mut Meter) {
    let (engine, _controller, clock) = engine();
    let class = engine.class("shared", Priority::Critical).expect("a new name");
    call_on_threads(&class, &clock, SEATS, || {
        meter.step("10,000 calls", || call_on_threads(&class, &clock, count, || ()));
    });
    assert_eq!(class.snapshot().succeeded, (SEATS + count) as u64 * CALLS);
}

/// Makes `CALLS` on each of `count` threads, and runs `then` before any of them ends.
fn call_on_threads(class: &Class, clock: &ManualClock, count: usize, then: impl FnOnce()) {
    let [all_done, all_free] = [(); 2].map(|()| Barrier::new(count + 1));
    let work = || {
        let answer = (0..CALLS).try_for_each(|call| {
            // Fills the bucket, which holds a million tokens, before a thousand threads can drain it.
            if call % 500 == 0 {
                clock.advance(Duration::from_millis(1));
            }
            class.try_admit().map(Permit::success)
        });
        all_done.wait();
        all_free.wait();
        answer
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|_| scope.spawn(work)).collect();
        all_done.wait();
        // The threads must be let go even if `then` fails, or the scope would wait for ever.
        let outcome = catch_unwind(AssertUnwindSafe(then));
        all_free.wait();
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
        for thread in threads {
            thread.join().expect("no panic").expect("nothing limits the class");
        }
    });
}

pub type Waiter<'a> = Pin<Box<dyn Future<Output = Result<Permit<'a>, Rejected>> + 'a>>;

pub fn poll<'a>(waiter: &mut Waiter<'a>) -> Poll<Result<Permit<'a>, Rejected>> {
    waiter.as_mut().poll(&mut Context::from_waker(Waker::noop()))
}

/// A class with a token each millisecond, and none now.
pub fn drained_class(engine: &Engine) -> Class {
    let class = engine.class_builder("slow", Priority::Normal).min_rate(1e3).max_rate(1e3).burst(1);
    let class = class.build().expect("valid settings");
    class.try_admit().expect("a full bucket").success();
    class
}

pub fn line_up(class: &Class, count: usize) -> Vec<Waiter<'_>> {
    let join = |_| {
        let mut waiter: Waiter<'_> = Box::pin(class.admit());
        assert!(poll(&mut waiter).is_pending());
        waiter
    };
    (0..count).map(join).collect()
}

fn waiters(count: usize, meter: &mut Meter) {
    let (engine, _controller, clock) = engine();
    let class = drained_class(&engine);
    let line = meter.step("join", || line_up(&class, count));
    let line: Vec<Waiter<'_>> = meter.step("cancel half", || line.into_iter().step_by(2).collect());
    meter.step("serve the rest", || {
        for mut waiter in line {
            clock.advance(Duration::from_millis(1));
            assert!(matches!(poll(&mut waiter), Poll::Ready(Ok(_))));
        }
    });
    assert_eq!(class.snapshot().waiters, 0);
}
