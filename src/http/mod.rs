//! Admission for HTTP servers, as a [tower](https://docs.rs/tower) layer.
//!
//! ```
//! use axum::{Router, routing::get};
//! use tidegate::{Engine, Priority, http::AdmissionLayer};
//!
//! let engine = Engine::builder().build()?;
//! let checkout = engine.class("checkout", Priority::Critical)?;
//! let export = engine.class("export", Priority::Bulk)?;
//!
//! let app: Router = Router::new()
//!     .route("/checkout", get(|| async { "paid" }).layer(AdmissionLayer::new(checkout)))
//!     .route("/export", get(|| async { "rows" }).layer(AdmissionLayer::new(export)));
//! # Ok::<(), tidegate::Error>(())
//! ```
//!
//! A rejection is a 503 with `Retry-After`. An admitted request is timed until its response's head is
//! ready, so a body that streams for an hour is neither slow nor in flight.

pub(crate) mod call;
pub(crate) mod classify;
pub(crate) mod dispatch;
mod future;
mod layer;
pub(crate) mod outcome;
pub(crate) mod priority;
pub(crate) mod rejection;
mod service;
pub(crate) mod upload;

pub use classify::Classify;
pub use future::ResponseFuture;
pub use layer::AdmissionLayer;
pub use outcome::Outcome;
pub use priority::{PRIORITY_HEADER, current_priority};
pub use service::Admission;
