//! The calls that wait. Each tries first, and then drives one [`wait`] through the gate.

#[cfg(feature = "tokio")]
mod awaiting;
mod blocking;
mod entry;
#[cfg(feature = "tokio")]
mod stream;
mod timer;
mod wait;

pub use self::entry::{Entry, Terms, Waiting};
#[cfg(feature = "tokio")]
pub use self::stream::Paced;
