//! The signal says what the law is doing.

use tidegate::Priority::{Bulk, Critical};
use tidegate::{Cause, Mode};

use super::world::{Resource, World};
use crate::support::secs;

#[test]
fn a_flood_shows_in_the_mode_the_capacity_the_limits_and_the_cause() {
    let mut world = World::new(1, 20);
    world.add(Critical, Resource::Workers, 200.0, 0.02);
    let bulk = world.add(Bulk, Resource::Workers, 200.0, 0.02);
    world.run(5.0);
    let healthy = world.rig.engine.signal();
    assert_eq!((healthy.mode, &healthy.cause), (Some(Mode::Healthy), &Cause::Clear));

    world.flows[bulk].rate = 3000.0;
    world.run(0.1);
    for _ in 0..200 {
        assert!(world.run(0.05)[bulk].refused() > 0.0);
        assert!(!matches!(world.rig.engine.signal().cause, Cause::Clear | Cause::Idle));
    }
    let signal = world.rig.engine.signal();
    let [critical, normal, bulk_limit] = signal.concurrency_limits.map(Option::unwrap);
    assert!(matches!(signal.mode, Some(Mode::Shedding | Mode::Probing)), "{signal:?}");
    assert!((17.0..23.0).contains(&signal.capacity.unwrap()), "{signal:?}");
    assert!(critical > normal && normal > bulk_limit && bulk_limit < 35, "{signal:?}");
    assert!((secs(9)..secs(11)).contains(&signal.cause_times.get(&Cause::Latency)), "{signal:?}");

    world.flows[bulk].rate = 200.0;
    world.run(3.0);
    let signal = world.rig.engine.signal();
    assert_eq!((signal.mode, signal.cause), (Some(Mode::Healthy), Cause::Clear));
    assert_eq!(world.flows[bulk].class.rate(), f64::INFINITY);
}

#[test]
fn an_outage_is_named() {
    let mut world = World::new(1, 0);
    let flow = world.add(Critical, Resource::Ample, 200.0, 0.02);
    world.run(5.0);
    world.flows[flow].resource = Resource::Flaky(1.0);
    world.run(5.0);
    let signal = world.rig.engine.signal();
    assert_eq!((signal.mode, signal.cause), (Some(Mode::Outage), Cause::Errors));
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
fn a_healthy_start_logs_nothing_and_a_flood_one_warning_and_its_end() {
    let mut world = World::new(1, 100);
    let bulk = world.add(Bulk, Resource::Workers, 1000.0, 0.05);
    assert_eq!(logged(|| assert!(world.run(5.0)[bulk].refused() > 0.0)), [""; 0]);

    world.flows[bulk].rate = 6000.0;
    let lines = logged(|| drop(world.run(20.0)));
    assert!(
        matches!(&lines[..], [line] if line.contains("WARN") && line.contains("cause=latency")),
        "{lines:?}"
    );

    world.flows[bulk].rate = 1000.0;
    let lines = logged(|| drop(world.run(10.0)));
    assert!(matches!(&lines[..], [line] if line.contains("INFO") && line.contains("clear")), "{lines:?}");
}
