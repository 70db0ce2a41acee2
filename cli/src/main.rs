//! The `tidegate` binary.

use std::process::ExitCode;

use clap::Parser;
use tidegate_cli::{check, demo, relay, sim, terminal};

/// Admission control that keeps critical work flowing, with no capacity to configure.
#[derive(Parser)]
#[command(name = "tidegate", version)]
enum Command {
    /// Overload a real HTTP service, without and with tidegate.
    Demo(demo::Args),
    /// Simulate a scenario against the real engine.
    Sim(sim::Args),
    /// Move events from NATS JetStream to RabbitMQ, delaying the least important under load.
    Relay(relay::Args),
    /// Validate a config file and print what is in effect.
    Check(check::Args),
}

fn main() -> ExitCode {
    terminal::exit_status(match Command::parse() {
        Command::Demo(args) => demo::run(args),
        Command::Sim(args) => sim::run(args),
        Command::Relay(args) => relay::run(args),
        Command::Check(args) => check::run(args),
    })
}
