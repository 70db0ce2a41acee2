//! A `tracing` event when congestion begins, finds a new cause, or ends.
//!
//! AIMD goes from growing to cutting and back many times a second, so a single verdict is no news.

use crate::time::{Nanos, Timestamp};
use crate::{Cause, Signal, Verdict};

/// An episode of congestion ends after this long without a cut.
const EPISODE_GAP: Nanos = Nanos::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Events {
    /// The causes already reported in this episode.
    causes: Vec<Cause>,
    last_congested: Timestamp,
}

impl Events {
    pub(super) fn observe(&mut self, signal: &Signal, now: Timestamp) {
        let Signal { verdict, cause, in_flight, throughput, .. } = signal;
        if *verdict == Verdict::Cut {
            self.last_congested = now;
            if !self.causes.contains(cause) {
                self.causes.push(cause.clone());
                tracing::warn!(target: "tidegate", %verdict, %cause, in_flight, throughput, "congested: cutting rates");
            }
        } else if *verdict == Verdict::Grow
            && !self.causes.is_empty()
            && now.since(self.last_congested) >= EPISODE_GAP
        {
            self.causes.clear();
            tracing::info!(target: "tidegate", %verdict, %cause, in_flight, throughput, "clear: rates are growing");
        }
    }
}
