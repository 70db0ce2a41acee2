//! The time series as CSV: one row for each limiter, interval and class.

use std::io::{self, Write};

use crate::sim::scenario::values::{millis, rounded, seconds};
use crate::sim::setup::Setup;
use crate::sim::world::Run;
use crate::terminal::printable;

const HEADER: &str = "limiter,time_seconds,class,priority,offered_per_second,succeeded_per_second,\
                      rejected_per_second,failed_per_second,timed_out_per_second,allowed_per_second,p50_ms,p99_ms,\
                      queued,mode,limit,waiting";

/// Only a forecast has several setups, and a name for each.
pub fn write<'a>(
    cases: impl IntoIterator<Item = (Option<&'a str>, &'a Setup<'a>, &'a [Run])>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut cases = cases.into_iter().peekable();
    writeln!(out, "{}{HEADER}", cases.peek().and_then(|case| case.0).map_or("", |_| "case,"))?;
    let mut writer = csv::Writer::from_writer(out);
    for (case, setup, run) in
        cases.flat_map(|(case, setup, runs)| runs.iter().map(move |run| (case, setup, run)))
    {
        for point in &run.points {
            for (counts, group) in point.groups.iter().zip(&setup.groups) {
                let place = (cell(&run.limiter), seconds(point.end), cell(group.name), group.priority());
                let rate = |count: u64| rounded(count as f64 / seconds(point.length));
                let rates =
                    (rate(counts.offered), counts.ended.0.map(rate), counts.allowed_rate.map(rounded));
                let times = [point.p50, point.p99].map(|time| time.map(millis));
                let state = (point.queued, point.mode, point.limit, point.waiting);
                writer.serialize((case.as_slice(), place, rates, times, state)).map_err(into_io)?;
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
