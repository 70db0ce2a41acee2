//! Recorded requests, read from access logs, CSV and JSON lines. `docs/traces.md` lists the formats.
//!
//! `lines` gives text to one of four readers: `servers`, `w3c`, `json` or `csv`. The last two share
//! `columns`. Each gives its entries to a `record::Recorder`, which makes arrivals of them.

mod added;
mod arrivals;
mod calendar;
mod columns;
mod counts;
mod csv;
mod json;
mod lines;
mod names;
mod number;
mod options;
mod producers;
mod reading;
mod record;
mod sample;
mod servers;
mod time;
mod w3c;

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

use anyhow::{Context, Result};

pub use self::arrivals::Arrival;
use self::lines::Lines;
pub use self::options::{Command, DateOrder, Options, Stamp};
pub use self::record::{Router, Skipped, Trace};
use self::servers::Server;
pub use self::time::{FIRST_UNIX_TIME, Unit};
use crate::terminal::{progress_bar, shown};

/// Errors start with the file's name.
pub fn open(path: &Path, options: &Options, router: Router<'_>) -> Result<Trace> {
    let mut file = File::open(path).with_context(|| format!("cannot open {}", shown(path)))?;
    let length = file.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len());
    let bar = progress_bar("reading", length);
    let trace = (|| {
        // Counting lines is far quicker than parsing them, so a file past a limit is refused soon. A pipe
        // can be read only once.
        if length.is_some() {
            let (_, mut lines) = Lines::decode(bar.wrap_read(&file))?;
            while lines.next_line()?.is_some() {}
            drop(lines);
            file.rewind()?;
            bar.reset();
        }
        read(bar.wrap_read(&file), options, router)
    })();
    trace.with_context(|| shown(path))
}

pub fn read(source: impl Read, options: &Options, router: Router<'_>) -> Result<Trace> {
    let (head, lines) = Lines::decode(source)?;
    // Whoever names these columns wants the file read as a table.
    let may_be_log = options.time_column.is_none() && options.cost_column.is_none();
    let recorder = if may_be_log && w3c::is_w3c(&head) {
        w3c::read(lines, options, router)
    } else if let Some(server) = Server::of(&head).filter(|_| may_be_log) {
        server.read(&head, lines, options, router)
    } else if json::is_json(&head) {
        json::read(&head, lines, options, router)
    } else {
        csv::read(&head, lines, options, router)
    };
    recorder?.finish(options)
}

impl Trace {
    /// What a user should hear of, as sentences.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        self.skipped.iter().map(Skipped::to_string).chain(self.notes.iter().cloned())
    }
}
