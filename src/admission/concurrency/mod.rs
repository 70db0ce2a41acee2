//! The counts of work in flight, and the limits on them: the engine's [`SharedLimit`] and a class's [`OwnLimit`].

mod count;
mod limits;
mod own;
mod shared;

pub(super) use self::count::{Ceiling, UNLIMITED, Urgency};
pub(super) use self::limits::{Access, Tier};
pub(crate) use self::limits::{Limits, PriorityLimits};
pub(super) use self::own::OwnLimit;
pub(crate) use self::shared::{ALL_OPEN, SharedLimit};
