//! One pipeline under test: a NATS server of its own, an exchange and a queue.

use async_nats::jetstream::consumer::Info;
use lapin::message::Delivery;
use lapin::options::{
    BasicGetOptions, BasicPublishOptions, ConfirmSelectOptions, ExchangeDeclareOptions, QueueBindOptions,
    QueueDeclareOptions, QueueDeleteOptions,
};
use lapin::types::{AMQPValue, FieldTable};
use lapin::uri::AMQPUri;
use lapin::{BasicProperties, Channel, ExchangeKind};
use tidegate::Priority;

use crate::ledger::Ledger;
use crate::login::USER;
use crate::nats::{Nats, NatsOptions, STREAM};
use crate::process::{PATIENCE, wait_until};
use crate::rabbitmq;
use crate::replica::Settings;
use crate::site::Site;
use crate::traffic::{self, Producer, Task, event_types};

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
    queue_type: &'static str,
}

impl Rig {
    pub async fn new(site: &Site) -> anyhow::Result<Self> {
        Self::with_nats(site, NatsOptions::default()).await
    }

    pub async fn with_nats(site: &Site, options: NatsOptions) -> anyhow::Result<Self> {
        let (nats, ledger) = (Nats::start(site, options).await?, Ledger::default());
        let producer =
            Producer { jetstream: nats.jetstream.clone(), ledger: ledger.clone(), types: event_types };
        let uri = site.rabbitmq.uri.clone();
        let channel = rabbitmq::connect(&uri).await?.create_channel().await?;
        let (name, queue_type) =
            (site.unique("events"), if site.has_quorum_queues { "quorum" } else { "classic" });
        let rig = Self { nats, name, ledger, producer, channel, uri, queue_type };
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
        arguments.insert("x-queue-type".into(), AMQPValue::LongString(self.queue_type.into()));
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

    /// Offers a queue messages that are no events, one at a time.
    pub async fn fill(&self, queue: &str, messages: usize) -> lapin::Result<()> {
        let channel = rabbitmq::connect(&self.uri).await?.create_channel().await?;
        channel.confirm_select(ConfirmSelectOptions::default()).await?;
        for _ in 0..messages {
            let (options, properties) = (BasicPublishOptions::default(), BasicProperties::default());
            channel.basic_publish("".into(), queue.into(), options, b"", properties).await?.await?;
        }
        Ok(())
    }

    pub async fn take_all(&self) -> lapin::Result<Vec<Delivery>> {
        let mut taken = Vec::new();
        while let Some(message) =
            self.channel.basic_get(self.name.as_str().into(), BasicGetOptions { no_ack: true }).await?
        {
            taken.push(message.delivery);
        }
        Ok(taken)
    }

    pub async fn depth(&self) -> lapin::Result<u32> {
        let passive = QueueDeclareOptions::default().passive();
        let queue = self.channel.queue_declare(self.name.as_str().into(), passive, FieldTable::default());
        Ok(queue.await?.message_count())
    }

    pub async fn depth_reaches(&self, depth: u32) -> anyhow::Result<()> {
        let has_reached = async || self.depth().await.is_ok_and(|now| now >= depth);
        wait_until(&format!("{depth} events in the queue"), PATIENCE, has_reached).await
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
            program: site.tidegate.clone(),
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
            rabbitmq_user: USER.into(),
            rabbitmq_password: site.password.clone(),
            system_authorities: None,
        }
    }
}

pub fn route(subject: &str, priority: Priority, exchange: &str) -> String {
    format!("[[routes]]\nsubjects = [{subject:?}]\npriority = \"{priority}\"\nexchange = {exchange:?}\n")
}
