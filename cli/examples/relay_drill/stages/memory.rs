//! The backlog stays in the log, so the relay's memory must not depend on its size.

use std::time::Duration;

use anyhow::ensure;
use tidegate::Priority;

use crate::Scale;
use crate::process::{PATIENCE, wait_until};
use crate::report::Report;
use crate::rig::Rig;
use crate::site::Site;
use crate::traffic::event_types;

/// Allows for the allocator's noise. Holding the larger backlog would take several times the memory.
const MAX_GROWTH: f64 = 1.15;
/// Each run lasts for this much of the consumer's time.
const WORK: Duration = Duration::from_secs(6);

pub async fn run(site: &Site, scale: Scale, report: &Report) -> anyhow::Result<()> {
    let mut peaks = Vec::new();
    for backlog in [scale.campaign_events(), 10 * scale.campaign_events()] {
        let peak = peak_mebibytes(site, scale, backlog).await?;
        report
            .figure(format!("a backlog of {backlog:>6} events of 1 KiB: at most {peak:.1} MiB in a replica"));
        peaks.push(peak);
    }
    let growth = peaks[1] / peaks[0];
    report.verdict(growth <= MAX_GROWTH, format!("ten times the backlog takes {growth:.2} times the memory"));
    Ok(())
}

async fn peak_mebibytes(site: &Site, scale: Scale, backlog: usize) -> anyhow::Result<f64> {
    let rig = Rig::new(site).await?;
    rig.producer.land_every_type().await;
    rig.producer.land(Priority::Bulk, backlog, event_types(Priority::Bulk)).await;
    let consumer = rig.consume(Some(scale.capacity));
    let replicas = rig.settings(site).two_replicas(site).await?;
    let events = scale.capacity as usize * WORK.as_secs() as usize;
    wait_until("the relay to move events", PATIENCE, async || rig.ledger.arrived() >= events).await?;
    ensure!(rig.ledger.missing(Priority::Bulk) > 0, "the backlog ran out before the measurement");
    let peak = replicas[0].process.peak_mebibytes()?.max(replicas[1].process.peak_mebibytes()?);
    drop((replicas, consumer));
    rig.delete_queue().await?;
    Ok(peak)
}
