//! The settings of streams and consumers: each works, or is named.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::ensure;
use async_nats::HeaderMap;
use serde_json::{Value, json};
use tidegate::Priority::{Bulk, Critical, Normal};
use tokio::time::sleep;

use crate::nats::{NatsOptions, STREAM};
use crate::process::{PATIENCE, wait_until};
use crate::replica::Settings;
use crate::rig::{Rig, route};
use crate::site::Site;

async fn create_consumer(rig: &Rig, kind: usize, mut config: Value) -> anyhow::Result<String> {
    let name = format!("tidegate_normal_type{kind}");
    config["durable_name"] = name.as_str().into();
    config["filter_subject"] = format!("normal.type{kind}").into();
    config["ack_policy"] = "explicit".into();
    let request = json!({ "stream_name": STREAM, "config": config });
    rig.nats.api(&format!("CONSUMER.DURABLE.CREATE.{STREAM}.{name}"), &request).await?;
    Ok(name)
}

pub async fn interest_keeps_events_behind_a_shut_gate(site: &Site) -> anyhow::Result<()> {
    let rig = Rig::with_nats(site, NatsOptions::stream(json!({ "retention": "interest" }))).await?;
    rig.fill(&rig.name, 10).await?;
    let routes = route("bulk.type0", Bulk, &rig.name) + &route("critical.type0", Critical, &rig.name);
    let _replica = Settings { max_depth: 1, routes, ..rig.settings(site) }.replica(site).await?;
    rig.producer.land(Bulk, 20, 1).await;
    rig.producer.land(Critical, 20, 1).await;
    let (stored, depth) = (rig.nats.stored_events().await?, rig.depth().await?);
    ensure!((stored, depth) == (40, 10), "the log holds {stored} of 40 events, and the queue {depth}");
    let _consumer = rig.consume(None);
    rig.ledger.all_arrive(PATIENCE).await
}

