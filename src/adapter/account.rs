//! What the engine is still owed about one request.

use std::mem;

use crate::{Class, Outcome, OwnedPermit, UntimedWork};

/// Dropping it cancels the permit.
#[derive(Debug, Default)]
pub(super) enum Account {
    /// Nothing: the request has no class, or has ended.
    #[default]
    Settled,
    Timed(OwnedPermit),
    /// The peer sets the pace, so the permit has ended. The law still needs the outcome, good or bad: failures
    /// alone would look like all that there is.
    Untimed(UntimedWork),
    /// A stream that was counted as a success when it started, and may yet fail.
    #[cfg(feature = "grpc")]
    Streaming(Class),
}

impl Account {
    #[inline]
    pub fn class(&self) -> Option<&Class> {
        match self {
            Self::Settled => None,
            Self::Timed(permit) => Some(permit.class()),
            Self::Untimed(work) => Some(work.class()),
            #[cfg(feature = "grpc")]
            Self::Streaming(class) => Some(class),
        }
    }

    pub fn is_timed(&self) -> bool {
        matches!(self, Self::Timed(_))
    }

    pub fn stop_timing(&mut self) {
        *self = match mem::take(self) {
            Self::Timed(permit) => Self::Untimed(permit.into_untimed()),
            other => other,
        };
    }

    #[cfg(feature = "grpc")]
    pub fn start_streaming(&mut self) {
        if let Self::Timed(permit) = self {
            let class = permit.class().clone();
            mem::replace(self, Self::Streaming(class)).finish(Outcome::Success);
        }
    }

    /// Reports the outcome. Later calls do nothing.
    #[inline]
    pub fn finish(&mut self, outcome: Outcome) {
        match mem::take(self) {
            Self::Timed(permit) => permit.finish(outcome),
            other => other.report_late(outcome),
        }
    }

    fn report_late(self, outcome: Outcome) {
        match (self, outcome) {
            (Self::Untimed(work), _) => work.finish(outcome),
            #[cfg(feature = "grpc")]
            (Self::Streaming(class), Outcome::Overload) => {
                class.retract_success();
                class.report_overload();
            }
            _ => {}
        }
    }
}
