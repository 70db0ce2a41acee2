//! The commands of the `tidegate` binary. No public API.

pub mod check;
pub mod demo;
pub mod prometheus;
#[cfg(feature = "relay")]
pub mod relay;
pub mod sim;
mod table;
pub mod terminal;
pub mod trace;
mod version;
