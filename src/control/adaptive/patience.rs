//! How long one priority's requests wait: some tens of latencies, and less than its callers have been seen to.

use super::tally::{Tally, follow, ratio};
use crate::admission::PriorityLimits;
use crate::control::window::Traffic;
use crate::time::Nanos;

/// The longest wait in latencies, and its bounds in seconds.
const LONGEST: (f64, f64, f64) = (60.0, 1.0, 60.0);

/// The share of the callers' deadline that a wait may take, and that of a line that stands.
const DEADLINE_SHARE: (f64, f64) = (0.75, 0.5);

/// The newest waiter goes first once the oldest has used this share of its patience.
const STALE: f64 = 0.6;

/// A line of this many times the root of its work in flight is as long as chance makes it.
const SHORT_LINE: f64 = 2.9;

#[derive(Debug, Default)]
pub(super) struct Patience {
    /// In seconds, when callers hang up.
    pub(super) deadline: Option<f64>,
    /// The longest that those who stayed have lately waited.
    longest: f64,
    /// Requests a second that start.
    flow: f64,
}

impl Patience {
    fn seconds(&self, latency: f64, share: f64) -> f64 {
        (LONGEST.0 * latency).clamp(LONGEST.1, LONGEST.2).min(share * self.deadline.unwrap_or(f64::INFINITY))
    }

    /// Takes a tick of the priority's traffic, and in `lost` those who hung up after they had started.
    pub(super) fn observe(&mut self, traffic: &Traffic, lost: &Tally, length: f64, latency: f64) {
        follow(&mut self.flow, traffic.admitted / length, length, 4.0 * latency);
        let (stayed, patience) =
            (traffic.waited - traffic.abandoned, self.seconds(latency, DEADLINE_SHARE.0));
        self.longest *= (-length / patience).exp();
        self.longest = self.longest.max(ratio(traffic.wait_time - traffic.abandoned_time, stayed.max(1.0)));
        // Callers also leave early, at random. Only those who outwaited the others have met a deadline.
        let gone = traffic.abandoned + lost.lost;
        let age = ratio(traffic.abandoned_time + lost.lost_time + lost.lost_wait, gone);
        if age > 0.9 * self.longest && age > latency / 2.0 {
            follow(self.deadline.get_or_insert(age), age, gone, 2.0);
        }
        // It is tried again as waits run out, and forgotten in a few minutes.
        let growth = 1.0 + (traffic.expired / 500.0).min(length / patience / 20.0) + length / 300.0;
        self.deadline =
            self.deadline.map(|deadline| deadline * growth).filter(|&deadline| deadline < 2.0 * LONGEST.2);
    }

    /// `is_standing` says that rates guard the line, whose oldest waiters then have no hope.
    pub(super) fn limits(
        &self,
        (limit, overdraft): (f64, f64),
        latency: f64,
        stale_after: f64,
        is_standing: bool,
    ) -> PriorityLimits {
        let patience = match is_standing {
            true => self.seconds(latency, DEADLINE_SHARE.1).min((5.0 * stale_after).max(0.05)),
            false => self.seconds(latency, DEADLINE_SHARE.0),
        };
        let gone_after =
            self.deadline.map_or(Nanos::FOREVER, |deadline| Nanos::from_secs_f64(deadline / 2.0));
        let short_line = (SHORT_LINE * (1.0 + (self.flow * latency).sqrt())) as u32;
        let [patience, stale_after] = [patience, stale_after.min(STALE * patience)].map(Nanos::from_secs_f64);
        PriorityLimits { limit, overdraft, patience, stale_after, gone_after, short_line }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_under_the_time_at_which_callers_hang_up() {
        let mut patience = Patience::default();
        assert_eq!(patience.seconds(0.1, DEADLINE_SHARE.0), 6.0);
        let gone = Traffic {
            waited: 9.0,
            wait_time: 18.0,
            abandoned: 9.0,
            abandoned_time: 18.0,
            ..Traffic::default()
        };
        patience.observe(&gone, &Tally::default(), 0.05, 0.1);
        assert!((1.5..1.51).contains(&patience.seconds(0.1, DEADLINE_SHARE.0)));
    }
}
