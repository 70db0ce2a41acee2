//! `tidegate sim`: a seeded discrete-event simulator around the real engine.
//!
//! A `scenario` is made ready as a `setup`, and its `size` is checked. For each `limiter`, `world` then takes
//! the same `traffic` through a `gate` to the `backend`, and `output` writes the results.

mod backend;
mod builtin;
mod calls;
mod command;
mod expect;
mod gate;
mod limiter;
mod names;
mod output;
mod scenario;
mod series;
mod setup;
mod size;
mod tally;
mod timers;
mod traffic;
mod world;

use std::path::Path;

pub use self::command::{Args, run};
use self::scenario::Scenario;
use self::setup::Setup;

/// The share of each size limit that keeps a fuzzer's runs to about a second.
const FUZZ_SHARE: f64 = 5e-4;

/// For fuzzing: takes a scenario through every limiter and every form of output. It touches no file, and
/// only parses a scenario that has a trace or is large.
pub fn exercise(text: &str) -> anyhow::Result<()> {
    let scenario = Scenario::parse(text)?;
    anyhow::ensure!(scenario.traffic.values().all(|traffic| traffic.trace.is_none()), "it has a trace");
    let setup = Setup::new(&scenario, Path::new(""), None)?;
    let (limiters, interval) = (limiter::names(&scenario), Some(setup.duration.div_ceil(10)));
    size::check(&setup, &limiters, interval, FUZZ_SHARE)?;
    let runs = limiters.iter().map(|limiter| world::run(&setup, limiter, interval, &|_| ()));
    let runs = runs.collect::<anyhow::Result<Vec<_>>>()?;
    let (report, mut sink) = (output::Report::new("fuzz", &setup, &runs), std::io::sink());
    output::table::write(&report, Some(80), &mut sink)?;
    serde_json::to_writer(&mut sink, &report)?;
    output::csv::write(&setup, &runs, &mut sink)?;
    output::plot::draw("fuzz", &setup, &runs).map(drop)
}
