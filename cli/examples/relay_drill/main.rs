//! The driver of `scripts/relay-drill`: the real relay between private copies of the real brokers.
//!
//! The pipeline has 1,000 event types (100 critical, 300 normal, 600 bulk), events of 1 KiB, two replicas and
//! a `max_depth` of 150. The consumer takes 500 events a second, which the relay is not told. Critical and
//! normal events each arrive at 30 % of that.
//!
//! | Stage | What happens | It passes if |
//! |---|---|---|
//! | `campaign` | 30 s of the consumer's capacity lands at once, over the bulk types. | All arrive, the median critical event waits for 600 bulk ones at most, the queue stays within 600, critical p99 is 1 s or less, and the consumer is 85 % busy. |
//! | `memory` | A backlog, then ten times as much. | Peak memory grows by 15 % at most. |
//! | `throughput` | A full log, a consumer with no limit, and a `max_depth` of 5,000. | In the median of 15 pairs of runs, the throttles keep 90 % of the rate without them. |
//! | `checks` | Pass-through, events that cannot move or are lost, the brokers' settings, TLS and logins. | Each does what the docs say. |
//! | `faults` | `kill -9` of a replica, a restart of each broker, and a memory alarm. | Every event arrives, counted by id, and none is reported lost. |
//! | `cluster` | Three NATS servers with 100 types, and `kill -9` of the stream's leader. | The same. |
//! | `upgrade` | The build given by `--previous` moves half of a stream, and this one the rest. | Every event arrives once, through the same consumers. |
//!
//! `--short` checks only what holds on a machine of any speed. Its consumer takes 300 a second and its campaign
//! is 10 s. It leaves out `throughput`, `cluster`, the run with the throttles off, and the bounds on p99 and on
//! the busy share. Its bound on the queue is 1,300, which adds what both replicas can have under way.

mod checks;
mod ledger;
mod login;
mod nats;
mod process;
mod rabbitmq;
mod replica;
mod report;
mod rig;
mod site;
mod stages;
mod traffic;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};

use crate::report::Report;
use crate::site::{Site, SiteOptions};

/// Runs the relay drill. Exits 0 if everything held, 1 if something did not, 2 if it could not run.
#[derive(Parser)]
struct Args {
    /// The stages to run. When none is named, all that the other flags allow.
    #[arg(value_enum)]
    stages: Vec<Stage>,
    /// For CI: a smaller campaign, no bounds on real time, and no runs with the throttles off.
    #[arg(long)]
    short: bool,
    /// Leave out the campaign with the throttles off.
    #[arg(long)]
    throttled_only: bool,
    /// What RabbitMQ's consumer takes, in events a second. The relay is never told.
    #[arg(long, value_name = "EVENTS", value_parser = clap::value_parser!(u32).range(10..=100_000))]
    capacity: Option<u32>,
    /// How many of the 600 bulk event types the campaign goes round.
    #[arg(long, value_name = "COUNT", default_value_t = 600, value_parser = clap::value_parser!(u16).range(1..=600))]
    campaign_types: u16,
    /// Of the checks, run only those whose claim has this text.
    #[arg(long, value_name = "TEXT", default_value = "")]
    only: String,
    /// The `tidegate` binary of an earlier release, for the upgrade stage.
    #[arg(long, value_name = "FILE")]
    previous: Option<PathBuf>,
    #[command(flatten)]
    site: SiteOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Stage {
    /// A bulk campaign lands, with the throttles on and off.
    Campaign,
    /// The relay's memory under a backlog, and under ten times as much.
    Memory,
    /// Events a second with nothing congested, with the throttles on and off.
    Throughput,
    /// Pass-through, refused events, the brokers' settings, TLS, logins and SIGTERM.
    Checks,
    /// A killed replica, a restart of each broker, and a memory alarm.
    Faults,
    /// A cluster of three NATS servers loses its leader.
    Cluster,
    /// The build given by --previous moves half of a stream, and this one the rest.
    Upgrade,
}

/// The size of a drill.
#[derive(Clone, Copy)]
pub struct Scale {
    /// What RabbitMQ's consumer takes, in events a second.
    pub capacity: u32,
    /// The campaign, in seconds of that capacity.
    pub campaign_seconds: u32,
    /// The bulk event types that share it.
    pub campaign_types: usize,
    /// Whether to run the campaign without the throttles too.
    pub compares: bool,
    /// Whether to hold it to bounds on real time.
    pub is_timed: bool,
}

impl Scale {
    fn of(args: &Args) -> Self {
        let (capacity, campaign_seconds) = if args.short { (300, 10) } else { (500, 30) };
        Self {
            capacity: args.capacity.unwrap_or(capacity),
            campaign_seconds,
            campaign_types: args.campaign_types.into(),
            compares: !args.short && !args.throttled_only,
            is_timed: !args.short,
        }
    }

    pub fn campaign_events(self) -> usize {
        (self.capacity * self.campaign_seconds) as usize
    }
}

fn main() -> anyhow::Result<ExitCode> {
    let args = Args::parse();
    let runtime = tokio::runtime::Runtime::new()?;
    // Leaving `select!` drops the drill, which stops every process and removes every file of it.
    let result = runtime.block_on(async {
        tokio::select! {
            biased;
            result = process::interrupted() => result.and(Err(anyhow::anyhow!("interrupted"))),
            result = drill(args) => result,
        }
    });
    Ok(tidegate_cli::terminal::exit_status(result))
}

async fn drill(args: Args) -> anyhow::Result<ExitCode> {
    let scale = Scale::of(&args);
    let mut stages = args.stages;
    if stages.is_empty() {
        stages = Stage::value_variants().to_vec();
        stages.retain(|stage| match stage {
            Stage::Throughput | Stage::Cluster => scale.is_timed,
            Stage::Upgrade => args.previous.is_some(),
            _ => true,
        });
    }
    let report = Report::new();
    let mut site = Site::start(args.site).await?;
    report.line(site.versions()?);
    for stage in stages {
        report.heading(&format!("{stage:?}"));
        let result = match stage {
            Stage::Campaign => stages::campaign::run(&site, scale, &report).await,
            Stage::Memory => stages::memory::run(&site, scale, &report).await,
            Stage::Throughput => stages::throughput::run(&site, &report).await,
            Stage::Checks => checks::run(&site, &args.only, &report).await,
            Stage::Faults => stages::faults::run(&mut site, scale, &report).await,
            Stage::Cluster => stages::cluster::run(&site, scale, &report).await,
            Stage::Upgrade => match &args.previous {
                Some(previous) => stages::upgrade::run(&site, previous, scale, &report).await,
                None => Err(anyhow::anyhow!("it needs --previous")),
            },
        };
        if let Err(error) = result {
            report.verdict(false, format!("the stage did not finish: {error:#}"));
        }
    }
    Ok(report.finish())
}
