//! CSV: finds the separator and the header, and splits the rows. A row that cannot be read is an error.

use std::cmp::Reverse;

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv_core::ReadRecordResult;
use regex::regex;

use super::calendar::Shape;
use super::lines::{Line, MAX_ROW_BYTES, Source};
use super::names::{self, Hint};
use super::options::{Command, Options};
use super::pattern::unknown_layout;
use super::producers::{self, CSV};
use super::record::{Router, Trace};
use super::sample::{Row, SAMPLE_ROWS, Sample, most_common};
use super::table::Table;
use super::time::{Unit, shape};

/// Stands for no separator, since text has no such byte.
const ONE_COLUMN: u8 = 0;
/// In order of preference. Commas and spaces come late since they also occur inside times and numbers.
const SEPARATORS: [u8; 6] = [b'\t', b';', b'|', b',', ONE_COLUMN, b' '];
/// As in a spreadsheet.
const MAX_COLUMNS: usize = 16_384;

pub fn read(head: &[Line], lines: Source<'_>, options: &Options, router: Router<'_>) -> Result<Trace> {
    let samples = SEPARATORS.into_iter().filter_map(|separator| Some((separator, sample(head, separator)?)));
    let (separator, mut sample) = samples
        .min_by_key(|(separator, sample)| {
            Reverse((fits(sample, *separator), hint(&sample.header) > Hint::None))
        })
        .context("no arrivals: expected one row per request, with its time")?;
    let is_asked = options.time_column.is_some() || options.command != Command::Log;
    if !is_asked && !is_table(&sample, separator) {
        return producers::recognize(&sample, options).and(Err(unknown_layout(head)));
    }
    let (header, preamble_end) = (sample.header.cells.clone(), sample.header.line.max(sample.units.line));
    sample.width = sample.width.max(header.len());
    let mut table = Table::new(sample, &CSV, options)?;
    table.notation.has_semicolons = separator == b';';
    for row in rows(lines, separator) {
        let row = row?;
        // A spreadsheet's `#N/A`, `#VALUE!` or `#####` is a lost time, not a comment.
        let is_lost = || regex!(r"^(#N/A$|####|\S*[!?]$)").is_match(row.cell(0));
        let is_comment =
            row.cell(0).starts_with('#') && !is_lost() && shape(row.cell(table.columns.time)).is_none();
        // Files that were joined repeat the header.
        if row.line <= preamble_end || is_comment || row.cells == header || row.cells == ["```"] {
            continue;
        }
        let (line, cells, names) = (row.line, row.cells.len(), header.len());
        ensure!(
            names == 0 || cells <= names,
            "line {line}: {cells} cells under a header of {names}: quote any cell that holds the separator"
        );
        table.add(&row, router)?;
    }
    table.finish()
}

/// Without a header, any text with a time in it would pass for a table, and its durations be lost.
fn is_table(sample: &Sample, separator: u8) -> bool {
    // Any sentence splits at its spaces.
    let names = sample.header.cells.len();
    let may_be_header = if separator == b' ' { names == sample.width } else { names > 0 };
    let is_plain = |row: &&Row| {
        row.cells.iter().all(|cell| shape(cell).is_some() || (row.cells.len() == 2 && cell.starts_with('/')))
    };
    (may_be_header && (hint(&sample.header) == Hint::Exact || fits(sample, separator)))
        || 2 * sample.body.iter().filter(is_plain).count() > sample.body.len()
        || (sample.body.is_empty() && sample.header.line <= 1)
}

/// How strongly the row, as a header, names a time.
fn hint(row: &Row) -> Hint {
    row.cells.iter().map(|cell| names::hint(cell)).max().unwrap_or(Hint::None)
}

/// The place and the shape of the row's first number or time.
fn first_value(row: &Row) -> Option<(usize, Shape)> {
    let mut cells = row.cells.iter().enumerate().filter(|_| !row.cell(0).starts_with("# "));
    cells.find_map(|(column, cell)| Some((column, shape(cell)?)))
}

/// A second header row such as `ms,tokens`, `[s],-` or `,$`.
fn is_units_row(row: &Row) -> bool {
    let is_unit = |cell: &String| Unit::named(cell.trim_matches(['(', ')', '[', ']'])).is_some();
    let has_words = row.cells.iter().any(|cell| cell.contains(char::is_alphanumeric));
    first_value(row).is_none() && hint(row) < Hint::Exact && (row.cells.iter().any(is_unit) || !has_words)
}

