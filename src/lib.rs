//! Lock-free admission control.

#![forbid(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations)]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod admission;
mod clock;
mod control;
mod engine;
mod error;
mod priority;
mod rejected;
mod sync;

#[cfg(feature = "client")]
pub mod client;
#[cfg(feature = "config")]
pub mod config;
#[cfg(feature = "grpc")]
pub mod grpc;
#[cfg(feature = "tower")]
pub mod http;
#[cfg(feature = "metrics")]
pub mod metrics;

#[cfg(feature = "tokio")]
pub use admission::Paced;
pub use admission::{Class, ClassChange, ClassSnapshot, OwnedPermit, Permit, Rejections, Reservation};
pub use clock::{Clock, ManualClock};
pub use control::{Cause, Law, Signal, Verdict};
pub use engine::{ClassBuilder, Controller, Engine, EngineBuilder, Sensor, Snapshot};
pub use error::Error;
pub use priority::Priority;
pub use rejected::{Reason, Rejected};
