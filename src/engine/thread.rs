//! The congestion thread, which only sleeps and ticks.

use std::thread;
use std::time::{Duration, Instant};

use super::Controller;
use crate::{Error, ErrorKind};

/// However long a tick is, the thread sees within this time that it is no longer needed.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);

pub(super) fn spawn(controller: Controller) -> Result<(), Error> {
    detach("tidegate", move || run(controller))
}

/// Starts a thread that ends by itself.
pub(crate) fn detach(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let spawned = thread::Builder::new().name(name.to_owned()).spawn(work);
    spawned.map(drop).map_err(|error| {
        Error::new("thread", format!("the thread {name:?} cannot start: {error}")).of_kind(ErrorKind::Thread)
    })
}

fn run(mut controller: Controller) {
    let mut due = Instant::now() + controller.until_first_tick();
    while !controller.is_orphaned() {
        let now = Instant::now();
        if now < due {
            thread::sleep((due - now).min(LONGEST_SLEEP));
        } else {
            // Ticks that were missed are not made up for: they would all see an empty window.
            due = now + controller.tick();
        }
    }
}

#[cfg(all(test, not(tidegate_loom)))]
mod tests {
    use super::*;
    use crate::{Engine, Priority};

    #[test]
    fn the_thread_ends_with_the_last_class_and_not_before() {
        let (engine, controller) = Engine::builder().tick(Duration::from_secs(3600)).build_manual().unwrap();
        let class = engine.class("last", Priority::Bulk).unwrap();
        let _sensor = engine.sensor("depth", Duration::from_secs(1)).unwrap();
        drop(engine);
        let (ended, heard) = std::sync::mpsc::channel();
        thread::spawn(move || {
            run(controller);
            ended.send(())
        });
        assert!(heard.recv_timeout(Duration::from_millis(100)).is_err());
        drop(class);
        heard.recv_timeout(Duration::from_secs(60)).unwrap();
    }
}
