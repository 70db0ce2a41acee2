//! One admitted request, from its permit to its outcome.

use std::mem;

use super::Outcome;
use crate::{Class, OwnedPermit, Permit};

/// What the engine is still owed about a request. Dropping it cancels the permit.
#[derive(Default)]
pub(crate) enum Call {
    /// Nothing: the request has no class, or has ended.
    #[default]
    Settled,
    Timed(OwnedPermit),
    /// The peer sets the pace, so the permit has ended. Only an overload is still news.
    Untimed(Class),
}

impl Call {
    #[inline]
    pub(crate) fn begin(class: &Class, permit: Permit<'_>, untimed: bool) -> Self {
        if untimed {
            permit.ignore();
            Self::Untimed(class.clone())
        } else {
            Self::Timed(permit.into_owned())
        }
    }

    /// Reports the outcome. Later calls do nothing.
    #[inline]
    pub(crate) fn end(&mut self, outcome: Outcome) {
        match (mem::take(self), outcome) {
            (Self::Timed(permit), Outcome::Success) => permit.success(),
            (Self::Timed(permit), Outcome::Overload) => permit.overload(),
            (Self::Timed(permit), Outcome::Ignore) => permit.ignore(),
            (Self::Untimed(class), Outcome::Overload) => class.report_overload(),
            (Self::Untimed(_) | Self::Settled, _) => {}
        }
    }
}
