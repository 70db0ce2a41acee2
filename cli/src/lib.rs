//! The commands of the `tidegate` binary. No public API.

pub mod check;
pub mod demo;
pub mod files;
pub mod prometheus;
pub mod relay;
pub mod sim;
pub mod trace;
