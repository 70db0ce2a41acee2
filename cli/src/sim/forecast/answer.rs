//! A forecast's results: what the table shows, and `--json` prints.

use serde::Serialize;

use super::cases::Case;
use super::model::Model;
use crate::sim::output::report::{Figures, RunReport};
use crate::sim::scenario::values::rounded;
use crate::trace::{FIRST_UNIX_TIME, Trace};

/// The limiters' names in the output.
pub const SHOWN_LIMITERS: [&str; 2] = ["none", "tidegate"];

#[derive(Serialize)]
pub struct Answer<'a> {
    pub log: Log<'a>,
    pub assumed: &'a Model,
    /// Where the replay of the recorded load disagrees with the log.
    pub misfits: Vec<String>,
    /// One to start from, unless one was given.
    pub config: Option<&'a str>,
    pub seed: u64,
    pub cases: Vec<CaseReport<'a>>,
}

#[derive(Serialize)]
pub struct Log<'a> {
    pub file: &'a str,
    pub requests: usize,
    /// Of the first request, if the log has dates.
    pub start: Option<String>,
    pub span_seconds: f64,
    #[serde(flatten)]
    pub trace: &'a Trace,
}

#[derive(Serialize)]
pub struct CaseReport<'a> {
    pub case: &'static str,
    pub load: f64,
    pub workers: usize,
    /// Without tidegate, and with it.
    pub runs: Vec<RunReport<'a>>,
}

/// Rounded outwards, so that 100 % means all.
pub fn shown_range(figures: &Figures) -> String {
    match figures.succeeded_range_percent.map(|[low, high]| (low.floor(), high.ceil())) {
        Some((low, high)) if high - low > 1.0 => format!("{low}-{high}%"),
        range => range.map_or("-".into(), |(low, _)| format!("{low}%")),
    }
}

impl<'a> Log<'a> {
    pub fn new(file: &'a str, trace: &'a Trace) -> Self {
        let (span, requests) = (trace.span(), trace.arrivals.len());
        let start = jiff::Timestamp::from_second(span.start.round() as i64).ok();
        let start = start.filter(|_| span.start >= FIRST_UNIX_TIME).map(|start| start.to_string());
        Self { file, requests, start, span_seconds: rounded(span.end - span.start), trace }
    }
}

impl<'a> CaseReport<'a> {
    /// `services` has the runs of each of the case's services.
    pub fn new(case: Case, model: &Model, mut services: Vec<Vec<RunReport<'a>>>) -> Self {
        let share = |row: (&str, &str, &Figures)| row.2.percent(row.2.succeeded).map(rounded);
        let shares = |runs: &Vec<RunReport<'_>>| runs.iter().flat_map(RunReport::rows).map(share).collect();
        let (shares, mut runs): (Vec<Vec<Option<f64>>>, _) =
            (services.iter().map(shares).collect(), services.remove(0));
        let rows = runs
            .iter_mut()
            .flat_map(|run| run.classes.iter_mut().map(|row| &mut row.figures).chain([&mut run.total]));
        for (row, figures) in rows.enumerate() {
            let ends = shares.iter().filter_map(|shares| shares[row]).map(|share| [share; 2]);
            figures.succeeded_range_percent = ends.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]);
        }
        Self { case: case.name, load: case.load, workers: case.workers(model.workers), runs }
    }
}
