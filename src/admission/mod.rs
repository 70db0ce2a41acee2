//! The request path: everything that runs on a caller's thread.
//!
//! A request spends a token of its thread's [`lease`], or goes to the class's [`bucket`], which fills at
//! the class's [`rate`], and past the engine's [`guard`]. Its [`feedback`] moves the [`counters`] and may
//! leave one of the latency [`samples`]. The congestion thread answers through the [`growth`] word and by cutting
//! rates. A caller that would rather [`wait`] joins the class's [`line`](mod@line).

mod admit;
#[cfg(feature = "tokio")]
mod awaiting;
mod blocking;
mod bucket;
mod change;
mod class;
pub(crate) mod counters;
mod feedback;
pub(crate) mod gate;
pub(crate) mod growth;
pub(crate) mod guard;
mod lease;
pub(crate) mod line;
#[cfg(all(test, tidegate_loom))]
pub(crate) mod models;
mod pacing;
mod permit;
mod rate;
mod reservation;
pub(crate) mod samples;
pub(crate) mod seat;
pub(crate) mod settings;
mod snapshot;
pub(crate) mod state;
#[cfg(feature = "tokio")]
mod stream;
mod terms;
#[cfg(all(test, not(tidegate_loom)))]
mod tests;
mod wait;
mod wakes;

pub use change::ClassChange;
pub use class::Class;
pub use permit::{OwnedPermit, Permit};
pub use reservation::Reservation;
pub use snapshot::{ClassSnapshot, Rejections};
#[cfg(feature = "tokio")]
pub use stream::Paced;
