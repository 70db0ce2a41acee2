//! One `tracing` event when trouble begins or finds a new cause, and one when it ends.

use crate::time::{Nanos, Timestamp};
use crate::{Cause, Mode, Signal};

/// Trouble has ended after this long without any.
const EPISODE_GAP: Nanos = Nanos::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Events {
    /// The causes already reported in this episode.
    causes: Vec<Cause>,
    last_trouble: Timestamp,
}

impl Events {
    /// `class` is the most important one that is refused or fails.
    pub(super) fn observe(&mut self, signal: &Signal, now: Timestamp, class: Option<&str>) {
        let Signal { cause, in_flight, throughput, capacity, mode, baseline, .. } = signal;
        let is_clear = matches!(cause, Cause::Clear | Cause::Idle);
        if !is_clear {
            self.last_trouble = now;
        }
        // A limit that is met and then found to be a queue is one piece of news, and so is the way back.
        let is_new = match cause {
            Cause::InFlight | Cause::Latency | Cause::Recovering => self.causes.is_empty(),
            cause => !self.causes.contains(cause),
        };
        let (mode, limit) = (mode.map(Mode::as_str), signal.concurrency_limits[2]);
        let baseline_seconds = baseline.map(|baseline| baseline.as_secs_f64());
        if !is_clear && is_new && (class.is_some() || mode.is_none() || matches!(cause, Cause::Sensor(_))) {
            self.causes.push(cause.clone());
            tracing::warn!(
                target: "tidegate",
                %cause, mode, class, limit, baseline_seconds, in_flight, throughput, capacity,
                "congested: work is refused or fails"
            );
        } else if is_clear && !self.causes.is_empty() && now.since(self.last_trouble) >= EPISODE_GAP {
            self.causes.clear();
            tracing::info!(target: "tidegate", %cause, mode, in_flight, throughput, capacity, "clear: nothing is refused");
        }
    }
}
