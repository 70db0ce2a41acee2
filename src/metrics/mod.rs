//! Metrics through the [`metrics`] facade.
//!
//! Requests never touch the facade: a [`Publisher`] copies the engine's own counters to it from time to
//! time. `docs/metrics.md` lists the metrics.
//!
//! ```
//! use std::time::Duration;
//! use tidegate::{Engine, metrics::Publisher};
//!
//! // Install your recorder, such as `metrics-exporter-prometheus`, then:
//! let engine = Engine::builder().build()?;
//! Publisher::new(&engine).spawn(Duration::from_secs(1))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod group;
mod label;
mod ledger;
mod publisher;
mod record;
mod series;
mod signal;

pub use publisher::Publisher;
