//! Hard use on real threads and the real clock. It fails unless the counts balance exactly and memory is flat.
//!
//! `cargo bench --features config,tower --bench soak -- --seconds 600`

mod audit;
mod entering;
mod memory;
mod site;
mod worker;

use std::alloc::System;
use std::process::ExitCode;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use cap::Cap;

use audit::Event;
use memory::Readings;
use site::Site;
use worker::Floor;

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

const THREADS: u64 = 64;

/// The default, and the least that shows a stall and a recovery.
const LEAST_SECONDS: u64 = 15;
const MOST_SECONDS: u64 = 7 * 86_400;

/// The workers mostly sleep. For one step in this many they all run, and are preempted anywhere.
const STEPS_PER_STAMPEDE: u64 = 50;
const STEPS_PER_SECOND: u64 = 10;

fn main() -> ExitCode {
    let faults = match seconds() {
        Ok(seconds) => soak(seconds),
        Err(usage) => vec![usage],
    };
    faults.iter().for_each(|fault| eprintln!("error: {fault}"));
    ExitCode::from(u8::from(!faults.is_empty()))
}

fn seconds() -> Result<u64, String> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let seconds = match arguments.as_slice() {
        [] => Some(LEAST_SECONDS),
        [option, value] if option == "--seconds" => value.parse().ok(),
        _ => None,
    };
    seconds.filter(|seconds| (LEAST_SECONDS..=MOST_SECONDS).contains(seconds)).ok_or_else(|| {
        format!(
            "got {arguments:?}, but the only option is --seconds N, from {LEAST_SECONDS} to {MOST_SECONDS}"
        )
    })
}

/// Gives what went wrong.
fn soak(seconds: u64) -> Vec<String> {
    println!("Soaking for {seconds} s on {THREADS} threads.");
    let mut readings = Readings::with_room_for(seconds as usize);
    let (starved, controller) = Site::with_own_ticks();
    let floor = &Floor::new([Site::with_congestion_thread(), starved, Site::with_stated_places()]);
    thread::scope(|scope| {
        scope.spawn(|| floor.sites[1].tick_and_starve(controller, &floor.over));
        let staff = |seed| scope.spawn(move || floor.keep_staffed(seed));
        let posts: Vec<_> = (0..THREADS).map(staff).collect();
        let started = Instant::now();
        for step in 1..=seconds * STEPS_PER_SECOND {
            floor.stampede.store(step % STEPS_PER_STAMPEDE == STEPS_PER_STAMPEDE / 2, Relaxed);
            sleep(Duration::from_millis(step * 1000 / STEPS_PER_SECOND).saturating_sub(started.elapsed()));
            if step % STEPS_PER_SECOND == 0 {
                readings.take();
            }
        }
        floor.closing.store(true, Relaxed);
        posts.into_iter().for_each(|post| post.join().expect("a post outlives its workers' panics"));
        floor.end_handed_over();
        floor.sites.iter().for_each(Site::wind_down);
        floor.over.store(true, Relaxed);
    });
    for event in Event::ALL {
        println!("{:>14}  {event:?}", event.count());
        audit::require(event.count() > 0, || format!("the run had no {event:?}, so it proves too little"));
    }
    readings.judge();
    audit::faults()
}
