//! Expectations: which requests each one watches, and whether they met its bounds.

use serde::Serialize;

use super::scenario::Expect;
use super::scenario::values::{millis, seconds};
use super::setup::Setup;
use super::tally::{Ended, Outcome, Tally};

/// One bound, judged.
#[derive(Serialize)]
pub struct Finding {
    pub class: Option<String>,
    pub from_seconds: f64,
    pub until_seconds: f64,
    pub key: &'static str,
    pub unit: &'static str,
    pub limit: f64,
    /// `None` when there was nothing to measure, which is a miss.
    #[serde(serialize_with = "super::scenario::values::serialize_rounded")]
    pub measured: Option<f64>,
    pub met: bool,
}

/// The tally of one `[[expect]]` table.
pub struct Watch<'a> {
    expect: &'a Expect,
    group: Option<usize>,
    tally: Tally,
}

impl<'a> Watch<'a> {
    /// One for each expectation of `limiter`.
    pub fn all(setup: &Setup<'a>, limiter: &str) -> Vec<Self> {
        let own = setup.scenario.own_limiter();
        let expectations = setup.scenario.expect.iter().map(toml::Spanned::get_ref);
        expectations
            .filter(|expect| expect.limiter.as_ref().map_or(own, |name| name.get_ref()) == limiter)
            .map(|expect| {
                let class = expect.class.as_ref().map(|name| name.get_ref().as_str());
                let from = expect.from.map_or(setup.measure_from, |from| from.0);
                let until = expect.until.map_or(setup.duration, |until| until.0.min(setup.duration));
                let group = setup.groups.iter().position(|group| Some(group.name) == class);
                Self { expect, group, tally: Tally::new(from..until) }
            })
            .collect()
    }

    pub fn record(&mut self, ended: &Ended) {
        if self.group.is_none_or(|group| group == ended.request.group as usize) {
            self.tally.record(ended);
        }
    }

    pub fn findings(&self, setup: &Setup<'_>) -> Vec<Finding> {
        let judge = |(key, limit): (&'static str, f64)| {
            let (measured, unit) = match key {
                "min_success" | "max_success" => (self.tally.counts.percent(Outcome::Succeeded), "%"),
                "min_rejected" | "max_rejected" => (self.tally.counts.percent(Outcome::Rejected), "%"),
                "min_goodput" => (self.tally.goodput(&setup.scenario.backend), "%"),
                "max_p99" => (self.tally.latency.percentile(99.0).map(millis), "ms"),
                _ => (self.tally.wait.percentile(99.0).map(millis), "ms"),
            };
            let meets = |value: f64| if key.starts_with("min") { value >= limit } else { value <= limit };
            Finding {
                class: self.group.map(|group| setup.groups[group].name.to_owned()),
                from_seconds: seconds(self.tally.window.start),
                until_seconds: seconds(self.tally.window.end),
                key,
                unit,
                limit,
                measured,
                met: measured.is_some_and(meets),
            }
        };
        self.expect.bounds().map(judge).collect()
    }
}
