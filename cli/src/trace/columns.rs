//! The role of each column of a CSV or JSON file, and the reading of one row by them.

use anyhow::{Result, anyhow, bail};

use super::counts::{self, Amount};
use super::names::{self, DURATION_NAMES, METHOD_NAMES, PATH_NAMES, quoted};
use super::number;
use super::options::{Command, DateOrder, NO_COLUMN, Options, Stamp};
use super::producers::Producer;
use super::reading::{Convention, Reading};
use super::record::{Entry, Layout, Recorder, path_of};
use super::sample::{Row, Sample};
use super::time::{self, Shape, Timeline, Unit};

pub struct Columns {
    pub layout: Layout,
    pub time: usize,
    /// Set when the time column holds only the clock.
    date: Option<usize>,
    method: Option<usize>,
    path: Option<usize>,
    duration: Option<(usize, Option<Unit>)>,
    cost: Option<usize>,
    amount: Option<usize>,
    only: Option<(usize, &'static str, &'static str)>,
    needs_path: bool,
    /// Spreadsheets that separate with semicolons are those that write 1.234 for 1234.
    pub dot_may_group: bool,
    timeline: Timeline,
}

impl Columns {
    /// `plain` stands for a file that no known program wrote.
    pub fn find(mut sample: Sample, plain: &'static Producer, options: &Options) -> Result<Self> {
        let producer = Producer::of(&sample).unwrap_or(plain);
        let only =
            producer.only.and_then(|[name, value, reason]| Some((sample.find(name).ok()?, value, reason)));
        let is_wanted = |row: &Row| only.is_none_or(|(column, value, _)| row.cell(column) == value);
        if sample.body.iter().any(is_wanted) {
            sample.body.retain(is_wanted);
        }
        let sample = &sample;
        let pick = |given: &Option<String>, found: Option<usize>| match given.as_deref() {
            Some(NO_COLUMN) => Ok(None),
            Some(name) => sample.find(name).map(Some),
            None => Ok(found),
        };

        let time = match options.time_column.as_deref().or(producer.time) {
            Some(name) => sample.find(name)?,
            None => sample.time_column(options)?,
        };
        let date = (0..sample.width).take_while(|_| sample.shape(time) == Some(Shape::Clock));
        let date = date.into_iter().find(|&column| sample.shape(column) == Some(Shape::Date));
        let unit = match options.time_unit.or(producer.time_unit) {
            None => sample.time_unit(time, options)?,
            given => given,
        };
        let says = |words: &str| names::has_any(sample.name(time), words);
        let stamp = options.time_is.unwrap_or(match producer.stamp {
            _ if says("start started arrival arrived received") => Stamp::Arrival,
            _ if says("end ended finished completed") => Stamp::Response,
            stamp => stamp,
        });

        let has_paths = |&column: &usize| sample.cells(column).any(|cell| !path_of(cell).is_empty());
        let is_path = |cell: &str| cell.starts_with('/') || (cell.contains(" /") && cell.contains(" HTTP/"));
        let by_cells = || {
            (0..sample.width).find(|&column| {
                2 * sample.cells(column).filter(|cell| is_path(cell)).count() > sample.body.len()
            })
        };
        let path = pick(
            &options.path_column,
            sample.like(PATH_NAMES).into_iter().find(has_paths).or_else(by_cells),
        )?;
        let cost = options.cost_column.as_deref().map(|name| sample.find(name)).transpose()?;
        let lengths = |column: usize| sample.cells(column).filter_map(|cell| time::read_length(cell, false));
        let is_duration = |&column: &usize| {
            column != time && sample.shape(column) != Some(Shape::Instant) && lengths(column).next().is_some()
        };
        let known = producer.duration.and_then(|(name, unit)| Some((sample.find(name).ok()?, unit)));
        let found = known.map(|known| known.0).or(sample.like(DURATION_NAMES).into_iter().find(is_duration));
        let duration = pick(&options.duration_column, found)?;

        let taken = [Some(time), date, path, cost, duration];
        let free: Vec<usize> = (0..sample.width).filter(|column| !taken.contains(&Some(*column))).collect();
        let mut timeline = Timeline::new(unit);
        let read_time = |row: &Row| Some(timeline.read(&time_cell(row, date, time), false).ok()?.any_value());
        let times: Vec<f64> = sample.body.iter().filter_map(read_time).collect();
        let amount = match producer.total {
            Some(name) => Some((sample.find(name)?, Amount::RunningTotal)),
            None if producer.marks.is_empty() => counts::find(sample, &times, &free, options)?,
            None => None,
        };

        let duration = match duration.filter(|_| options.command == Command::Log || stamp == Stamp::Response)
        {
            None => None,
            Some(column) => {
                let usual = known.filter(|known| known.0 == column).map(|known| known.1);
                match options.duration_unit.or(sample.named_unit(column)).or(usual) {
                    None if lengths(column).all(|(_, unit)| unit.is_some()) => Some((column, None)),
                    None if options.command != Command::Log => None,
                    None => bail!(
                        "in which unit are the durations in {}? Pass --duration-unit s, ms, us or ns, or \
                         --duration-column none",
                        sample.label(column)
                    ),
                    unit => Some((column, unit)),
                }
            }
        };
        let is_offset = unit.is_none() && sample.shape(time) == Some(Shape::Number);
        if is_offset && producer.asks_unit && sample.cells(time).all(number::is_digits) {
            bail!(
                "in which unit are the offsets in {}? Name it, as in time_ms{}",
                sample.label(time),
                options.or_set("time_unit", "ms")
            );
        }

        let roles = [
            (if is_offset { "times, as seconds," } else { "times" }, Some(time)),
            ("paths", path),
            ("durations", duration.map(|duration| duration.0)),
            ("counts", amount.map(|amount| amount.0)),
        ];
        let sources = roles
            .into_iter()
            .filter_map(|(role, column)| Some(format!("{role} from {}", sample.label(column?))));
        let layout = Layout {
            format: producer.name,
            sources: sources.collect(),
            note: counts::doubt(&times, options).filter(|_| amount.is_none() && path.is_none()),
            stamp,
            amount: amount.map(|amount| amount.1),
            starts_at_zero: producer.total.is_some(),
            has_seconds: !producer.marks.is_empty(),
            day_first: options
                .date_order
                .map(|order| order == DateOrder::DayFirst)
                .or(names::says_day_first(sample.name(date.unwrap_or(time)))),
        };
        Ok(Self {
            method: sample.like(METHOD_NAMES).first().copied(),
            amount: amount.map(|amount| amount.0),
            // A label is a path only where its author chose so.
            needs_path: producer.needs_path && path.is_some_and(|path| sample.name(path) != "label"),
            dot_may_group: false,
            timeline: Timeline::new(unit),
            layout,
            time,
            date,
            path,
            duration,
            cost,
            only,
        })
    }

