//! What became of the requests, as their callers saw it.

use std::collections::BTreeMap;
use std::time::Duration;

use hdrhistogram::Histogram;
use tidegate::Priority;

use super::plan::DEADLINE;

#[derive(Clone, Copy)]
pub enum Outcome {
    /// With the time since its scheduled arrival.
    Succeeded(Duration),
    Rejected,
    TimedOut,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub succeeded: u64,
    pub rejected: u64,
    pub timed_out: u64,
}

impl Counts {
    pub fn offered(self) -> u64 {
        self.succeeded + self.rejected + self.timed_out
    }

    pub fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            succeeded: operation(self.succeeded, other.succeeded),
            rejected: operation(self.rejected, other.rejected),
            timed_out: operation(self.timed_out, other.timed_out),
        }
    }
}

/// Durations up to the deadline; longer ones count as the deadline.
#[derive(Clone)]
pub struct Delays(Histogram<u64>);

impl Default for Delays {
    fn default() -> Self {
        Self(Histogram::new_with_bounds(1, DEADLINE.as_micros() as u64, 3).expect("the bounds are valid"))
    }
}

impl Delays {
    pub fn record(&mut self, delay: Duration) {
        self.0.saturating_record(delay.min(DEADLINE).as_micros() as u64);
    }

    pub fn percentile(&self, percent: f64) -> Option<Duration> {
        (!self.0.is_empty()).then(|| Duration::from_micros(self.0.value_at_percentile(percent)).min(DEADLINE))
    }
}

#[derive(Clone, Default)]
struct Cell {
    counts: Counts,
    latency: Delays,
    /// The requests that the limiter has passed on, and how long they took to get through it.
    started: (u32, Duration),
}

/// A request belongs to the phase in which it arrived.
#[derive(Clone, Default)]
pub struct Tally {
    cells: BTreeMap<(usize, Priority), Cell>,
}

impl Tally {
    pub fn record(&mut self, phase: usize, class: Priority, outcome: Outcome) {
        let cell = self.cells.entry((phase, class)).or_default();
        match outcome {
            Outcome::Succeeded(latency) => {
                cell.counts.succeeded += 1;
                cell.latency.record(latency);
            }
            Outcome::Rejected => cell.counts.rejected += 1,
            Outcome::TimedOut => {
                cell.counts.timed_out += 1;
                // Leaving these out would make a collapsed service look fast.
                cell.latency.record(DEADLINE);
            }
        }
    }

    pub fn record_start(&mut self, phase: usize, class: Priority, wait: Duration) {
        let (count, sum) = &mut self.cells.entry((phase, class)).or_default().started;
        (*count, *sum) = (*count + 1, *sum + wait);
    }

    pub fn mean_wait(&self, phase: usize, class: Priority) -> Option<Duration> {
        self.cells.get(&(phase, class)).and_then(|cell| cell.started.1.checked_div(cell.started.0))
    }

    /// The sum over the phases and classes that `selects` accepts.
    pub fn counts(&self, selects: impl Fn(usize, Priority) -> bool) -> Counts {
        let selected = self.cells.iter().filter(|&(&(phase, class), _)| selects(phase, class));
        selected.fold(Counts::default(), |sum, (_, cell)| sum.combine(cell.counts, u64::wrapping_add))
    }

    /// Of the requests that were not rejected.
    pub fn latency(&self, phase: usize, class: Priority, percent: f64) -> Option<Duration> {
        self.cells.get(&(phase, class))?.latency.percentile(percent)
    }
}
