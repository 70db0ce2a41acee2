//! The results of a scenario.

use serde::Serialize;

use crate::sim::expect::Finding;
use crate::sim::scenario::values::{millis, seconds, serialize_rounded};
use crate::sim::setup::Setup;
use crate::sim::tally::{Outcome, Tally};
use crate::sim::world::Run;

/// What the table shows, and `--json` prints.
#[derive(Serialize)]
pub struct Report<'a> {
    pub scenario: &'a str,
    pub description: &'a str,
    pub seed: u64,
    pub from_seconds: f64,
    pub until_seconds: f64,
    pub passed: bool,
    pub runs: Vec<RunReport<'a>>,
}

#[derive(Serialize)]
pub struct RunReport<'a> {
    pub limiter: &'a str,
    pub classes: Vec<ClassReport<'a>>,
    pub total: Figures,
    pub expectations: &'a [Finding],
}

#[derive(Serialize)]
pub struct ClassReport<'a> {
    pub class: &'a str,
    pub priority: &'static str,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Serialize)]
pub struct Figures {
    pub offered: u64,
    pub succeeded: u64,
    pub rejected: u64,
    pub failed: u64,
    pub timed_out: u64,
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub wait_p99_ms: Option<f64>,
    #[serde(serialize_with = "serialize_rounded")]
    pub goodput_percent: Option<f64>,
    /// In a forecast: the lowest and the highest share, over the services that may be behind the log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub succeeded_range_percent: Option<[f64; 2]>,
}

impl Figures {
    /// Of the offered requests.
    pub fn percent(&self, requests: u64) -> Option<f64> {
        (self.offered > 0).then(|| 100.0 * requests as f64 / self.offered as f64)
    }

    fn new(tally: &Tally, setup: &Setup<'_>) -> Self {
        Self {
            offered: tally.counts.total(),
            succeeded: tally.counts.of(Outcome::Succeeded),
            rejected: tally.counts.of(Outcome::Rejected),
            failed: tally.counts.of(Outcome::Failed),
            timed_out: tally.counts.of(Outcome::TimedOut),
            p50_ms: tally.latency.percentile(50.0).map(millis),
            p99_ms: tally.latency.percentile(99.0).map(millis),
            wait_p99_ms: tally.wait.percentile(99.0).map(millis),
            goodput_percent: tally.goodput(&setup.scenario.backend),
            succeeded_range_percent: None,
        }
    }
}

impl<'a> RunReport<'a> {
    /// Each class with its priority, and then their sum.
    pub fn rows(&self) -> impl Iterator<Item = (&str, &str, &Figures)> {
        self.classes.iter().map(|row| (row.class, row.priority, &row.figures)).chain([(
            "all",
            "",
            &self.total,
        )])
    }

    pub fn new(setup: &'a Setup<'a>, run: &'a Run) -> Self {
        let mut total = Tally::new(setup.measure_from..setup.duration);
        run.tallies.iter().for_each(|tally| total.merge(tally));
        let classes = setup.groups.iter().zip(&run.tallies).map(|(group, tally)| ClassReport {
            class: group.name,
            priority: group.priority(),
            figures: Figures::new(tally, setup),
        });
        Self {
            limiter: &run.limiter,
            classes: classes.collect(),
            total: Figures::new(&total, setup),
            expectations: &run.findings,
        }
    }
}

impl<'a> Report<'a> {
    pub fn new(name: &'a str, setup: &'a Setup<'a>, runs: &'a [Run]) -> Self {
        Self {
            scenario: name,
            description: &setup.scenario.description,
            seed: setup.seed,
            from_seconds: seconds(setup.measure_from),
            until_seconds: seconds(setup.duration),
            passed: runs.iter().flat_map(|run| &run.findings).all(|finding| finding.met),
            runs: runs.iter().map(|run| RunReport::new(setup, run)).collect(),
        }
    }
}
