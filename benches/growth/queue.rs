//! Many requests that wait for one place, as a layer's do.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use tidegate::{Class, Entry, Terms, Waiting};

use crate::meter::Meter;
use crate::sizes::{TICK, add_classes, engine};

/// Tells the driver which waiter to poll.
struct Bell(usize, Sender<usize>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.1.send(self.0).expect("the driver outlives its waiters");
    }
}

pub fn of_one_class(count: usize, meter: &mut Meter) {
    wait_for_a_place(count, 1, false, meter);
}

pub fn of_many_classes(count: usize, meter: &mut Meter) {
    wait_for_a_place(count, count / 4, false, meter);
}

pub fn of_many_keys(count: usize, meter: &mut Meter) {
    wait_for_a_place(count, 30, true, meter);
}

fn join(class: &Class, key: Option<u64>, waker: &Waker) -> Waiting {
    let Entry::Waiting(mut waiting) = class.enter(key, || Terms::default().longest(Duration::MAX)) else {
        panic!("the one place is taken, and a backlog is not refused");
    };
    assert!(Pin::new(&mut waiting).poll(&mut Context::from_waker(waker)).is_pending());
    waiting
}

fn wait_for_a_place(count: usize, classes: usize, has_keys: bool, meter: &mut Meter) {
    let (engine, mut controller, clock) = engine();
    engine.set_max_in_flight(Some(1)).expect("not zero");
    let (classes, (bell, woken)) = (add_classes(&engine, classes), channel());
    let first = classes[0].try_admit().expect("the place is free");
    let wakers: Vec<Waker> = (0..count).map(|index| Arc::new(Bell(index, bell.clone())).into()).collect();

    let arrive = |index: usize| {
        join(&classes[index % classes.len()], has_keys.then_some(index as u64), &wakers[index])
    };
    let mut waiters: Vec<Option<Waiting>> = meter.step("join", || (0..count).map(arrive).map(Some).collect());
    meter.step("tick", || {
        clock.advance(TICK);
        controller.tick();
    });
    meter.step("cancel half", || waiters.iter_mut().step_by(2).for_each(|waiter| *waiter = None));
    meter.step("serve the rest", || {
        first.success();
        for index in woken.try_iter() {
            let Some(waiting) = &mut waiters[index] else { continue };
            if let Poll::Ready(answer) = Pin::new(waiting).poll(&mut Context::from_waker(&wakers[index])) {
                answer.expect("a backlog is not shed").success();
                waiters[index] = None;
            }
        }
    });
    assert_eq!(waiters.iter().flatten().count(), 0, "waiters were left with the place free");
}
