//! Runs one row of the table on the manual clock and one thread, so that its counts are the same in every run.
//!
//! `scripts/count-costs` runs this under callgrind, which counts what happens inside `counted`. With no argument it
//! lists the rows.

#[path = "../workloads/ours.rs"]
mod ours;
#[path = "../workloads/post.rs"]
mod post;
#[path = "../workloads/work.rs"]
mod work;

use std::process::ExitCode;
use std::time::Duration;

use tidegate::config::{Config, LiveConfig};
use tidegate::{Controller, Engine, EngineBuilder, ManualClock};

use ours::Start;
use work::{PACE, TASKS, Workload, run_tasks};

type SetUp = fn(&mut dyn Start) -> Workload;

/// Each with the time that a call stands for. That decides how often it is timed, and meets a tick.
const ROWS: [(&str, SetUp, Duration); 10] = [
    ("post", ours::post, Duration::from_nanos(250)),
    ("post-rules", ours::post_by_rules, Duration::from_nanos(250)),
    ("flood", ours::flood, Duration::from_nanos(500)),
    ("await", ours::await_with_room, Duration::from_nanos(20)),
    ("hand-off", ours::hand_off, Duration::from_nanos(500)),
    ("try", ours::try_admit, Duration::from_nanos(20)),
    ("refusal", ours::refusal, Duration::from_nanos(20)),
    ("classes", ours::classes, Duration::from_nanos(20)),
    ("owned", ours::owned, Duration::from_nanos(20)),
    ("paced", ours::paced, PACE),
];

/// On the manual clock: the warm-up, and then the counted part. Each has a tick.
const PART: Duration = Duration::from_millis(30);
const LEAST_CALLS: u64 = 4_000;

/// Engines on one manual clock.
#[derive(Default)]
struct Stepped {
    clock: ManualClock,
    /// Each with the time of its next tick.
    controllers: Vec<(Controller, Duration)>,
}

impl Start for Stepped {
    fn engine(&mut self, builder: EngineBuilder) -> Engine {
        let (engine, controller) = builder.clock(self.clock.clone()).build_manual().expect("valid settings");
        self.controllers.push((controller, Duration::ZERO));
        engine
    }

    fn config(&mut self, config: Config) -> LiveConfig {
        let (live, controllers) =
            LiveConfig::start_manual_all(config, self.clock.clone()).expect("valid settings");
        self.controllers.extend(controllers.into_iter().map(|controller| (controller, Duration::ZERO)));
        live
    }
}

impl Stepped {
    fn advance(&mut self, time: Duration) {
        self.clock.advance(time);
        let now = self.clock.now();
        for (controller, due) in self.controllers.iter_mut().filter(|(_, due)| *due <= now) {
            *due = now + controller.tick();
        }
    }
}

fn main() -> ExitCode {
    let Some(id) = std::env::args().skip(1).find(|argument| argument != "--bench") else {
        ROWS.iter().for_each(|(id, ..)| println!("{id}"));
        return ExitCode::SUCCESS;
    };
    let row = ROWS.into_iter().find(|row| row.0 == id).ok_or_else(|| "there is no such row".to_owned());
    match row.and_then(|(_, set_up, time_per_call)| run(set_up, time_per_call)) {
        Ok(calls) => println!("{calls}"),
        Err(fault) => {
            eprintln!("error: {id}: {fault}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

/// Gives the number of counted calls. As many came before them.
fn run(set_up: SetUp, time_per_call: Duration) -> Result<u64, String> {
    let mut engines = Stepped::default();
    let workload = set_up(&mut engines);
    if let Workload::Tasks(_) = workload {
        // Its count follows the number of places, and a law that sees calls take no time might allow fewer than are stated.
        engines.controllers.clear();
    }
    let runtime = tokio::runtime::Builder::new_current_thread().build().map_err(|error| error.to_string())?;
    let (batch, mut caller): (u64, Box<dyn FnMut(u64, u64) -> u64>) = match &workload {
        Workload::Admitted(new_caller) | Workload::Refused(new_caller) => (256, new_caller()),
        Workload::Paced(new_caller) => (1, new_caller()),
        // Enough rounds to hide the cost of spawning.
        Workload::Tasks(new_task) => {
            (100 * TASKS, Box::new(|_, calls| runtime.block_on(run_tasks(new_task, calls / TASKS))))
        }
    };
    let batches = (PART.div_duration_f64(time_per_call) as u64).max(LEAST_CALLS).div_ceil(batch);
    let mut admitted = 0;
    for number in 0..2 * batches {
        engines.advance(time_per_call * batch as u32);
        let mut calls = || admitted += caller(number * batch, batch);
        if number < batches {
            calls();
        } else {
            counted(&mut calls);
        }
    }
    workload.verify(2 * batches * batch, admitted).map(|()| batches * batch)
}

#[inline(never)]
fn counted(calls: &mut dyn FnMut()) {
    calls();
    // Keeps the call from becoming a jump, which would leave this function at once.
    std::hint::black_box(());
}
