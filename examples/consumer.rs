//! Delay instead of dropping, in a consumer of your own: permits first, then the fetch.
//! Run it with `cargo run --example consumer --features tokio`.

use std::time::{Duration, Instant};

use tidegate::{Class, Engine, Priority};
use tokio::sync::mpsc::{self, Sender};
use tokio::time::{interval, sleep};

const MILLISECOND: Duration = Duration::from_millis(1);
const MAX_DEPTH: f64 = 50.0;

/// Forwards a log that gains an event every `gap`. Events wait there while the class has no permits.
async fn consume(class: Class, events: u32, gap: Duration, queue: Sender<(Priority, Instant)>) {
    let start = Instant::now();
    let mut log = (0..events).map(|index| start + gap * index).peekable();
    while log.peek().is_some() {
        let Ok(mut permits) = class.reserve(16, None).await else { return };
        sleep(MILLISECOND).await; // The round trip of a fetch, for no more events than permits.
        let due = std::iter::from_fn(|| log.next_if(|written| *written <= Instant::now()));
        for written in due.take(permits.len() as usize).collect::<Vec<_>>() {
            let Some(permit) = permits.start() else { break }; // Its clock starts with the work.
            match queue.send((class.priority(), written)).await {
                Ok(()) => permit.success(), // Only now would the event be acked in the log.
                Err(_) => permit.overload(),
            }
        }
    } // Unused permits go back each time `permits` is dropped.
}

#[tokio::main]
async fn main() -> Result<(), tidegate::Error> {
    let engine = Engine::builder().build()?;
    // Like a broker, this queue accepts at once however far behind its worker is: only its depth tells.
    let (queue, mut worker) = mpsc::channel(100_000);
    let depth = engine.sensor("queue depth", Duration::from_secs(1))?;
    let orders = engine.class("orders", Priority::Critical)?;
    let campaign = engine.class("campaign", Priority::Bulk)?;
    tokio::spawn(consume(orders, 500, 10 * MILLISECOND, queue.clone()));
    tokio::spawn(consume(campaign, 2000, Duration::ZERO, queue));

    let mut slowest = std::collections::BTreeMap::new();
    let mut pace = interval(2 * MILLISECOND); // The worker takes 500 a second. Nobody tells the engine.
    while let Some((priority, written)) = worker.recv().await {
        depth.level(worker.len() as f64, MAX_DEPTH)?;
        pace.tick().await;
        let longest: &mut Duration = slowest.entry(priority).or_default();
        *longest = written.elapsed().max(*longest);
    }
    for (priority, wait) in slowest {
        println!("{priority}: all delivered, the slowest after {wait:.2?}");
    }
    Ok(())
}
