//! A `tracing` event when congestion begins, finds a new cause, or ends.
//!
//! AIMD goes from growing to cutting and back many times a second, so a single verdict is no news.

use crate::time::{Nanos, Timestamp};
use crate::{Cause, Mode, Signal};

/// An episode of congestion ends after this long with nothing held back.
const EPISODE_GAP: Nanos = Nanos::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Events {
    /// The causes already reported in this episode.
    causes: Vec<Cause>,
    last_congested: Timestamp,
}

impl Events {
    pub(super) fn observe(&mut self, signal: &Signal, now: Timestamp) {
        let Signal { cause, in_flight, throughput, capacity, mode, .. } = signal;
        let is_clear = matches!(cause, Cause::Clear | Cause::Idle);
        if !is_clear {
            self.last_congested = now;
        }
        // A start and a burst may meet a limit, and that is no reason to wake anyone.
        let is_congested = match (cause, mode) {
            (Cause::Clear | Cause::Idle | Cause::InFlight | Cause::Recovering, _) => false,
            (Cause::Latency, Some(mode)) => *mode != Mode::Learning,
            _ => true,
        };
        let mode = mode.map(Mode::as_str);
        if is_congested && !self.causes.contains(cause) {
            self.causes.push(cause.clone());
            tracing::warn!(
                target: "tidegate", %cause, mode, in_flight, throughput, capacity, "congested: cutting rates"
            );
        } else if is_clear && !self.causes.is_empty() && now.since(self.last_congested) >= EPISODE_GAP {
            self.causes.clear();
            tracing::info!(
                target: "tidegate", %cause, mode, in_flight, throughput, capacity, "clear: rates are growing"
            );
        }
    }
}
