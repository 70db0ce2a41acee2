//! Finds a file's separator, header and columns from its first rows.

use std::borrow::Cow;
use std::cmp::Reverse;

use anyhow::{anyhow, bail};

use super::names::{self, Hint};
use super::reading::Convention;
use super::rows::{Row, Rows};
use super::time::{self, Shape, Unit, shape};
use super::{TraceOptions, quoted};

/// In order of preference. Commas and spaces come late since they also occur inside times and numbers.
const SEPARATORS: [Option<u8>; 6] = [Some(b'\t'), Some(b';'), Some(b'|'), Some(b','), None, Some(b' ')];

const SAMPLE_ROWS: usize = 100;

pub struct Layout {
    pub separator: Option<u8>,
    pub unit: Option<Unit>,
    pub date_order: Option<Convention>,
    /// Empty when the file has none.
    header: Vec<String>,
    /// The last line of the titles and the header.
    preamble_end: u64,
    time: usize,
    /// Set when the time column holds only the clock.
    date: Option<usize>,
    cost: Option<usize>,
}

impl Layout {
    pub fn detect(head: &[u8], options: &TraceOptions) -> anyhow::Result<Self> {
        let table = SEPARATORS
            .into_iter()
            .filter_map(|separator| Table::split(head, separator))
            .min_by_key(|table| Reverse((table.fits(), table.header.iter().any(|name| is_time_name(name)))))
            .ok_or_else(|| anyhow!("no arrivals: expected one row per request, with its time"))?;
        let time = match &options.time_column {
            Some(wanted) => table.find(wanted)?,
            None => table.time_column()?,
        };
        let date = (table.shape(time) == Some(Shape::Clock))
            .then(|| (0..table.width).find(|&column| table.shape(column) == Some(Shape::Date)))
            .flatten();
        Ok(Self {
            separator: table.separator,
            unit: table.unit(time)?,
            date_order: names::date_order(table.name(date.unwrap_or(time))),
            cost: options.cost_column.as_deref().map(|wanted| table.find(wanted)).transpose()?,
            preamble_end: table.preamble_end,
            header: table.header,
            time,
            date,
        })
    }

    /// Titles, comments, the end of a Markdown block, and the header, which files that were joined repeat.
    pub fn skips(&self, row: &Row) -> bool {
        row.line <= self.preamble_end
            || row.cells == self.header
            || row.cells == ["```"]
            || (row.cell(0).starts_with('#')
                && !is_error_value(row.cell(0))
                && !is_value(row.cell(self.time)))
    }

    pub fn time_cell<'a>(&self, row: &'a Row) -> Result<Cow<'a, str>, String> {
        let (cells, names) = (row.cells.len(), self.header.len());
        if names > 0 && cells > names {
            return Err(format!(
                "{cells} cells under a header of {names}: quote any cell that holds the separator"
            ));
        }
        Ok(match self.date {
            Some(date) if row.cell(date).is_empty() || row.cell(self.time).is_empty() => {
                return Err("the date or the time is missing".into());
            }
            Some(date) => format!("{} {}", row.cell(date), row.cell(self.time)).into(),
            None => row.cell(self.time).into(),
        })
    }

    pub fn cost_cell<'a>(&self, row: &'a Row) -> Option<&'a str> {
        self.cost.map(|column| row.cell(column))
    }
}

fn is_value(cell: &str) -> bool {
    shape(cell).is_some()
}

fn is_time_name(name: &str) -> bool {
    names::hint(name) > Hint::None
}

/// A second header row such as `ms,tokens`, `[s],-` or `,$`.
fn is_units_row(row: &Row) -> bool {
    let is_unit = |cell: &String| Unit::named(cell.trim_matches(['(', ')', '[', ']'])).is_some();
    !row.cells.iter().any(|cell| is_value(cell) || names::hint(cell) == Hint::Exact)
        && (row.cells.iter().any(is_unit)
            || !row.cells.iter().any(|cell| cell.contains(char::is_alphanumeric)))
}

/// A spreadsheet's `#N/A`, `#VALUE!` or `#####` is a lost time, not a comment.
fn is_error_value(cell: &str) -> bool {
    cell == "#N/A" || cell.starts_with("####") || (cell.ends_with(['!', '?']) && !cell.contains(' '))
}

/// The first rows, as one separator splits them.
struct Table {
    separator: Option<u8>,
    header: Vec<String>,
    units: Vec<String>,
    preamble_end: u64,
    body: Vec<Row>,
    /// The usual number of cells in a row of the body.
    width: usize,
}

