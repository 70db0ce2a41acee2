//! Waiting for longer than JetStream's ack deadline must not bring an event twice.

use std::time::{Duration, Instant};

use anyhow::ensure;
use tidegate::Priority::{Bulk, Critical};
use tokio::time::sleep;

use crate::process::{PATIENCE, wait_until};
use crate::replica::Settings;
use crate::rig::{Rig, route};
use crate::site::Site;

const ACK_WAIT: Duration = Duration::from_secs(2);

fn impatient(site: &Site, rig: &Rig) -> Settings {
    Settings { more_for_nats: format!("ack_wait = \"{ACK_WAIT:?}\""), ..rig.settings(site) }
}

pub async fn shut_class_causes_no_redelivery(site: &Site) -> anyhow::Result<()> {
    let rig = Rig::new(site).await?;
    let mut settings = impatient(site, &rig);
    let rate = format!("\"{}/s\"", 1.0 / (2.25 * ACK_WAIT.as_secs_f64()));
    settings.routes =
        route("bulk.>", Bulk, &rig.name) + &format!("min_rate = {rate}\nmax_rate = {rate}\nburst = 1\n");
    rig.producer.land(Bulk, 2, 1).await;
    let started = Instant::now();
    let (_replica, _consumer) = (settings.replica(site).await?, rig.consume(None));
    rig.ledger.all_arrive(PATIENCE).await?;
    ensure!(started.elapsed() >= 2 * ACK_WAIT, "the class was not shut for long enough");
    each_was_delivered_once(&rig, 1).await
}

pub async fn alarm_causes_no_redelivery(site: &Site) -> anyhow::Result<()> {
    const TYPES: usize = 10;
    let rig = Rig::new(site).await?;
    // Two, so that an expired event has somewhere to go at once.
    let (replicas, _consumer) = (impatient(site, &rig).two_replicas(site).await?, rig.consume(None));
    rig.producer.land(Critical, TYPES, TYPES).await;
    rig.ledger.all_arrive(PATIENCE).await?;

    site.rabbitmq.set_memory_alarm(true).await?;
    let in_hand = async {
        rig.producer.land(Critical, 10 * TYPES, TYPES).await;
        let is_blocked = async || replicas.iter().any(|replica| replica.process.log().contains("is blocked"));
        wait_until("the alarm to block a relay", PATIENCE, is_blocked).await?;
        sleep(2 * ACK_WAIT).await;
        anyhow::Ok(rig.nats.consumers().await?.iter().map(|info| info.num_ack_pending).sum::<usize>())
    };
    let in_hand = in_hand.await;
    site.rabbitmq.set_memory_alarm(false).await?;
    ensure!(in_hand? > 0, "no event was in hand during the alarm");
    rig.ledger.all_arrive(PATIENCE).await?;
    each_was_delivered_once(&rig, TYPES).await
}

/// By JetStream's own count, on consumers that are all still there.
async fn each_was_delivered_once(rig: &Rig, types: usize) -> anyhow::Result<()> {
    rig.settled().await?;
    let consumers = rig.nats.consumers().await?;
    ensure!(consumers.len() == types, "{} of {types} consumers are left", consumers.len());
    let deliveries: u64 = consumers.iter().map(|info| info.delivered.consumer_sequence).sum();
    let (sent, duplicates) = (rig.ledger.sent() as u64, rig.ledger.duplicates());
    ensure!(
        deliveries == sent && duplicates == 0,
        "{deliveries} deliveries of {sent} events, {duplicates} duplicates"
    );
    Ok(())
}
