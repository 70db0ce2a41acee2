//! From bytes, gzipped or not, to numbered lines of text.

use std::io::{BufRead, BufReader, Cursor, Read};

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

/// Lines count rather than requests, so that a stream of comments ends too.
const MAX_LINES: u64 = 20_000_000;
/// A longer row is an unclosed quote, or no log at all.
pub const MAX_ROW_BYTES: usize = 1 << 20;
/// Of text. Room for ten million of Caddy's lines, which list every header.
const MAX_BYTES: u64 = 8 << 30;
/// How much of a file decides its format.
const HEAD_BYTES: usize = 256 << 10;

/// Its number from 1, and its text without the LF, CRLF or CR.
pub type Line = (u64, String);
pub type Source<'a> = &'a mut dyn Iterator<Item = Result<Line>>;

pub struct Lines<'a> {
    text: BufReader<Box<dyn Read + 'a>>,
    number: u64,
    bytes: u64,
    after_cr: bool,
}

impl<'a> Lines<'a> {
    pub fn decode(mut source: impl Read + 'a) -> Result<Self> {
        let mut magic = Vec::new();
        source.by_ref().take(4).read_to_end(&mut magic).context("cannot read")?;
        let source = Cursor::new(magic.clone()).chain(source);
        let source: Box<dyn Read> = match &*magic {
            [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(source)),
            b"PK\x03\x04" | b"\xd0\xcf\x11\xe0" => {
                bail!("a workbook or an archive: unpack it, or save it as CSV")
            }
            _ => Box::new(source),
        };
        let text =
            Box::new(DecodeReaderBytesBuilder::new().encoding(Some(UTF_8)).bom_override(true).build(source));
        Ok(Self { text: BufReader::with_capacity(HEAD_BYTES, text), number: 0, bytes: 0, after_cr: false })
    }

    /// Takes the first lines, by which the format is told.
    pub fn head(&mut self) -> Result<Vec<Line>> {
        let mut head = Vec::new();
        while self.bytes < HEAD_BYTES as u64
            && let Some(line) = self.read_line()?
        {
            ensure!(
                !line.1.contains('\0'),
                "not a text file: expected UTF-8, or UTF-16 with a byte-order mark"
            );
            head.push(line);
        }
        Ok(head)
    }

    fn read_line(&mut self) -> Result<Option<Line>> {
        let mut line = Vec::new();
        self.number += 1;
        loop {
            let chunk = self.text.fill_buf().with_context(|| format!("line {}: cannot read", self.number))?;
            let start = usize::from(self.after_cr && chunk.starts_with(b"\n"));
            let end = memchr::memchr2(b'\n', b'\r', &chunk[start..]).map(|length| start + length);
            line.extend_from_slice(&chunk[start..end.unwrap_or(chunk.len())]);
            self.after_cr = end.is_some_and(|end| chunk[end] == b'\r');
            let used = end.map_or(chunk.len(), |end| end + 1);
            self.text.consume(used);
            self.bytes += used as u64;
            if used == 0 && line.is_empty() {
                return Ok(None);
            }
            ensure!(line.len() <= MAX_ROW_BYTES, "line {}: longer than 1 MiB", self.number);
            ensure!(self.number <= MAX_LINES, "more than {MAX_LINES} lines: cut it to a shorter period");
            ensure!(self.bytes <= MAX_BYTES, "more than 8 GiB of text: cut it to a shorter period");
            if used == 0 || end.is_some() {
                return Ok(Some((self.number, String::from_utf8(line)?)));
            }
        }
    }
}

impl Iterator for Lines<'_> {
    type Item = Result<Line>;

    fn next(&mut self) -> Option<Result<Line>> {
        self.read_line().transpose()
    }
}
