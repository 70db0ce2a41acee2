//! Callers who wait for a grant. Nothing here knows a class.
//!
//! A [`WaitQueue`] orders the waiters of one class, and [`Turns`] orders the classes whose first waiter needs
//! room under the engine's concurrency limit.

mod queue;
mod turns;
mod wakeups;

pub(super) use self::queue::{Attempt, Line, Served, WaitQueue, Waiter};
pub(crate) use self::turns::Turns;
pub(crate) use self::wakeups::Wakeups;
