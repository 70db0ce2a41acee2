//! The time series as CSV: one row for each limiter, interval and class.

use std::io::{self, Write};

use serde::Serialize;

use crate::sim::scenario::values::{millis, rounded, seconds};
use crate::sim::setup::Setup;
use crate::sim::tally::Outcome;
use crate::sim::world::Run;
use crate::terminal::printable;

#[derive(Serialize)]
struct Row<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    case: Option<&'a str>,
    limiter: &'a str,
    time_seconds: f64,
    class: &'a str,
    priority: &'a str,
    offered_per_second: f64,
    succeeded_per_second: f64,
    rejected_per_second: f64,
    failed_per_second: f64,
    timed_out_per_second: f64,
    allowed_per_second: Option<f64>,
    p50_ms: Option<f64>,
    p99_ms: Option<f64>,
    queued: usize,
}

/// Only a forecast has several setups, and a name for each.
pub fn write<'a>(
    cases: impl IntoIterator<Item = (Option<&'a str>, &'a Setup<'a>, &'a [Run])>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    for (case, setup, run) in
        cases.into_iter().flat_map(|(case, setup, runs)| runs.iter().map(move |run| (case, setup, run)))
    {
        let names: Vec<String> = setup.groups.iter().map(|group| cell(group.name)).collect();
        let limiter = cell(&run.limiter);
        for point in &run.points {
            for ((counts, group), class) in point.groups.iter().zip(&setup.groups).zip(&names) {
                let rate = |outcome: Outcome| rounded(point.per_second(counts.ended.of(outcome)));
                let row = Row {
                    case,
                    limiter: &limiter,
                    time_seconds: seconds(point.end),
                    class,
                    priority: group.priority(),
                    offered_per_second: rounded(point.per_second(counts.offered)),
                    succeeded_per_second: rate(Outcome::Succeeded),
                    rejected_per_second: rate(Outcome::Rejected),
                    failed_per_second: rate(Outcome::Failed),
                    timed_out_per_second: rate(Outcome::TimedOut),
                    allowed_per_second: counts.allowed_rate.map(rounded),
                    p50_ms: point.p50.map(millis),
                    p99_ms: point.p99.map(millis),
                    queued: point.queued,
                };
                writer.serialize(row).map_err(into_io)?;
            }
        }
    }
    writer.flush()
}

/// A leading apostrophe keeps a spreadsheet from running the name as a formula.
fn cell(name: &str) -> String {
    let guard = if name.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{guard}{}", printable(name))
}

/// Keeps the kind, by which a closed pipe is known.
fn into_io(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => io::Error::other(error),
    }
}
