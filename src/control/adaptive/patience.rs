//! How long one priority's requests wait: some tens of latencies, and less than its callers have been seen to.

use super::tally::{Tally, follow, ratio};
use crate::admission::PriorityLimits;
use crate::control::window::Traffic;
use crate::time::Nanos;

/// The longest wait in latencies, and its bounds in seconds.
const LONGEST: (f64, f64, f64) = (60.0, 1.0, 60.0);

/// The share of the callers' deadline that a wait may take, and that of a line that stands.
const SHARE: (f64, f64) = (0.67, 0.5);

/// The newest waiter goes first once the oldest has used this share of its patience.
const STALE: f64 = 0.53;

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
    /// Whether its requests pass those that fill the limit so quickly that a place for them costs little.
    pub(super) is_quick: bool,
}

impl Patience {
    fn seconds(&self, latency: f64, share: f64) -> f64 {
        (LONGEST.0 * latency).clamp(LONGEST.1, LONGEST.2).min(share * self.deadline.unwrap_or(f64::INFINITY))
    }

    /// Takes a tick of the priority's traffic, and in `lost` those who hung up after they had started.
    pub(super) fn observe(&mut self, traffic: &Traffic, lost: &Tally, length: f64, latency: f64) {
        follow(&mut self.flow, traffic.admitted / length, length, 5.0 * latency);
        let (stayed, patience) = (traffic.waited - traffic.abandoned, self.seconds(latency, SHARE.0));
        self.longest *= (-length / patience).exp();
        self.longest = self.longest.max(ratio(traffic.wait_time - traffic.abandoned_time, stayed.max(1.0)));
        // Callers also leave early, at random. Only those who outwaited the others have met a deadline.
        let gone = traffic.abandoned + lost.lost;
        let age = ratio(traffic.abandoned_time + lost.lost_time + lost.lost_wait, gone);
        if age > 0.87 * self.longest && age > latency / 2.6 {
            follow(self.deadline.get_or_insert(age), age, gone, 1.7);
        }
        // It is tried again as waits run out, and forgotten in a few minutes.
        let growth = 1.0 + (traffic.expired / 600.0).min(length / patience / 20.0) + length / 420.0;
        self.deadline = self.deadline.map(|time| time * growth).filter(|&time| time < 2.0 * LONGEST.2);
    }

    /// `is_cut` says that rates guard the line, whose oldest waiters then have no hope.
    pub(super) fn limits(&self, places: [f64; 2], latency: f64, stale: f64, is_cut: bool) -> PriorityLimits {
        let standing = self.seconds(latency, SHARE.1).min((6.3 * stale).max(0.042));
        let patience = if is_cut { standing } else { self.seconds(latency, SHARE.0) };
        let gone_after = self.deadline.map_or(Nanos::FOREVER, |time| Nanos::from_secs_f64(time / 2.0));
        let short_line = (SHORT_LINE * (1.0 + (self.flow * latency).sqrt())) as u32;
        let [patience, stale_after] = [patience, stale.min(STALE * patience)].map(Nanos::from_secs_f64);
        let [limit, overdraft] = places;
        let starved_after = Nanos::from_secs_f64((15.0 * latency).max(0.25) * f64::from(!self.is_quick));
        PriorityLimits { limit, overdraft, patience, stale_after, gone_after, starved_after, short_line }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_under_the_time_at_which_callers_hang_up() {
        let mut patience = Patience::default();
        assert_eq!(patience.seconds(0.1, SHARE.0), 6.0);
        let gone = Traffic {
            waited: 9.0,
            wait_time: 18.0,
            abandoned: 9.0,
            abandoned_time: 18.0,
            ..Traffic::default()
        };
        patience.observe(&gone, &Tally::default(), 0.05, 0.1);
        assert!((1.3..1.4).contains(&patience.seconds(0.1, SHARE.0)));
    }
}
