//! Runs a forecast, and writes it as the command line asks.

use std::io::{self, Write};

use anyhow::{Context, Result};

use super::answer::{Answer, CaseReport, Log, SHOWN_LIMITERS};
use super::cases::{CASES, LIMITERS};
use super::classes::Classified;
use super::model::{Flags, Model};
use super::{plot, text};
use crate::sim::output::csv;
use crate::sim::output::form::{Form, Format};
use crate::sim::output::plot::panels;
use crate::sim::scenario::Scenario;
use crate::sim::scenario::values::seconds;
use crate::sim::setup::Setup;
use crate::sim::size;
use crate::sim::world::{self, Run};

/// Writes to `out`, and returns the plot if one is wanted. `share` is that of each size limit.
pub fn run(
    name: &str,
    log: &Classified,
    flags: &Flags,
    form: &Form,
    share: f64,
    out: &mut Vec<u8>,
) -> Result<Option<String>> {
    let mut model = Model::new(&log.replayed(), log.names.len(), flags);
    model.notes.extend(log.notes.iter().cloned());
    let scenarios: [Scenario; CASES.len()] = CASES.map(|case| case.scenario(log, &model));
    let setups: Vec<Setup<'_>> = CASES
        .iter()
        .zip(&scenarios)
        .map(|(case, scenario)| case.setup(scenario, log, &model, form.seed))
        .collect();
    for setup in &setups {
        size::check(setup, &LIMITERS, form.interval(setup.duration), share)
            .context("the log cannot be simulated")?;
    }
    let mut runs: Vec<Vec<Run>> = world::run_all(&setups, &LIMITERS, &|setup| form.interval(setup.duration))?;
    for (run, shown) in runs.iter_mut().flat_map(|pair| pair.iter_mut().zip(SHOWN_LIMITERS)) {
        run.limiter = shown.to_owned();
    }

    let results = || CASES.into_iter().zip(&setups).zip(&runs);
    let answer = Answer {
        log: Log::new(name, log),
        assumed: &model,
        config: log.starter.as_deref(),
        seed: setups[0].seed,
        cases: results().map(|((case, setup), runs)| CaseReport::new(case, &model, setup, runs)).collect(),
    };
    match form.format() {
        Format::Table => text::write(&answer, crate::terminal::width(), out)?,
        Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(&answer)?)?,
        Format::Csv => {
            let _ = text::write_basis(&answer, &mut io::stderr());
            csv::write(results().map(|((case, setup), runs)| (Some(case.name), setup, &runs[..])), out)?;
        }
    }
    let draw = || {
        let [load, ..] = panels::of_run(&setups[0], &runs[0][0].points);
        plot::draw(&answer, &load, seconds(setups[0].duration))
    };
    form.plot.is_some().then(draw).transpose()
}
