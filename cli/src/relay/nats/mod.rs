//! The JetStream side: connections, the stream and its event types, and a durable consumer for each.

mod connection;
pub mod consumer;
pub mod discovery;
mod durable;
mod recovery;
mod settings;
pub mod source;
