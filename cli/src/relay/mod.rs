//! `tidegate relay`.

pub mod config;
pub mod event;
mod retry;
pub mod routes;
pub mod subject;

use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`relay` is not built yet")
}
