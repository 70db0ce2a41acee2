//! An event from the log, and the AMQP properties that carry it on.

use std::fmt::Display;

use async_nats::header::NATS_MESSAGE_ID;
use async_nats::{HeaderMap, Subject};
use bytes::Bytes;
use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable, ShortString};

use super::subject::MAX_NAME_BYTES;

/// AMQP's delivery mode for a message that must survive a restart of the broker.
const PERSISTENT: u8 = 2;
/// A frame's own bytes, and the properties beside the headers: three short strings and some flags.
const FRAME_OVERHEAD_BYTES: usize = 1024;
/// The most that AMQP adds to a header's name and value, in lengths and type tags.
const HEADER_OVERHEAD_BYTES: usize = 11;

pub struct Event {
    /// The publisher's `Nats-Msg-Id`, or else its place in the stream: the same on every delivery.
    pub id: ShortString,
    pub body: Bytes,
    pub headers: Option<HeaderMap>,
    /// Where JetStream expects the ack.
    pub reply: Subject,
    /// 1 the first time.
    pub delivery: u32,
    /// How many more events of this type the log held when it sent this one.
    pub backlog: u64,
}

impl Event {
    /// Fails for headers that AMQP cannot carry. They must all fit one frame of `frame_bytes`: over a
    /// larger one, RabbitMQ closes the connection that every event type shares.
    pub fn properties(&self, subject: &ShortString, frame_bytes: usize) -> Result<BasicProperties, String> {
        let mut properties = BasicProperties::default()
            .with_delivery_mode(PERSISTENT)
            .with_message_id(self.id.clone())
            .with_type(subject.clone());
        let Some(headers) = &self.headers else { return Ok(properties) };
        let mut table = FieldTable::default();
        let mut bytes = 0;
        for (name, values) in headers.iter() {
            let name: &str = name.as_ref();
            bytes += name.len();
            bytes += values.iter().map(|value| value.as_str().len() + HEADER_OVERHEAD_BYTES).sum::<usize>();
            let text = |value: &async_nats::HeaderValue| AMQPValue::LongString(value.as_str().into());
            let value = match values.as_slice() {
                [only] => text(only),
                several => AMQPValue::FieldArray(several.iter().map(text).collect::<Vec<_>>().into()),
            };
            table.insert(header_name(name)?, value);
            if name.eq_ignore_ascii_case("content-type")
                && let Some(content_type) = values.first().and_then(|value| short(value.as_str()))
            {
                properties = properties.with_content_type(content_type);
            }
        }
        let room = frame_bytes.saturating_sub(FRAME_OVERHEAD_BYTES);
        if bytes > room {
            return Err(format!("an event's headers take {bytes} bytes, and RabbitMQ has room for {room}"));
        }
        Ok(properties.with_headers(table))
    }
}

pub fn message_id(headers: Option<&HeaderMap>, stream: &str, place: impl Display) -> ShortString {
    let given = headers.and_then(|headers| headers.get(NATS_MESSAGE_ID)).map(|id| id.as_str());
    (given.filter(|id| !id.is_empty()).and_then(short))
        .or_else(|| short(&format!("{stream}:{place}")))
        .unwrap_or_else(|| place.to_string().into())
}

fn header_name(name: &str) -> Result<ShortString, String> {
    match name {
        // RabbitMQ reads these two as more routing keys, and closes the channel if one is a string.
        "CC" | "BCC" => Ok(format!("Nats-{name}").into()),
        _ => short(name).ok_or_else(|| {
            format!("a header name has {} bytes, and AMQP carries {MAX_NAME_BYTES} at most", name.len())
        }),
    }
}

/// `None` for text that is too long for an AMQP short string, or holds a NUL.
pub(super) fn short(text: &str) -> Option<ShortString> {
    ShortString::try_new(text).ok().filter(|_| !text.contains('\0'))
}
