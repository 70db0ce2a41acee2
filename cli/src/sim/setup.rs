//! A scenario made ready to run: defaults filled in, traces surveyed, classes numbered.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rand::RngExt;
use tidegate::Priority;
use tidegate::config::ClassConfig;

use super::scenario::values::{Nanos, SECOND, Time, WEEK, nanos};
use super::scenario::{Scenario, Traffic};
use super::traffic::Random;
use super::traffic::curve::Curve;
use super::traffic::replay::Replay;
use crate::terminal::printable;

const DEFAULT_SEED: u64 = 1;

/// One `[traffic]` table: a class, or `count` classes that are reported as one.
pub struct Group<'a> {
    pub name: &'a str,
    pub priority: Priority,
    pub settings: &'a ClassConfig,
    pub traffic: &'a Traffic,
    pub classes: Range<usize>,
    pub cost: f64,
    pub retries: u8,
    pub wait: Nanos,
    pub curves: Vec<Curve>,
    pub replay: Option<Replay>,
}

/// Maps the time of all traces to simulated time, so that they stay lined up.
#[derive(Clone, Copy)]
pub struct TraceClock {
    origin: f64,
    speed: f64,
}

impl TraceClock {
    pub fn simulated(self, seconds: f64) -> Nanos {
        nanos((seconds - self.origin) / self.speed)
    }
}

pub struct Setup<'a> {
    pub scenario: &'a Scenario,
    /// By priority, then by name.
    pub groups: Vec<Group<'a>>,
    pub replicas: usize,
    pub duration: Nanos,
    pub measure_from: Nanos,
    pub seed: u64,
    pub trace_clock: TraceClock,
}

impl<'a> Setup<'a> {
    /// Trace paths are relative to `folder`.
    pub fn new(scenario: &'a Scenario, folder: &Path, seed: Option<u64>) -> Result<Self> {
        let mut groups = groups(scenario, folder)?;
        let replays = || groups.iter().filter_map(|group| group.replay.as_ref());
        let trace_clock = TraceClock {
            origin: replays().map(|replay| replay.first).fold(f64::INFINITY, f64::min),
            speed: scenario.trace_speed.map_or(1.0, |speed| speed.0),
        };
        let last_row = replays().map(|replay| trace_clock.simulated(replay.last)).max().unwrap_or(0);
        let duration =
            scenario.duration.map_or((last_row / SECOND + 1).saturating_mul(SECOND), |time| time.0);
        ensure!(duration <= WEEK, "the traces span over 7d: set a `duration` or a higher `trace_speed`");

        let measure_from = scenario.measure_from.as_ref().map_or(0, |from| from.get_ref().0);
        let starts = scenario.expect.iter().filter_map(|expect| Some(expect.get_ref().from?.0));
        let latest = starts.fold(measure_from, Nanos::max);
        ensure!(
            latest < duration,
            "`measure_from` or an expectation starts at {}, but the traces end at {}",
            Time(latest),
            Time(duration)
        );

        for group in &mut groups {
            group.curves.push(Curve::of_changes(group.traffic, duration));
            group.curves.extend(
                group.traffic.pulses.iter().map(|pulses| Curve::of_pulses(pulses.get_ref(), duration)),
            );
        }
        let seed = seed.or(scenario.seed).unwrap_or(DEFAULT_SEED);
        Ok(Self {
            scenario,
            groups,
            replicas: scenario.replicas.0,
            duration,
            measure_from,
            seed,
            trace_clock,
        })
    }

    /// Classes in each replica.
    pub fn classes(&self) -> usize {
        self.groups.last().map_or(0, |group| group.classes.end)
    }

    pub fn pick_replica(&self, random: &mut Random) -> u16 {
        if self.replicas > 1 { random.random_range(0..self.replicas as u16) } else { 0 }
    }

    /// One line for each trace that `duration` cuts short.
    pub fn warnings(&self) -> Vec<String> {
        let replays = self.groups.iter().filter_map(|group| group.replay.as_ref());
        replays
            .filter_map(|replay| {
                let end = self.trace_clock.simulated(replay.last);
                (end >= self.duration).then(|| {
                    format!(
                        "{} runs until {}, but `duration` is {}: remove it to replay the whole trace",
                        printable(&replay.path.display().to_string()),
                        Time(end / SECOND * SECOND),
                        Time(self.duration)
                    )
                })
            })
            .collect()
    }
}

fn groups<'a>(scenario: &'a Scenario, folder: &Path) -> Result<Vec<Group<'a>>> {
    let (mut groups, mut held_rows) = (Vec::new(), 0);
    for (name, traffic) in &scenario.traffic {
        let settings = scenario.classes.get(name).context("traffic names no class")?;
        groups.push(Group {
            name: name.get_ref(),
            priority: settings.priority(),
            settings,
            traffic,
            classes: 0..0,
            cost: traffic.cost.map_or(1.0, |cost| cost.0),
            retries: traffic.retries.unwrap_or(scenario.callers.retries).0 as u8,
            wait: traffic.wait.unwrap_or(scenario.callers.wait).0,
            curves: Vec::new(),
            replay: traffic
                .trace
                .as_ref()
                .map(|path| Replay::survey(&folder.join(path), traffic, &mut held_rows))
                .transpose()?,
        });
    }
    groups.sort_by_key(|group| rank(group.priority));
    let mut first = 0;
    for group in &mut groups {
        group.classes = first..first + group.traffic.count.0;
        first = group.classes.end;
    }
    Ok(groups)
}

/// 0 for critical, 1 for normal, 2 for bulk.
pub fn rank(priority: Priority) -> usize {
    match priority {
        Priority::Critical => 0,
        Priority::Normal => 1,
        Priority::Bulk => 2,
    }
}
