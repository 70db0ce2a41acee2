//! The engine's queue: who goes next, who is shed, and what can be seen of it.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use tidegate::Priority::{Bulk, Critical, Normal};
use tidegate::{Class, Engine, Entry, OwnedPermit, Reason, Rejected, Terms};

use crate::guard::warm;
use crate::support::crowd::{Flow, Way, run};
use crate::support::task::{Task, line_up, settle};
use crate::support::{Rig, fill, hold_all, ms, race, secs};

fn pool(places: u32) -> Rig {
    Rig::new(Engine::builder().max_in_flight(places))
}

fn enter(class: &Class, terms: Terms) -> Task<'static, Result<OwnedPermit, Rejected>> {
    let Entry::Waiting(waiting) = class.enter(None, || terms) else { panic!("it does not wait") };
    Task::start(waiting)
}

#[test]
fn a_freed_place_goes_to_the_critical_waiter_and_never_to_a_racing_bulk_call() {
    let (learned, _) = warm(Critical);
    for rig in [learned, pool(4)] {
        let (critical, bulk) = (rig.class(Critical), rig.class(Bulk));
        let mut held = fill(&critical);
        for _ in 0..300 {
            let (mut waiter, ending) =
                (Task::start(critical.admit_owned()), std::sync::Mutex::new(held.pop()));
            let barged = race(2, || {
                let permit = ending.lock().unwrap().take();
                let is_barger = permit.map(OwnedPermit::ignore).is_none();
                (0..50).filter(|_| is_barger).find_map(|_| bulk.try_admit().ok())
            });
            // After the hand-off, bulk work may overdraw the law's limit.
            assert!(
                waiter.is_admitted()
                    && (rig.engine.snapshot().max_in_flight.is_none() || barged.iter().all(Option::is_none))
            );
            held.push(waiter.output.unwrap().unwrap());
        }
    }
}

fn assert_goodput_at_twice_the_capacity(way: Way, rig: impl Fn(u32) -> Rig) {
    for (workers, service, stays) in [(10, ms(100), secs(2)), (4, ms(200), secs(1)), (20, ms(50), secs(5))] {
        let (mut rig, capacity) = (rig(workers), f64::from(workers) / service.as_secs_f64());
        let flow = Flow { stays, ..Flow::new(&rig.class(Normal), way, 2.0 * capacity, service) };
        let served = run(&mut rig, workers as usize, &[flow], secs(30)).tallies[0].served;
        assert!(f64::from(served) >= 0.8 * capacity * 30.0, "{workers} workers: {served}");
    }
}

#[test]
fn at_twice_the_capacity_of_a_pool_work_starts_while_its_callers_still_have_time() {
    assert_goodput_at_twice_the_capacity(Way::Timed, pool);
}

#[test]
fn at_twice_the_capacity_the_same_holds_under_the_law_s_limit() {
    assert_goodput_at_twice_the_capacity(Way::Timed, |_| Rig::adaptive());
}

#[test]
fn at_twice_the_capacity_the_law_learns_when_a_pool_s_callers_hang_up() {
    assert_goodput_at_twice_the_capacity(Way::Enter, pool);
}

#[test]
fn requests_that_hold_a_permit_and_wait_for_a_second_all_end_after_a_spike() {
    for (workers, spike) in [(10, 600), (4, 150)] {
        let mut rig = Rig::adaptive();
        let flow = Flow::new(&rig.class(Normal), Way::Backlog, 5.0 * workers as f64, ms(20));
        let flow = Flow { at_once: spike, is_nested: true, stays: secs(10), ..flow };
        let tally = run(&mut rig, workers, &[flow], secs(10)).tallies[0];
        assert_eq!(tally.served, tally.offered, "{workers} workers");
    }
}

#[test]
fn waiters_at_a_class_s_own_cap_get_no_other_class_refused() {
    for (priority, way) in [(Critical, Way::Backlog), (Normal, Way::Timed), (Critical, Way::Enter)] {
        let mut rig = Rig::adaptive();
        let capped = rig.builder(priority).max_in_flight(2).build().unwrap();
        let flows =
            [Flow::new(&rig.class(Bulk), Way::Try, 100.0, ms(20)), Flow::new(&capped, way, 30.0, ms(500))];
        let other = run(&mut rig, 50, &flows, secs(30)).tallies[0];
        assert!(other.share() >= 0.995, "{priority} {way:?}: {other:?}");
    }
}

#[test]
fn a_waker_that_panics_leaves_the_others_of_its_batch_woken() {
    struct Broken;
    impl Wake for Broken {
        fn wake(self: Arc<Self>) {
            panic!("a broken waker");
        }
    }
    let rig = pool(3);
    let class = rig.class(Normal);
    let (reserved, mut first) = (class.try_reserve(3).unwrap(), pin!(class.admit()));
    assert!(first.as_mut().poll(&mut Context::from_waker(&Waker::from(Arc::new(Broken)))).is_pending());
    let mut others = line_up(&class, 2);
    drop(reserved);
    assert_eq!(settle(&mut others), 2);
}

