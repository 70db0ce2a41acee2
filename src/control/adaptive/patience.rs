//! How long one priority's requests wait: some tens of latencies, and less than its callers have been seen to.

use super::tally::{follow, ratio};
use crate::admission::PriorityLimits;
use crate::control::window::Traffic;
use crate::time::Nanos;

/// The longest wait in latencies, and its bounds in seconds.
const LATENCIES: f64 = 60.0;
const BOUNDS: (f64, f64) = (1.0, 60.0);

/// The share of the callers' deadline that a wait may take.
const DEADLINE_SHARE: f64 = 0.75;

/// The newest waiter goes first once the oldest has used this share of its patience, or this many latencies.
const STALE: (f64, f64) = (0.7, 20.0);

/// In latencies, the wait that a standing line is kept to.
pub(super) const SHORT_WAIT: f64 = 3.7;

/// A line of this many times the root of its work in flight is as long as chance makes it.
const SHORT_LINE: f64 = 2.9;

#[derive(Debug, Default)]
pub(super) struct Patience {
    /// In seconds, when callers hang up.
    deadline: Option<f64>,
    /// The longest that those who stayed have lately waited.
    longest: f64,
    /// Requests a second that start.
    flow: f64,
}

impl Patience {
    /// Takes a tick of the priority's traffic.
    pub(super) fn observe(&mut self, traffic: &Traffic, length: f64, latency: f64) {
        follow(&mut self.flow, traffic.admitted / length, length, SHORT_WAIT * latency);
        let (stayed, patience) = (traffic.waited - traffic.abandoned, self.seconds(latency));
        self.longest *= (-length / patience).exp();
        self.longest = self.longest.max(ratio(traffic.wait_time - traffic.abandoned_time, stayed.max(1.0)));
        // Callers also leave early, at random. Only those who outwaited the others have met a deadline.
        let age = ratio(traffic.abandoned_time, traffic.abandoned);
        if age > 0.9 * self.longest && age > latency {
            follow(self.deadline.get_or_insert(patience / DEADLINE_SHARE), age, traffic.abandoned, 3.0);
        }
        // It is tried again as waits run out, and forgotten in a few minutes.
        let growth = (traffic.expired / 500.0).min(length / patience / 20.0) + length / 300.0;
        self.deadline = self
            .deadline
            .map(|deadline| deadline * (1.0 + growth))
            .filter(|&deadline| deadline < 2.0 * BOUNDS.1);
    }

    fn seconds(&self, latency: f64) -> f64 {
        (LATENCIES * latency)
            .clamp(BOUNDS.0, BOUNDS.1)
            .min(self.deadline.map_or(BOUNDS.1, |deadline| DEADLINE_SHARE * deadline))
    }

    /// `is_standing` says that rates guard the line, whose oldest waiters then have no hope.
    pub(super) fn limits(
        &self,
        (limit, overdraft): (f64, f64),
        latency: f64,
        turnover: f64,
        is_standing: bool,
    ) -> PriorityLimits {
        let patience = self.seconds(latency.max(turnover));
        let stale_after =
            (STALE.0 * patience).min(latency.max(turnover) * if is_standing { SHORT_WAIT } else { STALE.1 });
        PriorityLimits {
            limit,
            overdraft,
            patience: Nanos::from_secs_f64(patience),
            stale_after: Nanos::from_secs_f64(stale_after),
            gone_after: self.deadline.map_or(Nanos::FOREVER, |deadline| Nanos::from_secs_f64(deadline / 2.0)),
            short_line: (SHORT_LINE * (1.0 + (self.flow * latency).sqrt())) as u32,
        }
    }
}