impl Table {
    /// None when the separator does not occur.
    fn split(head: &[u8], separator: Option<u8>) -> Option<Self> {
        let mut reader = Rows::new(head, separator);
        // A fault in these rows is reported when they are read in earnest.
        let mut rows: Vec<Row> = std::iter::from_fn(|| reader.next_row().ok()?).take(SAMPLE_ROWS).collect();
        let has_value =
            |row: &Row| !row.cell(0).starts_with("# ") && row.cells.iter().any(|cell| is_value(cell));
        let widths: Vec<usize> =
            rows.iter().filter(|row| has_value(row)).map(|row| row.cells.len()).collect();
        let width = most_common(&widths).or(rows.last().map(|row| row.cells.len()))?;

        // A title may hold a date or a number too, but not in a row that is shaped like the body.
        let sample = rows.iter().rfind(|row| row.cells.len() == width && has_value(row));
        let first_value =
            |row: &Row| row.cells.iter().enumerate().find_map(|(column, cell)| Some((column, shape(cell)?)));
        let is_data =
            |row: &Row| has_value(row) && sample.is_some_and(|like| first_value(like) == first_value(row));
        let is_under_header = |index: usize| {
            index > 0 && rows[index - 1].cells.len() >= width && rows.get(index).is_some_and(is_units_row)
        };
        let header_at = rows
            .iter()
            .take_while(|row| !is_data(row))
            .enumerate()
            .filter(|&(index, row)| !has_value(row) && !is_under_header(index))
            .max_by_key(|&(index, row)| {
                let hint = row.cells.iter().map(|cell| names::hint(cell)).max();
                let names_data = hint > Some(Hint::None) || !widths.is_empty();
                (hint == Some(Hint::Exact), row.cells.len().min(width), hint, names_data.then_some(index))
            })
            .map(|(index, _)| index)
            .filter(|_| {
                !widths.is_empty() || rows.iter().flat_map(|row| &row.cells).any(|cell| is_time_name(cell))
            });

        let has_units = header_at.is_some_and(|index| is_under_header(index + 1));
        let body = rows.split_off(header_at.map_or(0, |index| index + 1 + usize::from(has_units)));
        let preamble_end = rows.last().map_or(0, |row| row.line);
        let units = rows.pop_if(|_| has_units).map(|row| row.cells).unwrap_or_default();
        let is_header = |cells: &Vec<String>| {
            cells.len() >= width
                || cells.iter().any(|cell| names::hint(cell) == Hint::Exact)
                || (cells.len() > 1 && cells.iter().any(|cell| is_time_name(cell)))
        };
        let header = rows.pop().map(|row| row.cells).filter(is_header).unwrap_or_default();
        let splits = width > 1 || (header.len() > 1 && separator != Some(b' '));
        (splits || separator.is_none()).then_some(Self {
            separator,
            header,
            units,
            preamble_end,
            body,
            width,
        })
    }

    /// Whether most rows hold a time, and no more cells than the header.
    fn fits(&self) -> bool {
        // Alone on a line, "12 345" is two cells rather than one number.
        let is_spaced_number = |row: &Row| {
            self.separator.is_none() && row.cell(0).contains(' ') && shape(row.cell(0)) == Some(Shape::Number)
        };
        (self.header.is_empty() || self.width <= self.header.len())
            && (0..self.width).any(|column| self.shape(column).is_some())
            && !self.body.iter().all(is_spaced_number)
    }

    fn name(&self, column: usize) -> &str {
        self.header.get(column).map_or("", String::as_str)
    }

    /// The shape of half of the column's cells or more.
    fn shape(&self, column: usize) -> Option<Shape> {
        let shapes: Vec<Shape> = self.body.iter().filter_map(|row| shape(row.cell(column))).collect();
        most_common(&shapes).filter(|_| 2 * shapes.len() >= self.body.len())
    }

    fn time_column(&self) -> anyhow::Result<usize> {
        let rank = |column: usize| {
            let hint = names::hint(self.name(column));
            let is_moment = matches!(self.shape(column), Some(Shape::Instant | Shape::Clock));
            (
                is_moment && hint > Hint::None,
                hint.max(if is_moment { Hint::Partial } else { Hint::None }),
                is_moment,
            )
        };
        let ranks: Vec<(bool, Hint, bool)> = (0..self.width.max(self.header.len())).map(rank).collect();
        let best = ranks.iter().max();
        let candidates: Vec<usize> = (0..ranks.len()).filter(|&column| ranks.get(column) == best).collect();
        match *candidates.as_slice() {
            [column] => Ok(column),
            [column, ..] if self.header.is_empty() => Ok(column),
            _ => bail!(
                "line {}: cannot tell which column holds the time of arrival. Name one, and only one, \
                 \"timestamp\". {}",
                self.preamble_end,
                self.describe()
            ),
        }
    }

    fn find(&self, wanted: &str) -> anyhow::Result<usize> {
        let columns = 1..=self.width.max(self.header.len());
        let mut named = (0..self.header.len()).filter(|&column| names::same(self.name(column), wanted));
        match (named.next(), named.next()) {
            (Some(column), None) => Ok(column),
            (Some(_), Some(_)) => bail!("two columns are named {}: give its number from 1", quoted(wanted)),
            (None, _) => match wanted.parse::<usize>() {
                Ok(number) if columns.contains(&number) => Ok(number - 1),
                _ => bail!("no column {}. {}", quoted(wanted), self.describe()),
            },
        }
    }

    fn describe(&self) -> String {
        const SHOWN_NAMES: usize = 20;
        if self.header.is_empty() {
            return format!("The file has no header: its columns are 1 to {}", self.width);
        }
        let names: Vec<String> = self.header.iter().take(SHOWN_NAMES).map(|name| quoted(name)).collect();
        format!("The columns are {}", names.join(", "))
    }

    fn unit(&self, column: usize) -> anyhow::Result<Option<Unit>> {
        let name = self.name(column);
        let cells: Vec<&str> =
            self.body.iter().map(|row| row.cell(column)).filter(|cell| is_value(cell)).collect();
        let named = names::unit(name).or_else(|| names::unit(self.units.get(column)?));
        match (named, self.body.first()) {
            (None, Some(_)) if time::may_be_spreadsheet_days(&cells) && names::says_date(name) => {
                Ok(Some(Unit::Days))
            }
            (None, Some(first)) if time::may_be_spreadsheet_days(&cells) => bail!(
                "line {}: the time {} is ambiguous: it may be a spreadsheet's date or seconds. Name the column \
                 \"time (days)\" or \"time (s)\"",
                first.line,
                quoted(first.cell(column))
            ),
            (unit, _) => Ok(unit),
        }
    }
}

/// Of equally common items, the last. Quadratic, for a sample only.
fn most_common<T: Copy + PartialEq>(items: &[T]) -> Option<T> {
    items.iter().copied().max_by_key(|item| items.iter().filter(|&other| other == item).count())
}
