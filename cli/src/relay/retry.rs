//! How long the relay waits before it tries again.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use crate::terminal::printable;

/// Short enough that one hiccup costs an event little.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// Plus as much again in jitter: the longest that a repaired broker or binding goes unnoticed.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Pauses that double, with jitter so that replicas and event types do not retry in step.
pub struct Backoff {
    seed: u64,
    pauses: backon::ExponentialBackoff,
}

impl Backoff {
    pub fn new() -> Self {
        Self::seeded(random_seed())
    }

    pub fn seeded(seed: u64) -> Self {
        let pauses = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE);
        Self { seed, pauses: pauses.with_jitter().with_jitter_seed(seed).without_max_times().build() }
    }

    pub fn reset(&mut self) {
        *self = Self::seeded(self.seed.wrapping_add(1));
    }

    pub fn next_pause(&mut self) -> Duration {
        self.pauses.next().unwrap_or(LONGEST_PAUSE)
    }

    pub async fn pause(&mut self) {
        tokio::time::sleep(self.next_pause()).await;
    }
}

pub fn random_seed() -> u64 {
    RandomState::new().hash_one(())
}

/// A fault that lasts: logged when it starts or changes and when it ends, not on each attempt.
pub struct Trouble {
    cause: Option<String>,
    pub backoff: Backoff,
}

impl Trouble {
    pub fn none() -> Self {
        Self { cause: None, backoff: Backoff::new() }
    }

    pub fn note(&mut self, about: &str, cause: String) {
        if self.cause.as_ref() != Some(&cause) {
            // A broker's reply can quote a subject, and a subject can hold terminal escapes.
            tracing::warn!("{about}: {}; retrying", printable(&cause));
        }
        self.cause = Some(cause);
    }

    pub fn end(&mut self, about: &str) {
        if self.cause.take().is_some() {
            tracing::info!("{about}: working again");
            self.backoff.reset();
        }
    }
}
