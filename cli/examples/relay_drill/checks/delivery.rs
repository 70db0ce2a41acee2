//! What arrives, and what stays in the log.

use anyhow::ensure;
use async_nats::HeaderMap;
use async_nats::jetstream::message::PublishMessage;
use lapin::types::AMQPValue;
use serde_json::json;
use tidegate::Priority::{Bulk, Critical, Normal};

use crate::nats::{NatsOptions, STREAM};
use crate::process::{PATIENCE, wait_until};
use crate::rabbitmq::MAX_MESSAGE_BYTES;
use crate::rig::{MAX_DEPTH, Rig, route};
use crate::site::Site;

pub async fn events_pass_through(site: &Site) -> anyhow::Result<()> {
    const SUBJECT: &str = "normal.größe_1";
    const BODY: &[u8] = b"\x00\xff\r\nbinary";
    let rig = Rig::new(site).await?;
    let replica = rig.settings(site).replica(site).await?;
    let mut headers = HeaderMap::new();
    for (name, value) in [("Nats-Msg-Id", "order-7"), ("Trace", "abc"), ("CC", "someone")] {
        headers.insert(name, value);
    }
    let jetstream = &rig.nats.jetstream;
    jetstream.publish_with_headers(SUBJECT, headers, BODY.into()).await?.await?;
    for _ in 1..MAX_DEPTH {
        drop(jetstream.publish(SUBJECT, "".into()).await?);
    }
    rig.depth_reaches(MAX_DEPTH).await?;

    let arrived = rig.take_all().await?;
    let first = &arrived[0];
    let headers = first.properties.headers().clone().unwrap_or_default();
    let has =
        |name: &str, value: &str| headers.inner().get(name) == Some(&AMQPValue::LongString(value.into()));
    ensure!(first.data == BODY && first.routing_key.as_str() == SUBJECT, "it arrived as {first:?}");
    ensure!(has("Trace", "abc") && has("Nats-CC", "someone"), "its headers arrived as {headers:?}");
    ensure!(*first.properties.message_id() == Some("order-7".into()), "it arrived as {first:?}");
    for (sequence, event) in (2..).zip(&arrived[1..]) {
        let id = event.properties.message_id().clone();
        let is_in_place =
            id.as_ref().is_some_and(|id| id.as_str().starts_with(&format!("{STREAM}:{sequence}:")));
        ensure!(is_in_place, "{id:?} came in place {sequence}");
    }
    for series in [
        r#"tidegate_admitted_total{priority="normal"}"#,
        r#"tidegate_relay_events_total{priority="normal",outcome="confirmed"}"#,
    ] {
        replica.shows(&format!("{series} {MAX_DEPTH}")).await?;
    }
    let rules = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../ops/relay-alerts.yml"))?;
    let page = replica.get("/metrics").await?;
    let words = rules.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    let alerted: Vec<&str> = words.filter(|word| word.starts_with("tidegate_relay_")).collect();
    let is_served = |metric: &&str| page.contains(&format!("# TYPE {metric} "));
    ensure!(!alerted.is_empty() && alerted.iter().all(is_served), "the alerts use {alerted:?}: {page}");
    Ok(())
}

pub async fn refused_events_wait(site: &Site) -> anyhow::Result<()> {
    const REFUSED: usize = 30;
    // The least that RabbitMQ 4 accepts. JetStream stores no headers as large as the default.
    const FRAME_BYTES: usize = 8192;
    // An ack deletes an event from a work queue, so what the stream holds is what was never acked.
    let rig = Rig::with_nats(site, NatsOptions::stream(json!({ "retention": "workqueue" }))).await?;
    let [unbound, absent, full] = ["unbound", "absent", "full"].map(|kind| site.unique(kind));
    rig.declare_exchange(&unbound).await?;
    rig.declare_exchange(&full).await?;
    rig.declare_queue(&full, Some(1)).await?;
    rig.fill(&full, 5).await?;
    rig.bind(&full, &full).await?;
    let mut settings = rig.settings(site);
    settings.rabbitmq_url += &format!("?frame_max={FRAME_BYTES}");
    for (kind, exchange) in [&unbound, &absent, &full].into_iter().enumerate() {
        settings.routes += &route(&format!("bulk.type{kind}"), Bulk, exchange);
    }
    // Each is first in a type that is otherwise fine.
    let oversized = PublishMessage::build().payload(vec![0; 2 * MAX_MESSAGE_BYTES].into());
    rig.nats.jetstream.send_publish("normal.type0", oversized).await?.await?;
    let mut headers = HeaderMap::new();
    headers.insert("Larger-Than-A-Frame", "x".repeat(2 * FRAME_BYTES));
    rig.nats.jetstream.publish_with_headers("normal.type1", headers, "".into()).await?.await?;
    rig.producer.land(Bulk, REFUSED, 3).await;
    let (replica, _consumer) = (settings.replica(site).await?, rig.consume(None));

    for cause in ["unroutable", "NOT_FOUND", "nacked", "message size", "headers take"] {
        replica.logs(cause).await?;
    }
    rig.producer.land(Normal, 200, 4).await;
    for _ in 0..20 {
        rig.producer.send(Bulk, 3).await;
    }
    wait_until("the other events", PATIENCE, async || rig.ledger.arrived() == rig.ledger.sent() - REFUSED)
        .await?;
    // With the two oversized ones.
    log_comes_to_hold(&rig, REFUSED as u64 + 2).await?;

    rig.declare_exchange(&absent).await?;
    rig.bind(&rig.name, &absent).await?;
    rig.bind(&rig.name, &unbound).await?;
    let _relief = rig.consume_from(&full, None);
    rig.ledger.all_arrive(PATIENCE).await?;
    let log = replica.process.log();
    ensure!(!log.contains("connection lost"), "a refused event broke a connection: {log}");
    log_comes_to_hold(&rig, 2).await
}

async fn log_comes_to_hold(rig: &Rig, events: u64) -> anyhow::Result<()> {
    let holds = async || rig.nats.stored_events().await.is_ok_and(|stored| stored == events);
    wait_until(&format!("the log to hold {events} events"), PATIENCE, holds).await
}

pub async fn sigterm_drains(site: &Site) -> anyhow::Result<()> {
    const EVENTS: usize = 2000;
    let rig = Rig::new(site).await?;
    rig.producer.land(Normal, EVENTS / 2, 10).await;
    rig.producer.land(Bulk, EVENTS / 2, 10).await;
    let mut settings = rig.settings(site);
    let (mut replica, _consumer) = (settings.replica(site).await?, rig.consume(Some(500)));
    wait_until("the first events", PATIENCE, async || rig.ledger.arrived() > 0).await?;

    let status = replica.process.terminate().await?;
    ensure!(status.success(), "{status}: {}", replica.process.log());
    let consumers = rig.nats.consumers().await?;
    let unsettled: u64 = consumers.iter().map(|info| info.num_pending + info.num_ack_pending as u64).sum();
    ensure!(unsettled > 0, "the relay had finished before the signal");

    settings.routes = route("bulk.*", Critical, &rig.name) + &route(">", Bulk, &rig.name);
    let _replica = settings.replica(site).await?;
    // Far less than the ack deadline: what the first relay had in hand, it must have handed back.
    rig.ledger.all_arrive(std::time::Duration::from_secs(25)).await?;
    rig.settled().await?;
    ensure!(rig.ledger.duplicates() == 0, "{} duplicates", rig.ledger.duplicates());
    Ok(())
}
