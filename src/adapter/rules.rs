//! What a status or an error says about load.

use std::sync::Arc;

use crate::Outcome;

/// A timeout inside the service, as `tower_http` reports it, or a body that came too slowly.
pub(super) const REQUEST_TIMEOUT: u16 = 408;

/// Which statuses and errors count as overload.
#[derive(Clone, Debug)]
pub(super) struct OutcomeRules {
    /// `None` stands for a server's defaults, so that each request's copy touches no shared count.
    pub statuses: Option<Arc<Vec<u16>>>,
    pub on_error: Outcome,
}

impl Default for OutcomeRules {
    fn default() -> Self {
        Self { statuses: None, on_error: Outcome::Overload }
    }
}

impl OutcomeRules {
    #[inline]
    pub fn of_status(&self, status: u16) -> Outcome {
        let is_overload = match &self.statuses {
            Some(statuses) => statuses.contains(&status),
            // A server's own 429 is about one caller's quota, and says nothing about the load of the others.
            None => matches!(status, REQUEST_TIMEOUT | 503 | 504),
        };
        if is_overload {
            Outcome::Overload
        } else if (400..600).contains(&status) {
            // Failures tend to be quick, and would teach a baseline that real work cannot meet.
            Outcome::Ignored
        } else {
            Outcome::Success
        }
    }
}
