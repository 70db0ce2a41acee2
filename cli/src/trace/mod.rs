//! Recorded arrivals, read from CSV. `docs/traces.md` lists the forms that are accepted.

mod calendar;
mod layout;
mod names;
mod number;
mod reading;
mod rows;
mod time;

use std::collections::VecDeque;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};

use crate::terminal::printable;
use layout::Layout;
use reading::{Convention, Conventions, Reading};
use rows::{Row, Rows, Text};
use time::Timeline;

/// The most arrivals to hold in memory, at 24 bytes each. One file never has more.
pub const MAX_ARRIVALS: u64 = rows::MAX_LINES;

/// How far to read on for a row that settles an ambiguous one.
const MAX_UNSETTLED_ROWS: usize = 1_000_000;

/// One recorded request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arrival {
    /// Since 1970 for dates, so that two files line up. As written for plain offsets.
    pub seconds: f64,
    /// Present when [`TraceOptions::cost_column`] is set. Finite and not negative.
    pub cost: Option<f64>,
}

/// Columns are given by name, in any case, or by number from 1.
#[derive(Clone, Debug, Default)]
pub struct TraceOptions {
    /// Found from the header and the cells when absent.
    pub time_column: Option<String>,
    pub cost_column: Option<String>,
}

/// A row that has been read, but may depend on a convention that only a later row shows.
struct Pending {
    time: Reading,
    cost: Option<Reading>,
    line: u64,
}

/// Yields the arrivals in the order of the file, and ends after the first error.
/// [`TraceReader::into_sorted`] gives them in the order of time.
pub struct TraceReader {
    name: String,
    rows: Rows<Box<dyn Read>>,
    layout: Layout,
    timeline: Timeline,
    conventions: Conventions,
    pending: VecDeque<Pending>,
    has_arrivals: bool,
    failed: bool,
}

impl TraceReader {
    pub fn open(path: &Path, options: &TraceOptions) -> anyhow::Result<Self> {
        let name = path.display().to_string();
        let open = || File::open(path).with_context(|| format!("cannot open {}", printable(&name)));
        // Counting lines is far quicker than parsing them. A pipe, which can be read only once, has no length.
        if path.metadata().is_ok_and(|file| file.is_file() && file.len() > rows::MAX_LINES) {
            Text::decode(open()?).and_then(Text::check_length).with_context(|| printable(&name))?;
        }
        Self::from_reader(open()?, &name, options)
    }

    /// `name` stands for the source in error messages.
    pub fn from_reader(
        source: impl Read + 'static,
        name: &str,
        options: &TraceOptions,
    ) -> anyhow::Result<Self> {
        let name = printable(name);
        let text = Text::decode(source).with_context(|| name.clone())?;
        let layout = Layout::detect(text.head(), options).with_context(|| name.clone())?;
        Ok(Self {
            rows: Rows::new(text.into_reader(), layout.separator),
            timeline: Timeline::new(layout.unit),
            conventions: Conventions::new(layout.date_order),
            layout,
            name,
            pending: VecDeque::new(),
            has_arrivals: false,
            failed: false,
        })
    }

    /// Every arrival, earliest first. Arrivals at the same time keep the order of the file.
    pub fn into_sorted(self) -> anyhow::Result<Vec<Arrival>> {
        let mut arrivals: Vec<Arrival> = self.collect::<anyhow::Result<_>>()?;
        arrivals.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        Ok(arrivals)
    }

    fn next_arrival(&mut self) -> anyhow::Result<Option<Arrival>> {
        loop {
            let doubt = match self.pending.front().map(|row| (self.settle(row), row.line)) {
                Some((Ok(arrival), _)) => {
                    self.pending.pop_front();
                    return Ok(Some(arrival));
                }
                Some((Err(doubt), line)) => Some((doubt, line)),
                None => None,
            };
            if self.pending.len() < MAX_UNSETTLED_ROWS && self.read_row()? {
                continue;
            }
            if let Some((doubt, line)) = doubt {
                bail!("line {line}: {}", doubt.how_to_settle());
            }
            ensure!(self.has_arrivals, "no arrivals: expected one row per request, with its time");
            return Ok(None);
        }
    }

    fn settle(&self, row: &Pending) -> Result<Arrival, Convention> {
        Ok(Arrival {
            seconds: self.conventions.settle(row.time)?,
            cost: row.cost.map(|cost| self.conventions.settle(cost)).transpose()?,
        })
    }

    /// Queues the next row that holds an arrival. False at the end of the file.
    fn read_row(&mut self) -> anyhow::Result<bool> {
        while let Some(row) = self.rows.next_row()? {
            if self.layout.skips(&row) {
                continue;
            }
            let pending = self.parse(&row).map_err(|cause| anyhow!("line {}: {cause}", row.line))?;
            self.pending.push_back(pending);
            self.has_arrivals = true;
            return Ok(true);
        }
        Ok(false)
    }

    fn parse(&mut self, row: &Row) -> Result<Pending, String> {
        // Spreadsheets that separate with semicolons are those that write 1.234 for 1234.
        let dot_may_group = self.layout.separator == Some(b';') || self.conventions.has_decimal_comma();
        let cell = self.layout.time_cell(row)?;
        let time = self
            .timeline
            .read(&cell, dot_may_group)
            .and_then(|time| self.conventions.learn(time))
            .map_err(|cause| format!("cannot read the time {}: {cause}", quoted(&cell)))?;
        let cost = self.layout.cost_cell(row).map(|cell| {
            number::read(cell, dot_may_group)
                .filter(|cost| cost.any_value() >= 0.0)
                .ok_or_else(|| format!("cannot read the cost {}: expected a number, 0 or more", quoted(cell)))
                .and_then(|cost| self.conventions.learn(cost))
        });
        Ok(Pending { time, cost: cost.transpose()?, line: row.line })
    }
}

impl Iterator for TraceReader {
    type Item = anyhow::Result<Arrival>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        let arrival = self.next_arrival().with_context(|| self.name.clone());
        self.failed = arrival.is_err();
        arrival.transpose()
    }
}

/// A cell as an error message shows it: short, and with no terminal escape.
fn quoted(cell: &str) -> String {
    const SHOWN_CHARS: usize = 60;
    match cell.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("{:?}...", &cell[..end]),
        None => format!("{cell:?}"),
    }
}
