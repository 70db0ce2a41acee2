//! `tidegate demo`: an overloaded HTTP service on loopback, without and with tidegate.
//!
//! The comparison with other limiters is built on the same parts.

mod backend;
mod connection;
pub mod limiter;
mod load;
pub mod plan;
mod replay;
pub mod report;
pub mod tally;
mod view;

use std::io::{self, Write};
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use tokio_util::sync::CancellationToken;

use crate::prometheus;
use crate::terminal::{self, is_closed_pipe};
use limiter::Limiter;
pub use load::Run;
use plan::Plan;
use replay::Trace;
use report::Report;
use view::View;

/// The status of a shell command that was ended by Ctrl-C.
const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    load: LoadArgs,
    /// Print only the final table, as a JSON array of rows.
    #[arg(long)]
    json: bool,
    /// Serve Prometheus text at /metrics while the demo runs. A bare port means loopback.
    #[arg(long, value_name = "ADDRESS", value_parser = prometheus::parse_address)]
    metrics: Option<SocketAddr>,
}

/// The flags that shape the load.
#[derive(clap::Args)]
pub struct LoadArgs {
    /// Replay the arrivals in a CSV file, as critical, normal or bulk requests. May be repeated.
    #[arg(long = "trace", value_name = "PRIORITY=FILE")]
    traces: Vec<Trace>,
    /// Replay this many times faster than recorded [default: 1]
    #[arg(long, value_name = "FACTOR", requires = "traces", value_parser = replay::parse_speed)]
    #[arg(allow_negative_numbers = true)]
    speed: Option<f64>,
    /// The service's workers, 1 to 200. Each takes 20 ms for a request.
    #[arg(long, value_name = "COUNT", default_value_t = 20, allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(plan::MAX_WORKERS)))]
    workers: u32,
    /// Make the service CPU-bound: one thread whose handlers compute, with the workers' capacity.
    #[arg(long)]
    cpu: bool,
}

impl LoadArgs {
    pub fn plan(&self) -> anyhow::Result<Plan> {
        let plan = if self.traces.is_empty() {
            Plan::four_phases(self.workers)
        } else {
            replay::plan(&self.traces, self.speed.unwrap_or(1.0), self.workers)
        };
        Ok(plan?.computing(self.cpu))
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let plan = args.load.plan()?;
    let (tidegate, engine) = Limiter::tidegate(&plan)?;
    runtime()?.block_on(async {
        let metrics = match args.metrics {
            Some(address) => Some(prometheus::serve(&engine, address).await?),
            None => None,
        };
        if let Some(server) = &metrics {
            writeln!(io::stderr(), "Metrics: http://{}/metrics", server.address())?;
        }
        compare(plan, vec![Limiter::none(), tidegate], if args.json { Output::Json } else { Output::Full })
            .await
    })
}

/// What goes to standard output.
#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    /// The live view, the table per class and the summary.
    Full,
    /// The summary alone.
    Summary,
    /// The table per class alone.
    Json,
}

/// One thread can serve the load and one can send it. More would only hand tasks around.
pub fn runtime() -> anyhow::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .context("cannot start threads")
}

/// Puts the same load through each limiter in turn and prints the results, also after Ctrl-C.
pub async fn compare(plan: Plan, limiters: Vec<Limiter>, output: Output) -> anyhow::Result<ExitCode> {
    let stop = CancellationToken::new();
    tokio::spawn(stop_on_ctrl_c(stop.clone()));
    match show_runs(Arc::new(plan), limiters, output, &stop).await {
        Err(error) if error.downcast_ref().is_some_and(is_closed_pipe) => Ok(ExitCode::SUCCESS),
        Err(error) => Err(error),
        Ok(()) if stop.is_cancelled() => Ok(ExitCode::from(INTERRUPTED)),
        Ok(()) => Ok(ExitCode::SUCCESS),
    }
}

async fn show_runs(
    plan: Arc<Plan>,
    limiters: Vec<Limiter>,
    output: Output,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    let mut view = View::new(output);
    view.introduce(&plan, limiters.len())?;
    let mut report = Report::new(plan.clone());
    for limiter in limiters.into_iter().take_while(|_| !stop.is_cancelled()) {
        let run = Run::start(plan.clone(), limiter, stop.clone()).await?;
        view.follow(&run).await?;
        report.add(run.finish().await?);
    }
    let width = terminal::width();
    let text = match output {
        Output::Full => format!("{}\n\n{}", report.class_table(width), report.summary(width)),
        Output::Summary => report.summary(width),
        Output::Json => serde_json::to_string_pretty(&report.rows())?,
    };
    writeln!(io::stdout(), "{text}")?;
    for warning in report.warnings() {
        writeln!(io::stderr(), "warning: {warning}")?;
    }
    if stop.is_cancelled() {
        writeln!(io::stderr(), "Interrupted: the figures cover only what ran.")?;
    }
    Ok(())
}

async fn stop_on_ctrl_c(stop: CancellationToken) {
    if tokio::signal::ctrl_c().await.is_ok() {
        stop.cancel();
        // The second one gets out even when the output is blocked.
        if tokio::signal::ctrl_c().await.is_ok() {
            std::process::exit(INTERRUPTED.into());
        }
    }
}
