//! A trace file as a source of arrivals. It is surveyed once, then read again for each run.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::sim::scenario::Traffic;
use crate::trace::{Arrival, MAX_ARRIVALS, TraceOptions, TraceReader};

/// Seconds on the trace's own clock, and the cost in service times.
pub type Rows<'a> = Box<dyn Iterator<Item = Result<(f64, f64)>> + 'a>;

pub struct Replay {
    pub path: PathBuf,
    pub rows: u64,
    pub first: f64,
    pub last: f64,
    options: TraceOptions,
    cost_unit: f64,
    /// Kept only for a file that is out of order.
    sorted_copy: Option<Vec<Arrival>>,
}

impl Replay {
    /// `held` counts the rows that are kept in memory, over all traces.
    pub fn survey(path: &Path, traffic: &Traffic, held: &mut u64) -> Result<Self> {
        let name = crate::terminal::printable(&path.display().to_string());
        let metadata = path.metadata().with_context(|| format!("cannot read the trace {name}"))?;
        ensure!(metadata.is_file(), "the trace {name} must be a regular file, since each run reads it again");
        let options = TraceOptions {
            time_column: traffic.time_column.clone(),
            cost_column: traffic.cost_column.clone(),
        };

        let (mut rows, mut mean_cost, mut in_order) = (0, 0.0, true);
        let (mut first, mut last) = (f64::INFINITY, f64::NEG_INFINITY);
        for arrival in TraceReader::open(path, &options)? {
            let arrival = arrival?;
            rows += 1;
            mean_cost += (arrival.cost.unwrap_or(1.0) - mean_cost) / rows as f64;
            in_order &= arrival.seconds >= last;
            (first, last) = (first.min(arrival.seconds), last.max(arrival.seconds));
        }
        let cost_unit = traffic.cost_unit.map_or(mean_cost, |unit| unit.0);
        ensure!(cost_unit > 0.0, "every cost in the trace {name} is zero: name another `cost_column`");

        *held += if in_order { 0 } else { rows };
        ensure!(
            *held <= MAX_ARRIVALS,
            "with {name}, the traces that are out of order have over {MAX_ARRIVALS} rows: sort them by time"
        );
        let sorted_copy =
            (!in_order).then(|| TraceReader::open(path, &options)?.into_sorted()).transpose()?;
        Ok(Self { path: path.to_owned(), rows, first, last, options, cost_unit, sorted_copy })
    }

    /// The rows in order of time. Those appended since the survey are left out, so all runs see the same.
    pub fn open(&self) -> Result<Rows<'_>> {
        let row =
            |arrival: &Arrival| (arrival.seconds, arrival.cost.map_or(1.0, |cost| cost / self.cost_unit));
        Ok(match &self.sorted_copy {
            Some(arrivals) => Box::new(arrivals.iter().map(row).map(Ok)),
            None => {
                let reader = TraceReader::open(&self.path, &self.options)?.take(self.rows as usize);
                Box::new(reader.map(move |arrival| Ok(row(&arrival?))))
            }
        })
    }
}
