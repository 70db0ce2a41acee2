//! Waiting in a task. Unless a test asks for ticks there are none, so only the line's own wake-ups move it.

use std::time::Duration;

use tidegate::Priority::{Bulk, Critical};
use tidegate::{Cause, Clock, Engine, Reason};

use crate::guard::warm;
use crate::support::task::{Task, finish_times, line_up, settle};
use crate::support::{HOUR, Rig, drain, fill, ms, reason, secs};

fn every_100_ms(count: u64) -> Vec<Duration> {
    (1..=count).map(|turn| ms(100 * turn)).collect()
}

#[test]
fn a_hundred_waiters_leave_in_order_and_on_time() {
    for rig in Rig::both_laws() {
        let class = rig.drained(10.0, 1);
        let mut waiters = line_up(&class, 100);
        assert_eq!(class.snapshot().waiters, 100);
        assert_eq!(finish_times(&rig.clock, &mut waiters, ms(1)), every_100_ms(100));
        assert!(waiters.iter_mut().all(|waiter| waiter.is_admitted() && waiter.polls <= 3));
    }
}

#[test]
fn the_rest_leave_in_order_and_on_time_when_half_are_cancelled() {
    let halves: [fn(usize) -> bool; 4] = [|at| at % 2 == 0, |at| at % 2 == 1, |at| at < 50, |at| at >= 50];
    for stays in halves {
        let rig = Rig::adaptive();
        let class = rig.drained(10.0, 1);
        let waiters = line_up(&class, 100);
        rig.clock.advance(ms(50));
        let mut rest: Vec<_> =
            (0..).zip(waiters).filter_map(|(at, waiter)| stays(at).then_some(waiter)).collect();
        assert_eq!(finish_times(&rig.clock, &mut rest, ms(1)), every_100_ms(50));
    }
}

#[test]
fn after_a_hundred_cancellations_the_next_waits_for_one_token() {
    for (rate, token) in [(10.0, ms(100)), (0.1, secs(10)), (1000.0, ms(1))] {
        let rig = Rig::adaptive();
        let class = rig.drained(rate, 5);
        drop(line_up(&class, 100));
        assert_eq!(finish_times(&rig.clock, &mut line_up(&class, 1), token / 10), [token]);
    }
}

#[test]
fn a_waiter_cancelled_after_its_grant_passes_the_token_on() {
    let mut rig = Rig::adaptive();
    let class = rig.drained(10.0, 1);
    let mut waiters = line_up(&class, 3);
    rig.pass(ms(100));
    assert_eq!(class.snapshot().waiters, 2);
    waiters.remove(0);
    assert_eq!(finish_times(&rig.clock, &mut waiters, ms(1)), every_100_ms(2));
    drop(waiters);
    assert_eq!((class.snapshot().admitted, rig.engine.signal().in_flight), (3, 0));
}

#[test]
fn after_an_idle_hour_only_the_burst_goes_at_once() {
    for rate in [0.1, 10.0, 1e6] {
        for rig in Rig::both_laws() {
            let class = rig.fixed(rate, 10);
            rig.clock.advance(HOUR);
            assert_eq!(settle(&mut line_up(&class, 100)), 10);
        }
    }
}

#[test]
fn a_late_timer_lets_no_more_than_the_burst_go_at_once() {
    for (rate, burst) in [(1000.0, 1), (50.0, 7)] {
        let rig = Rig::adaptive();
        let class = rig.drained(rate, burst);
        let mut waiters = line_up(&class, 3000);
        for (round, late) in [(1, ms(200)), (2, secs(1)), (3, HOUR)] {
            rig.clock.advance(late);
            assert_eq!(settle(&mut waiters), round * burst as usize);
        }
    }
}

#[test]
fn a_line_that_was_held_back_leaves_with_the_burst_and_no_more() {
    let rig = Rig::adaptive();
    let class = rig.builder(Bulk).max_rate(1000.0).burst(5).build().unwrap();
    let blocked = rig.engine.sensor("blocked", HOUR).unwrap();
    blocked.flag(true);
    let mut waiters = line_up(&class, 100);
    rig.clock.advance(ms(500));
    blocked.flag(false);
    assert_eq!(settle(&mut waiters), 5);
}

#[test]
fn neither_a_cheaper_waiter_nor_a_caller_who_does_not_wait_jumps_the_line() {
    let rig = Rig::adaptive();
    let class = rig.drained(10.0, 5);
    let mut waiters = [5, 1, 0].map(|cost| Task::start(class.admit_n(cost, None)));
    rig.clock.advance(ms(400));
    assert_eq!([reason(class.try_admit()), reason(class.try_reserve(1))], [Some(Reason::Rate); 2]);
    assert_eq!(finish_times(&rig.clock, &mut waiters, ms(1)), [ms(500), ms(600), ms(600)]);
}

