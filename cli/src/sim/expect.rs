//! Expectations: which requests each one watches, and whether they met its bounds.

use serde::Serialize;

use super::scenario::values::{millis, seconds};
use super::scenario::{Bound, Expect, Figure};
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
        let judge = |Bound { key, figure, limit }| {
            let (measured, unit) = match figure {
                Figure::Succeeded => (self.tally.counts.percent(Outcome::Succeeded), "%"),
                Figure::Rejected => (self.tally.counts.percent(Outcome::Rejected), "%"),
                Figure::Goodput => (self.tally.goodput(&setup.scenario.backend), "%"),
                Figure::P99 => (self.tally.latency.percentile(99.0).map(millis), "ms"),
                Figure::WaitP99 => (self.tally.wait.percentile(99.0).map(millis), "ms"),
            };
            Finding {
                class: self.group.map(|group| setup.groups[group].name.to_owned()),
                from_seconds: seconds(self.tally.window.start),
                until_seconds: seconds(self.tally.window.end),
                key,
                unit,
                limit,
                measured,
                met: measured.is_some_and(|value| {
                    if key.starts_with("min") { value >= limit } else { value <= limit }
                }),
            }
        };
        self.expect.bounds().into_iter().map(judge).collect()
    }
}
