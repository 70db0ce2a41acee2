//! Reads the rows of a CSV or JSON file by the roles of its columns.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use anyhow::{Result, anyhow, bail};
use regex::regex;

use super::columns::{Columns, time_cell};
use super::counts::split_rate;
use super::names::{self, quoted};
use super::notation::Notation;
use super::options::{Command, DateOrder, Options, Stamp};
use super::producers::{self, Producer};
use super::record::{Arrival, OUTBOUND, OWN_ANSWER, Router, Trace, path_of, status_of};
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
    /// A column, and the value that it has in a request's row.
    pub only: Option<(usize, &'static str)>,
    /// JMeter's column of labels, and that of the last row if it was recorded.
    pub label: Option<usize>,
    last_label: Option<(u64, String)>,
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
            only = Some((column, value));
        }
        let mut trace = Trace { format: producer.name, ..Trace::default() };
        let mut columns = Columns::find(&mut sample, producer, options, &mut trace.notes)?;
        // Only a forecast has a use for durations, unless they tell when a request arrived.
        columns.duration.take_if(|_| options.command != Command::Log && columns.stamp == Stamp::Arrival);
        trace.sources = columns.sources(&sample);
        let mut notation = Notation::default();
        let named_order = names::says_day_first(sample.name(columns.date.unwrap_or(columns.time)));
        notation.day_first.made =
            options.date_order.map(|order| order == DateOrder::DayFirst).or(named_order);
        Ok(Self {
            trace,
            // A label is a path only where its author chose so.
            needs_path: producer.is_log
                && only.is_none()
                && columns.path.is_some_and(|path| sample.name(path) != "label"),
            label: sample.find("label").ok().filter(|_| producer.marks.contains(&"label")),
            last_label: None,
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
        let Columns { time, date, method, path, duration, key, cost, counts, .. } = self.columns;
        let cell = |column: Option<usize>| column.map_or("", |column| row.cell(column));
        let (target, count) = (cell(path), cell(counts.map(|counts| counts.0)));
        // JMeter writes the parts of a redirect or a page as `Pay-0` and `Pay-1`, below their sum `Pay`.
        if let Some((line, label)) = self.last_label.take()
            && cell(self.label).strip_suffix("-0") == Some(&label)
        {
            self.trace.skip(line, "the sum of the rows below it");
            self.trace.arrivals.pop();
            self.counts.pop();
            self.doubts.pop_if(|doubt| doubt.0 == line);
        }
        let Ok(status) = self.status_of_request(row).map_err(|reason| self.trace.skip(row.line, reason))
        else {
            return Ok(());
        };
        self.last_label = self.label.map(|label| (row.line, row.cell(label).to_owned()));
        if date.is_some() && (cell(date).is_empty() || row.cell(time).is_empty()) {
            bail!("line {}: the date or the time is missing", row.line);
        }
        // A request line has its method before the path.
        let method = method.map_or(target.split_once(" /").unwrap_or_default().0, |column| row.cell(column));
        let values = [time_cell(row, date, time), cell(duration).into(), cell(cost).into(), count.into()];
        let digest =
            |key: usize| BuildHasherDefault::<DefaultHasher>::new().hash_one(row.cell(key)) as u32 | 1;
        let route = router(method, path_of(target));
        let request = Arrival { status, key: key.map_or(0, digest), ..Arrival::new(0.0, None, route) };
        let (arrival, count) = self.read(row.line, &values, request)?;
        if self.notation.day_first.is_open() || self.notation.decimal_point.is_open() {
            self.doubts.push((row.line, self.trace.arrivals.len(), values));
        }
        self.trace.arrivals.push(arrival);
        self.counts.push(count);
        if self.doubts.len() > MAX_DOUBTS { self.refuse_doubts() } else { Ok(()) }
    }

    /// An error says why the row is no request that reached the service.
    fn status_of_request(&self, row: &Row) -> Result<u16, &'static str> {
        let Columns { path, status, upstream, direction, proof, counts, .. } = self.columns;
        let has = |column: Option<usize>, test: fn(&str) -> bool| column.is_some_and(|at| test(row.cell(at)));
        Err(match self.only {
            Some((column, value)) if row.cell(column) != value => "a row of another metric or message",
            _ if self.needs_path && has(path, |cell| path_of(cell).is_empty()) => "no path",
            _ if has(counts.map(|counts| counts.0), str::is_empty) => "no count",
            _ if has(proof, str::is_empty) => "it does not show the end of a request",
            _ if has(direction, |cell| regex!("^(?i-u:outbound|passthr|client$)").is_match(cell)) => OUTBOUND,
            _ if has(upstream, |cell| matches!(cell, "" | "-")) => OWN_ANSWER,
            _ => return status.map_or(Ok(0), |status| status_of(row.cell(status))),
        })
    }

    pub fn finish(mut self) -> Result<Trace> {
        self.refuse_doubts()?;
        for (line, place, values) in std::mem::take(&mut self.doubts) {
            self.timeline.previous = None;
            let request = self.trace.arrivals[place];
            (self.trace.arrivals[place], self.counts[place]) = self.read(line, &values, request)?;
        }
        if let Some((_, amount)) = self.columns.counts.filter(|_| !self.counts.is_empty()) {
            super::intervals::expand(&mut self.trace, self.counts, amount, self.options.max_counted)?;
        } else {
            self.trace.spread(self.is_plain, self.options);
        }
        self.trace.finish(self.columns.stamp)
    }

    /// The `request` with the row's values, and its count.
    fn read(&mut self, line: u64, values: &Values, request: Arrival) -> Result<(Arrival, f64)> {
        let [time, took, cost, count] = values;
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
        let (count, factor) = split_rate(count).unwrap_or((count, 1.0));
        let count = factor * number("count", count, self.columns.counts.is_some())?;
        Ok((Arrival { seconds, cost, took: Arrival::new(seconds, took, 0).took, ..request }, count))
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
