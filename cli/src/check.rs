//! `tidegate check`: validates a config file and prints what is in effect.

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use tidegate::config::Config;

#[derive(clap::Args)]
pub struct Args {
    /// The TOML file with a service's engine, classes and rules.
    file: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let in_effect = Config::from_file(&args.file)?.to_string();
    match io::stdout().write_all(in_effect.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot write the output"),
        _ => Ok(ExitCode::SUCCESS),
    }
}
