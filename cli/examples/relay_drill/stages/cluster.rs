//! A cluster of three NATS servers loses the stream's leader in the middle of a campaign.

use std::time::Instant;

use anyhow::ensure;
use tidegate::Priority;

use super::faults::{count_arrivals, flows};
use crate::Scale;
use crate::nats::NatsOptions;
use crate::process::PATIENCE;
use crate::report::Report;
use crate::rig::Rig;
use crate::site::Site;
use crate::traffic::event_types;

/// In seconds of the consumer's capacity: enough to outlast an election.
const CAMPAIGN_SECONDS: usize = 10;

/// Each consumer is a Raft group, and a thousand of them on three servers need more than two cores.
fn fewer_types(priority: Priority) -> usize {
    event_types(priority) / 10
}

pub async fn run(site: &Site, scale: Scale, report: &Report) -> anyhow::Result<()> {
    let mut rig = Rig::with_nats(site, NatsOptions { is_cluster: true, ..NatsOptions::default() }).await?;
    rig.producer.types = fewer_types;
    let mut replicas = rig.settings(site).two_replicas(site).await?;
    let _consumer = rig.consume(Some(scale.capacity));
    let Rig { nats, ledger, producer, .. } = &mut rig;
    let second_of_work = scale.capacity as usize;
    producer.land_every_type().await;
    ledger.all_arrive(PATIENCE).await?;

    let failover = async {
        producer.land(Priority::Bulk, CAMPAIGN_SECONDS * second_of_work, fewer_types(Priority::Bulk)).await;
        flows(ledger, second_of_work).await?;
        nats.kill_leader().await?;
        let (killed_at, waiting) = (Instant::now(), ledger.missing(Priority::Bulk));
        ensure!(waiting > 0, "the campaign was over before the leader was killed");
        flows(ledger, 0).await?;
        let pause = killed_at.elapsed().as_secs_f64();
        report.figure(format!(
            "new events flow {pause:.1} s after kill -9 of the leader; {waiting} bulk waited"
        ));
        flows(ledger, 10 * second_of_work).await
    };
    producer.live(scale.capacity, failover).await?;
    count_arrivals(&rig, &mut replicas, report).await?;
    let delays = rig.ledger.entries().into_iter().filter(|entry| entry.priority == Priority::Critical);
    let slowest = delays.filter_map(|entry| Some(entry.arrived? - entry.sent)).max().unwrap_or_default();
    report.figure(format!("the slowest critical event took {:.1} s", slowest.as_secs_f64()));
    Ok(())
}
