//! The `tidegate` binary.

use std::process::ExitCode;

use clap::Parser;
#[cfg(feature = "relay")]
use tidegate_cli::relay;
use tidegate_cli::{check, demo, sim, terminal};

/// Admission control that keeps critical work flowing, with no capacity to configure.
#[derive(Parser)]
#[command(name = "tidegate", version)]
enum Command {
    /// Overload a real HTTP service, without and with tidegate.
    Demo(demo::Args),
    /// Simulate a scenario, or forecast from an access log, against the real engine.
    Sim(Box<sim::Args>),
    /// Move events from NATS JetStream to RabbitMQ, delaying the least important under load.
    Relay(relay::Args),
    /// Validate a config file and print what is in effect.
    Check(check::Args),
}

fn main() -> ExitCode {
    terminal::exit_status(match Command::parse() {
        Command::Demo(args) => demo::run(args),
        Command::Sim(args) => sim::run(*args),
        Command::Relay(args) => relay::run(args),
        Command::Check(args) => check::run(args),
    })
}

/// Stands in for the relay in a build without it, to say how to get one.
#[cfg(not(feature = "relay"))]
mod relay {
    #[derive(clap::Args)]
    #[command(disable_help_flag = true)]
    pub struct Args {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        _any: Vec<String>,
    }

    pub fn run(_: Args) -> anyhow::Result<std::process::ExitCode> {
        anyhow::bail!("this build has no relay: build it again without --no-default-features")
    }
}
