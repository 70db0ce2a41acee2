//! The gate: one limit, a queue in order of priority, and a freed place handed straight on.
//!
//! ```text
//! request ──► its class's rate and cap ──► the engine's limit ──► work ──► the permit ends
//!                  │ none left                 │ full    ▲                       │
//!                  ▼                           ▼         └────── hand-off ◄──────┘
//!            its line is held ──────────► a line for each class, by priority ──► waited too long: refused
//! ```
//!
//! While there is room, nothing here is touched: a request moves the engine's count, and so does its end. That
//! count's word also says how important the first waiter is. An arrival that is no more important finds no room,
//! whatever the count, and an ending permit that sees a waiter comes here. So a freed place can go only to the
//! best waiter, whom the [`queue`] picks.
//!
//! Whoever holds the one lock serves the queue: it acquires on the waiters' behalf, leaves each its answer, and
//! wakes it once the lock is free. Arrivals, ends, ticks and changes all do that, so a waiter that is never polled
//! holds nobody up. A line that its own rate or cap holds steps out of the order until that may have changed. One
//! waiter of a line keeps a timer, and only when time alone can help it.

mod desk;
mod list;
mod queue;
mod request;
#[cfg(all(test, not(tidegate_loom)))]
mod tests;
mod wakeups;

pub(super) use self::desk::Desk;
pub(crate) use self::desk::{Gate, MAX_WAITERS};
pub(super) use self::list::Ticket;
pub(super) use self::request::{Bound, Kind, Request};
pub(crate) use self::wakeups::Wakeups;
