//! `tidegate check`: validates a config file and prints what is in effect.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde::de::IgnoredAny;
use tidegate::config::{Config, ConfigError, from_toml, read_text};

use crate::terminal::{printable, to_stdout};

#[derive(clap::Args)]
pub struct Args {
    /// The TOML file with a service's engine, classes and rules.
    file: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = Config::from_file(&args.file).map_err(|error| with_hint(error, &args.file))?;
    to_stdout(|out| write!(out, "{config}"))?;
    Ok(ExitCode::SUCCESS)
}

/// A relay's file and a scenario have other tables, and checks of their own.
fn with_hint(error: ConfigError, file: &Path) -> anyhow::Error {
    // A pipe is empty by now, and opening a named one again would wait for another writer.
    let text = file.is_file().then(|| read_text(file).ok()).flatten().unwrap_or_default();
    let tables: BTreeMap<String, IgnoredAny> = from_toml(&text).unwrap_or_default();
    let file = printable(&file.display().to_string());
    if tables.contains_key("nats") || tables.contains_key("rabbitmq") {
        anyhow::anyhow!("{error}\nFor a relay's config, run: tidegate relay --check --config {file}")
    } else if tables.contains_key("backend") {
        anyhow::anyhow!("{error}\nFor a scenario, run: tidegate sim {file}")
    } else {
        error.into()
    }
}
