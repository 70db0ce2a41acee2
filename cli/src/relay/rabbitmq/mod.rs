//! The RabbitMQ side: the publishing connection, and the readings of the queues' depth.

pub mod depth;
pub mod dialer;
pub mod link;
