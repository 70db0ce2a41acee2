//! The rate that reaches waiters, when tokens come far faster than timers fire.

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use tidegate::{Class, Engine, Priority};
use tokio::runtime::Runtime;

use crate::{Figure, Figures};

/// In tokens a second.
const RATE: f64 = 100_000.0;

/// Time to spend the first burst, which is no part of the rate.
const WARM_UP: Duration = Duration::from_millis(200);
const WATCH: Duration = Duration::from_secs(1);

pub fn delivery() -> Figures {
    let runtime = Runtime::new().map_err(|error| format!("tokio cannot start: {error}"))?;
    let task = |class: Class| {
        runtime.spawn(async move {
            while let Ok(permit) = class.admit().await {
                permit.success();
            }
        });
    };
    let thread = |class: Class| {
        thread::spawn(move || {
            while let Ok(permit) = class.admit_blocking(1, None) {
                permit.success();
            }
        });
    };
    Ok(vec![
        deliver("100,000 a second to 1 waiting task", 1, task)?,
        deliver("100,000 a second to 1,000 waiting tasks", 1_000, task)?,
        deliver("100,000 a second to 8 waiting threads", 8, thread)?,
    ])
}

/// Each waiter takes permits until the class closes.
fn deliver(what: &'static str, waiters: usize, start_waiter: impl Fn(Class)) -> Result<Figure, String> {
    let engine = Engine::builder().build().expect("no setting");
    let class = engine.class_builder("paced", Priority::Normal).max_rate(RATE).build().expect("a valid rate");
    (0..waiters).for_each(|_| start_waiter(class.clone()));
    sleep(WARM_UP);
    let (before, started) = (class.snapshot(), Instant::now());
    sleep(WATCH);
    let (after, length) = (class.snapshot(), started.elapsed());
    class.close();
    if after.rejected.total() > 0 {
        return Err(format!("{what}: waiters were refused: {:?}", after.rejected));
    }
    let rate = (after.succeeded - before.succeeded) as f64 / length.as_secs_f64();
    let met = (rate / RATE - 1.0).abs() <= 0.05;
    Ok(Figure { what, measured: format!("{rate:.0} /s"), target: "within 5 %", met })
}
