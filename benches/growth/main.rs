//! Time and memory at ten and a hundred times the usual size, and each stated limit, under a cap on memory.
//!
//! `cargo bench --features config,tower --bench growth` fails if a cost is worse than linear, a refusal is slow, or
//! waiters miss their rate.

mod delivery;
mod limits;
mod meter;
mod queue;
mod sizes;

use std::alloc::System;
use std::process::ExitCode;

use cap::Cap;

use meter::{Cost, Meter};

/// An allocation past this aborts the run. The largest case, an engine full of classes, needs 200 MB.
#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, 256 << 20);

/// How much dearer one item may be at ten times the size. A quadratic cost gives ten. A linear one gives
/// more than one where the items outgrow a cache of the processor.
const MOST_TIME_GROWTH: f64 = 5.0;

/// A vector that doubles may be just full at one size, and half empty at the next.
const MOST_MEMORY_GROWTH: f64 = 2.5;

/// The cheapest of this many runs counts: the rest met more noise.
const RUNS: usize = 3;

fn main() -> ExitCode {
    let faults = print_growth() + limits::print() + delivery::print();
    if faults > 0 {
        eprintln!("\nFaults: {faults}.");
    }
    ExitCode::from(u8::from(faults > 0))
}

/// Gives the number of steps that are worse than linear.
fn print_growth() -> usize {
    let mut faults = 0;
    println!(
        "| {:40} | {:22} | {:24} | {:24} |",
        "Step", "Sizes", "CPU for each item, ns", "Heap for each, bytes"
    );
    println!("|{:-<42}|{:-<24}|{:-<26}|{:-<26}|", "", "", "", "");
    for (case, sizes, run) in sizes::CASES {
        let by_size = sizes.map(|size| cheapest(size, run));
        for step in 0..by_size[0].len() {
            let costs = by_size.each_ref().map(|costs| costs[step]);
            let linear = costs.windows(2).all(|pair| {
                pair[1].nanos <= MOST_TIME_GROWTH * pair[0].nanos
                    && pair[1].bytes <= MOST_MEMORY_GROWTH * pair[0].bytes + 1.0
            });
            let list = |values: [f64; 3]| values.map(|value| format!("{value:.0}")).join(", ");
            println!(
                "| {:40} | {:22} | {:24} | {:24} |{}",
                format!("{case}: {}", costs[0].step),
                list(sizes.map(|size| size as f64)),
                list(costs.map(|cost| cost.nanos)),
                list(costs.map(|cost| cost.bytes)),
                if linear { "" } else { " WORSE THAN LINEAR" }
            );
            faults += usize::from(!linear);
        }
    }
    faults
}

fn cheapest(size: usize, run: sizes::Run) -> Vec<Cost> {
    let measure = |_| {
        let mut meter = Meter::new(size);
        run(size, &mut meter);
        meter.into_costs()
    };
    let cheaper = |(a, b): (Cost, Cost)| if a.nanos <= b.nanos { a } else { b };
    (0..RUNS).map(measure).reduce(|a, b| a.into_iter().zip(b).map(cheaper).collect()).unwrap_or_default()
}
