//! Recorded requests as a source of arrivals.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

use crate::sim::scenario::Traffic;
use crate::sim::scenario::values::{Nanos, nanos};
use crate::terminal::shown;
use crate::trace::{self, Arrival, Command, Options};

#[derive(Clone, Copy)]
pub struct Row {
    /// On the recording's own clock.
    pub seconds: f64,
    /// In service times.
    pub cost: f32,
    /// 0 for none.
    pub key: u32,
}

/// At least one, earliest first.
pub type Rows = Rc<[Row]>;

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
    fn rows_of(&self, lap: Lap) -> &[Row] {
        let before = |time: f64| self.rows.partition_point(|row| row.seconds < time);
        &self.rows[before(lap.from)..before(lap.until)]
    }

    /// With their simulated times, in order.
    pub fn arrivals(&self) -> impl Iterator<Item = (Nanos, Row)> {
        let of_lap = |&lap: &Lap| self.rows_of(lap).iter().map(move |&row| (lap.simulated(row.seconds), row));
        self.laps.iter().flat_map(of_lap)
    }

    pub fn requests(&self) -> usize {
        self.laps.iter().map(|&lap| self.rows_of(lap).len()).sum()
    }

    /// The mean rate of the fastest lap.
    pub fn rate(&self) -> f64 {
        let span = self.rows[self.rows.len() - 1].seconds - self.rows[0].seconds;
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
        time_unit: traffic.time_unit,
        date_order: traffic.date_order,
        exact_times: traffic.exact_times,
        count_column: traffic.count_column.clone(),
        rate_column: traffic.rate_column.clone(),
        cost_column: traffic.cost_column.clone(),
        command: Command::Scenario,
        ..Options::default()
    };
    let trace = trace::open(path, &options, &mut |_, _| 0)?;
    let mean_cost = trace.arrivals.iter().map(|arrival| arrival.cost / trace.arrivals.len() as f64).sum();
    let cost_unit = traffic.cost_unit.map_or(mean_cost, |unit| unit.0);
    ensure!(cost_unit > 0.0, "every cost in the trace {name} is zero: name another `cost_column`");
    let row = |&Arrival { seconds, cost, .. }| Row { seconds, cost: (cost / cost_unit) as f32, key: 0 };
    let rows = trace.arrivals.iter().map(row).collect();
    Ok((rows, trace.remarks().map(|remark| format!("{name}: {remark}")).collect()))
}
