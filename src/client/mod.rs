//! Admission on the calling side: a tower layer that keeps a client from overloading its downstream.
//!
//! It wraps hyper-util's `Client`, tonic's `Channel` and, with the feature `reqwest`, reqwest's `Client`.
//!
//! ```
//! use tidegate::{Engine, Priority, client::ThrottleLayer};
//! use tower::Layer;
//!
//! # #[tokio::main] async fn main() -> Result<(), tidegate::Error> {
//! let inventory = Engine::builder().build()?; // one engine for each downstream
//! let lookups = inventory.class("lookups", Priority::Normal)?;
//!
//! let channel = tonic::transport::Channel::from_static("http://127.0.0.1:50051").connect_lazy();
//! let channel = ThrottleLayer::new(lookups).layer(channel);
//! let client = tonic_health::pb::health_client::HealthClient::new(channel);
//! # Ok(()) }
//! ```

mod attempt;
mod layer;
mod pauses;
#[cfg(feature = "reqwest")]
mod reqwest;
mod retry_after;
mod service;

pub use layer::ThrottleLayer;
pub use retry_after::retry_after;
pub use service::Throttle;

type BoxError = Box<dyn std::error::Error + Send + Sync>;
type BoxFuture<T> = std::pin::Pin<Box<dyn Future<Output = Result<T, BoxError>> + Send>>;
