//! The command line of `tidegate sim`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use tidegate::config::read_text;

use super::builtin::SCENARIOS;
use super::forecast::{self, classes, model};
use super::output::form::Form;
use super::output::report::Report;
use super::output::{csv, plot, table};
use super::scenario::{self, Scenario};
use super::setup::Setup;
use super::{limiter, names, size, world};
use crate::terminal::{self, shown, to_stdout};
use crate::trace::{self, Router};

/// What the counts of a forecast's log may add up to, which takes under a gigabyte.
const MAX_COUNTED: u64 = 10_000_000;

#[derive(clap::Args)]
pub struct Args {
    /// A scenario file, or the name of a built-in scenario.
    #[arg(required_unless_present_any = ["list", "log"])]
    scenario: Option<PathBuf>,
    /// Forecast from an access log, a load test's results, or a CSV file. It may be gzipped.
    #[arg(long, value_name = "FILE", conflicts_with_all = ["scenario", "compare"])]
    log: Option<PathBuf>,
    /// The service's config, whose rules give the log's requests their classes.
    #[arg(long, value_name = "FILE", requires = "log", conflicts_with_all = ["scenario", "print"])]
    config: Option<PathBuf>,
    /// The engine to forecast, if the config has several. [engine] is called "default".
    #[arg(long, value_name = "NAME", requires = "config", conflicts_with_all = ["scenario", "print"])]
    engine: Option<String>,
    /// List the built-in scenarios.
    #[arg(long, exclusive = true)]
    list: bool,
    /// Print the scenario's text, or a config for the log, to start your own from.
    #[arg(long, conflicts_with_all = ["compare", "json", "csv", "plot", "seed", "interval"])]
    print: bool,
    /// Also run the same arrivals through none, fixed, counter, classic and default, or those named.
    #[arg(long, value_name = "NAMES", num_args = 0.., require_equals = true, value_delimiter = ',')]
    compare: Option<Vec<String>>,
    #[command(flatten)]
    form: Form,
    #[command(flatten)]
    service: model::Flags,
    #[command(flatten)]
    reading: trace::Options,
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.form.check_plot_path()?;
    match (&args.scenario, &args.log) {
        (Some(path), _) => run_scenario(path, &args),
        (None, Some(path)) => run_log(path, &args).map(|()| ExitCode::SUCCESS),
        (None, None) => list(),
    }
}

fn run_log(path: &Path, args: &Args) -> Result<()> {
    let options = trace::Options { max_counted: Some(MAX_COUNTED), ..args.reading.clone() };
    let read = |router: Router<'_>| trace::open(path, &options, router);
    let log = match &args.config {
        Some(config) => classes::by_config(&read, config, args.engine.as_deref())?,
        None => classes::by_busiest_routes(&read)?,
    };
    if let Some(config) = log.starter.as_ref().filter(|_| args.print) {
        return to_stdout(|out| out.write_all(config.as_bytes()));
    }
    let mut text = Vec::new();
    let svg = forecast::command::run(&shown(path), &log, &args.service, &args.form, 1.0, &mut text)?;
    to_stdout(|out| out.write_all(&text))?;
    args.form.save_plot(svg)
}

fn run_scenario(path: &Path, args: &Args) -> Result<ExitCode> {
    let (text, name, form) = (load(path)?, shown(path), &args.form);
    if args.print {
        to_stdout(|out| out.write_all(text.as_bytes()))?;
        return Ok(ExitCode::SUCCESS);
    }
    let scenario = scenario::parse(&text).with_context(|| name.clone())?;
    let folder = path.parent().unwrap_or(path);
    let setup = Setup::with_traces(&scenario, folder, form.seed).with_context(|| name.clone())?;
    let limiters = limiters(&scenario, args.compare.as_deref())?;
    let interval = form.interval(setup.duration);
    size::check(&setup, &limiters, interval, 1.0).with_context(|| name.clone())?;
    for warning in &setup.warnings {
        let _ = writeln!(io::stderr(), "warning: {warning}");
    }

    let runs = world::run_all(std::slice::from_ref(&setup), &limiters, &|_| interval)?.remove(0);
    let report = Report::new(&name, &setup, &runs);
    if form.csv {
        to_stdout(|out| csv::write([(None, &setup, &runs[..])], out))?;
        let _ = table::write_findings(&report, |finding| !finding.met, &mut io::stderr());
    } else if form.json {
        to_stdout(|out| writeln!(out, "{}", serde_json::to_string_pretty(&report)?))?;
    } else {
        to_stdout(|out| table::write(&report, terminal::width(), out))?;
    }
    form.save_plot(form.plot.is_some().then(|| plot::series::draw(&name, &setup, &runs)).transpose()?)?;
    Ok(if report.passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn list() -> Result<ExitCode> {
    let width = SCENARIOS.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let mut lines = String::new();
    for (name, text) in SCENARIOS {
        lines += &format!("{name:width$}  {}\n", scenario::parse(text)?.description);
    }
    to_stdout(|out| out.write_all(lines.as_bytes()))?;
    Ok(ExitCode::SUCCESS)
}

/// A built-in name wins over a file of that name, which `./name` still reaches.
fn load(path: &Path) -> Result<String> {
    let name = path.to_string_lossy();
    let is_bare_word = path.extension().is_none() && path.components().count() == 1;
    match names::find(&name, "built-in scenario or file", SCENARIOS.iter().map(|(name, _)| *name)) {
        Ok(index) => Ok(SCENARIOS[index].1.to_owned()),
        Err(message) if is_bare_word && !path.exists() => Err(anyhow!("{message} (see --list)")),
        Err(_) => Ok(read_text(path)?),
    }
}

fn limiters<'a>(scenario: &'a Scenario, compare: Option<&[String]>) -> Result<Vec<&'a str>> {
    let all = scenario.limiters();
    if compare.is_some_and(<[String]>::is_empty) {
        return Ok(all);
    }
    let find = |name: &String| names::find(name, "limiter", all.iter().copied()).map(|index| all[index]);
    let extra: Result<Vec<&str>> = compare.unwrap_or_default().iter().map(find).collect();
    Ok(limiter::chosen(scenario, &extra.context("--compare")?))
}
