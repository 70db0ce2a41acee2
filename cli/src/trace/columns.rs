//! The role of each column of a CSV or JSON file.

use anyhow::{Result, ensure};
use regex::regex;

use super::calendar::Shape;
use super::counts::{self, Amount, Counts};
use super::names::{self, DIRECTION, DURATION, KEY, METHOD, PATH, STATUS, UPSTREAM};
use super::notation::Notation;
use super::options::{Command, NO_COLUMN, Options, Stamp};
use super::producers::Producer;
use super::record::{MAX_DURATION, path_of, status_of};
use super::sample::{Row, Sample};
use super::time::{self, Timeline, Unit};

/// A field that fewer of a log's lines have than one in this many does not mark its requests.
const LINES_PER_REQUEST: usize = 20;

#[derive(Default)]
pub struct Columns {
    pub time: usize,
    /// Set when the time column holds only the clock.
    pub date: Option<usize>,
    pub method: Option<usize>,
    pub path: Option<usize>,
    pub duration: Option<usize>,
    pub status: Option<usize>,
    pub key: Option<usize>,
    pub upstream: Option<usize>,
    pub direction: Option<usize>,
    /// A log's line is a request only if it has this. Others announce one, or are messages about one.
    pub proof: Option<usize>,
    pub cost: Option<usize>,
    pub counts: Option<Counts>,
    /// These two are the units of plain numbers.
    pub time_unit: Option<Unit>,
    pub duration_unit: Option<Unit>,
    pub stamp: Stamp,
}

impl Columns {
    pub fn find(
        sample: &mut Sample,
        producer: &Producer,
        options: &Options,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let time =
            match options.time_column.as_deref().or(producer.time.filter(|name| sample.find(name).is_ok())) {
                Some(name) => sample.find(name)?,
                None => sample.time_column(options)?,
            };
        let is_clock = matches!(sample.shape(time), Some(Shape::Clock(_)));
        let date = (0..sample.width).find(|&column| is_clock && sample.shape(column) == Some(Shape::Date));
        let time_unit = match options.time_unit.or(producer.time_unit) {
            None => sample.time_unit(time, options)?,
            given => given,
        };
        let is_offset = time_unit.is_none() && sample.shape(time) == Some(Shape::Number);
        let stamp = options.time_is.unwrap_or(match sample.name(time) {
            name if names::has_any(name, "start started arrival arrived received") => Stamp::Arrival,
            name if names::has_any(name, "end ended finished completed") => Stamp::Response,
            _ => producer.stamp,
        });
        let path = pick(sample, &options.path_column, find_path(sample))?;
        let cost = options.cost_column.as_deref().map(|name| sample.find(name)).transpose()?;
        // The other roles are judged by the lines that may be requests.
        if let Some(path) = path.filter(|&path| producer.is_log && sample.cells(path).any(is_target)) {
            sample.body.retain(|row| is_target(row.cell(path)));
        }
        let mut found = Self { time, date, path, cost, time_unit, stamp, ..Self::default() };
        found.find_duration(sample, producer, options)?;
        found.find_details(sample, producer, options)?;

        let numbers_rows = |column: usize| path.is_some() && counts::numbers_the_rows(sample, column);
        let taken = [Some(time), date, path, cost, found.duration];
        let free =
            Vec::from_iter((0..sample.width).filter(|&at| !taken.contains(&Some(at)) && !numbers_rows(at)));
        let mut timeline = Timeline { named_unit: time_unit, ..Timeline::default() };
        let read_time = |row: &Row| timeline.read(&time_cell(row, date, time), &mut Notation::default()).ok();
        let times: Vec<f64> = sample.body.iter().filter_map(read_time).collect();
        if options.names_counts() || producer.marks.is_empty() {
            found.counts = counts::find(sample, &times, &free, options)?;
        } else if let Some(name) = producer.total {
            found.counts = Some((sample.find(name)?, Amount::RunningTotal { from_zero: true }));
        }
        notes.extend(counts::doubt(&times, options).filter(|_| found.counts.is_none() && path.is_none()));
        ensure!(
            !(is_offset && producer.is_log && sample.cells(time).all(|cell| cell.parse::<u64>().is_ok())),
            "in which unit are the offsets in {}? Name it, as in time_ms{}",
            sample.label(time),
            options.or_set("time_unit", "ms")
        );
        Ok(found)
    }

