//! The request path: everything that runs on a caller's thread.
//!
//! A [`Class`] and its [`Permit`] are thin handles on a class's [`state`]. A request that its thread's lease covers
//! comes in through [`admit`]. Any other makes an [`arrival`] at the one [`pipeline`], which asks each rule's owner in
//! turn: [`controls`], the [`rate`] and the [`places`]. [`fairness`] says how much of their room a key may use. A
//! request that finds no room may wait at the [`gate`], to which [`core`] hands each freed place. A thread counts and
//! times its requests in its own [`shard`]. The congestion thread reaches a class only through [`steering`].

mod activity;
mod admit;
mod arrival;
mod ask;
mod change;
mod class;
mod concurrency;
mod controls;
mod core;
mod fairness;
mod gate;
mod keyed;
mod lines;
#[cfg(all(test, tidegate_loom))]
pub(crate) mod models;
mod permit;
mod pipeline;
mod places;
mod rate;
mod reservation;
pub(crate) mod settings;
mod shard;
mod shared;
mod snapshot;
mod state;
mod steering;
mod untimed;
mod waiting;
mod work;

pub use self::change::ClassChange;
pub use self::class::Class;
pub(crate) use self::concurrency::{ALL_OPEN, Limits, PriorityLimits};
pub(crate) use self::core::ClassCore;
pub(crate) use self::gate::{Gate, MAX_WAITERS, Wakeups};
pub use self::permit::{OwnedPermit, Permit};
pub(crate) use self::rate::{Growth, Stamp};
pub use self::reservation::Reservation;
pub(crate) use self::shard::{Count, Counts, Full, SLOTS};
pub(crate) use self::shared::{Headroom, Shared, Stated};
pub use self::snapshot::{ClassSnapshot, Rejections};
pub(crate) use self::state::{ClassState, Identity};
pub(crate) use self::steering::{ClassDecision, ClassReading, Cut, Steering};
pub use self::untimed::UntimedWork;
#[cfg(feature = "tokio")]
pub use self::waiting::Paced;
pub use self::waiting::{Entry, Terms, Waiting};