pub async fn unfit_consumers_are_refused(site: &Site) -> anyhow::Result<()> {
    let rig = Rig::new(site).await?;
    let unfit = [("headers_only", json!(true)), ("max_deliver", json!(2)), ("mem_storage", json!(true))];
    let mut names = Vec::new();
    for (kind, (key, value)) in unfit.iter().enumerate() {
        names.push(create_consumer(&rig, kind, json!({ *key: value })).await?);
    }
    // These limits are kept to.
    let limited = json!({ "max_batch": 3, "max_expires": 1_000_000_000, "max_ack_pending": 5 });
    create_consumer(&rig, unfit.len(), limited).await?;
    rig.producer.land(Normal, 20 * (unfit.len() + 1), unfit.len() + 1).await;
    let (mut replica, _consumer) = (rig.settings(site).replica(site).await?, rig.consume(None));
    for (key, _) in &unfit {
        replica.logs(&format!("is refused: it has {key}")).await?;
    }
    replica.shows(r#"tidegate_relay_stuck_types{priority="normal"} 3"#).await?;
    wait_until("the events of the fit consumer", PATIENCE, async || rig.ledger.arrived() == 20).await?;
    let deliveries: u64 =
        rig.nats.consumers().await?.iter().map(|info| info.delivered.consumer_sequence).sum();
    ensure!(deliveries == 20, "{deliveries} deliveries");
    // NATS 2.9 fails a deletion if the consumer is made again before its folder is gone.
    replica.process.signal("STOP");
    for name in names {
        rig.nats.jetstream.delete_consumer_from_stream(name, STREAM).await?;
    }
    replica.process.signal("CONT");
    rig.ledger.all_arrive(PATIENCE).await?;
    replica.shows(r#"tidegate_relay_stuck_types{priority="normal"} 0"#).await
}

pub async fn ids_outlive_the_stream(site: &Site) -> anyhow::Result<()> {
    const EVENTS: u32 = 5;
    let rig = Rig::new(site).await?;
    let replica = rig.settings(site).replica(site).await?;
    for round in 1..=2 {
        for _ in 0..EVENTS {
            rig.nats.jetstream.publish("normal.type0", "".into()).await?.await?;
        }
        rig.depth_reaches(round * EVENTS).await?;
        rig.nats.jetstream.delete_stream(STREAM).await?;
        rig.nats.create_stream().await?;
    }
    replica.logs("was deleted; replaying").await?;
    let ids: HashSet<_> =
        rig.take_all().await?.iter().map(|it| format!("{:?}", it.properties.message_id())).collect();
    ensure!(ids.len() == 2 * EVENTS as usize, "the ids were {ids:?}");
    Ok(())
}

pub async fn too_many_types_are_named(site: &Site) -> anyhow::Result<()> {
    // From 2.15 on, the server has a limit of its own.
    let (limit, stream) =
        if site.has_nats(2, 15) { (1000, json!({})) } else { (3, json!({ "max_consumers": 3 })) };
    let rig = Rig::with_nats(site, NatsOptions::stream(stream)).await?;
    let (replica, _consumer) = (rig.settings(site).replica(site).await?, rig.consume(None));
    rig.producer.land(Bulk, limit, limit).await;
    rig.ledger.all_arrive(PATIENCE).await?;
    rig.producer.send(Critical, 0).await;
    replica.logs("max_consumers").await?;
    replica.shows(r#"tidegate_relay_stuck_types{priority="critical"} 1"#).await?;
    // Older servers cannot change the limit.
    if site.has_nats(2, 15) {
        rig.nats.change_stream(json!({ "max_consumers": limit + 1 })).await?;
        rig.ledger.all_arrive(PATIENCE).await?;
    }
    Ok(())
}

pub async fn expiring_positions_are_refused(site: &Site) -> anyhow::Result<()> {
    let limits = json!({ "consumer_limits": { "inactive_threshold": 2_000_000_000 } });
    let rig = Rig::with_nats(site, NatsOptions::stream(limits)).await?;
    rig.settings(site).fails(site, &["inactive_threshold"]).await
}

pub async fn an_inherited_expiry_is_removed(site: &Site) -> anyhow::Result<()> {
    let rig = Rig::new(site).await?;
    create_consumer(&rig, 0, json!({ "inactive_threshold": 3_600_000_000_000_u64 })).await?;
    let (_replica, _consumer) = (rig.settings(site).replica(site).await?, rig.consume(None));
    rig.producer.send(Normal, 0).await;
    rig.ledger.all_arrive(PATIENCE).await?;
    let consumers = rig.nats.consumers().await?;
    ensure!(consumers.iter().all(|info| info.config.inactive_threshold.is_zero()), "{consumers:?}");
    Ok(())
}

pub async fn new_subjects_cause_no_error(site: &Site) -> anyhow::Result<()> {
    const TYPES: usize = 300;
    let rig = Rig::new(site).await?;
    let (replica, _consumer) = (rig.settings(site).replica(site).await?, rig.consume(None));
    // Each new subject sorts before the others, which shifts any later page of a listing.
    for kind in (0..TYPES).rev() {
        rig.producer.send(Bulk, 1000 + kind).await;
        sleep(Duration::from_millis(3)).await;
    }
    rig.ledger.all_arrive(PATIENCE).await?;
    let log = replica.process.log();
    ensure!(!log.contains("ERROR") && rig.ledger.duplicates() == 0, "{log}");
    Ok(())
}

pub async fn the_servers_notices_are_not_relayed(site: &Site) -> anyhow::Result<()> {
    for retention in ["limits", "workqueue"] {
        let stream = json!({
            "retention": retention, "allow_msg_ttl": true, "subject_delete_marker_ttl": 60_000_000_000_u64,
            "allow_msg_schedules": true, "allow_rollup_hdrs": true,
        });
        let rig = Rig::with_nats(site, NatsOptions::stream(stream)).await?;
        let publish = async |subject: &'static str, headers: &[(&str, &str)], body: &'static str| {
            let mut map = HeaderMap::new();
            headers.iter().for_each(|&(name, value)| map.insert(name, value));
            anyhow::Ok(rig.nats.jetstream.publish_with_headers(subject, map, body.into()).await?.await?)
        };
        let at = format!("@at {}", jiff::Timestamp::now() + Duration::from_secs(4));
        publish("normal.plan", &[("Nats-Schedule", &at), ("Nats-Schedule-Target", "normal.due")], "due")
            .await?;
        publish("normal.gone", &[("Nats-Marker-Reason", "MaxAge")], "").await?;
        let replica = rig.settings(site).replica(site).await?;
        rig.depth_reaches(1).await?;
        let skipped = if retention == "limits" { 2 } else { 1 };
        replica
            .shows(&format!(
                r#"tidegate_relay_events_total{{priority="normal",outcome="skipped"}} {skipped}"#
            ))
            .await?;
        let keys: Vec<String> = rig.take_all().await?.iter().map(|it| it.routing_key.to_string()).collect();
        ensure!(keys == ["normal.due"], "with {retention} retention, {keys:?} arrived");
    }
    Ok(())
}

pub async fn a_second_prefix_on_a_work_queue_is_named(site: &Site) -> anyhow::Result<()> {
    let rig = Rig::with_nats(site, NatsOptions::stream(json!({ "retention": "workqueue" }))).await?;
    create_consumer(&rig, 0, json!({})).await?;
    rig.producer.send(Normal, 0).await;
    let settings = Settings { more_for_nats: "consumer_prefix = 'new'".into(), ..rig.settings(site) };
    settings.replica(site).await?.logs("set consumer_prefix back").await
}