    pub fn used(&self) -> Vec<usize> {
        let pairs = [self.duration.map(|pair| pair.0), self.only.map(|pair| pair.0)];
        let singles = [Some(self.time), self.date, self.method, self.path, self.cost, self.amount];
        singles.into_iter().chain(pairs).flatten().collect()
    }

    /// Gives the row to `recorder`, or says which cell cannot be read.
    pub fn read(&mut self, row: &Row, recorder: &mut Recorder<'_>) -> Result<()> {
        let cell = |column: Option<usize>| column.map_or("", |column| row.cell(column));
        let unwanted = self.only.filter(|&(column, value, _)| row.cell(column) != value).map(|only| only.2);
        let pathless = (self.needs_path && path_of(cell(self.path)).is_empty()).then_some("no path");
        let uncounted = (self.amount.is_some() && cell(self.amount).is_empty()).then_some("no count");
        if let Some(reason) = unwanted.or(pathless).or(uncounted) {
            recorder.skip(row.line, reason);
            return Ok(());
        }
        let dot_may_group = self.dot_may_group || recorder.has_chosen(Convention::DecimalMark, false);
        let fault = |what: &str, cell: &str, cause: &str| {
            anyhow!("line {}: cannot read the {what} {}: {cause}", row.line, quoted(cell))
        };
        let number = |what: &str, column: usize| {
            let number =
                number::read(row.cell(column), dot_may_group).filter(|number| number.any_value() >= 0.0);
            number.ok_or_else(|| fault(what, row.cell(column), "expected a number, 0 or more"))
        };
        let text = time_cell(row, self.date, self.time);
        if self.date.is_some() && (cell(self.date).is_empty() || row.cell(self.time).is_empty()) {
            return Err(fault("time", &text, "the date or the time is missing"));
        }
        let took = self.duration.map(|(column, usual)| {
            let length = time::read_length(row.cell(column), dot_may_group);
            let seconds = length
                .and_then(|(number, unit)| unit.or(usual).map(|unit| number.map(|n| unit.to_seconds(n))));
            seconds.unwrap_or(Reading::Plain(f64::NAN))
        });
        // A request line has its method before the path.
        let method = self.method.map_or_else(
            || cell(self.path).split_once(" /").unwrap_or_default().0,
            |column| row.cell(column),
        );
        recorder.add(Entry {
            line: row.line,
            time: self.timeline.read(&text, dot_may_group).map_err(|cause| fault("time", &text, &cause))?,
            cost: self.cost.map(|column| number("cost", column)).transpose()?,
            amount: self.amount.map(|column| number("count", column)).transpose()?,
            target: cell(self.path),
            took,
            method,
        })
    }
}

fn time_cell(row: &Row, date: Option<usize>, time: usize) -> String {
    date.map_or_else(|| row.cell(time).to_owned(), |date| format!("{} {}", row.cell(date), row.cell(time)))
}
