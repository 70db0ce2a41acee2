//! `tidegate check`: validates a config file and prints what is in effect.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use tidegate::config::{Config, ConfigError};

#[derive(clap::Args)]
pub struct Args {
    /// The TOML file with a service's engine, classes and rules.
    file: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let in_effect = Config::from_file(&args.file).map_err(|error| with_hint(error, &args.file))?.to_string();
    match io::stdout().write_all(in_effect.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot write the output"),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// A relay's file has other tables, and a check of its own.
fn with_hint(error: ConfigError, file: &Path) -> anyhow::Error {
    if error.to_string().contains("unknown key `nats`") {
        anyhow::anyhow!(
            "{error}\nFor a relay's config, run: tidegate relay --check --config {}",
            file.display()
        )
    } else {
        error.into()
    }
}
