//! Puts the demo's load through tidegate and other limiters, on real sockets.

mod counter;
mod limiters;

use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use tidegate_cli::demo::{self, LoadArgs, Output};

use limiters::Choice;

/// Puts the load of `tidegate demo` through tidegate and other limiters, one after another.
#[derive(Parser)]
#[command(name = "tidegate-peers", version)]
struct Args {
    /// The limiters to run, separated by commas [default: all]
    #[arg(long = "limiter", value_name = "NAME", value_delimiter = ',', ignore_case = true)]
    limiters: Vec<Choice>,
    #[command(flatten)]
    load: LoadArgs,
    /// Print a JSON array with a row for each limiter, phase and class.
    #[arg(long)]
    json: bool,
}

fn main() -> ExitCode {
    tidegate_cli::terminal::exit_status(run(&Args::parse()))
}

fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let plan = args.load.plan()?;
    let choices = if args.limiters.is_empty() { Choice::value_variants() } else { &args.limiters };
    let limiters = choices.iter().map(|choice| choice.build(&plan)).collect::<anyhow::Result<_>>()?;
    demo::runtime()?.block_on(demo::compare(
        plan,
        limiters,
        if args.json { Output::Json } else { Output::Summary },
    ))
}
