//! The role of each column of a CSV or JSON file.

use anyhow::{Result, bail, ensure};

use super::calendar::Shape;
use super::counts::{self, Amount, Counts};
use super::names::{self, DURATION_NAMES, METHOD_NAMES, PATH_NAMES};
use super::notation::Notation;
use super::options::{Command, NO_COLUMN, Options, Stamp};
use super::producers::Producer;
use super::record::path_of;
use super::sample::{Row, Sample};
use super::time::{self, Timeline, Unit};

pub struct Columns {
    pub time: usize,
    /// Set when the time column holds only the clock.
    pub date: Option<usize>,
    pub method: Option<usize>,
    pub path: Option<usize>,
    pub duration: Option<usize>,
    pub cost: Option<usize>,
    pub counts: Option<Counts>,
    /// These two are the units of plain numbers.
    pub time_unit: Option<Unit>,
    pub duration_unit: Option<Unit>,
    pub stamp: Stamp,
    pub note: Option<String>,
}

impl Columns {
    pub fn find(sample: &Sample, producer: &Producer, options: &Options) -> Result<Self> {
        let time = match options.time_column.as_deref().or(producer.time) {
            Some(name) => sample.find(name)?,
            None => sample.time_column(options)?,
        };
        let is_clock = matches!(sample.shape(time), Some(Shape::Clock(_)));
        let date = (0..sample.width).find(|&column| is_clock && sample.shape(column) == Some(Shape::Date));
        let time_unit = match options.time_unit.or(producer.time_unit) {
            None => sample.time_unit(time, options)?,
            given => given,
        };
        let stamp = options.time_is.unwrap_or(match sample.name(time) {
            name if names::has_any(name, "start started arrival arrived received") => Stamp::Arrival,
            name if names::has_any(name, "end ended finished completed") => Stamp::Response,
            _ => producer.stamp,
        });
        let path = pick(sample, &options.path_column, find_path(sample))?;
        let cost = options.cost_column.as_deref().map(|name| sample.find(name)).transpose()?;
        let (duration, duration_unit) = find_duration(sample, time, producer, options)?;

        let taken = [Some(time), date, path, cost, duration];
        let free: Vec<usize> = (0..sample.width).filter(|column| !taken.contains(&Some(*column))).collect();
        let mut timeline = Timeline { named_unit: time_unit, ..Timeline::default() };
        let read_time = |row: &Row| timeline.read(&time_cell(row, date, time), &mut Notation::default()).ok();
        let times: Vec<f64> = sample.body.iter().filter_map(read_time).collect();
        let counts = match producer.total {
            _ if options.names_counts() || producer.marks.is_empty() => {
                counts::find(sample, &times, &free, options)?
            }
            Some(name) => Some((sample.find(name)?, Amount::RunningTotal { from_zero: true })),
            None => None,
        };
        let note = counts::doubt(&times, options).filter(|_| counts.is_none() && path.is_none());

        let is_offset = time_unit.is_none() && sample.shape(time) == Some(Shape::Number);
        ensure!(
            !(is_offset && producer.is_log && sample.cells(time).all(|cell| cell.parse::<u64>().is_ok())),
            "in which unit are the offsets in {}? Name it, as in time_ms{}",
            sample.label(time),
            options.or_set("time_unit", "ms")
        );
        let method = sample.like(METHOD_NAMES).first().copied();
        Ok(Self { time, date, method, path, duration, cost, counts, time_unit, duration_unit, stamp, note })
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

fn find_path(sample: &Sample) -> Option<usize> {
    let has_paths = |&column: &usize| sample.cells(column).any(|cell| !path_of(cell).is_empty());
    let is_path = |cell: &&str| regex::regex!("^/| /.* HTTP/").is_match(cell);
    let is_mostly_paths =
        |&column: &usize| 2 * sample.cells(column).filter(is_path).count() > sample.body.len();
    sample.like(PATH_NAMES).into_iter().find(has_paths).or_else(|| (0..sample.width).find(is_mostly_paths))
}

/// The column, and the unit of its plain numbers.
type Durations = (Option<usize>, Option<Unit>);

fn find_duration(sample: &Sample, time: usize, producer: &Producer, options: &Options) -> Result<Durations> {
    let read = |cell: &str| time::read_length(cell, &mut Notation::default());
    let lengths = |column: usize| sample.cells(column).filter_map(read);
    let is_duration = |&column: &usize| {
        column != time && sample.shape(column) != Some(Shape::Instant) && lengths(column).next().is_some()
    };
    let known = sample.find(producer.duration.0).ok();
    let found = known.or_else(|| sample.like(DURATION_NAMES).into_iter().find(is_duration));
    let Some(column) = pick(sample, &options.duration_column, found)? else { return Ok((None, None)) };
    let usual = (known == Some(column)).then_some(producer.duration.1);
    let unit = options.duration_unit.or(sample.named_unit(column)).or(usual);
    if unit.is_none() && options.command == Command::Log && lengths(column).any(|(_, unit)| unit.is_none()) {
        let name = sample.label(column);
        bail!(
            "in which unit are the durations in {name}? Pass --duration-unit s, ms, us or ns, or \
             --duration-column none"
        );
    }
    Ok((Some(column), unit))
}
