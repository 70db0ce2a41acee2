//! What a response says about load.

use http::Extensions;

use crate::Rejected;

/// What a finished request says about load.
///
/// The layers read it from the status. A handler that knows better puts one in its response's extensions. A
/// [`tidegate::Outcome`](crate::Outcome) there has the same effect.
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

/// The outcome that a response carries with it, whatever its status.
#[inline]
pub(crate) fn stated_in(extensions: &Extensions) -> Option<crate::Outcome> {
    if extensions.is_empty() { None } else { look_up(extensions) }
}

fn look_up(extensions: &Extensions) -> Option<crate::Outcome> {
    match extensions.get::<Outcome>() {
        Some(Outcome::Success) => Some(crate::Outcome::Success),
        Some(Outcome::Overload) => Some(crate::Outcome::Overload),
        Some(Outcome::Ignore) => Some(crate::Outcome::Ignored),
        // An inner layer's shedding, taken for overload, would feed itself.
        None => extensions
            .get()
            .copied()
            .or_else(|| extensions.get::<Rejected>().map(|_| crate::Outcome::Ignored)),
    }
}
