//! What classes cost apart from their calls: memory, and the congestion thread's time.
//!
//! `cargo bench --features config,tower --bench footprint` fails if one is over its bound. It is apart from the speed
//! table because counting the heap makes all threads write one word at each allocation.

use std::alloc::System;
use std::process::ExitCode;
use std::sync::Barrier;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use cap::Cap;
use cpu_time::{ProcessTime, ThreadTime};
use tidegate::{Class, Engine, OwnedPermit, Permit, Priority};

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

const IDLE_CLASSES: usize = 10_000;
const BUSY_CLASSES: usize = 1_000;
const BUSY_THREADS: usize = 64;

/// Time for the threads of dropped engines to end, and for a new engine to settle.
const SETTLE: Duration = Duration::from_millis(600);

/// A class is idle a few ticks after its last call. Ticks are long while thousands of classes are awake.
const FALL_ASLEEP: Duration = Duration::from_secs(2);

/// Long enough for every idle class to get its periodic full reading.
const WATCH: Duration = Duration::from_secs(3);

/// What was measured, its value and its bound.
type Figure = (&'static str, f64, f64);

fn main() -> ExitCode {
    if cfg!(debug_assertions) {
        eprintln!("This needs an optimised build: cargo bench --features config,tower --bench footprint");
        return ExitCode::SUCCESS;
    }
    let Ok(figures) = measure().inspect_err(|fault| eprintln!("error: {fault}")) else {
        return ExitCode::FAILURE;
    };
    println!("| {:52} | Measured | At most |\n|{:-<54}|---------:|--------:|", "Figure", "");
    for (what, value, most) in figures {
        println!("| {what:52} | {value:8.2} | {most:7} |{}", if value <= most { "" } else { " MISSED" });
    }
    ExitCode::from(u8::from(figures.iter().any(|(_, value, most)| value > most)))
}

/// An error says that a figure did not measure what it claims.
fn measure() -> Result<[Figure; 4], String> {
    let busy = percent_of_core(BUSY_CLASSES, |classes| call_each(classes, 1))?;
    let idle = percent_of_core(IDLE_CLASSES, |_| {
        sleep(WATCH / 10);
        Ok(())
    })?;
    Ok([
        ("An idle class, bytes", bytes_per_idle_class()? as f64, 1536.0),
        ("1,000 busy classes on 64 threads, MiB", bytes_of_busy_engine()? as f64 / f64::from(1 << 20), 16.0),
        ("Congestion thread, 1,000 busy classes, % of a core", busy, 2.0),
        ("Congestion thread, 10,000 idle classes, % of a core", idle, 1.0),
    ])
}

fn engine() -> Engine {
    // An earlier row's engine would add its own thread's time, and free its memory during the count.
    sleep(SETTLE);
    Engine::builder().build().expect("no setting")
}

fn add_classes(engine: &Engine, count: usize) -> Vec<Class> {
    let class = |index: usize| engine.class(format!("event-type-{index:05}"), Priority::ALL[index % 3]);
    (0..count).map(|index| class(index).expect("a new name")).collect()
}

fn call_each(classes: &[Class], calls: usize) -> Result<(), String> {
    for class in classes {
        for _ in 0..calls {
            class.try_admit().map_err(|rejected| format!("{}: {rejected}", class.name()))?.success();
        }
    }
    Ok(())
}

/// Heap bytes for each class after it has had a call and gone quiet, with its name, its handle and its
/// share of the engine's tables.
fn bytes_per_idle_class() -> Result<usize, String> {
    let engine = engine();
    let before = HEAP.allocated();
    let classes = add_classes(&engine, IDLE_CLASSES);
    call_each(&classes, 1)?;
    sleep(FALL_ASLEEP);
    Ok((HEAP.allocated() - before) / classes.len())
}

/// Heap bytes of an engine whose classes each thread has called flat out, with both kinds of permit.
fn bytes_of_busy_engine() -> Result<usize, String> {
    const CALLS: usize = 50;
    sleep(SETTLE);
    let before = HEAP.allocated();
    let classes = add_classes(&engine(), BUSY_CLASSES);
    // No thread may inherit another's shard.
    let all_done = Barrier::new(BUSY_THREADS);
    let work = || {
        // With 32 threads to a core, the law may rightly see a queue and refuse some.
        for class in &classes {
            (0..CALLS).flat_map(|_| class.try_admit()).for_each(Permit::success);
            (0..CALLS).flat_map(|_| class.try_admit_owned()).for_each(OwnedPermit::success);
        }
        all_done.wait();
    };
    thread::scope(|scope| (0..BUSY_THREADS).for_each(|_| _ = scope.spawn(work)));
    let (bytes, asked) = (HEAP.allocated() - before, (2 * CALLS * BUSY_CLASSES * BUSY_THREADS) as u64);
    let admitted: u64 = classes.iter().map(|class| class.snapshot().admitted).sum();
    if 2 * admitted < asked {
        Err(format!("only {admitted} of {asked} calls were admitted"))
    } else {
        Ok(bytes)
    }
}

/// The percentage of a core that the congestion thread takes while this thread repeats `work`.
fn percent_of_core(count: usize, work: impl Fn(&[Class]) -> Result<(), String>) -> Result<f64, String> {
    let engine = engine();
    let classes = add_classes(&engine, count);
    call_each(&classes, 1)?;
    let work_for = |length: Duration| {
        let started = Instant::now();
        while started.elapsed() < length {
            work(&classes)?;
        }
        Ok::<Duration, String>(started.elapsed())
    };
    work_for(FALL_ASLEEP)?;
    let (ticks_before, process, own) = (engine.signal().ticks, ProcessTime::now(), ThreadTime::now());
    let length = work_for(WATCH)?;
    let own = own.elapsed();
    let others = process.elapsed().saturating_sub(own);
    let signal = engine.signal();
    let (ticks, due) = (signal.ticks - ticks_before, length.div_duration_f64(signal.tick));
    if (ticks as f64) < 0.5 * due {
        return Err(format!("the congestion thread made {ticks} of {due:.0} ticks"));
    }
    // Late timers cost it ticks, which must not count as a saving.
    Ok(100.0 * others.div_duration_f64(length) * (due / ticks as f64).max(1.0))
}
