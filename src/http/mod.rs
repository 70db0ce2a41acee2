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
//! A refusal is a 503 with `Retry-After`. An admitted request is in flight until its response's body ends, and
//! its latency lasts until that body's first chunk.

mod classify;
mod future;
// The HTTP layer shares its service with the gRPC layer, which alone sets the codes.
#[cfg_attr(not(feature = "grpc"), allow(dead_code))]
pub(crate) mod grpc_status;
mod head;
mod layer;
pub(crate) mod refused;
mod request_body;
pub(crate) mod response_body;
mod service;

pub use classify::Classify;
pub use future::ResponseFuture;
pub use layer::AdmissionLayer;
pub use request_body::RequestBody;
pub use response_body::ResponseBody;
pub use service::Admission;

pub use crate::adapter::{PRIORITY_HEADER, current_priority};