#[test]
fn a_change_of_rate_moves_the_line_at_once() {
    for (rate, gap) in [(1000.0, ms(1)), (1.0, secs(1))] {
        let rig = Rig::adaptive();
        let class = rig.drained(10.0, 1);
        let mut waiters = line_up(&class, 3);
        class.change().min_rate(Some(rate)).max_rate(Some(rate)).apply().unwrap();
        assert_eq!(finish_times(&rig.clock, &mut waiters, ms(1)), [gap, 2 * gap, 3 * gap]);
    }
}

#[test]
fn the_line_moves_when_an_override_expires() {
    for (rate, first) in [(0.0, ms(5100)), (0.1, ms(5050))] {
        let rig = Rig::adaptive();
        let class = rig.drained(10.0, 1);
        class.override_rate(rate, Some(secs(5))).unwrap();
        assert_eq!(finish_times(&rig.clock, &mut line_up(&class, 2), ms(1)), [first, first + ms(100)]);
    }
}

#[test]
fn a_returned_reservation_goes_to_the_line() {
    let class = Rig::adaptive().fixed(1.0, 3);
    let reservation = class.try_reserve(3).unwrap();
    let mut waiters = line_up(&class, 5);
    drop(reservation);
    assert_eq!(settle(&mut waiters), 3);
}

#[test]
fn a_timeout_that_cannot_be_met_is_refused_at_once() {
    let rig = Rig::adaptive();
    let class = rig.drained(10.0, 5);
    let _ahead = line_up(&class, 8);
    let refused = Task::start(class.admit_n(2, Some(ms(999)))).output.unwrap().unwrap_err();
    assert_eq!((refused.reason(), refused.retry_after()), (Reason::Timeout, secs(1)));
    let mut just_in_time = Task::start(class.admit_n(2, Some(secs(1))));
    rig.clock.advance(secs(1));
    assert!(just_in_time.is_admitted());
    class.override_rate(0.0, None).unwrap();
    assert_eq!(Task::start(class.admit_n(1, Some(HOUR))).refusal(), Some(Reason::Timeout));
}

#[test]
fn waiters_time_out_on_time_and_take_no_token_with_them() {
    let rig = Rig::adaptive();
    let class = rig.drained(100.0, 10);
    let mut waiters: Vec<_> =
        (1..=8).map(|turn| Task::start(class.admit_n(1, Some(ms(900 - 100 * turn))))).collect();
    class.override_rate(1.0, None).unwrap();
    let mut times = finish_times(&rig.clock, &mut waiters, ms(1));
    times.reverse();
    assert_eq!(times, every_100_ms(8));
    assert_eq!(class.snapshot().rejected.get(Reason::Timeout), 8);
    rig.clock.advance(ms(200));
    assert_eq!(drain(&class), 1);
}

#[test]
fn a_cost_that_no_longer_fits_is_released_and_blocks_nobody() {
    let rig = Rig::adaptive();
    let class = rig.drained(10.0, 5);
    let mut waiters = [4, 1].map(|cost| Task::start(class.admit_n(cost, None)));
    class.change().burst(Some(3)).apply().unwrap();
    assert_eq!(finish_times(&rig.clock, &mut waiters, ms(1)), [ms(0), ms(100)]);
    assert_eq!(waiters[0].refusal(), Some(Reason::CostTooLarge));
}

#[test]
fn a_cost_over_a_learned_burst_keeps_its_savings_while_the_rate_moves() {
    let mut rig = Rig::classic();
    let class = rig.builder(Critical).initial_rate(10.0).coefficients(5.0, 0.5).build().unwrap();
    drain(&class);
    let mut waiter = Task::start(class.admit_n(2000, None));
    let mut paid = 0.0;
    while paid < 2000.0 {
        assert!(!waiter.is_done(), "only {paid} are paid");
        assert!(class.try_admit().is_err());
        paid += class.rate();
        if rig.engine.signal().ticks.is_multiple_of(2) { rig.slow_tick() } else { rig.clear_tick() }
    }
    assert!(waiter.is_admitted());
}

#[test]
fn the_line_stops_at_its_stated_limit() {
    let class = Rig::adaptive().drained(1.0, 1);
    let mut waiters = line_up(&class, tidegate::Engine::MAX_WAITERS);
    assert_eq!(settle(&mut waiters), 0);
    assert_eq!(Task::start(class.admit()).refusal(), Some(Reason::QueueFull));
    waiters.pop();
    assert!(!Task::start(class.admit()).is_done());
}

#[test]
fn a_close_releases_every_waiter_and_refuses_new_ones() {
    let class = Rig::adaptive().drained(1.0, 1);
    let mut waiters = line_up(&class, 100);
    class.close();
    waiters.extend(line_up(&class, 1));
    assert!(waiters.iter_mut().all(|waiter| waiter.refusal() == Some(Reason::Closed)));
    assert_eq!((class.snapshot().waiters, class.snapshot().rejected.get(Reason::Closed)), (0, 101));
}

