//! A scenario made ready to run: defaults filled in, traces read, classes numbered.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use rand::RngExt;
use tidegate::Priority;
use tidegate::config::ClassConfig;

use super::scenario::values::{Nanos, SECOND, Time, WEEK};
use super::scenario::{Scenario, Traffic};
use super::traffic::Random;
use super::traffic::curve::Curve;
use super::traffic::replay::{self, Lap, Replay};
use crate::terminal::shown;

const DEFAULT_SEED: u64 = 1;
/// In all of a scenario's traces, at 16 bytes each.
const MAX_RECORDED: usize = 200_000_000;

/// One `[traffic]` table: demand for a class, or for `count` classes that are reported as one.
pub struct Group<'a> {
    pub name: &'a str,
    /// `None` for requests that pass no limiter.
    pub settings: Option<&'a ClassConfig>,
    pub traffic: &'a Traffic,
    /// The same for groups that share a class.
    pub classes: Range<usize>,
    pub cost: f64,
    pub retries: u8,
    /// `None` for requests that wait in a layer, for as long as the engine sees fit.
    pub wait: Option<Nanos>,
    pub curves: Vec<Curve>,
    pub replay: Option<Replay>,
}

impl Group<'_> {
    /// 0 for critical, 1 for normal, 2 for bulk, and 3 for unguarded.
    pub fn rank(&self) -> usize {
        let priority = self.settings.map(ClassConfig::priority);
        Priority::ALL.into_iter().position(|known| Some(known) == priority).unwrap_or(Priority::ALL.len())
    }

    pub fn priority(&self) -> &'static str {
        self.settings.map_or("unguarded", |settings| settings.priority().as_str())
    }
}

pub struct Setup<'a> {
    pub scenario: &'a Scenario,
    /// By priority, then by name.
    pub groups: Vec<Group<'a>>,
    /// In each replica.
    pub classes: usize,
    pub replicas: usize,
    pub duration: Nanos,
    pub measure_from: Nanos,
    pub seed: u64,
    /// About the traces.
    pub warnings: Vec<String>,
}

impl<'a> Setup<'a> {
    /// Trace paths are relative to `folder`.
    pub fn with_traces(scenario: &'a Scenario, folder: &Path, seed: Option<u64>) -> Result<Self> {
        let (mut traces, mut warnings, mut held) = (Vec::new(), Vec::new(), 0);
        for (name, traffic) in &scenario.traffic {
            let Some(path) = traffic.trace.as_ref().map(|path| folder.join(path)) else { continue };
            let (rows, remarks) = replay::read(&path, traffic)?;
            held += rows.len();
            ensure!(
                held <= MAX_RECORDED,
                "with {}, the traces have over {MAX_RECORDED} requests",
                shown(&path)
            );
            warnings.extend(remarks);
            traces.push((name.get_ref().as_str(), path, rows));
        }
        let from = traces.iter().map(|(.., rows)| rows[0].seconds).fold(f64::INFINITY, f64::min);
        let speed = scenario.trace_speed.map_or(1.0, |speed| speed.0);
        let lap = Lap { start: 0, speed, from, until: f64::INFINITY };
        let (mut replays, mut last_row) = (BTreeMap::new(), 0);
        for (name, path, rows) in traces {
            let end = lap.simulated(rows[rows.len() - 1].seconds);
            if let Some(duration) = scenario.duration.filter(|duration| end >= duration.0) {
                warnings.push(format!(
                    "{} runs until {}, but `duration` is {}: remove it to replay the whole trace",
                    shown(&path),
                    Time(end / SECOND * SECOND),
                    Time(duration.0)
                ));
            }
            last_row = last_row.max(end);
            replays.insert(name, Replay { rows, laps: vec![lap] });
        }
        let duration =
            scenario.duration.map_or((last_row / SECOND + 1).saturating_mul(SECOND), |time| time.0);
        ensure!(duration <= WEEK, "the traces span over 7d: set a `duration` or a higher `trace_speed`");

        let setup = Self { warnings, ..Self::new(scenario, replays, duration, seed) };
        let starts = scenario.expect.iter().filter_map(|expect| Some(expect.get_ref().from?.0));
        let latest = starts.fold(setup.measure_from, Nanos::max);
        ensure!(
            latest < duration,
            "`measure_from` or an expectation starts at {}, but the traces end at {}",
            Time(latest),
            Time(duration)
        );
        Ok(setup)
    }

    /// `replays` are by the name of their `[traffic]` table.
    pub fn new(
        scenario: &'a Scenario,
        mut replays: BTreeMap<&str, Replay>,
        duration: Nanos,
        seed: Option<u64>,
    ) -> Self {
        let mut groups = Vec::new();
        for (name, traffic) in &scenario.traffic {
            let pulses = traffic.pulses.iter().map(|pulses| Curve::of_pulses(pulses.get_ref(), duration));
            groups.push(Group {
                name: name.get_ref(),
                settings: scenario.classes.get(traffic.class.as_ref().unwrap_or(name)),
                traffic,
                classes: 0..0,
                cost: traffic.cost.map_or(1.0, |cost| cost.0),
                retries: traffic.retries.unwrap_or(scenario.callers.retries).0 as u8,
                // A layer charges no cost.
                wait: traffic
                    .wait
                    .or(scenario.callers.wait)
                    .map(|wait| wait.0)
                    .or(traffic.charge_cost.then_some(0)),
                curves: [Curve::of_changes(traffic, duration)].into_iter().chain(pulses).collect(),
                replay: replays.remove(name.get_ref().as_str()),
            });
        }
        groups.sort_by_key(Group::rank);
        let (mut numbered, mut classes) = (BTreeMap::new(), 0);
        for group in groups.iter_mut().filter(|group| group.settings.is_some()) {
            let class = group.traffic.class.as_ref().map_or(group.name, |class| class.get_ref());
            group.classes = numbered.entry(class).or_insert(classes..classes + group.traffic.count.0).clone();
            classes = classes.max(group.classes.end);
        }
        Self {
            scenario,
            groups,
            classes,
            replicas: scenario.replicas.0,
            duration,
            measure_from: scenario.measure_from.as_ref().map_or(0, |from| from.get_ref().0),
            seed: seed.or(scenario.seed).unwrap_or(DEFAULT_SEED),
            warnings: Vec::new(),
        }
    }

    pub fn pick_replica(&self, random: &mut Random) -> u16 {
        if self.replicas > 1 { random.random_range(0..self.replicas as u16) } else { 0 }
    }
}
