//! What cannot move is named, and holds up nothing else.

use std::time::Duration;

use anyhow::ensure;
use async_nats::HeaderMap;
use lapin::options::QueueDeclareOptions;
use lapin::types::{AMQPValue, FieldTable};
use tidegate::Priority::{Bulk, Critical, Normal};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::login::USER;
use crate::nats::STREAM;
use crate::process::{PATIENCE, wait_until};
use crate::rabbitmq::MAX_MESSAGE_BYTES;
use crate::replica::Settings;
use crate::rig::Rig;
use crate::site::Site;

/// No event that arrives within the drill's patience has waited for this deadline.
const LONG_ACK_WAIT: &str = "ack_wait = '10m'";

pub async fn good_events_pass_bad_ones(site: &Site) -> anyhow::Result<()> {
    let rig = Rig::new(site).await?;
    let (jetstream, mut headers) = (&rig.nats.jetstream, HeaderMap::new());
    headers.insert("x".repeat(256).as_str(), "");
    for _ in 0..20 {
        jetstream.publish("normal.type0", vec![0; 2 * MAX_MESSAGE_BYTES].into()).await?.await?;
    }
    // More than JetStream leaves unacked by default.
    for _ in 0..1100 {
        jetstream.publish_with_headers("normal.type1", headers.clone(), "".into()).await?.await?;
    }
    rig.producer.land(Normal, 40, 2).await;
    let (replica, _consumer) = (rig.settings(site).replica(site).await?, rig.consume(None));
    rig.ledger.all_arrive(PATIENCE).await?;
    ensure!(rig.ledger.duplicates() == 0, "{} duplicates", rig.ledger.duplicates());
    replica.shows(r#"tidegate_relay_stuck_types{priority="normal"} 2"#).await
}

pub async fn a_full_queue_gets_no_retry(site: &Site) -> anyhow::Result<()> {
    const EVENTS: usize = 20;
    let (rig, full) = (Rig::new(site).await?, site.unique("full"));
    rig.declare_queue(&full, Some(5)).await?;
    rig.fill(&full, 10).await?;
    rig.bind(&full, &rig.name).await?;
    let mut settings = rig.settings(site);
    settings.routes += &format!("[queues.{full}]\nmax_depth = 100\n");
    let (replica, _consumer) = (settings.replica(site).await?, rig.consume(None));
    rig.producer.land(Normal, EVENTS, 1).await;
    replica.logs("nacked").await?;
    // Six retries would fit into this.
    sleep(Duration::from_secs(5)).await;
    let deliveries: u64 = rig.nats.consumers().await?.iter().map(|info| info.num_redelivered as u64).sum();
    let copies = rig.ledger.duplicates();
    ensure!(
        deliveries == 0 && copies == 0,
        "{deliveries} redeliveries, {copies} copies in the healthy queue"
    );
    let _relief = rig.consume_from(&full, None);
    rig.settled().await?;
    replica.shows(r#"tidegate_relay_stuck_types{priority="normal"} 0"#).await
}

pub async fn a_cut_off_replica_hands_back(site: &Site) -> anyhow::Result<()> {
    const TYPES: usize = 20;
    let (rig, listener) = (Rig::new(site).await?, TcpListener::bind("127.0.0.1:0").await?);
    let direct = Settings { more_for_nats: LONG_ACK_WAIT.into(), ..rig.settings(site) };
    let forwarded = Settings { rabbitmq_url: format!("amqp://{}", listener.local_addr()?), ..direct.clone() };
    let cable = AbortOnDropHandle::new(tokio::spawn(forward(listener, site.rabbitmq.port)));
    let (cut_off, _consumer) = (forwarded.replica(site).await?, rig.consume(None));
    rig.producer.land(Critical, TYPES, TYPES).await;
    rig.ledger.all_arrive(PATIENCE).await?;
    rig.settled().await?;

    // Only this replica has requests open, so it gets an event of each type.
    drop(cable);
    cut_off.shows(r#"tidegate_relay_broker_up{broker="rabbitmq"} 0"#).await?;
    rig.producer.land(Critical, 3 * TYPES, TYPES).await;
    let _healthy = direct.replica(site).await?;
    rig.ledger.all_arrive(PATIENCE).await
}

/// Its connections end with it.
async fn forward(listener: TcpListener, port: u16) {
    let mut connections = JoinSet::new();
    while let Ok((mut near, _)) = listener.accept().await {
        connections.spawn(async move {
            copy_bidirectional(&mut near, &mut TcpStream::connect(("127.0.0.1", port)).await?).await
        });
    }
}

pub async fn a_watched_stream_is_named(site: &Site) -> anyhow::Result<()> {
    let (rig, stream, mut arguments) = (Rig::new(site).await?, site.unique("stream"), FieldTable::default());
    arguments.insert("x-queue-type".into(), AMQPValue::LongString("stream".into()));
    rig.channel.queue_declare(stream.as_str().into(), QueueDeclareOptions::durable(), arguments).await?;
    rig.fill(&stream, 50).await?;
    let replica = Settings { queue: stream, max_depth: 10, ..rig.settings(site) }.replica(site).await?;
    replica.logs("RabbitMQ stream").await?;
    replica.shows("tidegate_relay_stalled_queues 1").await
}

pub async fn unreadable_events_are_kept_apart(site: &Site) -> anyhow::Result<()> {
    let rig = Rig::new(site).await?;
    let settings = Settings { more_for_nats: LONG_ACK_WAIT.into(), ..rig.settings(site) };
    // Good events of the same type and of others are on the connection behind each bad one.
    rig.producer.land(Bulk, 30, 3).await;
    publish_raw(site, &rig, "bulk.type0", b"NATS/1.0\r\nCity: K\xf6ln\r\n\r\n").await?;
    rig.producer.land(Bulk, 30, 3).await;
    let (replica, _consumer) = (settings.replica(site).await?, rig.consume(None));
    replica.logs("sequence 31 cannot be received, as it has a header that is not UTF-8").await?;
    replica.shows(r#"tidegate_relay_events_total{priority="bulk",outcome="unreadable"} 1"#).await?;
    publish_raw(site, &rig, "bulk.type0", b"NATS/1.0\r\nTwo Words: a\r\n\r\n").await?;
    rig.producer.land(Bulk, 30, 3).await;
    rig.producer.land(Critical, 30, 3).await;
    rig.ledger.all_arrive(PATIENCE).await?;
    replica.shows(r#"tidegate_relay_stuck_types{priority="bulk"} 1"#).await?;
    ensure!(!replica.process.log().contains("connection lost"), "{}", replica.process.log());

    let stream = rig.nats.jetstream.get_stream(STREAM).await?;
    for sequence in [31, 62] {
        stream.delete_message(sequence).await?;
    }
    replica.shows(r#"tidegate_relay_stuck_types{priority="bulk"} 0"#).await?;
    rig.producer.land(Bulk, 3, 3).await;
    rig.ledger.all_arrive(PATIENCE).await
}

/// As a client in another language may: this one cannot write such headers.
async fn publish_raw(site: &Site, rig: &Rig, subject: &str, headers: &[u8]) -> anyhow::Result<()> {
    let stored = rig.nats.stored_events().await?;
    let mut socket = BufReader::new(TcpStream::connect(rig.nats.url.trim_start_matches("nats://")).await?);
    socket.read_line(&mut String::new()).await?;
    let login = serde_json::json!({ "user": USER, "pass": site.password, "headers": true, "verbose": false });
    let start = format!("CONNECT {login}\r\nHPUB {subject} {0} {0}\r\n", headers.len());
    socket.write_all(&[start.as_bytes(), headers, b"\r\n"].concat()).await?;
    let is_stored = async || rig.nats.stored_events().await.is_ok_and(|now| now > stored);
    wait_until("the raw event to be stored", PATIENCE, is_stored).await
}
