//! Runs a forecast, and writes it as the command line asks.

use std::io::{self, Write};

use anyhow::{Context, Result};

use super::answer::{Answer, CaseReport, Log, SHOWN_LIMITERS};
use super::cases::{CASES, Case, LIMITERS};
use super::classes::Classified;
use super::model::{self, Flags, Model};
use super::{check, plot, text};
use crate::sim::output::csv;
use crate::sim::output::form::Form;
use crate::sim::output::plot::panels;
use crate::sim::output::report::RunReport;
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
    let parts @ [_, replayed] = model::parts(&log.trace.arrivals);
    let model = Model::new(parts, log, flags);
    let scenarios = Vec::from_iter(CASES.into_iter().flat_map(|case| case.scenarios(log, &model)));
    let setups: Vec<Setup<'_>> =
        scenarios.iter().map(|(case, scenario)| case.setup(scenario, log, &model, form.seed)).collect();
    for setup in &setups {
        size::check(setup, &LIMITERS, form.interval(setup.duration), share)
            .context("the log cannot be simulated")?;
    }
    let mut runs: Vec<Vec<Run>> = world::run_all(&setups, &LIMITERS, &|setup| form.interval(setup.duration))?;
    for (run, shown) in runs.iter_mut().flat_map(|pair| pair.iter_mut().zip(SHOWN_LIMITERS)) {
        run.limiter = shown.to_owned();
    }

    let results = |case: Case| {
        let all = scenarios.iter().zip(setups.iter().zip(&runs));
        all.filter(move |((of, _), _)| of.name == case.name).map(|(_, result)| result)
    };
    let reports =
        |case| results(case).map(|(setup, runs)| runs.iter().map(|run| RunReport::new(setup, run)).collect());
    let cases = Vec::from(CASES.map(|case| CaseReport::new(case, &model, reports(case).collect())));
    let answer = Answer {
        log: Log::new(name, &log.trace),
        assumed: &model,
        misfits: check::misfits(replayed, &cases[0].runs[0].total, &model, flags),
        config: log.starter.as_deref(),
        seed: setups[0].seed,
        cases,
    };
    if form.csv {
        let _ = text::write_basis(&answer, &mut io::stderr());
        let likeliest =
            |case: Case| results(case).next().map(|(setup, runs)| (Some(case.name), setup, &runs[..]));
        csv::write(CASES.into_iter().filter_map(likeliest), out)?;
    } else if form.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&answer)?)?;
    } else {
        text::write(&answer, out)?;
    }
    let draw = || {
        let [load, ..] = panels::of_run(&setups[0], &runs[0][0].points);
        plot::draw(&answer, &load, seconds(setups[0].duration))
    };
    form.plot.is_some().then(draw).transpose()
}
