//! From bytes, gzipped or not, to numbered lines of text.

use std::borrow::Cow;
use std::io::{BufRead, BufReader, Cursor, Read};

use anyhow::{Context, Result, bail, ensure};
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

pub struct Lines<'a> {
    source: BufReader<Box<dyn Read + 'a>>,
    line: Vec<u8>,
    number: u64,
    bytes: u64,
    after_cr: bool,
}

impl<'a> Lines<'a> {
    /// Also returns the whole lines at the start, for a first look.
    pub fn decode(source: impl Read + 'a) -> Result<(String, Self)> {
        let (magic, source) = peek(source, 4)?;
        let source: Box<dyn Read> = match *magic {
            [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(source)),
            [b'P', b'K', 3, 4] | [0xd0, 0xcf, 0x11, 0xe0] => {
                bail!("a workbook or an archive: unpack it, or save it as CSV")
            }
            _ => Box::new(source),
        };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        let (mut head, text) = peek(text, HEAD_BYTES)?;
        ensure!(!head.contains(&0), "not a text file: expected UTF-8, or UTF-16 with a byte-order mark");
        if head.len() == HEAD_BYTES {
            head.truncate(memchr::memrchr2(b'\n', b'\r', &head).unwrap_or(HEAD_BYTES));
        }
        Ok((String::from_utf8_lossy(&head).into_owned(), Self::new(text)))
    }

    pub fn new(text: impl Read + 'a) -> Self {
        let source = BufReader::with_capacity(HEAD_BYTES, Box::new(text) as Box<dyn Read>);
        Self { source, line: Vec::new(), number: 0, bytes: 0, after_cr: false }
    }

    /// The next line and its number. It may end in LF, CRLF or CR.
    pub fn next_line(&mut self) -> Result<Option<(u64, Cow<'_, str>)>> {
        self.line.clear();
        self.number += 1;
        loop {
            let chunk =
                self.source.fill_buf().with_context(|| format!("line {}: cannot read", self.number))?;
            let start = usize::from(std::mem::take(&mut self.after_cr) && chunk.starts_with(b"\n"));
            let end = memchr::memchr2(b'\n', b'\r', &chunk[start..]).map(|length| start + length);
            self.line.extend_from_slice(&chunk[start..end.unwrap_or(chunk.len())]);
            self.after_cr = end.is_some_and(|end| chunk[end] == b'\r');
            let used = end.map_or(chunk.len(), |end| end + 1);
            self.source.consume(used);
            self.bytes += used as u64;
            if used == 0 && self.line.is_empty() {
                return Ok(None);
            }
            ensure!(self.line.len() <= MAX_ROW_BYTES, "line {}: longer than 1 MiB", self.number);
            ensure!(self.number <= MAX_LINES, "more than {MAX_LINES} lines: cut it to a shorter period");
            ensure!(self.bytes <= MAX_BYTES, "more than 8 GiB of text: cut it to a shorter period");
            if used == 0 || end.is_some() {
                let text = str::from_utf8(&self.line).map(Cow::Borrowed);
                return Ok(Some((self.number, text.unwrap_or_else(|_| String::from_utf8_lossy(&self.line)))));
            }
        }
    }
}

/// The first bytes, and a source that still has them.
fn peek(mut source: impl Read, length: usize) -> Result<(Vec<u8>, impl Read)> {
    let mut start = Vec::new();
    source.by_ref().take(length as u64).read_to_end(&mut start).context("cannot read")?;
    Ok((start.clone(), Cursor::new(start).chain(source)))
}
