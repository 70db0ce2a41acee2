//! The results of a scenario, and the forms they are written in.

pub mod csv;
pub mod plot;
pub mod table;

use serde::{Serialize, Serializer};
use tidegate::Priority;

use super::expect::Finding;
use super::scenario::values::{millis, seconds};
use super::setup::Setup;
use super::tally::{Outcome, Tally};
use super::world::Run;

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
    pub priority: Priority,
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
}

impl Figures {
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
        }
    }
}

impl<'a> Report<'a> {
    pub fn new(name: &'a str, setup: &'a Setup<'a>, runs: &'a [Run]) -> Self {
        let report = |run: &'a Run| {
            let mut total = Tally::new(setup.measure_from..setup.duration);
            run.tallies.iter().for_each(|tally| total.merge(tally));
            let classes = setup.groups.iter().zip(&run.tallies).map(|(group, tally)| ClassReport {
                class: group.name,
                priority: group.priority,
                figures: Figures::new(tally, setup),
            });
            RunReport {
                limiter: &run.limiter,
                classes: classes.collect(),
                total: Figures::new(&total, setup),
                expectations: &run.findings,
            }
        };
        Self {
            scenario: name,
            description: &setup.scenario.description,
            seed: setup.seed,
            from_seconds: seconds(setup.measure_from),
            until_seconds: seconds(setup.duration),
            passed: runs.iter().flat_map(|run| &run.findings).all(|finding| finding.met),
            runs: runs.iter().map(report).collect(),
        }
    }
}

/// To three decimals: the rest is noise.
fn rounded(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}

pub fn serialize_rounded<S: Serializer>(value: &Option<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    value.map(rounded).serialize(serializer)
}
