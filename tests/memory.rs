//! What the engine allocates. The counting allocator is global, so these tests have a binary of their own.

use std::time::Duration;

use allocation_counter::measure;
use tidegate::{Class, Controller, Engine, Law, ManualClock, Priority};

fn engine(law: Law) -> (Engine, Controller, ManualClock) {
    let clock = ManualClock::new();
    let builder = Engine::builder().law(law).latency_target(Duration::from_millis(50));
    let (engine, controller) = builder.clock(clock.clone()).build_manual().unwrap();
    (engine, controller, clock)
}

/// Asks in every way that does not wait, and ends permits in every way.
fn exercise(class: &Class, clock: &ManualClock, gap: Duration) {
    for index in 0..2000 {
        clock.advance(gap);
        let Ok(permit) = class.try_admit_n(if index % 7 == 0 { 2 } else { 1 }) else { continue };
        match index % 5 {
            0 => permit.overload(),
            1 => permit.ignore(),
            2 => drop(permit),
            3 => permit.into_owned().success(),
            _ => permit.success(),
        }
    }
}

#[test]
fn once_warm_admitting_refusing_and_ending_allocate_nothing() {
    // Ordinary rates, leases, and a class that refuses most of a flood.
    for (floor, gap) in [(100.0, 2_000_000), (1e7, 50), (1e3, 10_000)] {
        for law in [Law::default(), Law::classic()] {
            let (engine, mut controller, clock) = engine(law);
            let builder =
                engine.class_builder("busy", Priority::Normal).min_rate(floor).max_rate(2.0 * floor);
            let (class, gap) = (builder.burst(100).build().unwrap(), Duration::from_nanos(gap));
            let warming = measure(|| exercise(&class, &clock, gap));
            assert!(warming.count_total > 0, "the allocator counts nothing");
            for round in 0..6 {
                controller.tick();
                class.set_shadow(round == 3);
                assert_eq!(measure(|| exercise(&class, &clock, gap)).count_total, 0);
            }
            let counts = class.snapshot();
            assert!(counts.succeeded > 0 && counts.rejected.total() > 0, "{counts:?}");
        }
    }
}

#[test]
fn an_idle_class_takes_1536_bytes_at_most() {
    // Just past a doubling of the engine's tables, and just short of one.
    for count in [1025, 1792] {
        let (engine, mut controller, clock) = engine(Law::default());
        let mut classes = Vec::with_capacity(count);
        let kept = measure(|| {
            let add = |index| engine.class(format!("orders.events.type-{index}"), Priority::Bulk).unwrap();
            classes.extend((0..count).map(add));
            classes.iter().for_each(|class| class.try_admit().unwrap().success());
            let blocked = engine.sensor("blocked", Duration::from_nanos(1)).unwrap();
            blocked.flag(true);
            // Each stands in line for a moment.
            classes.iter().for_each(|class| _ = class.admit_blocking(1, Some(Duration::ZERO)).unwrap_err());
            (0..10).for_each(|_| clock.advance(controller.tick()));
        });
        let each = kept.bytes_current / count as i64;
        println!("{each} bytes for each of {count} classes");
        assert!(each <= 1536, "{each} bytes");
    }
}

#[test]
fn classes_that_come_and_go_leave_nothing_behind() {
    let (engine, mut controller, clock) = engine(Law::default());
    let mut churn = |names: std::ops::Range<u32>| {
        for name in names {
            let builder = engine.class_builder(name.to_string(), Priority::Bulk);
            let class = builder.max_rate(1.0).burst(50).build().unwrap();
            (0..100).flat_map(|_| class.try_admit()).for_each(|permit| permit.success());
            clock.advance(controller.tick());
        }
        assert_eq!(engine.snapshot().classes, []);
    };
    churn(0..1000);
    assert!(measure(|| churn(1000..3000)).bytes_current < 1000);
}

#[test]
fn a_keyed_class_takes_64_kib_at_most_and_no_more_for_more_keys() {
    let (engine, mut controller, clock) = engine(Law::default());
    let class = engine.class_builder("tenants", Priority::Normal).max_rate(1e4).build().unwrap();
    class.try_admit().unwrap().success();
    let offer = |keys: std::ops::Range<u32>| {
        for key in keys {
            clock.advance(Duration::from_micros(50));
            let _ = class.try_admit_for(&key).map(|permit| permit.ignore());
        }
    };
    assert!((1..=64 * 1024 - 1536).contains(&measure(|| offer(0..10_000)).bytes_current));
    for round in 1..10 {
        controller.tick();
        assert_eq!(measure(|| offer(round * 30_000..(round + 1) * 30_000)).count_total, 0);
    }
    assert!(class.snapshot().rejected.total() > 100_000);
}

#[cfg(feature = "tokio")]
#[test]
fn once_warm_a_hand_off_allocates_nothing_and_a_long_queue_gives_its_memory_back() {
    use std::task::{Context, Waker};

    let (engine, _controller, _clock) = engine(Law::default());
    let class = engine.class_builder("pool", Priority::Normal).max_in_flight(1).build().unwrap();
    let mut context = Context::from_waker(Waker::noop());
    let mut hand_off = || {
        let (running, mut waiter) = (class.try_admit().unwrap(), std::pin::pin!(class.admit()));
        assert!(waiter.as_mut().poll(&mut context).is_pending());
        running.success();
        assert!(waiter.poll(&mut context).is_ready());
    };
    hand_off();
    assert_eq!(measure(|| (0..100).for_each(|_| hand_off())).count_total, 0);

    let _running = class.try_admit().unwrap();
    let queue = measure(|| {
        let mut waiters: Vec<_> = (0..Engine::MAX_WAITERS).map(|_| Box::pin(class.admit())).collect();
        assert!(waiters.iter_mut().all(|waiter| waiter.as_mut().poll(&mut context).is_pending()));
    });
    assert!(queue.bytes_max < 1000 * Engine::MAX_WAITERS as u64 && queue.bytes_current <= 0, "{queue:?}");
}
