//! `tidegate relay`: moves events from NATS JetStream to RabbitMQ.
//!
//! `nats` finds the event types, and `service` starts a pump for each. `flow` has the pump and all that it
//! decides, and reaches the brokers through `nats` and `rabbitmq`.

mod access;
pub mod config;
pub mod event;
mod flow;
mod nats;
mod rabbitmq;
mod retry;
pub mod routes;
mod service;
mod signals;
pub mod subject;
mod tally;

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use self::config::Config;

#[derive(clap::Args)]
#[command(after_help = access::HELP)]
pub struct Args {
    /// The relay's TOML config file.
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Serve /metrics and /snapshot here. A bare port means loopback.
    #[arg(long, value_name = "ADDRESS", value_parser = crate::prometheus::parse_address)]
    metrics: Option<SocketAddr>,
    /// Validate the config and its TLS files and print what is in effect, without connecting.
    #[arg(long)]
    check: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let text = tidegate::config::read_text(&args.config)?;
    let config = Config::parse(&text).with_context(|| args.config.display().to_string())?;
    let folder = args.config.parent().unwrap_or(Path::new(""));
    log_to_stderr();
    config.warning.iter().for_each(|warning| tracing::warn!("{warning}"));
    if args.check {
        access::with_nats_tls(async_nats::ConnectOptions::new(), &config.nats.tls, folder)?;
        access::rabbitmq_tls(&config.rabbitmq, folder)?;
        crate::terminal::to_stdout(|out| write!(out, "{config}"))?;
        return Ok(ExitCode::SUCCESS);
    }
    // One thread outruns either broker, and more capacity means more replicas.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(service::run(config, folder, args.metrics));
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result.map(|()| ExitCode::SUCCESS)
}

/// The broker clients' own events are left out: nothing promises that they hold no credential.
fn log_to_stderr() {
    let ours = Targets::new().with_target("tidegate", Level::INFO);
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
    tracing_subscriber::registry().with(lines.log_internal_errors(false)).with(ours).init();
}
