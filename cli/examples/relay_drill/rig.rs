//! One pipeline under test: a NATS server of its own, an exchange and a queue, and relay replicas.

use std::fs;
use std::process::Command;

use async_nats::jetstream::consumer::Info;
use lapin::options::{ExchangeDeclareOptions, QueueBindOptions, QueueDeclareOptions, QueueDeleteOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::uri::AMQPUri;
use lapin::{Channel, ExchangeKind};
use tidegate::Priority;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::ledger::Ledger;
use crate::login::Variables;
use crate::nats::{Nats, NatsOptions, STREAM};
use crate::process::{PATIENCE, Process, free_ports, wait_until};
use crate::rabbitmq;
use crate::site::{Site, USER};
use crate::traffic::{self, Producer, Task};

/// As in the example config, whatever the consumer's capacity.
pub const MAX_DEPTH: u32 = 150;

pub struct Rig {
    pub nats: Nats,
    /// Of both the topic exchange and the queue that is bound to all of it.
    pub name: String,
    pub ledger: Ledger,
    pub producer: Producer,
    /// Does not survive a restart of RabbitMQ.
    pub channel: Channel,
    uri: AMQPUri,
}

/// A relay's config, in parts that a stage can change.
#[derive(Clone)]
pub struct Settings {
    pub is_throttled: bool,
    pub nats_url: String,
    pub stream: String,
    pub more_for_nats: String,
    pub rabbitmq_url: String,
    pub more_for_rabbitmq: String,
    pub queue: String,
    pub max_depth: u32,
    pub routes: String,
    pub nats_login: Variables,
    pub rabbitmq_password: String,
}

impl Rig {
    pub async fn new(site: &Site) -> anyhow::Result<Self> {
        Self::with_nats(site, NatsOptions::default()).await
    }

    pub async fn with_nats(site: &Site, options: NatsOptions) -> anyhow::Result<Self> {
        let (nats, ledger) = (Nats::start(site, options).await?, Ledger::default());
        let producer = Producer { jetstream: nats.jetstream.clone(), ledger: ledger.clone() };
        let uri = site.rabbitmq.uri.clone();
        let channel = rabbitmq::connect(&uri).await?.create_channel().await?;
        let rig = Self { nats, name: site.unique("events"), ledger, producer, channel, uri };
        rig.declare_exchange(&rig.name).await?;
        rig.declare_queue(&rig.name, None).await?;
        rig.bind(&rig.name, &rig.name).await?;
        Ok(rig)
    }

    pub async fn declare_exchange(&self, name: &str) -> lapin::Result<()> {
        let durable = ExchangeDeclareOptions { durable: true, ..ExchangeDeclareOptions::default() };
        self.channel.exchange_declare(name.into(), ExchangeKind::Topic, durable, FieldTable::default()).await
    }

    /// A full queue nacks. By default it would ack, and throw its oldest message away.
    pub async fn declare_queue(&self, name: &str, max_length: Option<i32>) -> lapin::Result<()> {
        let mut arguments = FieldTable::default();
        arguments.insert("x-overflow".into(), AMQPValue::LongString("reject-publish".into()));
        if let Some(length) = max_length {
            arguments.insert("x-max-length".into(), AMQPValue::LongInt(length));
        }
        self.channel.queue_declare(name.into(), QueueDeclareOptions::durable(), arguments).await.map(drop)
    }

    pub async fn bind(&self, queue: &str, exchange: &str) -> lapin::Result<()> {
        let (options, arguments) = (QueueBindOptions::default(), FieldTable::default());
        self.channel.queue_bind(queue.into(), exchange.into(), "#".into(), options, arguments).await
    }

    pub async fn depth(&self) -> lapin::Result<u32> {
        let passive = QueueDeclareOptions::default().passive();
        let queue = self.channel.queue_declare(self.name.as_str().into(), passive, FieldTable::default());
        Ok(queue.await?.message_count())
    }

    /// Waits until every event is acked and the queue is empty, so that no duplicate is still on its way.
    pub async fn settled(&self) -> anyhow::Result<()> {
        let is_done = |info: &Info| info.num_pending == 0 && info.num_ack_pending == 0;
        wait_until("every ack", PATIENCE, async || {
            self.nats.consumers().await.is_ok_and(|consumers| consumers.iter().all(is_done))
                && self.depth().await.is_ok_and(|depth| depth == 0)
        })
        .await
    }

    /// So that what a stage leaves behind does not weigh on the next.
    pub async fn delete_queue(self) -> lapin::Result<()> {
        self.channel.queue_delete(self.name.as_str().into(), QueueDeleteOptions::default()).await.map(drop)
    }

    pub fn consume(&self, capacity: Option<u32>) -> Task {
        self.consume_from(&self.name, capacity)
    }

    pub fn consume_from(&self, queue: &str, capacity: Option<u32>) -> Task {
        traffic::consume(self.uri.clone(), queue.to_owned(), capacity, self.ledger.clone())
    }

    /// A subject's first word is its priority, and all goes to the rig's queue.
    pub fn settings(&self, site: &Site) -> Settings {
        Settings {
            is_throttled: true,
            nats_url: self.nats.url.clone(),
            stream: STREAM.into(),
            more_for_nats: String::new(),
            rabbitmq_url: format!("amqp://127.0.0.1:{}", site.rabbitmq.port),
            more_for_rabbitmq: String::new(),
            queue: self.name.clone(),
            max_depth: MAX_DEPTH,
            routes: Priority::ALL
                .map(|priority| route(&format!("{priority}.>"), priority, &self.name))
                .concat(),
            nats_login: self.nats.login.clone(),
            rabbitmq_password: site.password.clone(),
        }
    }
}

pub fn route(subject: &str, priority: Priority, exchange: &str) -> String {
    format!("[[routes]]\nsubjects = [{subject:?}]\npriority = \"{priority}\"\nexchange = {exchange:?}\n")
}

pub struct Replica {
    pub process: Process,
    metrics_port: u16,
    prints_its_log: bool,
}

impl Settings {
    /// Starts a replica, and waits until it has connected.
    pub async fn replica(&self, site: &Site) -> anyhow::Result<Replica> {
        let mut replica = self.spawn(site)?;
        replica.process.ready("the relay", async |relay| relay.log().contains("relaying stream")).await?;
        Ok(replica)
    }

    pub async fn two_replicas(&self, site: &Site) -> anyhow::Result<[Replica; 2]> {
        Ok([self.replica(site).await?, self.replica(site).await?])
    }

    pub fn spawn(&self, site: &Site) -> anyhow::Result<Replica> {
        let Self { nats_url, stream, more_for_nats, rabbitmq_url, more_for_rabbitmq, queue, routes, .. } =
            self;
        let text = format!(
            "[engine]\nshadow = {}\n[nats]\nurl = {nats_url:?}\nstream = {stream:?}\n{more_for_nats}\n\
             [rabbitmq]\nurl = {rabbitmq_url:?}\n{more_for_rabbitmq}\n\
             [queues.{queue}]\nmax_depth = {}\n{routes}",
            !self.is_throttled, self.max_depth
        );
        let config = site.folder().join(site.unique("relay")).with_extension("toml");
        fs::write(&config, text)?;
        let [metrics_port] = free_ports()?;
        let mut command = Command::new(&site.tidegate);
        command.args(["relay", "--metrics", &metrics_port.to_string(), "--config"]).arg(&config);
        command.env_clear().envs(self.nats_login.clone()).envs([
            ("TIDEGATE_RABBITMQ_USER", USER),
            ("TIDEGATE_RABBITMQ_PASSWORD", &self.rabbitmq_password),
        ]);
        let process = Process::start(&mut command, config.with_extension("log"))?;
        Ok(Replica { process, metrics_port, prints_its_log: site.trace })
    }
}

impl Replica {
    /// The body of one of the relay's pages.
    pub async fn get(&self, path: &str) -> anyhow::Result<String> {
        let mut socket = TcpStream::connect(("127.0.0.1", self.metrics_port)).await?;
        socket.write_all(format!("GET {path} HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n").as_bytes()).await?;
        let mut response = String::new();
        socket.read_to_string(&mut response).await?;
        Ok(response.split_once("\r\n\r\n").unwrap_or_default().1.to_owned())
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        if self.prints_its_log {
            eprint!("{}", self.process.log());
        }
    }
}
