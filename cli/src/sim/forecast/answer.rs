//! A forecast's results: what the table shows, and `--json` prints.

use serde::Serialize;

use super::cases::Case;
use super::classes::Classified;
use super::model::Model;
use crate::sim::output::report::{Figures, RunReport};
use crate::sim::scenario::values::rounded;
use crate::sim::setup::Setup;
use crate::sim::world::Run;
use crate::trace::{FIRST_UNIX_TIME, Skipped};

/// The limiters' names in the output.
pub const SHOWN_LIMITERS: [&str; 2] = ["none", "tidegate"];

#[derive(Serialize)]
pub struct Answer<'a> {
    pub log: Log<'a>,
    pub assumed: &'a Model,
    /// One to start from, unless one was given.
    pub config: Option<&'a str>,
    pub seed: u64,
    pub cases: Vec<CaseReport<'a>>,
}

#[derive(Serialize)]
pub struct Log<'a> {
    pub file: &'a str,
    pub format: &'static str,
    pub sources: &'a [String],
    pub requests: usize,
    /// Of the first request, if the log has dates.
    pub start: Option<String>,
    pub span_seconds: f64,
    pub skipped: &'a [Skipped],
    pub notes: &'a [String],
}

#[derive(Serialize)]
pub struct CaseReport<'a> {
    pub case: &'static str,
    pub load: f64,
    pub workers: usize,
    /// Without tidegate, and with it.
    pub runs: Vec<RunReport<'a>>,
}

/// A class, or all of them.
pub struct Row<'a> {
    pub class: &'a str,
    pub priority: &'a str,
    pub without: &'a Figures,
    pub with: &'a Figures,
}

impl<'a> Log<'a> {
    pub fn new(file: &'a str, log: &'a Classified) -> Self {
        let trace = &log.trace;
        let (first, last) = (trace.arrivals[0].seconds, trace.arrivals[trace.arrivals.len() - 1].seconds);
        let start =
            jiff::Timestamp::from_second(first.round() as i64).ok().filter(|_| first >= FIRST_UNIX_TIME);
        Self {
            file,
            format: trace.format,
            sources: &trace.sources,
            requests: trace.arrivals.len(),
            start: start.map(|start| start.to_string()),
            span_seconds: rounded(last - first),
            skipped: &trace.skipped,
            notes: &trace.notes,
        }
    }
}

impl<'a> CaseReport<'a> {
    pub fn new(case: Case, model: &Model, setup: &'a Setup<'a>, runs: &'a [Run]) -> Self {
        let runs = runs.iter().map(|run| RunReport::new(setup, run)).collect();
        Self { case: case.name, load: case.load, workers: case.workers(model), runs }
    }

    /// Each class, and then their sum if there are several.
    pub fn rows(&self) -> Vec<Row<'_>> {
        let (without, with) = (&self.runs[0], &self.runs[1]);
        let classes = without.classes.iter().zip(&with.classes);
        let mut rows: Vec<Row<'_>> = classes
            .map(|(a, b)| Row { class: a.class, priority: a.priority, without: &a.figures, with: &b.figures })
            .collect();
        if rows.len() > 1 {
            rows.push(Row { class: "all", priority: "", without: &without.total, with: &with.total });
        }
        rows
    }
}