#[test]
fn shadow_mode_lets_the_whole_line_in() {
    let rig = Rig::adaptive();
    let class = rig.drained(1.0, 1);
    let mut waiters = line_up(&class, 10);
    rig.engine.set_shadow(true);
    // One leaves without its grant, which was never paid for.
    waiters.pop();
    assert!(waiters.iter_mut().all(Task::is_admitted));
    rig.engine.set_shadow(false);
    assert_eq!((drain(&class), rig.engine.signal().in_flight), (0, 9));
}

#[test]
fn a_waiter_that_is_never_polled_holds_nobody_up_past_a_tick() {
    let mut rig = Rig::classic();
    let class = rig.drained(10.0, 3);
    let mut waiters = line_up(&class, 3);
    rig.finish_tick();
    assert_eq!(settle(&mut waiters[1..]), 2);
}

#[test]
fn a_future_that_moves_to_another_task_is_woken_there() {
    let rig = Rig::adaptive();
    let class = rig.drained(10.0, 1);
    let mut waiters = line_up(&class, 2);
    waiters.iter_mut().for_each(Task::move_to_new_task);
    assert_eq!(finish_times(&rig.clock, &mut waiters, ms(1)), every_100_ms(2));
}

#[test]
fn time_spent_waiting_is_no_latency_and_a_grant_collected_late_is_heard() {
    let mut rig = Rig::classic();
    let class = rig.drained(0.2, 1);
    let mut waiter = Task::start(class.admit());
    rig.pass(secs(8));
    assert!(waiter.is_admitted());
    rig.pass(ms(10));
    waiter.output.unwrap().unwrap().success();
    rig.finish_tick();
    assert_eq!(rig.engine.signal().cause, Cause::Clear);
}

#[test]
fn waiters_count_as_demand() {
    for mut rig in Rig::both_laws() {
        let class = rig.builder(Bulk).initial_rate(0.1).burst(100).build().unwrap();
        class.try_admit_n(100).unwrap().ignore();
        let mut waiters = line_up(&class, 5);
        (0..10).for_each(|_| rig.clear_tick());
        assert!(class.rate() > 0.1);
        rig.warm_up(&rig.probe());
        assert_eq!(settle(&mut waiters), 5, "at the first rate they would need 50 s");
    }
}

#[test]
fn a_line_held_by_the_guard_moves_when_work_ends() {
    let (rig, class) = warm(Bulk);
    let mut held = fill(&class);
    let mut waiters = line_up(&class, 3);
    for _ in 0..1000 {
        rig.clock.advance(ms(1));
        assert_eq!(settle(&mut waiters), 0);
    }
    assert!(waiters[0].polls < 50, "it looked {} times", waiters[0].polls);
    held.truncate(held.len() - 2);
    rig.clock.advance(ms(250));
    assert_eq!(settle(&mut waiters), 2);
}

#[test]
fn a_sensor_that_clears_wakes_the_line_and_so_does_one_that_expires() {
    for expires in [false, true] {
        let mut rig = Rig::adaptive();
        let class = rig.class(Critical);
        let blocked = rig.engine.sensor("blocked", ms(20)).unwrap();
        blocked.flag(true);
        let mut waiter = Task::start(class.admit());
        assert!(!waiter.is_done());
        if expires {
            rig.finish_tick()
        } else {
            blocked.flag(false)
        }
        assert!(waiter.is_admitted());
    }
}

#[test]
fn a_waiter_outlasts_a_clock_that_steps_back() {
    let mut rig = Rig::adaptive();
    let class = rig.drained(1.0, 1);
    let mut waiter = Task::start(class.reserve(5, None));
    rig.clock.rewind(HOUR);
    rig.pass(ms(900));
    assert!(!waiter.is_done());
    rig.pass(secs(1));
    assert!(waiter.is_admitted());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn on_tokio_s_timer_tasks_wake_themselves_and_are_never_early() {
    let (engine, _no_ticks) = Engine::builder().clock(Clock::standard()).build_manual().unwrap();
    let start = std::time::Instant::now();
    let class = engine.class_builder("paced", Bulk).min_rate(1e4).max_rate(1e4).burst(1).build().unwrap();
    let mut tasks = tokio::task::JoinSet::new();
    for class in vec![class.clone(); 1000] {
        tasks.spawn(async move { class.admit().await.unwrap().success() });
    }
    tokio::time::timeout(secs(60), tasks.join_all()).await.unwrap();
    assert!(start.elapsed() >= ms(99));
    assert_eq!(class.snapshot().succeeded, 1000);
}
