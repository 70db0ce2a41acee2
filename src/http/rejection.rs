//! The answer to a rejected request, and its retry hint.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{HeaderName, Response, StatusCode};

use crate::Rejected;

/// `Retry-After` in milliseconds, under the name that many API clients read. A caller that is told a whole
/// second for a wait of a few milliseconds leaves the server idle for the rest.
pub(crate) const RETRY_AFTER_MS: HeaderName = HeaderName::from_static("retry-after-ms");

/// The most by which a hint is stretched, as a share of it, so that callers do not all return at once.
const JITTER_SHARE: f64 = 0.5;

/// The longest hint before jitter. A closed class has no end to name, and callers should look again.
const LONGEST_HINT: Duration = Duration::from_secs(3600);

/// The wait in whole milliseconds, with jitter: never early, and never 0, which would ask for a retry at once.
pub(crate) fn retry_hint_ms(wait: Duration) -> u64 {
    // Each `RandomState` has new keys, so the hash of nothing is a cheap random number.
    let random = RandomState::new().hash_one(()) as f64 / u64::MAX as f64;
    let wait = wait.min(LONGEST_HINT);
    let stretched = wait + wait.mul_f64(JITTER_SHARE * random);
    (stretched.as_nanos().div_ceil(1_000_000) as u64).max(1)
}

pub(super) fn response<B: Default>(status: StatusCode, rejected: Rejected) -> Response<B> {
    let mut response = Response::new(B::default());
    *response.status_mut() = status;
    let milliseconds = retry_hint_ms(rejected.retry_after());
    response.headers_mut().insert(RETRY_AFTER, milliseconds.div_ceil(1000).into());
    response.headers_mut().insert(RETRY_AFTER_MS, milliseconds.into());
    response.extensions_mut().insert(rejected);
    response
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn hints(wait: Duration) -> BTreeSet<u64> {
        (0..2000).map(|_| retry_hint_ms(wait).div_ceil(1000)).collect()
    }

    #[test]
    fn a_hint_is_never_zero() {
        assert_eq!(hints(Duration::ZERO), BTreeSet::from([1]));
        assert_eq!(hints(Duration::from_millis(3)), BTreeSet::from([1]));
    }

    #[test]
    fn hints_are_spread_and_never_early() {
        assert_eq!(hints(Duration::from_millis(7300)), BTreeSet::from([8, 9, 10, 11]));
    }

    #[test]
    fn an_endless_wait_gives_a_bounded_hint() {
        assert!(hints(Duration::MAX).iter().all(|seconds| (3600..=5400).contains(seconds)));
    }
}
