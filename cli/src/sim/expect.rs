//! Expectations: which requests each one watches, and whether they met its bounds.

use serde::Serialize;

use super::scenario::Expect;
use super::scenario::values::{Percent, Time, millis, seconds};
use super::setup::Setup;
use super::tally::{Ended, Outcome, Tally};

#[derive(Clone, Copy)]
enum Figure {
    Share(Outcome),
    Goodput,
    P99,
    WaitP99,
}

pub struct Bound {
    /// As in the file: `min_...` or `max_...`.
    key: &'static str,
    figure: Figure,
    /// In percent or milliseconds.
    limit: f64,
}

pub fn bounds(expect: &Expect) -> Vec<Bound> {
    let share = |limit: Option<Percent>| limit.map(|limit| limit.0);
    let time = |limit: Option<Time>| limit.map(|limit| millis(limit.0));
    [
        ("min_success", Figure::Share(Outcome::Succeeded), share(expect.min_success)),
        ("max_success", Figure::Share(Outcome::Succeeded), share(expect.max_success)),
        ("min_rejected", Figure::Share(Outcome::Rejected), share(expect.min_rejected)),
        ("max_rejected", Figure::Share(Outcome::Rejected), share(expect.max_rejected)),
        ("min_goodput", Figure::Goodput, share(expect.min_goodput)),
        ("max_p99", Figure::P99, time(expect.max_p99)),
        ("max_wait_p99", Figure::WaitP99, time(expect.max_wait_p99)),
    ]
    .into_iter()
    .filter_map(|(key, figure, limit)| Some(Bound { key, figure, limit: limit? }))
    .collect()
}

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
    #[serde(serialize_with = "super::output::serialize_rounded")]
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
                Figure::Share(outcome) => (self.tally.counts.percent(outcome), "%"),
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
        bounds(self.expect).into_iter().map(judge).collect()
    }
}
