//! How long the relay waits before it tries again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use crate::terminal::printable;

/// Short enough that one hiccup costs an event little.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// Plus as much again in jitter: the longest that a repaired broker or binding goes unnoticed.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Far over the longest pause, or a refused event would always be next in line.
const LONGEST_REDELIVERY_DELAY: Duration = Duration::from_secs(30);

/// Pauses that double, with jitter so that replicas and event types do not retry in step.
pub struct Backoff(backon::ExponentialBackoff);

impl Backoff {
    pub fn new() -> Self {
        let pauses = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE);
        Self(pauses.with_jitter().without_max_times().build())
    }

    pub fn next_pause(&mut self) -> Duration {
        self.0.next().unwrap_or(LONGEST_PAUSE)
    }

    pub async fn pause(&mut self) {
        tokio::time::sleep(self.next_pause()).await;
    }
}

pub fn redelivery_delay(delivery: u32) -> Duration {
    FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(delivery)).min(LONGEST_REDELIVERY_DELAY)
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

    pub fn is_ongoing(&self) -> bool {
        self.cause.is_some()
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
            self.backoff = Backoff::new();
        }
    }
}
