//! What the drill prints, and whether all of it held.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Instant;

pub struct Report {
    started: Instant,
    failures: Cell<u32>,
}

impl Report {
    pub fn new() -> Self {
        Self { started: Instant::now(), failures: Cell::new(0) }
    }

    pub fn line(&self, text: impl Display) {
        // With a closed pipe, the exit status still tells the result.
        _ = writeln!(io::stdout(), "{text}");
    }

    pub fn heading(&self, title: &str) {
        self.line(format_args!("\n{title} (at {} s)", self.started.elapsed().as_secs()));
    }

    pub fn figure(&self, text: impl Display) {
        self.line(format_args!("        {text}"));
    }

    pub fn verdict(&self, has_held: bool, text: impl Display) {
        self.failures.set(self.failures.get() + u32::from(!has_held));
        self.line(format_args!("  {}  {text}", if has_held { "ok  " } else { "FAIL" }));
    }

    pub fn finish(self) -> ExitCode {
        let seconds = self.started.elapsed().as_secs();
        if self.failures.get() == 0 {
            self.line(format_args!("\nThe drill passed in {seconds} s."));
            ExitCode::SUCCESS
        } else {
            self.line(format_args!("\nThe drill FAILED on {} counts, in {seconds} s.", self.failures.get()));
            ExitCode::FAILURE
        }
    }
}