#[test]
fn within_a_priority_the_class_that_holds_the_fewest_places_goes_next() {
    let rig = pool(6);
    let [greedy, modest] = ["greedy", "modest"].map(|name| rig.engine.class(name, Normal).unwrap());
    let mut held = hold_all(&greedy);
    let mut waiters = [line_up(&greedy, 6), line_up(&modest, 6)];
    held.truncate(3);
    assert_eq!(waiters.each_mut().map(|waiters| settle(waiters)), [0, 3]);
}

#[test]
fn no_priority_starves() {
    let mut rig = pool(4);
    let flood = Flow::new(&rig.class(Critical), Way::Backlog, 400.0, ms(20));
    let bulk = Flow { stays: secs(3), ..Flow::new(&rig.class(Bulk), Way::Backlog, 0.5, ms(20)) };
    let bulk = run(&mut rig, 4, &[bulk, flood], secs(30)).tallies[0];
    assert!(bulk.offered > 5 && bulk.served == bulk.offered, "{bulk:?}");
}

#[test]
fn the_newest_goes_first_once_the_oldest_is_stale_but_a_backlog_keeps_its_order() {
    for (timeout, waited, first) in
        [(Some(secs(2)), ms(900), 0), (Some(secs(2)), ms(1100), 2), (None, secs(100), 0)]
    {
        let rig = pool(1);
        let class = rig.class(Normal);
        let running = class.try_admit().unwrap();
        let mut waiters = [(); 3].map(|()| Task::start(class.admit_n(1, timeout)));
        rig.clock.advance(waited);
        running.success();
        assert_eq!((settle(&mut waiters), waiters[first].is_admitted()), (1, true));
    }
}

#[test]
fn a_waiter_whose_time_is_over_is_not_started_although_it_has_not_looked() {
    let rig = pool(1);
    let class = rig.class(Normal);
    let running = class.try_admit().unwrap();
    let mut timed = Task::start(class.admit_n(1, Some(ms(50))));
    let mut hurried = enter(&class, Terms::default().deadline(ms(100)));
    rig.clock.advance(ms(60));
    running.success();
    assert_eq!([timed.refusal(), hurried.refusal()], [Some(Reason::Timeout), Some(Reason::Deadline)]);

    let running = class.try_admit().unwrap();
    let mut granted = enter(&class, Terms::default().deadline(ms(100)));
    running.success();
    rig.clock.advance(ms(100));
    assert_eq!(granted.refusal(), Some(Reason::Deadline));
    let counts = class.snapshot();
    assert_eq!((counts.admitted, counts.rejected.get(Reason::Deadline), hold_all(&class).len()), (2, 2, 1));
}

#[test]
fn a_tick_sheds_those_that_the_engine_has_no_more_patience_for() {
    let mut rig = pool(1);
    let class = rig.class(Normal);
    let (_running, mut waiter) = (class.try_admit().unwrap(), enter(&class, Terms::default()));
    rig.pass(secs(120));
    assert_eq!((class.snapshot().waiters, waiter.refusal()), (0, Some(Reason::Timeout)));
}

#[test]
fn a_full_queue_sheds_from_its_least_important_end() {
    let rig = pool(1);
    let [critical, normal, bulk] = [Critical, Normal, Bulk].map(|priority| rig.class(priority));
    let _running = critical.try_admit().unwrap();
    let (mut kept, mut shed) = (line_up(&normal, Engine::MAX_WAITERS - 2), line_up(&bulk, 2));
    assert_eq!(Task::start(bulk.admit()).refusal(), Some(Reason::QueueFull));
    let mut urgent = line_up(&critical, 2);
    assert!(shed.iter_mut().all(|waiter| waiter.refusal() == Some(Reason::QueueFull)));
    assert_eq!((settle(&mut kept), settle(&mut urgent)), (0, 0));
    urgent.extend(line_up(&critical, 1));
    assert_eq!(kept.last_mut().unwrap().refusal(), Some(Reason::QueueFull));
}

/// Work that grew with the square of their number would take hours.
#[test]
fn the_most_waiters_pass_one_place_whether_of_one_class_or_of_many() {
    for classes in [1, 20_000] {
        let mut rig = pool(1);
        let classes: Vec<Class> =
            (0..classes).map(|name| rig.engine.class(name.to_string(), Normal).unwrap()).collect();
        let first = classes[0].try_admit().unwrap();
        let callers = classes.iter().cycle().take(Engine::MAX_WAITERS);
        let all: futures_util::stream::FuturesUnordered<_> =
            callers.map(|class| async { class.admit().await.unwrap().ignore() }).collect();
        let mut served = Task::start(futures_util::StreamExt::count(all));
        while served.run() {}
        rig.finish_tick();
        first.ignore();
        while served.run() {}
        assert_eq!(served.output, Some(Engine::MAX_WAITERS));
    }
}

