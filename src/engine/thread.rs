//! The congestion thread, which only sleeps and ticks.

use std::thread;
use std::time::{Duration, Instant};

use super::Controller;
use crate::Error;

/// However long a tick is, the thread sees within this time that it is no longer needed.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);

pub(super) fn spawn(controller: Controller) -> Result<(), Error> {
    let spawned = thread::Builder::new().name("tidegate".to_owned()).spawn(move || run(controller));
    spawned
        .map(drop)
        .map_err(|error| Error::new("thread", format!("the congestion thread cannot start: {error}")))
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
