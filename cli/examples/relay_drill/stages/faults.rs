//! Everything breaks once in the middle of a campaign, and no event may be lost.

use std::time::Duration;

use anyhow::{Context, ensure};
use tidegate::Priority;
use tokio::time::{sleep, timeout};

use crate::Scale;
use crate::ledger::Ledger;
use crate::process::{PATIENCE, wait_until};
use crate::rabbitmq;
use crate::replica::Replica;
use crate::report::Report;
use crate::rig::Rig;
use crate::site::Site;
use crate::traffic::event_types;

/// Shorter than the default, so that the killed replica's events come back within the stage.
const ACK_WAIT: &str = "ack_wait = \"5s\"";
const ALARM: Duration = Duration::from_secs(2);
/// What Kubernetes allows between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(30);
/// In seconds of the consumer's capacity: enough to outlast the faults.
const CAMPAIGN_SECONDS: usize = 6;

pub async fn run(site: &mut Site, scale: Scale, report: &Report) -> anyhow::Result<()> {
    let mut rig = Rig::new(site).await?;
    let mut settings = rig.settings(site);
    settings.more_for_nats = ACK_WAIT.into();
    let mut replicas = settings.two_replicas(site).await?;
    let _consumer = rig.consume(Some(scale.capacity));
    let Rig { nats, ledger, producer, .. } = &mut rig;
    let second_of_work = scale.capacity as usize;
    producer.land_every_type().await;

    let faults = async {
        producer.land(Priority::Bulk, CAMPAIGN_SECONDS * second_of_work, event_types(Priority::Bulk)).await;
        flows(ledger, 2 * second_of_work).await?;
        let survived = async |fault: &str| {
            flows(ledger, second_of_work).await.with_context(|| format!("after {fault}"))?;
            report.figure(format!(
                "events flow after {fault}; {} bulk still wait",
                ledger.missing(Priority::Bulk)
            ));
            anyhow::Ok(())
        };

        replicas[0].process.signal("KILL");
        survived("kill -9 of a replica").await?;
        replicas[0] = settings.replica(site).await?;

        site.rabbitmq.restart().await?;
        survived("a restart of RabbitMQ").await?;

        nats.restart().await?;
        survived("a restart of NATS").await?;

        site.rabbitmq.set_memory_alarm(true).await?;
        let is_blocked = async || replicas.iter().any(|replica| replica.process.log().contains("is blocked"));
        let blocked = wait_until("the alarm to block a relay", PATIENCE, is_blocked).await;
        // No confirm can come, so this drain has to give up on what it has published.
        let (stopped, ()) = tokio::join!(timeout(GRACE, replicas[0].process.terminate()), sleep(ALARM));
        let replacement = settings.replica(site).await;
        site.rabbitmq.set_memory_alarm(false).await?;
        blocked?;
        let status = stopped.context("SIGTERM under the alarm")??;
        ensure!(status.success(), "SIGTERM under the alarm: {status}");
        replicas[0] = replacement?;
        survived("a memory alarm, with a replica replaced during it").await
    };
    producer.live(scale.capacity, faults).await?;

    rig.channel = rabbitmq::connect(&site.rabbitmq.uri).await?.create_channel().await?;
    count_arrivals(&rig, &mut replicas, report).await
}

pub async fn count_arrivals(rig: &Rig, replicas: &mut [Replica], report: &Report) -> anyhow::Result<()> {
    // The outcome is in the count below.
    _ = rig.ledger.all_arrive(2 * PATIENCE).await;
    let (settled, ledger) = (rig.settled().await, &rig.ledger);
    let (arrived, sent, duplicates) = (ledger.arrived(), ledger.sent(), ledger.duplicates());
    report.verdict(
        arrived == sent,
        format!("{arrived} of {sent} events arrived, with {duplicates} duplicates"),
    );
    for replica in replicas {
        ensure!(replica.process.is_running(), "a replica died:\n{}", replica.process.log());
        let log = replica.process.log();
        ensure!(!log.contains("before they were relayed"), "a replica reports a loss:\n{log}");
    }
    settled
}

/// Waits until an event that was sent after this call has arrived, and `events` in all.
pub async fn flows(ledger: &Ledger, events: usize) -> anyhow::Result<()> {
    let (sent, arrived) = (ledger.sent(), ledger.arrived());
    let has_fresh_arrival = || ledger.entries()[sent..].iter().any(|entry| entry.arrived.is_some());
    wait_until("events to flow", PATIENCE, async || {
        ledger.arrived() >= arrived + events && has_fresh_arrival()
    })
    .await
}