#[test]
fn waiters_and_their_time_are_counted_and_the_retry_hint_grows_with_the_queue() {
    let rig = pool(1);
    let (critical, bulk) = (rig.class(Critical), rig.class(Bulk));
    let running = bulk.try_admit().unwrap();
    let hints = || [&critical, &bulk].map(|class| class.try_admit().unwrap_err().retry_after());
    let (before, mut waiters) = (hints(), line_up(&bulk, 50));
    assert!(hints()[0] == before[0] && hints()[1] > before[1]);
    rig.clock.advance(ms(30));
    running.success();
    waiters.pop();
    let counts = bulk.snapshot();
    assert_eq!((counts.waiters, counts.waited, counts.wait_time), (48, 2, ms(60)));
}

#[test]
fn a_waiter_that_gives_up_its_place_is_counted_once_under_its_reason() {
    let rig = pool(1);
    let class = rig.class(Normal);
    let _running = class.try_admit().unwrap();
    let Entry::Waiting(mut waiting) = class.enter(None, Terms::default) else { panic!("it does not wait") };
    assert!(pin!(&mut waiting).poll(&mut Context::from_waker(Waker::noop())).is_pending());
    assert_eq!(waiting.refuse(Reason::QueueFull).reason(), Reason::QueueFull);
    let counts = class.snapshot();
    assert_eq!((counts.waiters, counts.rejected.get(Reason::QueueFull), counts.rejected.total()), (0, 1, 1));
}

#[test]
fn shadow_mode_tells_a_wait_from_a_refusal() {
    let rig = Rig::new(Engine::builder().max_in_flight(1).shadow(true));
    let class = rig.class(Normal);
    let terms = [Terms::default(), Terms::default(), Terms::default(), Terms::default().longest(ms(0))];
    let entries = terms.map(|terms| class.enter(None, || terms));
    assert!(entries.iter().all(|entry| matches!(entry, Entry::Admitted(_))));
    assert_eq!((class.snapshot().would_wait, class.snapshot().would_reject), (2, 1));
}

/// Two quick requests, which are too few for a baseline, and then some quiet time.
fn use_twice_and_rest(rig: &mut Rig, class: &Class, rest: u64) {
    for _ in 0..2 {
        let permit = class.try_admit().unwrap();
        rig.pass(ms(1));
        permit.success();
    }
    rig.pass(secs(rest));
}

fn refusal_at_once(class: &Class, terms: Terms) -> Rejected {
    let Entry::Refused(rejected) = class.enter(None, || terms) else { panic!("it is not refused at once") };
    rejected
}

#[test]
fn a_quiet_new_engine_refuses_at_once_when_the_token_is_long_in_coming() {
    for (rate, rest) in [(0.1, 1), (0.02, 5), (0.005, 170)] {
        let mut rig = Rig::adaptive();
        let class = rig.builder(Bulk).max_rate(rate).burst(2).build().unwrap();
        use_twice_and_rest(&mut rig, &class, rest);
        let rejected = refusal_at_once(&class, Terms::default());
        assert_eq!(rejected.reason(), Reason::Rate);
        assert!((rejected.retry_after().as_secs_f64() - (1.0 / rate - rest as f64)).abs() < 0.1);
    }
}

#[test]
fn a_quiet_new_engine_has_little_patience_with_a_pause() {
    let mut rig = Rig::adaptive();
    let class = rig.class(Normal);
    use_twice_and_rest(&mut rig, &class, 100);
    class.pause_for(secs(20));
    assert_eq!(refusal_at_once(&class, Terms::default()).reason(), Reason::Paused);
}

#[test]
fn a_new_engine_stays_patient_while_its_first_work_runs() {
    let mut rig = pool(1);
    let class = rig.class(Normal);
    let (running, mut waiter) = (class.try_admit().unwrap(), enter(&class, Terms::default()));
    rig.pass(secs(20));
    running.success();
    assert!(waiter.is_admitted());
}

#[test]
fn a_request_waits_for_the_engine_s_quota_only_if_its_token_comes_in_time() {
    let mut rig = Rig::new(Engine::builder().max_rate(0.1));
    let class = rig.class(Critical);
    crate::support::drain(&class);
    for terms in [Terms::default(), Terms::default().longest(secs(5))] {
        assert!(refusal_at_once(&class, terms).retry_after() > secs(9));
    }
    let mut waiter = enter(&class, Terms::default().longest(secs(11)));
    rig.pass(ms(10_100));
    assert!(waiter.is_admitted());
}
