//! For fuzzing: input goes through every limiter and every form of output. No file is touched.

use std::io;
use std::path::Path;

use anyhow::{Result, ensure};
use clap::{Args, FromArgMatches};

use super::forecast::model::Flags;
use super::forecast::{self, classes};
use super::output::form::Form;
use super::output::report::Report;
use super::output::{csv, plot, table};
use super::setup::Setup;
use super::{scenario, size, world};
use crate::trace::{self, Options};

/// The share of each size limit that keeps a run to about a second.
const SHARE: f64 = 5e-4;

/// Only parses a scenario that has a trace or is large.
pub fn exercise(text: &str) -> Result<()> {
    let scenario = scenario::parse(text)?;
    ensure!(scenario.traffic.values().all(|traffic| traffic.trace.is_none()), "it has a trace");
    let setup = Setup::with_traces(&scenario, Path::new(""), None)?;
    let (limiters, interval) = (scenario.limiters(), Some(setup.duration.div_ceil(10)));
    size::check(&setup, &limiters, interval, SHARE)?;
    let runs = world::run_all(std::slice::from_ref(&setup), &limiters, &|_| interval)?.remove(0);
    let (report, mut sink) = (Report::new("fuzz", &setup, &runs), io::sink());
    table::write(&report, Some(80), &mut sink)?;
    serde_json::to_writer(&mut sink, &report)?;
    csv::write([(None, &setup, &runs[..])], &mut sink)?;
    plot::series::draw("fuzz", &setup, &runs).map(drop)
}

/// The table and the plot of a log's forecast, which is refused unless it is a very small one.
pub fn exercise_log(bytes: &[u8]) -> Result<String> {
    let options = Options { max_counted: Some(1000), ..Options::default() };
    let log = classes::by_busiest_routes(&|router| trace::read(bytes, &options, router))?;
    let arguments = Form::augment_args(clap::Command::new("sim")).get_matches_from(["sim", "--plot=p.svg"]);
    let (form, mut table) = (Form::from_arg_matches(&arguments)?, Vec::new());
    let svg = forecast::command::run("fuzz", &log, &Flags::default(), &form, 4.0 * SHARE, &mut table)?;
    Ok(String::from_utf8(table)? + &svg.unwrap_or_default())
}