    fn find_duration(&mut self, sample: &Sample, producer: &Producer, options: &Options) -> Result<()> {
        let read = |cell: &str| time::read_length(cell, &mut Notation::default());
        let known = sample.find(producer.duration.0).ok();
        let unit_of = |column: usize| {
            // nginx's `request_time` has decimals. Others use the name for milliseconds.
            let is_sure =
                !producer.marks.is_empty() || sample.cells(column).any(|cell| cell.contains(['.', ',']));
            let usual = (known == Some(column) && is_sure).then_some(producer.duration.1);
            options.duration_unit.or(sample.named_unit(column)).or(usual)
        };
        // A Unix time is no duration, whatever its column is called.
        let lengths = |column: usize| {
            let usual = unit_of(column);
            let is_length = |&(number, unit): &(f64, Option<Unit>)| {
                unit.or(usual).map_or(number < 1e9, |unit| unit.to_seconds(number) < MAX_DURATION)
            };
            sample.cells(column).filter_map(read).filter(is_length).count()
        };
        let mut named = known.into_iter().chain(sample.like(DURATION)).filter(|&at| at != self.time);
        let most = named.clone().map(lengths).max().unwrap_or(0);
        self.duration = pick(sample, &options.duration_column, named.find(|&at| 2 * lengths(at) > most))?;
        self.duration_unit = self.duration.and_then(unit_of);
        let Some(column) = self.duration.filter(|_| options.command == Command::Log) else { return Ok(()) };
        let (name, mut cells) = (sample.label(column), sample.cells(column).filter_map(read));
        ensure!(lengths(column) > 0, "{name} holds no durations: name another --duration-column, or none");
        ensure!(
            self.duration_unit.is_some() || cells.all(|(_, unit)| unit.is_some()),
            "in which unit are the durations in {name}? Pass --duration-unit s, ms, us or ns, or \
             --duration-column none"
        );
        Ok(())
    }

    fn find_details(&mut self, sample: &Sample, producer: &Producer, options: &Options) -> Result<()> {
        self.method = sample.with_any(METHOD, |cell| regex!("^[A-Z]+$").is_match(cell));
        self.status = sample.with_any(STATUS, |cell| matches!(status_of(cell), Ok(100..600)));
        self.key = pick(sample, &options.key_column, sample.with_any(KEY, |_| true))?;
        self.upstream = sample.with_any(UPSTREAM, |cell| cell != "-" && self.path.is_some());
        self.direction = sample.with_any(DIRECTION, |cell| regex!("^(?i-u:inbound|client$)").is_match(cell));
        let filled = |column: Option<usize>| column.map_or(0, |column| sample.cells(column).count());
        // Some logs have a status only for errors, and some a duration only for slow requests.
        let proof =
            if 2 * filled(self.status) >= filled(self.duration) { self.status } else { self.duration };
        let is_common = LINES_PER_REQUEST * filled(proof) >= sample.body.len();
        self.proof = proof.filter(|_| producer.is_log && producer.marks.is_empty() && is_common);
        let requests = self.proof.map_or(sample.body.len(), |_| filled(proof));
        let is_settled = options.duration_column.is_some() || options.command != Command::Log;
        ensure!(
            is_settled || self.duration.is_none() || 4 * filled(self.duration) >= requests,
            "few requests have a duration in {}. Name the right --duration-column, or none",
            sample.label(self.duration.unwrap_or_default())
        );
        Ok(())
    }

    pub fn used(&self) -> Vec<usize> {
        let values =
            [Some(self.time), self.date, self.duration, self.cost, self.counts.map(|counts| counts.0)];
        let details =
            [self.method, self.path, self.status, self.key, self.upstream, self.direction, self.proof];
        values.into_iter().chain(details).flatten().collect()
    }

    /// Such as `times from "ts"`.
    pub fn sources(&self, sample: &Sample) -> Vec<String> {
        let is_offset = self.time_unit.is_none() && sample.shape(self.time) == Some(Shape::Number);
        let roles = [if is_offset { "times, as seconds," } else { "times" }, "paths", "durations", "counts"];
        let columns = [Some(self.time), self.path, self.duration, self.counts.map(|counts| counts.0)];
        let describe =
            |(role, column): (&str, Option<usize>)| Some(format!("{role} from {}", sample.label(column?)));
        roles.into_iter().zip(columns).filter_map(describe).collect()
    }
}

pub fn time_cell(row: &Row, date: Option<usize>, time: usize) -> String {
    date.map_or_else(|| row.cell(time).to_owned(), |date| format!("{} {}", row.cell(date), row.cell(time)))
}

fn pick(sample: &Sample, given: &Option<String>, found: Option<usize>) -> Result<Option<usize>> {
    match given.as_deref() {
        Some(NO_COLUMN) => Ok(None),
        Some(name) => sample.find(name).map(Some),
        None => Ok(found),
    }
}

fn is_target(cell: &str) -> bool {
    !path_of(cell).is_empty()
}

fn find_path(sample: &Sample) -> Option<usize> {
    let is_path = |cell: &&str| regex!("^/| /.* HTTP/").is_match(cell);
    let is_mostly_paths =
        |&column: &usize| 2 * sample.cells(column).filter(is_path).count() > sample.body.len();
    sample.with_any(PATH, is_target).or_else(|| (0..sample.width).find(is_mostly_paths))
}
