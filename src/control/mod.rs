//! What happens in a tick. Nothing here reads a clock, locks or sleeps.
//!
//! The [`regulator`] gathers a [`window`] from each class's [`ledger`], has a law judge it, and carries the
//! [`decision`] out. The laws, [`classic`] and [`adaptive`], share one trait and see only numbers. Under either, the
//! [`headroom`] shares out the figures that a user has stated.

mod adaptive;
mod classic;
mod decision;
mod headroom;
mod law;
pub(crate) mod ledger;
pub(crate) mod regulator;
mod signal;
pub(crate) mod window;

pub use decision::{Cause, Mode};
pub use law::Law;
pub use signal::{CauseTimes, Signal};
