//! The report as text.

use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};

use super::report::{Figures, Report};
use crate::sim::expect::Finding;
use crate::terminal::printable;

const TEXT_COLUMNS: [&str; 3] = ["limiter", "class", "priority"];
const NUMBER_COLUMNS: [&str; 9] =
    ["offered", "succeeded", "rejected", "failed", "timed out", "goodput", "p50 ms", "p99 ms", "wait p99 ms"];

/// The table is squeezed if it is wider than the terminal's `width`.
pub fn write(report: &Report<'_>, width: Option<usize>, out: &mut dyn Write) -> io::Result<()> {
    let separator = if report.description.is_empty() { "" } else { ": " };
    writeln!(out, "{}{separator}{}", printable(report.scenario), printable(report.description))?;
    writeln!(
        out,
        "Requests from {}s to {}s, seed {}\n",
        report.from_seconds, report.until_seconds, report.seed
    )?;
    let roomy = table(report, false).trim_fmt();
    let fits = width.is_none_or(|width| roomy.lines().all(|line| console::measure_text_width(line) <= width));
    writeln!(out, "{}", if fits { roomy } else { table(report, true).trim_fmt() })?;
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
fn table(report: &Report<'_>, squeezed: bool) -> Table {
    let anyone_waited =
        report.runs.iter().flat_map(|run| &run.classes).any(|row| row.figures.wait_p99_ms > Some(0.0));
    let shown = NUMBER_COLUMNS.len() - usize::from(!anyone_waited);
    let (labels, gap) = if squeezed { (1..2, 1) } else { (0..TEXT_COLUMNS.len(), 2) };
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(TEXT_COLUMNS[labels.clone()].iter().chain(&NUMBER_COLUMNS[..shown]));
    for (index, run) in report.runs.iter().enumerate() {
        if index > 0 {
            table.add_row([""]);
        }
        if squeezed {
            table.add_row([format!("{}:", printable(run.limiter))]);
        }
        let classes = run.classes.iter().map(|row| (row.class, row.priority, &row.figures));
        for (class, priority, figures) in classes.chain([("all", "", &run.total)]) {
            let texts = [run.limiter, class, priority].map(printable);
            table.add_row(texts[labels.clone()].iter().chain(&numbers(figures)[..shown]));
        }
    }
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, gap));
        if index >= labels.len() {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table
}

pub fn number(value: Option<f64>, unit: &str) -> String {
    value.map_or("-".into(), |value| format!("{value:.1}{unit}"))
}

fn numbers(figures: &Figures) -> [String; NUMBER_COLUMNS.len()] {
    let share = |count: u64| number(figures.percent(count), "%");
    [
        figures.offered.to_string(),
        share(figures.succeeded),
        share(figures.rejected),
        share(figures.failed),
        share(figures.timed_out),
        number(figures.goodput_percent, "%"),
        number(figures.p50_ms, ""),
        number(figures.p99_ms, ""),
        number(figures.wait_p99_ms, ""),
    ]
}
