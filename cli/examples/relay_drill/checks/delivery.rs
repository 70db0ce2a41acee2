//! What arrives, and what stays in the log.

use anyhow::{Context, ensure};
use async_nats::HeaderMap;
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::RetentionPolicy;
use lapin::options::BasicGetOptions;
use lapin::types::AMQPValue;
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
    wait_until("the events", PATIENCE, async || rig.depth().await.is_ok_and(|depth| depth == MAX_DEPTH))
        .await?;

    let next = async || {
        let message =
            rig.channel.basic_get(rig.name.as_str().into(), BasicGetOptions { no_ack: true }).await?;
        anyhow::Ok(message.context("the queue is empty")?.delivery)
    };
    let first = next().await?;
    let headers = first.properties.headers().clone().unwrap_or_default();
    let has =
        |name: &str, value: &str| headers.inner().get(name) == Some(&AMQPValue::LongString(value.into()));
    ensure!(first.data == BODY && first.routing_key.as_str() == SUBJECT, "it arrived as {first:?}");
    ensure!(has("Trace", "abc") && has("Nats-CC", "someone"), "its headers arrived as {headers:?}");
    ensure!(*first.properties.message_id() == Some("order-7".into()), "it arrived as {first:?}");
    for sequence in 2..=MAX_DEPTH {
        let id = next().await?.properties.message_id().clone();
        ensure!(id == Some(format!("{STREAM}:{sequence}").into()), "{id:?} came in place {sequence}");
    }
    for series in [
        r#"tidegate_admitted_total{priority="normal"}"#,
        r#"tidegate_relay_events_total{priority="normal",outcome="confirmed"}"#,
    ] {
        let line = format!("{series} {MAX_DEPTH}\n");
        let is_served = async || replica.get("/metrics").await.is_ok_and(|page| page.contains(&line));
        wait_until(&format!("{line:?} in /metrics"), PATIENCE, is_served).await?;
    }
    Ok(())
}

pub async fn refused_events_wait(site: &Site) -> anyhow::Result<()> {
    const REFUSED: usize = 30;
    // The least that RabbitMQ 4 accepts. JetStream stores no headers as large as the default.
    const FRAME_BYTES: usize = 8192;
    // An ack deletes an event from a work queue, so what the stream holds is what was never acked.
    let rig =
        Rig::with_nats(site, NatsOptions { retention: RetentionPolicy::WorkQueue, ..NatsOptions::default() })
            .await?;
    let [unbound, absent, full] = ["unbound", "absent", "full"].map(|kind| site.unique(kind));
    rig.declare_exchange(&unbound).await?;
    rig.declare_exchange(&full).await?;
    rig.declare_queue(&full, Some(1)).await?;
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
        wait_until(&format!("{cause:?} in the log"), PATIENCE, async || {
            replica.process.log().contains(cause)
        })
        .await?;
    }
    rig.producer.land(Normal, 200, 4).await;
    for _ in 0..20 {
        rig.producer.send(Bulk, 3).await;
    }
    wait_until("the other events", PATIENCE, async || rig.ledger.arrived() == rig.ledger.sent() - REFUSED)
        .await?;
    // All the refused but the one that the full queue has room for, and the two oversized ones.
    log_comes_to_hold(&rig, REFUSED as u64 - 1 + 2).await?;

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
    let stream = rig.nats.jetstream.get_stream(STREAM).await?;
    let holds = async || stream.get_info().await.is_ok_and(|info| info.state.messages == events);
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
