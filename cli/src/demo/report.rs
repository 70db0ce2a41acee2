//! The figures of finished runs.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tidegate::Priority;

use super::plan::{Plan, SERVICE_TIME};
use super::table::Table;
use super::tally::{Delays, Tally};

/// One limiter's run.
pub struct Results {
    pub limiter: &'static str,
    pub tally: Tally,
    /// Shorter than the plan's when the run was interrupted.
    pub duration: Duration,
    /// How long after their scheduled arrival requests were sent.
    pub lag: Delays,
}

/// An element of the array that `--json` prints.
#[derive(Debug, Serialize)]
pub struct Row {
    pub limiter: &'static str,
    pub phase: &'static str,
    pub class: &'static str,
    pub offered: u64,
    pub succeeded: u64,
    pub rejected: u64,
    pub timed_out: u64,
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
}

#[derive(Clone, Copy)]
enum Measure {
    Success(Priority),
    Goodput,
    Rejected,
    P99(Priority),
}

pub struct Report {
    plan: Arc<Plan>,
    runs: Vec<Results>,
}

impl Report {
    pub fn new(plan: Arc<Plan>) -> Self {
        Self { plan, runs: Vec::new() }
    }

    pub fn add(&mut self, results: Results) {
        self.runs.push(results);
    }

    pub fn rows(&self) -> Vec<Row> {
        let mut rows = Vec::new();
        for run in &self.runs {
            let begun = self.plan.phases().iter().take_while(|phase| phase.start < run.duration);
            for (index, phase) in begun.enumerate() {
                rows.extend(self.plan.classes().iter().map(|&class| {
                    let counts =
                        run.tally.counts(|in_phase, of_class| (in_phase, of_class) == (index, class));
                    Row {
                        limiter: run.limiter,
                        phase: phase.name,
                        class: class.as_str(),
                        offered: counts.offered(),
                        succeeded: counts.succeeded,
                        rejected: counts.rejected,
                        timed_out: counts.timed_out,
                        p50_ms: run.tally.latency(index, class, 50.0).map(milliseconds),
                        p99_ms: run.tally.latency(index, class, 99.0).map(milliseconds),
                    }
                }));
            }
        }
        rows
    }

    /// Markdown, unless that is wider than the terminal's `width`.
    pub fn class_table(&self, width: Option<usize>) -> String {
        let figures = ["offered", "succeeded", "rejected", "timed out", "p50 ms", "p99 ms"];
        let mut table = Table::new(&["limiter", "phase", "class"], &figures);
        for row in self.rows() {
            let counts =
                [row.offered, row.succeeded, row.rejected, row.timed_out].map(|count| count.to_string());
            let latencies = [row.p50_ms, row.p99_ms].map(one_decimal);
            table.add(&[row.limiter, row.phase, row.class], counts.into_iter().chain(latencies));
        }
        table.render(width)
    }

    /// The limiters side by side, with a column for each phase.
    pub fn summary(&self, width: Option<usize>) -> String {
        let phases: Vec<&str> = self.plan.phases().iter().map(|phase| phase.name).collect();
        let mut table = Table::new(&["measure", "limiter"], &phases);
        let successes = self.plan.classes().iter().map(|&class| Measure::Success(class));
        let top_latency = self.plan.classes().first().map(|&class| Measure::P99(class));
        for measure in successes.chain([Measure::Goodput, Measure::Rejected]).chain(top_latency) {
            let label = match measure {
                Measure::Success(class) => format!("{class} succeeded, %"),
                Measure::Goodput => "goodput, % of capacity".into(),
                Measure::Rejected => "rejected, %".into(),
                Measure::P99(class) => format!("{class} p99, ms"),
            };
            for run in &self.runs {
                let figures = (0..phases.len()).map(|phase| one_decimal(self.figure(measure, run, phase)));
                table.add(&[&label, run.limiter], figures);
            }
        }
        table.render(width)
    }

    fn figure(&self, measure: Measure, run: &Results, index: usize) -> Option<f64> {
        let percent = |part: u64, whole: f64| (whole > 0.0).then(|| 100.0 * part as f64 / whole);
        let all = run.tally.counts(|phase, _| phase == index);
        match measure {
            Measure::Success(wanted) => {
                let counts = run.tally.counts(|phase, class| (phase, class) == (index, wanted));
                percent(counts.succeeded, counts.offered() as f64)
            }
            Measure::Goodput => {
                let phase = &self.plan.phases()[index];
                let length = phase.end.min(run.duration).saturating_sub(phase.start);
                percent(all.succeeded, phase.capacity() * length.as_secs_f64())
            }
            Measure::Rejected => percent(all.rejected, all.offered() as f64),
            Measure::P99(class) => run.tally.latency(index, class, 99.0).map(milliseconds),
        }
    }

    /// Names each run in which the machine itself made bursts that the plan does not have.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.runs.iter().filter_map(|run| {
            let lag = run.lag.percentile(99.0).filter(|&lag| lag > SERVICE_TIME)?;
            Some(format!(
                "with the limiter `{}`, 1 % of requests left {} ms late or more, so its figures are pessimistic. \
                 Use a release build, an idle machine, or a lighter load.",
                run.limiter,
                lag.as_millis()
            ))
        })
    }
}

fn milliseconds(duration: Duration) -> f64 {
    (duration.as_secs_f64() * 1e4).round() / 10.0
}

fn one_decimal(figure: Option<f64>) -> String {
    figure.map_or("-".into(), |figure| format!("{figure:.1}"))
}
