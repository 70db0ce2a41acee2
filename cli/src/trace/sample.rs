//! The first rows of a file with columns, and which of them holds the time.

use anyhow::{Result, bail};

use super::calendar::Shape;
use super::names::{self, Hint, quoted};
use super::notation::Notation;
use super::options::Options;
use super::time::{Unit, shape};

pub const SAMPLE_ROWS: usize = 100;
/// The years 2000 to 2049 as a spreadsheet counts them.
const SPREADSHEET_DAYS: std::ops::Range<f64> = 36_526.0..54_789.0;

#[derive(Default)]
pub struct Row {
    pub line: u64,
    pub cells: Vec<String>,
}

impl Row {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }
}

#[derive(Default)]
pub struct Sample {
    /// Without cells if the file has none.
    pub header: Row,
    /// A second header row, such as `ms,tokens`.
    pub units: Row,
    pub body: Vec<Row>,
    pub width: usize,
}

impl Sample {
    pub fn name(&self, column: usize) -> &str {
        self.header.cell(column)
    }

    /// For a message.
    pub fn label(&self, column: usize) -> String {
        match self.name(column) {
            "" => format!("column {}", column + 1),
            name => quoted(name),
        }
    }

    pub fn cells(&self, column: usize) -> impl Iterator<Item = &str> {
        self.body.iter().map(move |row| row.cell(column)).filter(|cell| !cell.is_empty())
    }

    /// The shape of half of the column's cells or more.
    pub fn shape(&self, column: usize) -> Option<Shape> {
        let shapes: Vec<Shape> = self.cells(column).filter_map(shape).collect();
        most_common(&shapes).filter(|_| 2 * shapes.len() >= self.body.len())
    }

    pub fn named_unit(&self, column: usize) -> Option<Unit> {
        names::unit(self.name(column)).or_else(|| names::unit(self.units.cell(column)))
    }

    pub fn find(&self, wanted: &str) -> Result<usize> {
        let mut named = (0..self.width).filter(|&column| names::same(self.name(column), wanted));
        match (named.next(), named.next(), wanted.parse::<usize>()) {
            (Some(column), None, _) => Ok(column),
            (Some(_), Some(_), _) => {
                bail!("two columns are named {}: give its number from 1", quoted(wanted))
            }
            (None, _, Ok(number)) if (1..=self.width).contains(&number) => Ok(number - 1),
            (None, ..) => bail!("no column {}. {}", quoted(wanted), self.describe()),
        }
    }

    /// The columns whose name, or its part after the last dot, is in `list`. The best comes first.
    pub fn like(&self, list: &str) -> Vec<usize> {
        let rank = |column: usize| {
            let name = self.name(column);
            let (whole, last) = (names::bare(name), names::bare(name.rsplit('.').next()?));
            Some((list.split(' ').position(|known| known == whole || known == last)?, column))
        };
        let mut ranked: Vec<(usize, usize)> = (0..self.width).filter_map(rank).collect();
        ranked.sort_unstable();
        ranked.into_iter().map(|(_, column)| column).collect()
    }

    /// Whether the column has cells, and `fits` holds for most of them.
    pub fn mostly(&self, column: usize, fits: impl Fn(&str) -> bool) -> bool {
        2 * self.cells(column).filter(|cell| fits(cell)).count() > self.cells(column).count()
    }

    /// The best column that is `like` one of `list`, and has a cell that `fits`.
    pub fn with_any(&self, list: &str, fits: impl Fn(&str) -> bool) -> Option<usize> {
        self.like(list).into_iter().find(|&column| self.cells(column).any(&fits))
    }

    pub fn time_column(&self, options: &Options) -> Result<usize> {
        let rank = |column: usize| {
            let hint = names::hint(self.name(column));
            let is_moment = matches!(self.shape(column), Some(Shape::Instant | Shape::Clock(_)));
            let least = if is_moment { Hint::Partial } else { Hint::None };
            (is_moment && hint > Hint::None, hint.max(least), is_moment)
        };
        let ranks: Vec<(bool, Hint, bool)> = (0..self.width).map(rank).collect();
        let best = ranks.iter().max();
        let candidates: Vec<usize> = (0..ranks.len()).filter(|&column| ranks.get(column) == best).collect();
        match *candidates.as_slice() {
            [column] => Ok(column),
            [column, ..] if self.header.cells.is_empty() => Ok(column),
            _ => bail!(
                "line {}: cannot tell which column holds the time of arrival. Name one, and only one, \
                 \"timestamp\"{}. {}",
                self.header.line,
                options.or_set("time_column", "NAME"),
                self.describe()
            ),
        }
    }

    pub fn time_unit(&self, column: usize, options: &Options) -> Result<Option<Unit>> {
        let may_be_day = |cell: &str| {
            let number = Notation::default().number(cell);
            shape(cell).is_none() || number.is_some_and(|number| SPREADSHEET_DAYS.contains(&number))
        };
        let fraction = self.cells(column).find(|cell| shape(cell).is_some() && cell.contains(['.', ',']));
        match (self.named_unit(column), fraction.filter(|_| self.cells(column).all(may_be_day))) {
            (None, Some(_)) if names::has_any(self.name(column), "date dates datetime") => {
                Ok(Some(Unit::Days))
            }
            (None, Some(_)) => bail!(
                "line {}: the time {} is ambiguous: it may be a spreadsheet's date or seconds. Name the column \
                 \"time (days)\" or \"time (s)\"{}",
                self.body[0].line,
                quoted(self.body[0].cell(column)),
                options.or_set("time_unit", "UNIT")
            ),
            (unit, _) => Ok(unit),
        }
    }

    fn describe(&self) -> String {
        const SHOWN_NAMES: usize = 20;
        if self.header.cells.is_empty() {
            return format!("The file has no header: its columns are 1 to {}", self.width);
        }
        let names = self.header.cells.iter().take(SHOWN_NAMES).map(|name| quoted(name));
        format!("The columns are {}", Vec::from_iter(names).join(", "))
    }
}

/// Of equally common items, the last. Quadratic, for a sample only.
pub fn most_common<T: Copy + PartialEq>(items: &[T]) -> Option<T> {
    items.iter().copied().max_by_key(|item| items.iter().filter(|&other| other == item).count())
}
