//! One step past each limit that the library states.

use std::fmt::Display;
use std::task::Poll;
use std::time::Duration;

use cpu_time::ProcessTime;
use tidegate::config::Config;
use tidegate::{Engine, Priority};

use crate::HEAP;
use crate::sizes::{Waiter, add_classes, drained_class, engine, line_up, poll};

/// In CPU time. Wide enough for a build without optimisation.
const AT_ONCE: Duration = Duration::from_millis(250);

/// The heap that a refusal may take beyond what is in use, which is far less than the largest inputs here.
const HEADROOM: usize = 16 << 20;

/// Gives the number of limits that were not refused at once, with their cause.
pub fn print() -> usize {
    println!("\n| {:30} | {:>16} |", "Past the limit", "Refused in, µs");
    println!("|{:-<32}|{:->18}|", "", ":");
    let refusals = [engine_limits().as_slice(), &waiter_limits(), &config_limits()].concat();
    refusals.into_iter().filter(|refused| !refused).count()
}

/// Prints the time that `attempt` takes to fail with `cause` in its error. False if it does not, at once.
fn refuses<T, E: Display>(what: &str, cause: &str, attempt: impl FnOnce() -> Result<T, E>) -> bool {
    let cap = HEAP.limit();
    HEAP.set_limit(HEAP.allocated() + HEADROOM).expect("above what is in use");
    let started = ProcessTime::now();
    let answer = attempt();
    let time = started.elapsed();
    HEAP.set_limit(cap).expect("as it was");
    let fault = match answer.map_err(|error| error.to_string()) {
        Ok(_) => " ACCEPTED".to_owned(),
        Err(message) if !message.contains(cause) => format!(" WRONG CAUSE: {message}"),
        Err(_) if time > AT_ONCE => " SLOW".to_owned(),
        Err(_) => String::new(),
    };
    println!("| {what:30} | {:16.0} |{fault}", time.as_secs_f64() * 1e6);
    fault.is_empty()
}

fn engine_limits() -> [bool; 4] {
    let (engine, _controller, _clock) = engine();
    let sensor = |name: &str| engine.sensor(name, Duration::from_secs(1));
    let long_name = "n".repeat(2 * HEADROOM);
    let class_name = refuses("A class's name of 32 MiB", "256", || engine.class(&long_name, Priority::Bulk));
    let sensor_name = refuses("A sensor's name of 32 MiB", "256", || sensor(&long_name));
    drop(long_name);

    let _classes = add_classes(&engine, Engine::MAX_CLASSES);
    let _sensors: Vec<_> =
        (0..Engine::MAX_SENSORS).map(|index| sensor(&index.to_string()).expect("within the limit")).collect();
    [
        class_name,
        sensor_name,
        refuses("Class 100,001", "100000 classes", || engine.class("one more", Priority::Bulk)),
        refuses("Sensor 1,001", "1000 sensors", || sensor("one more")),
    ]
}

fn waiter_limits() -> [bool; 3] {
    let (engine, _controller, _clock) = engine();
    let class = drained_class(&engine);
    let first_answer = |cost: u32, timeout: Option<Duration>| {
        let mut waiter: Waiter<'_> = Box::pin(class.admit_n(cost, timeout));
        match poll(&mut waiter) {
            Poll::Ready(answer) => answer.map(drop),
            Poll::Pending => Ok(()),
        }
    };
    let _line = line_up(&class, Engine::MAX_WAITERS - 1);
    let late =
        refuses("A timeout that cannot be met", "timeout", || first_answer(1, Some(Duration::from_secs(1))));
    let costly = refuses("A cost above the burst", "burst", || first_answer(u32::MAX, None));
    let _last = line_up(&class, 1);
    [late, costly, refuses("Waiter 100,001", "too many callers", || first_answer(1, None))]
}

fn config_limits() -> [bool; 2] {
    let class = "[classes.a]\npriority = 'bulk'\n";
    let huge = class.repeat(2 * HEADROOM / class.len());
    let rules: String =
        (0..=1_000).map(|index| format!("[[rules]]\nroute = '/{index}'\nclass = 'a'\n")).collect();
    [
        refuses("A config of 32 MiB", "4 MiB", || huge.parse::<Config>()),
        refuses("Rule 1,001", "the limit is 1000", || format!("{class}{rules}").parse::<Config>()),
    ]
}
