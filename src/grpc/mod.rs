//! Admission for gRPC servers such as [tonic](https://docs.rs/tonic).
//!
//! ```
//! use tidegate::{Engine, Priority, grpc::AdmissionLayer};
//!
//! let engine = Engine::builder().build()?;
//! let calls = engine.class("calls", Priority::Normal)?;
//! let server = tonic::transport::Server::builder().layer(AdmissionLayer::new(calls));
//! # Ok::<(), tidegate::Error>(())
//! ```
//!
//! A rejection is a trailers-only `UNAVAILABLE` with `grpc-retry-pushback-ms`. A call's outcome is its
//! `grpc-status`, and a call that turns out to stream, in either direction, stops being timed.

mod future;
mod layer;
mod request_body;
pub(crate) mod response_body;
mod service;
pub(crate) mod status;

pub use future::ResponseFuture;
pub use layer::AdmissionLayer;
pub use request_body::RequestBody;
pub use response_body::ResponseBody;
pub use service::Admission;
