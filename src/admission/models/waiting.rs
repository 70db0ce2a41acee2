//! Wake-ups. A waiter is polled only after it was woken, and nothing ticks, so a lost one fails the model.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use loom::thread::JoinHandle;

use super::{
    admits, advance, class, class_with_burst, classes, drain, end, explore, in_flight, limit_in_flight,
    make_busy, make_shards, spawn, start, unthrottled,
};
use crate::admission::settings::{MAX_RATE, Settings};
use crate::admission::work::Work;
use crate::{Class, Entry, OwnedPermit, Priority, Reason, Rejected, Terms, Waiting};

/// Not loom's flag, which would lend the model an ordering that a real waker need not.
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

type Answer = Result<OwnedPermit, Rejected>;

struct Task {
    waiting: Option<Waiting>,
    woken: Arc<Woken>,
    answer: Option<Answer>,
}

impl Task {
    fn start(class: &Class) -> Self {
        let (waiting, answer) = match class.enter(None, || Terms::default().longest(Duration::MAX)) {
            Entry::Admitted(permit) => (None, Some(Ok(permit))),
            Entry::Waiting(waiting) => (Some(waiting), None),
            Entry::Refused(rejected) => (None, Some(Err(rejected))),
        };
        let mut task = Self { waiting, woken: Arc::new(Woken(AtomicBool::new(true))), answer };
        task.run();
        task
    }

    fn run(&mut self) -> Option<&Answer> {
        let waker = Waker::from(Arc::clone(&self.woken));
        if let Some(waiting) = self.waiting.as_mut().filter(|_| self.answer.is_none())
            && self.woken.0.swap(false, SeqCst)
            && let Poll::Ready(answer) = Pin::new(waiting).poll(&mut Context::from_waker(&waker))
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
fn join_during(class: &Arc<Class>, change: impl FnOnce(&Class) + 'static) -> Task {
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
        let mut task = join_during(&class, |class| class.set_shadow(true));
        assert!(task.is_admitted());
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
            let class = class(MAX_RATE, |settings| Settings { max_in_flight, ..settings });
            limit_in_flight(&class, if max_in_flight.is_some() { 10.0 } else { 1.0 });
            let work = start(&class).unwrap();
            assert!(join_during(&class, |class| end(class, work)).is_admitted());
        });
    }
}

#[test]
fn the_place_of_an_ending_permit_passes_a_waiter_that_leaves_to_the_next_priority() {
    explore(|| {
        let [critical, bulk] = classes(MAX_RATE, [Priority::Critical, Priority::Bulk].map(Settings::new));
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
fn a_freed_place_goes_to_the_waiter_and_never_to_an_arrival_that_races_it() {
    for arriving in [Priority::Critical, Priority::Bulk] {
        explore(move || {
            let [waits, barges] = classes(MAX_RATE, [Priority::Critical, arriving].map(Settings::new));
            limit_in_flight(&waits, 1.0);
            let work = start(&waits).unwrap();
            let mut task = Task::start(&waits);
            let barger = spawn(&barges, move |class| match arriving {
                Priority::Bulk => admits(class) == 1,
                _ => matches!(class.enter(None, Terms::default), Entry::Admitted(_)),
            });
            end(&waits, work);
            assert!(!barger.join().unwrap() && task.is_admitted());
        });
    }
}

/// Thread 0 is busy, has a loan, and holds one of eight places.
fn with_loan() -> (Arc<Class>, Work) {
    let class = unthrottled();
    make_shards(&class, 1);
    limit_in_flight(&class, 8.0);
    make_busy(&class);
    let work = start(&class).unwrap();
    assert!(class.core().shards.mine().unwrap().shard.places.spare() > 0);
    (class, work)
}

fn fill_and_join(class: &Class) -> Task {
    class.core().free_places(-7);
    Task::start(class)
}

#[test]
fn a_loan_that_races_a_waiter_keeps_no_freed_place_from_it() {
    explore(|| {
        let (class, work) = with_loan();
        let (limit, local) = (&class.core().shared.limit, class.core().shards.mine().unwrap());
        limit.unfinished();
        let waiter = spawn(&class, fill_and_join);
        limit.lend(&local.shard.places, 2);
        let mut task = waiter.join().unwrap();
        end(&class, work);
        assert!(task.is_admitted());
    });
}

/// An end on a loan has no fence, so the recall of that very moment may miss its place.
#[test]
fn a_place_that_ends_on_a_loan_as_a_waiter_joins_reaches_it_by_the_next_tick() {
    explore(|| {
        let (class, work) = with_loan();
        let waiter = spawn(&class, fill_and_join);
        end(&class, work);
        let mut task = waiter.join().unwrap();
        limit_in_flight(&class, 8.0);
        class.core().gate().sweep(&class.core().shared, &[0]);
        assert!(task.is_admitted());
        assert_eq!(class.core().shared.limit.unfinished(), 8);
    });
}

#[test]
fn a_close_that_races_a_hand_off_answers_every_waiter_and_loses_no_place() {
    explore(|| {
        let class = unthrottled();
        limit_in_flight(&class, 1.0);
        let work = start(&class).unwrap();
        let mut first = Task::start(&class);
        let closer = spawn(&class, Class::close);
        let mut second = Task::start(&class);
        end(&class, work);
        closer.join().unwrap();
        assert!(first.run().is_some());
        assert_eq!(second.run().unwrap().as_ref().unwrap_err().reason(), Reason::Closed);
        assert_eq!(class.core().shared.limit.unfinished(), u64::from(first.is_admitted()));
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
        let tick = spawn(&class, |class| drop(class.core().announce_change()));
        drop(first);
        tick.join().unwrap();
        assert!(second.is_admitted());
        assert_eq!((drain(&class), in_flight(&class), class.core().line.len()), (0, 1, 0));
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
