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
//! ready, so a body that streams for an hour is neither slow nor in flight, unless
//! [`time_body`](AdmissionLayer::time_body) names it.

mod bodies;
mod classify;
pub(crate) mod discard;
mod dispatch;
pub(crate) mod exchange;
mod future;
mod head;
mod layer;
mod outcome;
pub(crate) mod rejection;
mod service;

pub use classify::Classify;
pub use future::ResponseFuture;
pub use head::PRIORITY_HEADER;
pub use layer::AdmissionLayer;
pub use outcome::Outcome;
#[cfg(feature = "grpc")]
pub(crate) use outcome::stated_in;
pub use service::Admission;

pub use crate::adapter::current_priority;
