//! An earlier build moves half of a stream, and this one the rest.

use std::path::Path;

use anyhow::ensure;
use tidegate::Priority;

use crate::Scale;
use crate::process::{PATIENCE, wait_until};
use crate::replica::Settings;
use crate::report::Report;
use crate::rig::Rig;
use crate::site::Site;
use crate::traffic::event_types;

const EVENTS_PER_TYPE: usize = 6;

pub async fn run(site: &Site, previous: &Path, scale: Scale, report: &Report) -> anyhow::Result<()> {
    let rig = Rig::new(site).await?;
    for priority in Priority::ALL {
        rig.producer.land(priority, EVENTS_PER_TYPE * event_types(priority), event_types(priority)).await;
    }
    let (ledger, settings, _consumer) = (&rig.ledger, rig.settings(site), rig.consume(Some(scale.capacity)));
    let earlier = Settings { program: previous.to_owned(), ..settings.clone() }.two_replicas(site).await?;
    wait_until("half of the events", PATIENCE, async || 2 * ledger.arrived() >= ledger.sent()).await?;
    let [mut one, mut other] = earlier;
    tokio::try_join!(one.process.terminate(), other.process.terminate())?;
    wait_until("the queue to empty", PATIENCE, async || rig.depth().await.is_ok_and(|depth| depth == 0))
        .await?;
    let (moved, sent) = (ledger.arrived(), ledger.sent());
    ensure!(moved < sent, "the earlier build left nothing");

    let _replicas = settings.two_replicas(site).await?;
    ledger.all_arrive(PATIENCE).await?;
    rig.settled().await?;
    let (consumers, duplicates) = (rig.nats.consumers().await?.len(), ledger.duplicates());
    report.verdict(
        duplicates == 0 && consumers == sent / EVENTS_PER_TYPE,
        format!(
            "{moved} events before and {} after, with {duplicates} duplicates and {consumers} consumers",
            sent - moved
        ),
    );
    Ok(())
}
