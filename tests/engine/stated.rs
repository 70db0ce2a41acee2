//! An engine's `max_in_flight` and `max_rate`: shared by priority, and never passed.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use tidegate::Priority::{Bulk, Critical, Normal};
use tidegate::{Engine, Reason};

use crate::support::crowd::{Flow, Way, run};
use crate::support::task::{line_up, settle};
use crate::support::{HOUR, Rig, drain, hold_all, ms, race, reason, secs};

#[test]
fn a_backlog_of_slow_jobs_leaves_quick_critical_work_served_and_the_pool_at_work() {
    for (pool, rate, job) in [(20, 20.0, secs(2)), (50, 100.0, secs(1)), (10, 5.0, secs(3))] {
        for way in [Way::Try, Way::Enter, Way::Timed] {
            let mut rig = Rig::new(Engine::builder().max_in_flight(pool));
            let critical = Flow { stays: secs(2), ..Flow::new(&rig.class(Critical), way, rate, ms(20)) };
            let bulk =
                Flow::new(&rig.class(Bulk), Way::Backlog, 2.0 * f64::from(pool) / job.as_secs_f64(), job);
            let report = run(&mut rig, pool as usize, &[critical, bulk], secs(60));
            let (critical, at_work) = (report.tallies[0], report.mean_in_flight / f64::from(pool));
            assert!(critical.share() >= 0.98 && at_work >= 0.75, "{pool} {way:?}: {critical:?}, {at_work}");
            assert!(report.most_in_flight <= pool.into());
        }
    }
}

#[test]
fn critical_callers_get_their_part_of_a_quota_and_bulk_ones_the_rest() {
    for (quota, critical, bulk) in [(120.0, 50.0, 240.0), (30.0, 10.0, 100.0), (1200.0, 800.0, 3000.0)] {
        for ways in [[Way::Try; 2], [Way::Enter; 2], [Way::Timed; 2], [Way::Try, Way::Backlog]] {
            let mut rig = Rig::new(Engine::builder().max_rate(quota / 60.0));
            let critical = Flow::new(&rig.class(Critical), ways[0], critical / 60.0, ms(50));
            let bulk = Flow::new(&rig.class(Bulk), ways[1], bulk / 60.0, ms(50));
            let report = run(&mut rig, 100, &[critical, bulk], secs(300));
            let (starts, case) = (&report.starts, format!("{quota} {ways:?}: {:?}", report.tallies));
            assert!(report.tallies[0].share() >= 0.95 && starts.len() as f64 >= 0.95 * 5.0 * quota, "{case}");
            // The bucket's own tokens come on top: a second's, or the few that are kept for critical work.
            let in_a_minute =
                |at: usize| starts[at..].partition_point(|&start| start < starts[at] + secs(60));
            let most = (0..starts.len()).map(in_a_minute).max().unwrap();
            assert!(most as f64 <= quota + (quota / 60.0).max(4.0), "{most} in a minute, {case}");
        }
    }
}

#[test]
fn no_floor_override_or_racing_thread_passes_the_places() {
    let rig = Rig::new(Engine::builder().max_in_flight(3));
    let pinned = rig.class(Normal);
    pinned.override_rate(1e9, None).unwrap();
    let classes =
        [rig.class(Critical), rig.builder(Bulk).min_rate(1e9).build().unwrap(), rig.fixed(1e9, None), pinned];
    let running = AtomicU32::new(0);
    let work = |places: u32| {
        assert!(running.fetch_add(places, SeqCst) + places <= 3);
        std::thread::yield_now();
        running.fetch_sub(places, SeqCst);
    };
    race(8, || {
        for (round, class) in classes.iter().cycle().take(1200).enumerate() {
            match round % 3 {
                0 => class.try_admit().iter().for_each(|_| work(1)),
                1 => class.try_reserve(5).iter().for_each(|reserved| work(reserved.len())),
                _ => class.admit_blocking(1, None).map(|_permit| work(1)).unwrap(),
            }
        }
    });
    assert_eq!(classes.each_ref().map(|class| hold_all(class).len()), [3; 4]);
}

#[test]
fn no_floor_override_or_idle_hour_passes_the_rate() {
    for is_overridden in [false, true] {
        let mut rig = Rig::new(Engine::builder().max_rate(10.0));
        let class = rig.fixed(1e6, None);
        if is_overridden {
            class.override_rate(1e7, None).unwrap();
        }
        rig.clock.advance(HOUR);
        assert_eq!(drain(&class), 10);
        assert_eq!(reason(class.try_admit()), Some(Reason::Rate));
        assert!(rig.flood(&class, secs(10)) <= 100);
    }
}

#[test]
fn a_live_change_reaches_busy_threads_and_waiters_at_once() {
    let rig = Rig::classic();
    let class = rig.builder(Normal).initial_rate(1e10).build().unwrap();
    (0..5000).for_each(|_| class.try_admit().unwrap().ignore());
    rig.engine.set_max_in_flight(Some(2)).unwrap();
    let (held, mut waiters) = (hold_all(&class), line_up(&class, 10));
    rig.engine.set_max_in_flight(Some(5)).unwrap();
    assert_eq!((held.len(), settle(&mut waiters)), (2, 3));
    rig.engine.set_max_rate(Some(4.0)).unwrap();
    rig.engine.set_max_in_flight(None).unwrap();
    assert_eq!(settle(&mut waiters), 3 + 4);
    let snapshot = rig.engine.snapshot();
    assert_eq!((snapshot.max_in_flight, snapshot.max_rate), (None, Some(4.0)));
    rig.engine.set_max_rate(None).unwrap();
    assert_eq!(settle(&mut waiters), 10);
}

#[test]
fn zero_is_an_error_that_names_the_setting() {
    let engine = Rig::adaptive().engine;
    let errors = [
        ("max_in_flight", Engine::builder().max_in_flight(0).build_manual().err()),
        ("max_in_flight", engine.set_max_in_flight(Some(0)).err()),
        ("max_rate", Engine::builder().max_rate(0.0).build_manual().err()),
        ("max_rate", engine.set_max_rate(Some(f64::NAN)).err()),
    ];
    errors.into_iter().for_each(|(setting, error)| assert!(error.unwrap().to_string().contains(setting)));
}
