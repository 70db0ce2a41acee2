//! The figures of finished runs.

use std::sync::Arc;
use std::time::Duration;

use comfy_table::presets;
use serde::Serialize;

use super::plan::{Plan, SERVICE_TIME};
use super::tally::{Delays, Tally};
use crate::table::{borderless, fits, grid, number};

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
    pub mean_wait_ms: Option<f64>,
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
                        mean_wait_ms: run.tally.mean_wait(index, class).map(milliseconds),
                    }
                }));
            }
        }
        rows
    }

    /// Markdown, unless that is wider than the terminal's `width`.
    pub fn class_table(&self, width: Option<usize>) -> String {
        let header = [
            "limiter",
            "phase",
            "class",
            "offered",
            "succeeded",
            "refused",
            "timed out",
            "p50 ms",
            "p99 ms",
            "wait ms",
        ];
        let cells = |row: &Row| {
            let counts =
                [row.offered, row.succeeded, row.rejected, row.timed_out].map(|count| count.to_string());
            let times = [row.p50_ms, row.p99_ms, row.mean_wait_ms].map(|time| number(time, ""));
            [&[row.limiter, row.phase, row.class].map(String::from)[..], &counts, &times].concat()
        };
        render(&header, &Vec::from_iter(self.rows().iter().map(cells)), 3, width)
    }

    /// The limiters side by side, with a column for each phase.
    pub fn summary(&self, width: Option<usize>) -> String {
        let (phases, mut rows) = (self.plan.phases(), Vec::new());
        let mut add = |measure: &str, figure: &dyn Fn(&Results, usize) -> Option<f64>| {
            for run in &self.runs {
                let figures = (0..phases.len()).map(|phase| number(figure(run, phase), ""));
                rows.push([measure, run.limiter].map(String::from).into_iter().chain(figures).collect());
            }
        };
        let percent = |part: u64, whole: f64| (whole > 0.0).then(|| 100.0 * part as f64 / whole);
        let all = |run: &Results, index: usize| run.tally.counts(|phase, _| phase == index);
        for &wanted in self.plan.classes() {
            add(&format!("{wanted} succeeded, %"), &|run, index| {
                let counts = run.tally.counts(|phase, class| (phase, class) == (index, wanted));
                percent(counts.succeeded, counts.offered() as f64)
            });
        }
        add("goodput, % of capacity", &|run, index| {
            let length = phases[index].end.min(run.duration).saturating_sub(phases[index].start);
            percent(all(run, index).succeeded, phases[index].capacity() * length.as_secs_f64())
        });
        add("refused, %", &|run, index| percent(all(run, index).rejected, all(run, index).offered() as f64));
        if let Some(&top) = self.plan.classes().first() {
            add(&format!("{top} p99, ms"), &|run, index| {
                run.tally.latency(index, top, 99.0).map(milliseconds)
            });
        }
        let header = ["measure", "limiter"].into_iter().chain(phases.iter().map(|phase| phase.name));
        render(&Vec::from_iter(header), &rows, 2, width)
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

/// The first layout that fits: Markdown, the same without borders, or a small table for each group. There all
/// of the `labels` but the last become headings, and long column names are cut.
fn render(header: &[&str], rows: &[Vec<String>], labels: usize, width: Option<usize>) -> String {
    let (mut markdown, shared) = (grid(header, rows, labels), labels - 1);
    markdown.load_style(presets::ASCII_MARKDOWN);
    let groups = rows.chunk_by(|a, b| a[..shared] == b[..shared]).map(|rows| {
        let names = header[shared..].iter().map(|name| format!("{name:.5}"));
        let table = grid(names, rows.iter().map(|row| &row[shared..]), 1);
        format!("{}\n{}", rows[0][..shared].join(", "), borderless(table, 1))
    });
    let whole = [markdown.to_string(), borderless(markdown, 1)].into_iter().find(|text| fits(text, width));
    whole.unwrap_or_else(|| Vec::from_iter(groups).join("\n\n"))
}
