//! The JetStream side: connections, the stream and its event types, and a durable consumer for each.

pub mod backlog;
mod connection;
pub mod consumer;
pub mod discovery;
mod durable;
mod losses;
mod recovery;
pub mod rivals;
mod settings;
pub mod source;
