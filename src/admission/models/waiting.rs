//! Wake-ups. A waiter is polled only after it was woken, and nothing ticks, so a lost one fails the model.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Wake, Waker};

use loom::thread::JoinHandle;

use super::{
    admits, advance, class, class_with_burst, classes, drain, end, explore, in_flight, limit_in_flight,
    spawn, start, unthrottled,
};
use crate::admission::ask::{Answer, Ask};
use crate::admission::concurrency::Full;
use crate::admission::settings::Settings;
use crate::admission::waiting::{Progress, Wait};
use crate::{Class, Priority, Reason};

/// Not loom's flag, which would lend the model an ordering that a real waker need not.
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

struct Task<'a> {
    wait: Wait<'a>,
    woken: Arc<Woken>,
    answer: Option<Answer>,
}

impl<'a> Task<'a> {
    fn start(class: &'a Class) -> Self {
        let woken = Arc::new(Woken(AtomicBool::new(true)));
        let mut task = Self { wait: Wait::new(class.core(), Ask::Permit(1), None), woken, answer: None };
        task.run();
        task
    }

    fn run(&mut self) -> Option<&Answer> {
        if self.answer.is_none()
            && self.woken.0.swap(false, SeqCst)
            && let Progress::Answered(answer) = self.wait.poll(&Waker::from(Arc::clone(&self.woken)))
        {
            self.answer = Some(answer);
        }
        self.answer.as_ref()
    }

    fn is_admitted(&mut self) -> bool {
        matches!(self.run(), Some(Ok(_)))
    }
}

/// An empty bucket of one token a second.
fn empty_class() -> Arc<Class> {
    let class = class_with_burst(1.0, 1);
    end(&class, start(&class).unwrap());
    class
}

/// Has a waiter join while `change` runs, and gives it once both are done.
fn join_during(class: &Arc<Class>, change: impl FnOnce(&Class) + 'static) -> Task<'_> {
    let changer = spawn(class, change);
    let mut task = Task::start(class);
    changer.join().unwrap();
    task.run();
    task
}

/// Whether a waiter that joins while `other` runs gets its permit with no further help.
pub(crate) fn is_admitted_after(class: &Class, other: JoinHandle<()>) -> bool {
    let mut task = Task::start(class);
    other.join().unwrap();
    task.is_admitted()
}

#[test]
fn a_close_releases_a_waiter_that_is_joining() {
    explore(|| {
        let class = empty_class();
        let mut task = join_during(&class, Class::close);
        assert_eq!(task.run().unwrap().as_ref().unwrap_err().reason(), Reason::Closed);
    });
}

#[test]
fn a_refund_reaches_a_waiter_that_is_joining() {
    explore(|| {
        let class = class_with_burst(1.0, 1);
        let reservation = class.try_reserve(1).unwrap();
        assert!(join_during(&class, |_| drop(reservation)).is_admitted());
    });
}

#[test]
fn shadow_mode_releases_a_waiter_that_is_joining() {
    explore(|| {
        let class = empty_class();
        assert!(join_during(&class, |class| class.set_shadow(true)).is_admitted());
        assert_eq!(in_flight(&class), 1);
    });
}

#[test]
fn a_waiter_is_not_refused_when_shadow_mode_ends_while_it_is_served() {
    explore(|| {
        let class = empty_class();
        let mut task = Task::start(&class);
        let operator = spawn(&class, |class| class.set_shadow(true));
        class.set_shadow(false);
        operator.join().unwrap();
        advance(&class, 1000);
        assert!(task.is_admitted());
    });
}

#[test]
fn a_higher_rate_moves_the_timer_of_a_waiter_that_is_joining() {
    explore(|| {
        let class = empty_class();
        let mut task = join_during(&class, |class| class.override_rate(1000.0, None).unwrap());
        advance(&class, 1);
        assert!(task.is_admitted());
    });
}

#[test]
fn an_ending_permit_wakes_a_waiter_that_is_joining_under_either_limit() {
    for max_in_flight in [None, Some(1)] {
        explore(move || {
            let class = class(Class::MAX_RATE, |settings| Settings { max_in_flight, ..settings });
            limit_in_flight(&class, if max_in_flight.is_some() { 10.0 } else { 1.0 });
            let work = start(&class).unwrap();
            assert!(join_during(&class, |class| end(class, work)).is_admitted());
        });
    }
}

#[test]
fn the_place_of_an_ending_permit_passes_a_waiter_that_leaves_to_the_next_priority() {
    explore(|| {
        let [critical, bulk] =
            classes(Class::MAX_RATE, [Priority::Critical, Priority::Bulk].map(Settings::new));
        limit_in_flight(&bulk, 1.0);
        let work = start(&bulk).unwrap();
        let (mut stays, leaves) = (Task::start(&bulk), Task::start(&critical));
        let ender = spawn(&bulk, |class| end(class, work));
        drop(leaves);
        ender.join().unwrap();
        assert!(stays.is_admitted());
    });
}

#[test]
fn a_tick_hears_once_that_the_limit_held_the_queue() {
    explore(|| {
        let class = unthrottled();
        class.core().concurrency().set_alone(Some(0));
        let heard = |class: &Class| class.core().queue().take_holds()(Full::Alone);
        let tick = spawn(&class, heard);
        let _task = Task::start(&class);
        assert_ne!(tick.join().unwrap(), heard(&class));
    });
}

#[test]
fn the_timer_passes_from_a_waiter_that_leaves_to_one_that_is_joining() {
    explore(|| {
        let class = empty_class();
        let (joined, has_joined) = loom::sync::mpsc::channel();
        let leaver = spawn(&class, move |class| {
            let _first = Task::start(class);
            joined.send(()).unwrap();
        });
        has_joined.recv().unwrap();
        let mut second = Task::start(&class);
        leaver.join().unwrap();
        assert!(second.run().is_none());
        advance(&class, 1000);
        assert!(second.is_admitted());
    });
}

#[test]
fn a_cancellation_racing_its_grant_passes_the_token_on() {
    explore(|| {
        let class = empty_class();
        let (first, mut second) = (Task::start(&class), Task::start(&class));
        advance(&class, 1000);
        let tick = spawn(&class, |class| drop(class.core().serve_waiters()));
        drop(first);
        tick.join().unwrap();
        assert!(second.is_admitted());
        assert_eq!((drain(&class), in_flight(&class), class.core().queue().len()), (0, 1, 0));
    });
}

#[test]
fn of_two_that_join_together_one_gets_the_token() {
    explore(|| {
        let class = class_with_burst(1.0, 1);
        let other = spawn(&class, |class| Task::start(class).is_admitted());
        let mut task = Task::start(&class);
        assert_ne!(other.join().unwrap(), task.is_admitted());
    });
}

#[test]
fn a_caller_who_does_not_wait_cannot_take_the_queue_s_token() {
    explore(|| {
        let class = empty_class();
        let mut task = Task::start(&class);
        advance(&class, 1000);
        let barger = spawn(&class, admits);
        assert!(task.is_admitted());
        assert_eq!(barger.join().unwrap(), 0);
    });
}
