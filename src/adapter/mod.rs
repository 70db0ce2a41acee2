//! The rules of admission for a server, in no framework's types. The HTTP, gRPC and actix-web middleware are
//! written on them, and so can yours be.
//!
//! A [`Policy`] holds the settings and gives each request a [`Decision`]. An admitted request is a [`Call`],
//! which is told how it ended, or becomes a [`Reply`] that lasts until the response's body ends. A [`Peer`] keeps
//! the time that a slow sender takes out of the call's latency.
//!
//! ```
//! use std::borrow::Cow;
//! use std::future::poll_fn;
//! use std::pin::pin;
//! use tidegate::adapter::{Head, Policy};
//!
//! struct Request {
//!     path: String,
//! }
//!
//! impl Head for Request {
//!     fn method(&self) -> &str {
//!         "GET"
//!     }
//!     fn path(&self) -> Cow<'_, str> {
//!         Cow::Borrowed(&self.path)
//!     }
//!     fn is_http1(&self) -> bool {
//!         true
//!     }
//!     fn header_values(&self, _name: &str) -> impl Iterator<Item = &[u8]> {
//!         std::iter::empty()
//!     }
//! }
//!
//! async fn serve(policy: &Policy<Request>, request: Request, handler: impl Future<Output = u16>) -> u16 {
//!     let mut call = match policy.admit(&request, &request).resolve().await {
//!         Ok(call) => call,
//!         Err(refusal) => return refusal.status(),
//!     };
//!     let mut handler = pin!(handler);
//!     let status = poll_fn(|context| call.run(|| handler.as_mut().poll(context))).await;
//!     call.finish(call.outcome_of(status));
//!     status
//! }
//! ```

mod call;
mod decision;
pub(crate) mod head;
pub(crate) mod options;
mod policy;
mod priority;
pub(crate) mod refusal;
mod reply;
mod room;
mod rules;
mod run_queue;
mod selection;
pub(crate) mod unread;
mod watch;

pub use call::Call;
pub use decision::{Decision, Deferred};
pub use head::Head;
pub use policy::Policy;
#[cfg(feature = "client")]
pub(crate) use priority::ByPriority;
pub use priority::{PRIORITY_HEADER, current_priority};
pub use refusal::Refusal;
pub use reply::Reply;
#[cfg(feature = "config")]
pub(crate) use selection::Key;
pub use selection::Selection;
#[cfg(any(feature = "config", feature = "client"))]
pub(crate) use selection::Treatment;
pub use unread::{Piece, read_away};
pub use watch::Peer;
