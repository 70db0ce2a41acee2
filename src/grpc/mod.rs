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
//! A refusal is a trailers-only `UNAVAILABLE` with `grpc-retry-pushback-ms`. A call is in flight until its
//! trailers, and its outcome is their `grpc-status`.

mod layer;

pub use layer::AdmissionLayer;

pub use crate::http::{Admission, RequestBody, ResponseBody, ResponseFuture};
