//! From bytes to rows of cells, each with its line number.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use anyhow::{Context, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::time::{Shape, shape};

/// In one file. Lines count rather than arrivals, so that a stream of comments ends too.
pub const MAX_LINES: u64 = 10_000_000;

/// A longer row is an unclosed quote, or no CSV at all.
const MAX_ROW_BYTES: usize = 1 << 20;

/// How much of a file decides its layout.
const HEAD_BYTES: u64 = 64 << 10;

/// A file as UTF-8, with its start held for a first look.
pub struct Text {
    head: Vec<u8>,
    rest: Box<dyn Read>,
}

impl Text {
    pub fn decode(mut source: impl Read + 'static) -> anyhow::Result<Self> {
        let mut start = Vec::new();
        source.by_ref().take(4).read_to_end(&mut start).context("cannot read")?;
        let missing_mark: &[u8] = match *start.as_slice() {
            [b'P', b'K', 3, 4] | [0xd0, 0xcf, 0x11, 0xe0] => {
                bail!("a workbook or an archive: save it as CSV")
            }
            [0x1f, 0x8b, ..] => bail!("a gzip file: unpack it first"),
            [1..=127, 0, 1..=127, 0] => &[0xff, 0xfe],
            [0, 1..=127, 0, 1..=127] => &[0xfe, 0xff],
            _ => &[],
        };
        let source = missing_mark.chain(Cursor::new(start)).chain(source);
        let mut rest = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        let mut head = Vec::new();
        rest.by_ref().take(HEAD_BYTES).read_to_end(&mut head).context("cannot read")?;
        if head.contains(&0) {
            bail!("not a text file: expected CSV in UTF-8 or UTF-16");
        }
        Ok(Self { head, rest: Box::new(rest) })
    }

    /// The whole lines at the start.
    pub fn head(&self) -> &[u8] {
        match self.head.iter().rposition(|byte| b"\r\n".contains(byte)) {
            Some(end) if self.head.len() as u64 == HEAD_BYTES => &self.head[..end],
            _ => &self.head,
        }
    }

    pub fn into_reader(self) -> Box<dyn Read> {
        Box::new(Cursor::new(self.head).chain(self.rest))
    }

    /// Refuses a text with too many lines, without parsing any.
    pub fn check_length(self) -> anyhow::Result<()> {
        let mut text = BufReader::with_capacity(HEAD_BYTES as usize, self.into_reader());
        let mut lines = 0;
        loop {
            let chunk = text.fill_buf().context("cannot read")?;
            let (bytes, ends) = (chunk.len(), chunk.iter().filter(|&&byte| byte == b'\n').count());
            // The end, a very long row, or CR line ends. Parsing has the last word.
            if ends == 0 {
                return Ok(());
            }
            lines += ends as u64;
            check_lines(lines)?;
            text.consume(bytes);
        }
    }
}

fn check_lines(lines: u64) -> anyhow::Result<()> {
    ensure!(lines <= MAX_LINES, "more than {MAX_LINES} lines: cut it to a shorter period");
    Ok(())
}

/// Ends every line, the last included, with a lone LF, since `csv` counts no other as a line.
struct Lines<R> {
    source: R,
    after_cr: bool,
    source_ended: bool,
    /// The parser asked for more than there is, so the row it was reading never ended.
    exhausted: bool,
    row_bytes: usize,
}

impl<R: Read> Read for Lines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.row_bytes > MAX_ROW_BYTES {
            return Err(io::Error::other("the next row is longer than 1 MiB: is a quote left open?"));
        }
        while !self.source_ended {
            let count = self.source.read(buffer)?;
            if count == 0 {
                self.source_ended = true;
                return b"\n".as_slice().read(buffer);
            }
            let mut kept = 0;
            for index in 0..count {
                let byte = buffer[index];
                if !(std::mem::replace(&mut self.after_cr, byte == b'\r') && byte == b'\n') {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
            }
            if kept > 0 {
                self.row_bytes += kept;
                return Ok(kept);
            }
        }
        self.exhausted = true;
        Ok(0)
    }
}

/// Trimmed cells, of which the last is not empty.
pub struct Row {
    pub line: u64,
    pub cells: Vec<String>,
}

impl Row {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }
}

pub struct Rows<R> {
    reader: csv::Reader<Lines<R>>,
    record: csv::ByteRecord,
    separator: Option<u8>,
}

impl<R: Read> Rows<R> {
    /// With no separator, each line is one cell.
    pub fn new(source: R, separator: Option<u8>) -> Self {
        let lines = Lines { source, after_cr: false, source_ended: false, exhausted: false, row_bytes: 0 };
        let reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(separator.unwrap_or(0))
            .from_reader(lines);
        Self { reader, record: csv::ByteRecord::new(), separator }
    }

    /// The next row that is not blank.
    pub fn next_row(&mut self) -> anyhow::Result<Option<Row>> {
        loop {
            self.reader.get_mut().row_bytes = 0;
            let from = self.reader.position().line();
            if !self.reader.read_byte_record(&mut self.record).with_context(|| format!("line {from}"))? {
                return Ok(None);
            }
            // A record's own position is before any blank lines, so count back from its end.
            let inner_breaks = self.record.as_slice().iter().filter(|&&byte| byte == b'\n').count() as u64;
            let last_line = self.reader.position().line().saturating_sub(inner_breaks);
            if self.reader.get_ref().exhausted {
                bail!("line {last_line}: a quote is opened and never closed");
            }
            check_lines(last_line - 1)?;
            let mut cells: Vec<String> = self.record.iter().map(clean).collect();
            if self.separator == Some(b' ') {
                cells = rejoin_times(cells);
            }
            cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
            if !cells.is_empty() {
                return Ok(Some(Row { line: last_line - 1, cells }));
            }
        }
    }
}

/// Drops padding, and the marks with which spreadsheets keep a value as text: `="..."` and `'...`.
fn clean(cell: &[u8]) -> String {
    let is_padding = |c: char| c.is_whitespace() || "\"'\u{feff}\u{200b}\u{1a}".contains(c);
    let cell = String::from_utf8_lossy(cell);
    let cell = cell.trim_matches(is_padding);
    cell.strip_prefix("=\"").unwrap_or(cell).replace('\u{2212}', "-")
}

/// Where spaces separate cells, they also split a date from its clock, and that from its zone.
fn rejoin_times(words: Vec<String>) -> Vec<String> {
    let mut cells: Vec<String> = Vec::new();
    for word in words.into_iter().filter(|word| !word.is_empty()) {
        let continues = |cell: &str| {
            (cell.eq_ignore_ascii_case("date") && word.eq_ignore_ascii_case("time"))
                || (!word.bytes().all(|byte| byte.is_ascii_digit())
                    && matches!(shape(cell), Some(Shape::Date | Shape::Instant | Shape::Clock))
                    && shape(&word) != Some(Shape::Instant)
                    && matches!(shape(&format!("{cell} {word}")), Some(Shape::Instant | Shape::Clock))
                    && cell.len() < "Wednesday, 1 September 2024 09:30:00".len())
        };
        match cells.last_mut() {
            Some(cell) if continues(cell) => *cell = format!("{cell} {word}"),
            _ => cells.push(word),
        }
    }
    cells
}
