//! The command line of `tidegate sim`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use tidegate::config::{Interval, read_text};

use super::builtin::SCENARIOS;
use super::output::{self, Report};
use super::scenario::Scenario;
use super::scenario::values::{Length, MILLISECOND, Nanos, Time};
use super::setup::Setup;
use super::world::{self, Run};
use super::{limiter, names, series, size};
use crate::terminal::{self, printable, to_stdout};

/// A run that is over sooner shows no progress bar.
const QUIET_START: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    /// A scenario file, or the name of a built-in scenario.
    #[arg(required_unless_present = "list")]
    scenario: Option<PathBuf>,
    /// List the built-in scenarios.
    #[arg(long, exclusive = true)]
    list: bool,
    /// Print the scenario's text, to start your own from.
    #[arg(long, conflicts_with_all = ["compare", "json", "csv", "plot", "seed", "interval"])]
    print: bool,
    /// Also run the same arrivals through none, fixed, counter, classic and default, or those named.
    #[arg(long, value_name = "NAMES", num_args = 0.., require_equals = true, value_delimiter = ',')]
    compare: Option<Vec<String>>,
    /// Print the results as JSON.
    #[arg(long)]
    json: bool,
    /// Print the time series as CSV.
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Draw rates, latency and signal over time.
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// The step of the time series, such as 500ms [default: 150 steps at most]
    #[arg(long, value_name = "TIME", value_parser = parse_length)]
    interval: Option<Nanos>,
    /// Use this seed, and not the scenario's.
    #[arg(long)]
    seed: Option<u64>,
}

fn parse_length(text: &str) -> Result<Nanos, String> {
    let interval = text.parse::<Interval>().map_err(|error| error.to_string())?;
    Ok(Length::try_from(Time::try_from(interval)?)?.0)
}

pub fn run(args: Args) -> Result<ExitCode> {
    let Some(path) = &args.scenario else { return list() };
    let text = load(path)?;
    if args.print {
        to_stdout(|out| out.write_all(text.as_bytes()))?;
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(plot) = &args.plot {
        check_plot_path(plot)?;
    }
    let name = shown(path);
    let scenario = Scenario::parse(&text).with_context(|| name.clone())?;
    let folder = path.parent().unwrap_or(path);
    let setup = Setup::new(&scenario, folder, args.seed).with_context(|| name.clone())?;
    let limiters = limiters(&scenario, args.compare.as_deref())?;
    let wants_series = args.csv || args.plot.is_some();
    let interval = wants_series.then(|| args.interval.unwrap_or(series::default_interval(setup.duration)));
    size::check(&setup, &limiters, interval, 1.0).with_context(|| name.clone())?;
    for warning in setup.warnings() {
        let _ = writeln!(io::stderr(), "warning: {warning}");
    }

    let runs = run_all(&setup, &limiters, interval)?;
    let report = Report::new(&name, &setup, &runs);
    if args.csv {
        to_stdout(|out| output::csv::write(&setup, &runs, out))?;
        let _ = output::table::write_findings(&report, |finding| !finding.met, &mut io::stderr());
    } else if args.json {
        to_stdout(|out| writeln!(out, "{}", serde_json::to_string_pretty(&report)?))?;
    } else {
        to_stdout(|out| output::table::write(&report, terminal::width(), out))?;
    }
    if let Some(plot) = &args.plot {
        let svg = output::plot::draw(&name, &setup, &runs)?;
        std::fs::write(plot, svg).with_context(|| format!("cannot write {}", shown(plot)))?;
    }
    Ok(if report.passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn shown(path: &Path) -> String {
    printable(&path.display().to_string())
}

fn list() -> Result<ExitCode> {
    let width = SCENARIOS.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let mut lines = String::new();
    for (name, text) in SCENARIOS {
        lines += &format!("{name:width$}  {}\n", Scenario::parse(text)?.description);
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

/// Before the run, which may be long. The extension also keeps a slip from overwriting the scenario.
fn check_plot_path(path: &Path) -> Result<()> {
    let is_svg = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
    ensure!(is_svg, "--plot writes SVG, so its file must end in .svg, unlike {}", shown(path));
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    ensure!(folder.is_none_or(Path::is_dir), "cannot write {}: its folder does not exist", shown(path));
    Ok(())
}

fn limiters<'a>(scenario: &'a Scenario, compare: Option<&[String]>) -> Result<Vec<&'a str>> {
    let all = limiter::names(scenario);
    if compare.is_some_and(<[String]>::is_empty) {
        return Ok(all);
    }
    let find = |name: &String| names::find(name, "limiter", all.iter().copied()).map(|index| all[index]);
    let extra: Result<Vec<&str>, String> = compare.unwrap_or_default().iter().map(find).collect();
    Ok(limiter::chosen(scenario, &extra.map_err(|message| anyhow!("--compare: {message}"))?))
}

fn run_all(setup: &Setup<'_>, limiters: &[&str], interval: Option<Nanos>) -> Result<Vec<Run>> {
    let length = setup.duration / MILLISECOND;
    let bar = ProgressBar::new(length * limiters.len() as u64)
        .with_style(ProgressStyle::with_template("{wide_bar} {percent}%, {eta} left")?);
    let runs = (0..).zip(limiters).map(|(done, limiter)| {
        let progress = |now: Nanos| {
            if bar.elapsed() > QUIET_START {
                bar.set_position(done * length + now / MILLISECOND);
            }
        };
        world::run(setup, limiter, interval, &progress).with_context(|| format!("limiter {limiter:?}"))
    });
    let runs = runs.collect();
    bar.finish_and_clear();
    runs
}
