//! Recorded requests, read from access logs, CSV and JSON lines. `docs/traces.md` lists the formats.
//!
//! `lines` gives text, without a container's `wrapping`, to one of five readers, each of which fills a `Trace`:
//! `servers`, `w3c`, `pattern`, `json` or `csv`. The last three find the roles of their `columns` in a `sample`,
//! and give each row to a `table`.

mod added;
mod calendar;
mod columns;
mod counts;
mod csv;
mod intervals;
mod json;
mod lines;
mod names;
mod notation;
mod options;
mod pattern;
mod producers;
mod record;
mod sample;
mod servers;
mod table;
mod time;
mod w3c;
mod wrapping;

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

use anyhow::{Context, Result};

use self::lines::{Line, Lines};
pub use self::options::{Command, DateOrder, Options, Stamp};
pub use self::record::{Arrival, Router, Trace};
pub use self::time::{FIRST_UNIX_TIME, Unit};
use crate::terminal::{progress_bar, shown};

/// Errors start with the file's name.
pub fn open(path: &Path, options: &Options, router: Router<'_>) -> Result<Trace> {
    let mut file = File::open(path).with_context(|| format!("cannot open {}", shown(path)))?;
    let length = file.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len());
    let bar = progress_bar("reading", length);
    // Counting lines is quick, so a file past a limit is refused soon. A pipe can be read only once.
    if length.is_some() {
        let count = |mut lines: Lines<'_>| lines.try_for_each(|line| line.map(drop));
        Lines::decode(bar.wrap_read(&file)).and_then(count).with_context(|| shown(path))?;
        file.rewind().with_context(|| shown(path))?;
        bar.reset();
    }
    read(bar.wrap_read(&file), options, router).with_context(|| shown(path))
}

pub fn read(source: impl Read, options: &Options, router: Router<'_>) -> Result<Trace> {
    let mut rest = Lines::decode(source)?;
    let head = rest.head()?;
    let is_wrapped = wrapping::is_wrapped(&head);
    let bare = |line: Line| if is_wrapped { wrapping::take_off(line) } else { line };
    let head: Vec<Line> = head.into_iter().map(bare).collect();
    let lines = &mut head.iter().cloned().map(Ok).chain(rest.map(|line| line.map(bare)));
    // Whoever names these columns wants the file read as a table.
    let may_be_log = options.time_column.is_none() && options.cost_column.is_none();
    if let Some(pattern) = &options.pattern {
        pattern::read(pattern, &head, lines, options, router)
    } else if may_be_log && w3c::is_w3c(&head) {
        w3c::read(lines, options, router)
    } else if may_be_log && let Some(server) = servers::recognize(&head) {
        server.read(&head, lines, options, router)
    } else if json::is_json(&head) {
        json::read(&head, lines, options, router)
    } else {
        csv::read(&head, lines, options, router)
    }
}
