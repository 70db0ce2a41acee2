//! A stream paced by a class.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use futures_util::{StreamExt, stream};
use tidegate::Cause;
use tokio::sync::oneshot;

use crate::support::task::{Task, finish_times};
use crate::support::{Rig, drain, ms, secs};

#[test]
fn items_come_in_order_at_the_rate() {
    let rig = Rig::adaptive();
    let class = rig.fixed(10.0, 2);
    let timed = class.pace(stream::iter(0..4)).map(|(_permit, item)| (item, rig.clock.now()));
    let mut task = [Task::start(timed.collect::<Vec<_>>())];
    finish_times(&rig.clock, &mut task, ms(1));
    assert_eq!(task[0].output, Some(vec![(0, ms(0)), (1, ms(0)), (2, ms(100)), (3, ms(200))]));
    assert_eq!(drain(&class), 1, "the token that found the end is handed back");
}

#[test]
fn an_item_stays_at_its_source_until_there_is_a_permit() {
    let class = Rig::adaptive().fixed(1.0, 3);
    let pulled = AtomicU32::new(0);
    let _task = Task::start(class.pace(stream::repeat_with(|| pulled.fetch_add(1, Relaxed))).count());
    assert_eq!(pulled.load(Relaxed), 3);
}

#[test]
fn time_spent_on_the_source_is_no_latency() {
    let mut rig = Rig::classic();
    let class = rig.fixed(1.0, 1);
    let (sender, receiver) = oneshot::channel();
    let mut task =
        Task::start(class.pace(stream::once(receiver)).for_each(async |(permit, _)| permit.success()));
    rig.pass(secs(10));
    assert_eq!(rig.engine.signal().in_flight, 0);
    sender.send(()).unwrap();
    assert!(task.is_done());
    rig.finish_tick();
    assert_eq!(rig.engine.signal().cause, Cause::Clear);
}

#[test]
fn a_close_ends_a_stream_that_waits_for_a_token_or_for_its_source() {
    let class = Rig::adaptive().fixed(1.0, 3);
    let mut idle = Task::start(class.pace(stream::pending::<()>()).count());
    let mut busy = Task::start(class.pace(stream::repeat(())).count());
    idle.move_to_new_task();
    assert!(!idle.is_done() && !busy.is_done());
    class.close();
    assert!(idle.is_done() && busy.is_done());
    assert_eq!((idle.output, busy.output), (Some(0), Some(2)));
}

#[test]
fn a_dropped_stream_hands_back_its_token_or_its_place() {
    let class = Rig::adaptive().fixed(1.0, 1);
    drop([(); 2].map(|()| Task::start(class.pace(stream::pending::<()>()).count())));
    assert_eq!((class.snapshot().waiters, drain(&class)), (0, 1));
}

#[test]
fn an_idle_stream_s_item_does_not_wait_behind_those_who_wait_for_tokens() {
    let class = Rig::adaptive().fixed(1.0, 1);
    let (sender, receiver) = oneshot::channel();
    let mut idle = Task::start(class.pace(stream::once(receiver)).into_future());
    let mut waiter = Task::start(class.admit());
    sender.send(()).unwrap();
    assert!(idle.is_done() && !waiter.is_done());
}
