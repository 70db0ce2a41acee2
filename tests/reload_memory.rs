//! Thousands of reloads under load. It is a program of its own because it counts every allocation.
#![cfg(feature = "config")]

use std::alloc::System;
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use cap::Cap;
use tidegate::config::{Config, LiveConfig};
use tidegate::{Controller, ManualClock, OwnedPermit};

/// Reloads that bring buffers to their working size, and reloads that are then measured.
const WARM_UP: usize = 500;
const RELOADS: usize = 4_000;
const WORKERS: usize = 3;
/// Each worker keeps this many permits open, so that every reload finds some in flight.
const HELD_PERMITS: usize = 8;
/// Each of the three living classes has 5 KB of per-thread slots or not, as the threads happened to run.
/// A leak of 8 bytes a reload is over this.
const SLACK_BYTES: usize = 24_000;

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

/// `steady` changes each time, `blinking` is in every other config, and `fresh` has a new name in each.
fn config(round: usize) -> Config {
    let class = |name: &str, route: &str| {
        let (priority, rate) = (["critical", "normal", "bulk"][round % 3], 1_000_000 + round);
        format!(
            "[classes.{name}]\npriority = '{priority}'\nmin_rate = '{rate}/s'\nmax_rate = '{rate}/s'\n\
             [[rules]]\nroute = '{route}'\nclass = '{name}'\n"
        )
    };
    let mut text = class("steady", "/steady") + &class(&format!("fresh{round}"), "/fresh");
    if round.is_multiple_of(2) {
        text += &class("blinking", "/blinking");
    }
    (text + "[[rules]]\nexempt = true").parse().unwrap()
}

/// Returns how many permits of `steady` it was given.
fn work(live: &LiveConfig, laps: &AtomicU64, stop: &AtomicBool) -> u64 {
    let mut held: VecDeque<OwnedPermit> = VecDeque::new();
    let mut steady_permits = 0;
    while !stop.load(Relaxed) {
        for path in ["/steady", "/fresh", "/blinking"] {
            let Some(class) = live.class_for("GET", path) else {
                assert_eq!(path, "/blinking", "a request slipped between two configs");
                continue;
            };
            if let Ok(permit) = class.try_admit() {
                held.push_back(permit.into_owned());
                steady_permits += u64::from(path == "/steady");
            }
        }
        held.drain(..held.len().saturating_sub(HELD_PERMITS)).for_each(OwnedPermit::success);
        laps.fetch_add(1, Relaxed);
        thread::sleep(Duration::from_micros(20));
    }
    held.into_iter().for_each(OwnedPermit::success);
    steady_permits
}

fn reload_under_load(
    live: &LiveConfig,
    controller: &mut Controller,
    clock: &ManualClock,
    mut rounds: RangeInclusive<usize>,
) -> u64 {
    let (laps, stop) = (AtomicU64::new(0), AtomicBool::new(false));
    let (reloads, steady_permits) = thread::scope(|scope| {
        let workers: Vec<_> = (0..WORKERS).map(|_| scope.spawn(|| work(live, &laps, &stop))).collect();
        let reloads = rounds.try_for_each(|round| {
            let laps_before = laps.load(Relaxed);
            while laps.load(Relaxed) == laps_before && !workers[0].is_finished() {
                thread::yield_now();
            }
            clock.advance(Duration::from_millis(25));
            controller.tick();
            live.reload(config(round))
        });
        stop.store(true, Relaxed);
        (reloads, workers.into_iter().map(|worker| worker.join().unwrap()).sum())
    });
    reloads.unwrap();
    for _ in 0..2 {
        clock.advance(Duration::from_secs(1));
        controller.tick();
    }
    steady_permits
}

#[test]
fn thousands_of_reloads_under_load_lose_no_permit_and_leak_no_memory() {
    let clock = ManualClock::new();
    let (live, mut controllers) = LiveConfig::start_manual_all(config(0), clock.clone()).unwrap();
    let mut controller = controllers.remove(0);
    let mut permits = reload_under_load(&live, &mut controller, &clock, 1..=WARM_UP);
    let bytes_before = HEAP.allocated();
    permits += reload_under_load(&live, &mut controller, &clock, WARM_UP + 1..=WARM_UP + RELOADS);
    let bytes_after = HEAP.allocated();

    let snapshot = live.engine().snapshot();
    let names: Vec<&str> = snapshot.classes.iter().map(|class| class.name.as_str()).collect();
    assert_eq!(names, ["blinking", &format!("fresh{}", WARM_UP + RELOADS), "steady"]);
    let steady = &snapshot.classes[2];
    assert!(permits >= RELOADS as u64, "only {permits} permits");
    assert_eq!((steady.admitted, steady.succeeded), (permits, permits));
    assert!(snapshot.classes.iter().all(|class| class.in_flight == 0), "{snapshot:?}");
    assert_eq!(snapshot.signal.in_flight, 0);
    println!("{permits} permits; {bytes_before} bytes, then {bytes_after}");
    assert!(bytes_after <= bytes_before + SLACK_BYTES, "grew from {bytes_before} to {bytes_after} bytes");
}
