//! The signal and the log say what the law is doing.

use tidegate::Priority::{Bulk, Critical};
use tidegate::{Cause, Mode};

use super::cases::{Case, Checks, cases};
use super::world::{Resource, World};
use crate::support::secs;

fn state(world: &World) -> (Option<Mode>, Cause) {
    let signal = world.engine.signal();
    (signal.mode, signal.cause)
}

const HEALTHY: (Option<Mode>, Cause) = (Some(Mode::Healthy), Cause::Clear);

fn shows_trouble(world: &World) -> bool {
    let (mode, cause) = state(world);
    !matches!(mode, None | Some(Mode::Healthy | Mode::Learning))
        && !matches!(cause, Cause::Clear | Cause::Idle)
}

#[test]
fn a_flood_shows_in_the_mode_the_capacity_the_limits_and_the_cause() {
    let mut checks = Checks::default();
    for case in cases() {
        let mut world = World::new(case, 20);
        world.add(Critical, Resource::Workers, 200.0, 0.02);
        let bulk = world.add(Bulk, Resource::Workers, 200.0, 0.02);
        world.run(5.0);
        checks.that(state(&world) == HEALTHY, format!("{case}, before: {:?}", state(&world)));

        world.flows[bulk].rate = 3000.0;
        let (mut has_refused, mut hidden, mut capacity) = (false, 0, 0.0);
        for _ in 0..100 {
            let refuses = world.run(0.1)[bulk].refused() > 0.0;
            hidden += u32::from(has_refused && !shows_trouble(&world));
            has_refused |= refuses;
            capacity += world.engine.signal().capacity.unwrap() / 100.0;
        }
        let signal = world.engine.signal();
        let limits = signal.concurrency_limits;
        let named = signal.cause_times.get(&Cause::Latency);
        checks.that(
            hidden == 0
                && matches!(signal.mode, Some(Mode::Shedding | Mode::Probing))
                && (18.0..23.0).contains(&capacity)
                && limits[2].is_some_and(|limit| limit < 40)
                && limits.is_sorted_by(|more, less| more >= less)
                && named > secs(8),
            format!(
                "{case}: hidden in {hidden} steps, {:?}, capacity {capacity:.1?}, limits {limits:?}, latency named for {named:?}",
                signal.mode
            ),
        );

        world.flows[bulk].rate = 200.0;
        world.run(5.0);
        checks.that(state(&world) == HEALTHY, format!("{case}, after: {:?}", state(&world)));
    }
}

#[test]
fn an_outage_is_named() {
    let mut checks = Checks::default();
    for case in cases() {
        let mut world = World::new(case, 0);
        let flow = world.add(Critical, Resource::Ample, 200.0, 0.02);
        world.run(5.0);
        world.flows[flow].resource = Resource::Flaky(1.0);
        world.run(5.0);
        let state = state(&world);
        checks.that(state == (Some(Mode::Outage), Cause::Errors), format!("{case}: {state:?}"));
    }
}

#[derive(Clone, Copy, Debug)]
enum Trouble {
    Flood,
    CriticalFails,
    CriticalIsGivenUp,
}

const TROUBLES: [Trouble; 3] = [Trouble::Flood, Trouble::CriticalFails, Trouble::CriticalIsGivenUp];

fn healthy(case: Case) -> World {
    let mut world = World::new(case, 100);
    world.add(Critical, Resource::Ample, 50.0, 0.05);
    world.add(Bulk, Resource::Workers, 500.0, 0.05);
    world
}

/// Begins or ends a trouble. Returns the flow that suffers.
fn set(world: &mut World, trouble: Trouble, is_on: bool) -> usize {
    let share = if is_on { 0.3 } else { 0.0 };
    match trouble {
        Trouble::Flood => world.flows[1].rate = if is_on { 4000.0 } else { 500.0 },
        Trouble::CriticalFails => world.flows[0].resource = Resource::Flaky(share),
        Trouble::CriticalIsGivenUp => world.flows[0].slow = (share, 100.0),
    }
    usize::from(matches!(trouble, Trouble::Flood))
}

#[test]
fn the_mode_is_not_healthy_while_work_is_refused_or_critical_work_is_lost() {
    let mut checks = Checks::default();
    for (case, trouble) in cases().flat_map(|case| TROUBLES.map(|trouble| (case, trouble))) {
        let mut world = healthy(case);
        world.run(5.0);
        set(&mut world, trouble, true);
        world.run(3.0);
        let mut hidden = Vec::new();
        for second in 4..20 {
            world.run(1.0);
            hidden.extend((!shows_trouble(&world)).then_some(second));
        }
        set(&mut world, trouble, false);
        world.run(10.0);
        checks.that(
            hidden.is_empty() && state(&world) == HEALTHY,
            format!("{case}, {trouble:?}: hidden in seconds {hidden:?}, and {:?} after it", state(&world)),
        );
    }
}

/// What is logged on this thread while `run` runs.
#[cfg(feature = "tracing")]
fn logged(run: impl FnOnce()) -> Vec<String> {
    use std::io::{self, Write};
    use std::sync::Once;

    thread_local!(static LOG: std::cell::RefCell<Vec<u8>> = const { std::cell::RefCell::new(Vec::new()) });
    struct ThreadLog;
    impl Write for ThreadLog {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            LOG.with_borrow_mut(|log| log.write(bytes))
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    // Global, because with a scoped one another test's thread may mark an event as unwanted for all.
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| tracing_subscriber::fmt().with_writer(|| ThreadLog).init());
    run();
    String::from_utf8(LOG.take()).unwrap().lines().map(str::to_owned).collect()
}

#[cfg(feature = "tracing")]
#[test]
fn a_healthy_start_logs_nothing_and_trouble_one_warning_and_its_end() {
    let mut checks = Checks::default();
    for (case, trouble) in cases().flat_map(|case| TROUBLES.map(|trouble| (case, trouble))) {
        let is_one_with = |lines: &[String], words: &[&str]| matches!(lines, [line] if words.iter().all(|word| line.contains(word)));
        let mut world = healthy(case);
        let lines = logged(|| drop(world.run(5.0)));
        checks.that(lines.is_empty(), format!("{case}, before {trouble:?}: {lines:?}"));

        let class = format!("class=\"flow {}\"", set(&mut world, trouble, true));
        let lines = logged(|| drop(world.run(15.0)));
        let words = ["WARN", "cause=", &class, "limit=", "baseline_seconds="];
        checks.that(is_one_with(&lines, &words), format!("{case}, in {trouble:?}: {lines:?}"));

        set(&mut world, trouble, false);
        let lines = logged(|| drop(world.run(15.0)));
        checks.that(is_one_with(&lines, &["INFO", "clear"]), format!("{case}, after {trouble:?}: {lines:?}"));
    }
}
