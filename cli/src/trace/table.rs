//! Reads the rows of a CSV or JSON file by the roles of its columns.

use anyhow::{Result, anyhow, bail};

use super::columns::{Columns, time_cell};
use super::names::{self, quoted};
use super::notation::Notation;
use super::options::{Command, DateOrder, Options, Stamp};
use super::producers::{self, Producer};
use super::record::{Arrival, Router, Trace, path_of};
use super::sample::{Row, Sample};
use super::time::{self, Timeline};

/// Bounds the memory of the rows that wait for one that settles their notation.
const MAX_DOUBTS: usize = 1_000_000;

/// The cells of a row's time, duration, cost and count.
type Values = [String; 4];

pub struct Table<'a> {
    pub columns: Columns,
    pub notation: Notation,
    pub trace: Trace,
    /// A column, the value that it has in a request's row, and why other rows are skipped.
    pub only: Option<(usize, &'static str, String)>,
    needs_path: bool,
    is_plain: bool,
    options: &'a Options,
    timeline: Timeline,
    counts: Vec<f64>,
    /// Rows to read again once the notation is settled, with their lines and their places in the trace.
    doubts: Vec<(u64, usize, Values)>,
}

impl<'a> Table<'a> {
    /// `plain` stands for a file that no known program wrote.
    pub fn new(mut sample: Sample, plain: &'static Producer, options: &'a Options) -> Result<Self> {
        let producer = producers::recognize(&sample, options)?.unwrap_or(plain);
        let mut only = None;
        if let Some((name, value)) = producer.only {
            let column = sample.find(name)?;
            if sample.cells(column).any(|cell| cell == value) {
                sample.body.retain(|row| row.cell(column) == value);
            }
            only = Some((column, value, format!("its {name} is not \"{value}\"")));
        }
        let mut columns = Columns::find(&sample, producer, options)?;
        // Only a forecast has a use for durations, unless they tell when a request arrived.
        columns.duration.take_if(|_| options.command != Command::Log && columns.stamp == Stamp::Arrival);
        let mut notation = Notation::default();
        let named_order = names::says_day_first(sample.name(columns.date.unwrap_or(columns.time)));
        notation.day_first.made =
            options.date_order.map(|order| order == DateOrder::DayFirst).or(named_order);
        let (sources, notes) = (columns.sources(&sample), Vec::from_iter(columns.note.take()));
        Ok(Self {
            trace: Trace { format: producer.name, sources, notes, ..Trace::default() },
            // A label is a path only where its author chose so.
            needs_path: producer.is_log && columns.path.is_some_and(|path| sample.name(path) != "label"),
            is_plain: producer.marks.is_empty(),
            timeline: Timeline { named_unit: columns.time_unit, ..Timeline::default() },
            counts: Vec::new(),
            doubts: Vec::new(),
            columns,
            notation,
            only,
            options,
        })
    }

    /// Records the row or skips it, or says which cell cannot be read.
    pub fn add(&mut self, row: &Row, router: Router<'_>) -> Result<()> {
        let Columns { time, date, method, path, duration, cost, counts, .. } = self.columns;
        let cell = |column: Option<usize>| column.map_or("", |column| row.cell(column));
        let (target, count) = (cell(path), cell(counts.map(|counts| counts.0)));
        let other = self.only.as_ref().filter(|only| row.cell(only.0) != only.1).map(|only| &*only.2);
        let pathless = || (self.needs_path && path_of(target).is_empty()).then_some("no path");
        let uncounted = (counts.is_some() && count.is_empty()).then_some("no count");
        if let Some(reason) = other.or_else(pathless).or(uncounted) {
            self.trace.skip(row.line, reason);
            return Ok(());
        }
        if date.is_some() && (cell(date).is_empty() || row.cell(time).is_empty()) {
            bail!("line {}: the date or the time is missing", row.line);
        }
        // A request line has its method before the path.
        let method = method.map_or(target.split_once(" /").unwrap_or_default().0, |column| row.cell(column));
        let values = [time_cell(row, date, time), cell(duration).into(), cell(cost).into(), count.into()];
        let (arrival, count) = self.read(row.line, &values, router(method, path_of(target)))?;
        if self.notation.day_first.is_open() || self.notation.decimal_point.is_open() {
            self.doubts.push((row.line, self.trace.arrivals.len(), values));
        }
        self.trace.arrivals.push(arrival);
        self.counts.push(count);
        if self.doubts.len() > MAX_DOUBTS { self.refuse_doubts() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<Trace> {
        self.refuse_doubts()?;
        for (line, place, values) in std::mem::take(&mut self.doubts) {
            self.timeline.previous = None;
            let route = self.trace.arrivals[place].route;
            (self.trace.arrivals[place], self.counts[place]) = self.read(line, &values, route)?;
        }
        if let Some((_, amount)) = self.columns.counts.filter(|_| !self.counts.is_empty()) {
            super::intervals::expand(&mut self.trace, self.counts, amount, self.options.max_counted)?;
        } else {
            self.trace.spread(self.is_plain, self.options);
        }
        self.trace.finish(self.columns.stamp)
    }

    /// The row's arrival and its count.
    fn read(&mut self, line: u64, [time, took, cost, count]: &Values, route: u32) -> Result<(Arrival, f64)> {
        let fault = |what: &str, cell: &str, cause: &str| {
            anyhow!("line {line}: cannot read the {what} {}: {cause}", quoted(cell))
        };
        let seconds =
            self.timeline.read(time, &mut self.notation).map_err(|cause| fault("time", time, cause))?;
        let took = time::read_duration(took, self.columns.duration_unit, &mut self.notation);
        let mut number = |what: &str, cell: &str, is_in_file: bool| {
            let number = if is_in_file { self.notation.number(cell) } else { Some(1.0) };
            number
                .filter(|number| *number >= 0.0)
                .ok_or_else(|| fault(what, cell, "expected a number, 0 or more"))
        };
        let cost = number("cost", cost, self.columns.cost.is_some())?;
        let count = number("count", count, self.columns.counts.is_some())?;
        Ok((Arrival { cost, ..Arrival::new(seconds, took, route) }, count))
    }

    fn refuse_doubts(&self) -> Result<()> {
        match self.doubts.first() {
            Some((line, ..)) if self.notation.day_first.is_open() => bail!(
                "line {line}: the date is ambiguous: it may be day first or month first, and no other row tells. \
                 Write dates as 2024-02-01, or name the column \"time (dd/mm/yyyy)\" or \"time (mm/dd/yyyy)\"{}",
                self.options.or_set("date_order", "day-first|month-first")
            ),
            Some((line, ..)) if self.notation.decimal_point.is_open() => bail!(
                "line {line}: the number is ambiguous: a mark before three digits may separate thousands or \
                 decimals, and no other row tells. Write it as 1234 or as 1.2340"
            ),
            _ => Ok(()),
        }
    }
}
