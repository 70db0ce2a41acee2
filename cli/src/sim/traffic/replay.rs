//! Recorded requests as a source of arrivals.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

use crate::sim::scenario::Traffic;
use crate::sim::scenario::values::{Nanos, nanos};
use crate::terminal::shown;
use crate::trace::{self, Command, Options};

/// Seconds on the recording's own clock, and the cost in service times. At least one, earliest first.
pub type Rows = Rc<[(f64, f64)]>;

/// One pass over a recording. Recordings that share their laps stay lined up.
#[derive(Clone, Copy)]
pub struct Lap {
    /// The simulated time of `from`.
    pub start: Nanos,
    pub speed: f64,
    /// These two are on the recording's clock.
    pub from: f64,
    pub until: f64,
}

impl Lap {
    pub fn simulated(self, seconds: f64) -> Nanos {
        self.start.saturating_add(nanos((seconds - self.from) / self.speed))
    }
}

#[derive(Clone)]
pub struct Replay {
    pub rows: Rows,
    pub laps: Vec<Lap>,
}

impl Replay {
    fn rows_of(&self, lap: Lap) -> &[(f64, f64)] {
        let before = |time: f64| self.rows.partition_point(|row| row.0 < time);
        &self.rows[before(lap.from)..before(lap.until)]
    }

    /// Times and costs, in order.
    pub fn arrivals(&self) -> impl Iterator<Item = (Nanos, f64)> {
        let of_lap =
            |&lap: &Lap| self.rows_of(lap).iter().map(move |&(seconds, cost)| (lap.simulated(seconds), cost));
        self.laps.iter().flat_map(of_lap)
    }

    pub fn requests(&self) -> usize {
        self.laps.iter().map(|&lap| self.rows_of(lap).len()).sum()
    }

    /// The mean rate of the fastest lap.
    pub fn rate(&self) -> f64 {
        let span = self.rows[self.rows.len() - 1].0 - self.rows[0].0;
        let speed = self.laps.iter().map(|lap| lap.speed).fold(0.0, f64::max);
        self.rows.len() as f64 / (span / speed).max(1e-9)
    }
}

/// The rows of a scenario's trace, and what its user should hear of.
pub fn read(path: &Path, traffic: &Traffic) -> Result<(Rows, Vec<String>)> {
    let name = shown(path);
    let metadata = path.metadata().with_context(|| format!("cannot read the trace {name}"))?;
    ensure!(!metadata.is_dir(), "the trace {name} must be a regular file or a pipe");
    let options = Options {
        time_column: traffic.time_column.clone(),
        time_unit: traffic.time_unit.map(|unit| unit.0),
        date_order: traffic.date_order,
        exact_times: traffic.exact_times,
        count_column: traffic.count_column.clone(),
        rate_column: traffic.rate_column.clone(),
        cost_column: traffic.cost_column.clone(),
        command: Command::Scenario,
        ..Options::default()
    };
    let trace = trace::open(path, &options, &mut |_, _| 0)?;
    let mean_cost = (1..)
        .zip(&trace.arrivals)
        .fold(0.0, |mean, (count, arrival)| mean + (arrival.cost - mean) / f64::from(count));
    let cost_unit = traffic.cost_unit.map_or(mean_cost, |unit| unit.0);
    ensure!(cost_unit > 0.0, "every cost in the trace {name} is zero: name another `cost_column`");
    let rows = trace.arrivals.iter().map(|arrival| (arrival.seconds, arrival.cost / cost_unit)).collect();
    Ok((rows, trace.remarks().map(|remark| format!("{name}: {remark}")).collect()))
}
