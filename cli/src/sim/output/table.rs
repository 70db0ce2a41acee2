//! The report as text.

use std::io::{self, Write};

use super::report::{Figures, Report};
use crate::sim::expect::Finding;
use crate::table::{borderless, fits, grid, number};
use crate::terminal::printable;

const TEXT_COLUMNS: [&str; 3] = ["limiter", "class", "priority"];
const NUMBER_COLUMNS: [&str; 9] =
    ["offered", "succeeded", "refused", "failed", "timed out", "goodput", "p50 ms", "p99 ms", "wait p99 ms"];

/// The table is squeezed if it is wider than the terminal's `width`.
pub fn write(report: &Report<'_>, width: Option<usize>, out: &mut dyn Write) -> io::Result<()> {
    let Report { from_seconds: from, until_seconds: until, seed, .. } = report;
    let separator = if report.description.is_empty() { "" } else { ": " };
    writeln!(out, "{}{separator}{}", printable(report.scenario), printable(report.description))?;
    writeln!(out, "Requests from {from}s to {until}s, seed {seed}\n")?;
    let roomy = table(report, false);
    writeln!(out, "{}", if fits(&roomy, width) { roomy } else { table(report, true) })?;
    if report.runs.iter().any(|run| !run.expectations.is_empty()) {
        writeln!(out)?;
    }
    write_findings(report, |_| true, out)
}

pub fn write_findings(
    report: &Report<'_>,
    wanted: fn(&Finding) -> bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    for run in &report.runs {
        for finding in run.expectations.iter().filter(|finding| wanted(finding)) {
            let Finding { from_seconds: from, until_seconds: until, key, unit, limit, .. } = finding;
            let verdict = if finding.met { "met   " } else { "MISSED" };
            let (limiter, class) =
                (printable(run.limiter), printable(finding.class.as_deref().unwrap_or("all")));
            let measured =
                finding.measured.map_or("nothing to measure".into(), |value| format!("{value:.2}{unit}"));
            writeln!(
                out,
                "{verdict}  {limiter}, {class}, {from}s to {until}s: {key} {limit}{unit}, got {measured}"
            )?;
        }
    }
    Ok(())
}

/// A squeezed table has no priorities, and names each limiter once, above its classes.
fn table(report: &Report<'_>, squeezed: bool) -> String {
    let (labels, gap) = if squeezed { (1..2, 1) } else { (0..TEXT_COLUMNS.len(), 2) };
    let mut rows: Vec<Vec<String>> = Vec::new();
    for run in &report.runs {
        rows.extend((!rows.is_empty()).then(|| vec![String::new()]));
        rows.extend(squeezed.then(|| vec![format!("{}:", printable(run.limiter))]));
        for (class, priority, figures) in run.rows() {
            rows.push(
                [&[run.limiter, class, priority].map(printable)[labels.clone()], &numbers(figures)].concat(),
            );
        }
    }
    borderless(grid(TEXT_COLUMNS[labels.clone()].iter().chain(&NUMBER_COLUMNS), rows, labels.len()), gap)
}

fn numbers(figures: &Figures) -> Vec<String> {
    let counts = [figures.succeeded, figures.rejected, figures.failed, figures.timed_out];
    let shares = counts.map(|count| figures.percent(count)).into_iter().chain([figures.goodput_percent]);
    let times = [figures.p50_ms, figures.p99_ms, figures.wait_p99_ms].map(|time| number(time, ""));
    [figures.offered.to_string()]
        .into_iter()
        .chain(shares.map(|share| number(share, "%")))
        .chain(times)
        .collect()
}
