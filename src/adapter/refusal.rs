//! What a refused caller is told.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::{Class, Rejected};

/// `Retry-After` in milliseconds, under the name that many API clients read. A caller that is told a whole
/// second for a wait of a few milliseconds leaves the server idle for the rest.
pub(crate) const RETRY_AFTER_MS: &str = "retry-after-ms";

/// The most by which a hint is stretched, as a share of it, so that callers do not all return at once.
const JITTER_SHARE: f64 = 0.5;

/// The longest hint before jitter. A closed class has no end to name, and callers should look again.
const LONGEST_HINT: Duration = Duration::from_secs(3600);

/// A class's name is any text, and a header's value is not.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

/// The answer to a request that is not to be started.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub(super) rejected: Rejected,
    pub(super) status: u16,
    pub(super) is_past_deadline: bool,
    /// The class's name, if the caller may know it.
    pub(super) class: Option<Box<str>>,
}

/// How a policy words its refusals.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wording {
    pub status: u16,
    pub explain: bool,
}

impl Wording {
    pub fn refuse(self, class: &Class, rejected: Rejected) -> Refusal {
        let class = self.explain.then(|| utf8_percent_encode(class.name(), ESCAPED).to_string().into());
        Refusal { rejected, status: self.status, is_past_deadline: false, class }
    }
}

impl Refusal {
    /// The reason and the engine's estimate of the wait. Put it in the response's extensions.
    pub fn rejected(&self) -> Rejected {
        self.rejected
    }

    /// The HTTP status to answer with, from 400 to 599.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// Whether the caller's own deadline passed before its request could start.
    pub fn is_past_deadline(&self) -> bool {
        self.is_past_deadline
    }

    /// Whether the caller may know the class and the reason.
    pub fn explains(&self) -> bool {
        self.class.is_some()
    }

    /// The headers of an HTTP response: the hints, with fresh jitter, and the [explanation](Self::explanation).
    /// Names are in lower case, and values are printable ASCII.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, String)> {
        let milliseconds = retry_hint_ms(self.rejected.retry_after());
        let hints = [("retry-after", milliseconds.div_ceil(1000)), (RETRY_AFTER_MS, milliseconds)];
        hints.map(|(name, number)| (name, number.to_string())).into_iter().chain(self.explanation())
    }

    /// The headers that name the class and the reason. There are none unless the policy or a rule asks.
    pub fn explanation(&self) -> impl Iterator<Item = (&'static str, String)> {
        let reason = self.rejected.reason().as_str();
        self.class.iter().flat_map(move |class| {
            [("tidegate-class", class.to_string()), ("tidegate-reason", reason.into())]
        })
    }
}

/// The wait in whole milliseconds, with jitter: never early, and never 0, which would ask for a retry at once.
pub(crate) fn retry_hint_ms(wait: Duration) -> u64 {
    // Each `RandomState` has new keys, so the hash of nothing is a cheap random number.
    let random = RandomState::new().hash_one(()) as f64 / u64::MAX as f64;
    let milliseconds = wait.min(LONGEST_HINT).as_secs_f64() * 1e3 * (1.0 + JITTER_SHARE * random);
    milliseconds as u64 + 1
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
