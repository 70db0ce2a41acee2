//! The rate that reaches waiters, when tokens come far faster than timers fire.

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use tidegate::{Class, Engine, Priority};
use tokio::runtime::Runtime;

/// In tokens a second.
const RATE: f64 = 100_000.0;

/// Time to spend the first burst, which is no part of the rate.
const WARM_UP: Duration = Duration::from_millis(200);
const WATCH: Duration = Duration::from_secs(1);

/// How far the delivered rate may be off, as a share of it.
const TOLERANCE: f64 = 0.05;

/// Gives the number of cases that missed the rate.
pub fn print() -> usize {
    println!("\n| {:30} | {:>16} |", "100,000 tokens a second, for", "Delivered");
    println!("|{:-<32}|{:->18}|", "", ":");
    let runtime = Runtime::new().expect("tokio can start");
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
    let met =
        [delivers("1 task", 1, task), delivers("1,000 tasks", 1_000, task), delivers("8 threads", 8, thread)];
    met.into_iter().filter(|met| !met).count()
}

/// Each waiter takes permits until the class closes.
fn delivers(what: &str, waiters: usize, start_waiter: impl Fn(Class)) -> bool {
    let engine = Engine::builder().build().expect("no setting");
    let class = engine.class_builder("paced", Priority::Normal).max_rate(RATE).build().expect("a valid rate");
    (0..waiters).for_each(|_| start_waiter(class.clone()));
    sleep(WARM_UP);
    let (before, started) = (class.snapshot(), Instant::now());
    sleep(WATCH);
    let (after, length) = (class.snapshot(), started.elapsed());
    class.close();
    assert_eq!(after.rejected.total(), 0, "{what}: waiters were refused: {:?}", after.rejected);
    let rate = (after.succeeded - before.succeeded) as f64 / length.as_secs_f64();
    let met = (rate / RATE - 1.0).abs() <= TOLERANCE;
    println!("| {what:30} | {rate:16.0} |{}", if met { "" } else { " MISSED" });
    met
}