/// The first rows as `separator` splits them. `None` when it does not occur.
fn sample(head: &[Line], separator: u8) -> Option<Sample> {
    let mut lines = head.iter().cloned().map(Ok);
    // A fault in these rows is reported when they are read in earnest.
    let mut rows: Vec<Row> = rows(&mut lines, separator).map_while(Result::ok).take(SAMPLE_ROWS).collect();
    let widths: Vec<usize> =
        rows.iter().filter(|row| first_value(row).is_some()).map(|row| row.cells.len()).collect();
    let width = most_common(&widths).or(rows.last().map(|row| row.cells.len()))?;

    // A title may hold a date or a number too, but not in a row that is shaped like the body.
    let like_body = rows.iter().rev().filter(|row| row.cells.len() == width).find_map(first_value);
    let is_under_header = |index: usize| {
        index > 0 && rows[index - 1].cells.len() >= width && rows.get(index).is_some_and(is_units_row)
    };
    let header_at = (0..rows.len())
        .take_while(|&index| like_body.is_none() || first_value(&rows[index]) != like_body)
        .filter(|&index| first_value(&rows[index]).is_none() && !is_under_header(index))
        .max_by_key(|&index| {
            let (hint, cells) = (hint(&rows[index]), rows[index].cells.len());
            let names_data = hint > Hint::None || !widths.is_empty();
            (hint == Hint::Exact, cells.min(width), hint, names_data.then_some(index))
        })
        .filter(|_| !widths.is_empty() || rows.iter().any(|row| hint(row) > Hint::None));

    let has_units = header_at.is_some_and(|index| is_under_header(index + 1));
    let body = rows.split_off(header_at.map_or(0, |index| index + 1 + usize::from(has_units)));
    let units = rows.pop_if(|_| has_units).unwrap_or_default();
    let mut header = rows.pop().unwrap_or_default();
    let least = if header.cells.len() > 1 { Hint::Partial } else { Hint::Exact };
    if header.cells.len() < width && hint(&header) < least {
        header.cells.clear();
    }
    let splits = width > 1 || (header.cells.len() > 1 && separator != b' ');
    (splits || separator == ONE_COLUMN).then_some(Sample { header, units, body, width })
}

/// Whether most rows hold a time, and no more cells than the header.
fn fits(sample: &Sample, separator: u8) -> bool {
    // Alone on a line, "12 345" is two cells rather than one number.
    let is_spaced_number = |row: &Row| {
        separator == ONE_COLUMN && row.cell(0).contains(' ') && shape(row.cell(0)) == Some(Shape::Number)
    };
    (sample.header.cells.is_empty() || sample.width <= sample.header.cells.len())
        && (0..sample.width).any(|column| sample.shape(column).is_some())
        && !sample.body.iter().all(is_spaced_number)
}

/// The rows that are not blank: trimmed cells, of which the last is not empty. The `csv` crate's parser is
/// given a line at a time, so that a row that is cut short inside a quote can be named.
fn rows(lines: Source<'_>, separator: u8) -> impl Iterator<Item = Result<Row>> {
    let mut parser = csv_core::ReaderBuilder::new().delimiter(separator).build();
    let (mut output, mut ends) = (vec![0; MAX_ROW_BYTES + 1], vec![0; MAX_COLUMNS]);
    let cut = |line: u64| anyhow!("line {line}: a quote is opened and never closed: is the line cut short?");
    let mut next_row = move || {
        let (mut open_since, mut bytes, mut count) = (None, 0, 0);
        while let Some((number, text)) = lines.next().transpose()? {
            let line = open_since.take().unwrap_or(number);
            // A quote that ends a cell of several lines has a separator after it. One that starts a cell has not.
            let is_end = |(_, rest): (&str, &str)| rest.trim().is_empty() || rest.as_bytes()[0] == separator;
            ensure!(line == number || text.replace("\"\"", "").split_once('"').is_none_or(is_end), cut(line));
            let input = (text + "\n").into_bytes();
            let (result, _, written, ended) =
                parser.read_record(&input, &mut output[bytes..], &mut ends[count..]);
            (bytes, count) = (bytes + written, count + ended);
            match result {
                ReadRecordResult::OutputFull => return Err(cut(line)),
                ReadRecordResult::OutputEndsFull => bail!("line {line}: over {MAX_COLUMNS} columns"),
                ReadRecordResult::InputEmpty | ReadRecordResult::End => {
                    open_since = (bytes > 0).then_some(line)
                }
                ReadRecordResult::Record => {
                    let spans = [0].iter().chain(&ends).zip(&ends[..count]);
                    let cells = spans.map(|(&start, &end)| clean(&output[start..end]));
                    let mut cells = if separator == b' ' { rejoin_times(cells) } else { cells.collect() };
                    if let Some(last) = cells.iter().rposition(|cell| !cell.is_empty()) {
                        cells.truncate(last + 1);
                        return Ok(Some(Row { line, cells }));
                    }
                    (bytes, count) = (0, 0);
                }
            }
        }
        open_since.map_or(Ok(None), |line| Err(cut(line)))
    };
    std::iter::from_fn(move || next_row().transpose())
}

/// Drops padding, and the marks with which spreadsheets keep a value as text: `="..."` and `'...`.
fn clean(cell: &[u8]) -> String {
    let is_padding = |c: char| c.is_whitespace() || "\"'\u{feff}\u{200b}\u{1a}".contains(c);
    let cell = String::from_utf8_lossy(cell);
    let cell = cell.trim_matches(is_padding);
    cell.strip_prefix("=\"").unwrap_or(cell).replace('\u{2212}', "-")
}

/// Where spaces separate cells, they also split a date from its clock, and that from its zone.
fn rejoin_times(words: impl Iterator<Item = String>) -> Vec<String> {
    let mut cells: Vec<String> = Vec::new();
    for word in words.filter(|word| !word.is_empty()) {
        let continues = |cell: &str| {
            (cell.eq_ignore_ascii_case("date") && word.eq_ignore_ascii_case("time"))
                || (!word.bytes().all(|byte| byte.is_ascii_digit())
                    && matches!(shape(cell), Some(Shape::Date | Shape::Instant | Shape::Clock(_)))
                    && shape(&word) != Some(Shape::Instant)
                    && matches!(shape(&format!("{cell} {word}")), Some(Shape::Instant | Shape::Clock(_)))
                    && cell.len() < "Wednesday, 1 September 2024 09:30:00".len())
        };
        match cells.last_mut() {
            Some(cell) if continues(cell) => *cell = format!("{cell} {word}"),
            _ => cells.push(word),
        }
    }
    cells
}
