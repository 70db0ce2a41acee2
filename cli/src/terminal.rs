//! What every command does with its output and its exit status.

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Status 1 is kept for a run that worked but missed an expectation.
const FAILED_TO_RUN: u8 = 2;

/// Prints a command's error, if it has one.
pub fn exit_status(result: anyhow::Result<ExitCode>) -> ExitCode {
    result.unwrap_or_else(|error| {
        // Unlike `eprintln!`, this does not panic when nobody reads it.
        _ = writeln!(io::stderr(), "error: {error:#}");
        ExitCode::from(FAILED_TO_RUN)
    })
}

/// A reader that has left is no error.
pub fn to_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if is_closed_pipe(&error) => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

pub fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

/// In columns, if standard output is a terminal.
pub fn width() -> Option<usize> {
    console::Term::stdout().size_checked().map(|(_, columns)| columns.into())
}

/// Drawn on standard error if that is a terminal, and cleared when dropped. Without a length it counts bytes.
pub fn progress_bar(task: &'static str, length: Option<u64>) -> ProgressBar {
    let template = if length.is_some() { "{msg} {wide_bar} {percent}%" } else { "{msg} {bytes}" };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
    bar.with_style(style).with_message(task).with_finish(ProgressFinish::AndClear)
}

pub fn shown(path: &Path) -> String {
    printable(&path.display().to_string())
}

/// `text` without the characters that steer a terminal or that XML forbids.
pub fn printable(text: &str) -> String {
    let unfit = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    text.replace(unfit, "\u{fffd}")
}
