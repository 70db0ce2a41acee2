//! Wake-ups. A waiter is polled only after it was woken, and nothing ticks, so a lost one fails the model.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Wake, Waker};

use super::{advance, class_with_burst, drain, explore, limit_in_flight, spawn};
use crate::Reason;
use crate::admission::line::{Answer, Ask};
use crate::admission::state::ClassState;
use crate::admission::wait::{Progress, Wait};
use crate::clock::Nanos;
use crate::sync::Relaxed;

/// Not loom's flag, which would lend the model an ordering that a real waker need not.
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

struct Task {
    wait: Wait<'static>,
    woken: Arc<Woken>,
    answer: Option<Answer>,
}

impl Task {
    fn start(state: &'static ClassState) -> Self {
        let woken = Arc::new(Woken(AtomicBool::new(true)));
        let mut task = Self { wait: Wait::new(state, Ask::Permit(1), None), woken, answer: None };
        task.run();
        task
    }

    fn run(&mut self) -> Option<Answer> {
        if self.answer.is_none()
            && self.woken.0.swap(false, SeqCst)
            && let Progress::Answered(answer) = self.wait.poll(&Waker::from(Arc::clone(&self.woken)))
        {
            self.answer = Some(answer);
        }
        self.answer
    }

    fn is_admitted(&mut self) -> bool {
        matches!(self.run(), Some(Ok(_)))
    }
}

/// An empty bucket of one token a second. It is leaked, as loom has no scoped threads to lend it to.
fn empty_class() -> &'static Arc<ClassState> {
    let state = class_with_burst(1.0, 1);
    state.grant_now(Ask::UpTo(1)).unwrap();
    Box::leak(Box::new(state))
}

/// Has a waiter join while `change` runs, and gives it once both are done.
fn join_during(state: &'static Arc<ClassState>, change: fn(&ClassState)) -> Task {
    let changer = spawn(state, change);
    let mut task = Task::start(state);
    changer.join().unwrap();
    task.run();
    task
}

#[test]
fn a_close_releases_a_waiter_that_is_joining() {
    explore(|| {
        let mut task = join_during(empty_class(), |state| drop(state.close()));
        assert_eq!(task.run().unwrap().unwrap_err().reason(), Reason::Closed);
    });
}

#[test]
fn a_refund_reaches_a_waiter_that_is_joining() {
    explore(|| assert!(join_during(empty_class(), |state| state.take_back(Ask::UpTo(1), 1)).is_admitted()));
}

#[test]
fn shadow_mode_releases_a_waiter_that_is_joining() {
    explore(|| {
        let state = empty_class();
        let mut task = join_during(state, |state| {
            state.shadow.store(true, Relaxed);
            state.announce_change();
        });
        assert!(task.is_admitted());
        assert_eq!(state.gate.guard.in_flight(), 1);
    });
}

#[test]
fn a_higher_rate_moves_the_timer_of_a_waiter_that_is_joining() {
    explore(|| {
        let state = empty_class();
        let mut task = join_during(state, |state| state.pin(1000.0, Nanos::MAX));
        advance(state, 1);
        assert!(task.is_admitted());
    });
}

#[test]
fn a_waiter_that_just_misses_the_guard_s_opening_looks_again() {
    explore(|| {
        let state = empty_class();
        advance(state, 1000);
        limit_in_flight(state, 1.0);
        state.gate.guard.keep_open(0);
        let mut task = join_during(state, |state| _ = state.gate.guard.keep_open(3));
        advance(state, 1);
        assert!(task.is_admitted());
    });
}

#[test]
fn a_tick_hears_once_that_the_guard_held_the_line() {
    explore(|| {
        let state = empty_class();
        limit_in_flight(state, 1.0);
        state.gate.guard.add(1);
        let tick = spawn(state, ClassState::take_guarded_waits);
        let _task = Task::start(state);
        assert_ne!(tick.join().unwrap(), state.take_guarded_waits());
    });
}

#[test]
fn the_timer_passes_from_a_waiter_that_leaves_to_one_that_is_joining() {
    explore(|| {
        let state = empty_class();
        let first = Task::start(state);
        let leaver = spawn(state, |_| drop(first));
        let mut second = Task::start(state);
        leaver.join().unwrap();
        assert!(second.run().is_none());
        advance(state, 1000);
        assert!(second.is_admitted());
    });
}

#[test]
fn a_cancellation_racing_its_grant_passes_the_token_on() {
    explore(|| {
        let state = empty_class();
        let (first, mut second) = (Task::start(state), Task::start(state));
        advance(state, 1000);
        let tick = spawn(state, |state| drop(state.serve_waiters()));
        drop(first);
        tick.join().unwrap();
        assert!(second.is_admitted());
        assert_eq!((drain(state), state.gate.guard.in_flight(), state.waiters()), (0, 1, 0));
    });
}

#[test]
fn of_two_that_join_together_one_gets_each_token() {
    explore(|| {
        let state = empty_class();
        let other = spawn(state, |_| Task::start(state));
        let mut tasks = [Task::start(state), other.join().unwrap()];
        for admitted in 1..=2 {
            advance(state, 1000);
            tasks.iter_mut().for_each(|task| _ = task.run());
            assert_eq!(tasks.iter_mut().filter_map(Task::run).flatten().count(), admitted);
        }
    });
}

#[test]
fn a_caller_who_does_not_wait_cannot_take_the_line_s_token() {
    explore(|| {
        let state = empty_class();
        let mut task = Task::start(state);
        advance(state, 1000);
        let barger = spawn(state, |state| state.admit_one().is_ok());
        assert!(task.is_admitted());
        assert!(!barger.join().unwrap());
    });
}
