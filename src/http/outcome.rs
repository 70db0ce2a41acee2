//! What a response says about load.

use std::sync::Arc;

use http::{Extensions, StatusCode};

use crate::Rejected;

/// What a finished request says about load.
///
/// The layers read it from the status. A handler that knows better puts one in its response's extensions.
///
/// ```
/// use axum::{Extension, response::IntoResponse};
/// use tidegate::http::Outcome;
///
/// async fn cached() -> impl IntoResponse {
///     (Extension(Outcome::Ignore), "from the cache")
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// The work was done, and its duration is a latency sample.
    Success,
    /// A timeout, or a refusal for lack of capacity.
    Overload,
    /// Nothing about load: a bad request, a cache hit.
    Ignore,
}

impl Outcome {
    /// The outcome that a response carries with it, whatever its status.
    #[inline]
    pub(crate) fn stated_in(extensions: &Extensions) -> Option<Self> {
        if extensions.is_empty() {
            return None;
        }
        // An inner layer's shedding, taken for overload, would feed itself.
        extensions.get::<Self>().copied().or_else(|| extensions.get::<Rejected>().map(|_| Self::Ignore))
    }
}

const OVERLOAD_STATUSES: &[StatusCode] =
    &[StatusCode::TOO_MANY_REQUESTS, StatusCode::SERVICE_UNAVAILABLE, StatusCode::GATEWAY_TIMEOUT];

/// Which statuses and errors count as overload.
#[derive(Clone, Debug)]
pub(crate) struct OutcomeRules {
    /// `None` stands for [`OVERLOAD_STATUSES`], so that each request's copy touches no shared count.
    statuses: Option<Arc<[StatusCode]>>,
    pub(crate) on_error: Outcome,
}

impl Default for OutcomeRules {
    fn default() -> Self {
        Self { statuses: None, on_error: Outcome::Overload }
    }
}

impl OutcomeRules {
    pub(crate) fn set_statuses(&mut self, statuses: impl IntoIterator<Item = StatusCode>) {
        self.statuses = Some(statuses.into_iter().collect());
    }

    pub(crate) fn set_errors_are_overload(&mut self, overload: bool) {
        self.on_error = if overload { Outcome::Overload } else { Outcome::Ignore };
    }

    #[inline]
    pub(crate) fn of_status(&self, status: StatusCode) -> Outcome {
        if self.statuses.as_deref().unwrap_or(OVERLOAD_STATUSES).contains(&status) {
            Outcome::Overload
        } else if status.is_client_error() || status.is_server_error() {
            // Failures tend to be quick, and would teach a baseline that real work cannot meet.
            Outcome::Ignore
        } else {
            Outcome::Success
        }
    }
}
