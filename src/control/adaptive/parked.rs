//! Permits that stay in flight and are no load: watches, long polls, and requests that wait for a permit of their own.
//! Every limit is raised by their number.

use super::tally::{Tally, follow};

/// A request that took this many latencies was one of them. The first are counted after the second figure, as a class
/// of slow jobs is set apart before that.
const LONG: (f64, f64) = (10.0, 20.0);

#[derive(Debug, Default)]
pub(super) struct Parked {
    pub(super) count: f64,
    /// The latencies for which much of the work in flight has been unended.
    seen_for: f64,
}

impl Parked {
    /// Takes the end of this many requests. Returns whether they were parked.
    pub(super) fn release(&mut self, requests: f64, latencies: f64) -> bool {
        let was_parked = self.count >= 0.5 && latencies > LONG.0;
        self.count = (self.count - requests * f64::from(was_parked)).max(0.0);
        was_parked
    }

    /// While nothing ends, those in flight may wait for the very callers who are kept out, so they are taken as parked.
    pub(super) fn observe(&mut self, tick: &Tally, period: f64, is_stuck: bool) {
        let grows = is_stuck || tick.backlog > 0.0 && self.seen_for > 0.0;
        self.count += f64::from(grows) * tick.moving * tick.length / period;
        self.count = (self.count / if tick.lost > tick.served { 2.0 } else { 1.0 }).min(tick.moving);
    }

    /// Takes a round. `is_clear` says that what ended met no queue, and that demand has not risen.
    pub(super) fn judge(&mut self, round: &Tally, span: f64, is_clear: bool) {
        let unended = (round.area - round.took - round.idle_time - round.lost_time).max(0.0) / round.length;
        let is_seen = is_clear && 2.0 * unended > round.in_flight() + 2.0;
        self.seen_for = f64::from(is_seen) * (self.seen_for + round.length / span);
        if is_seen && self.count > 8.0 || self.seen_for > LONG.1 || unended < self.count {
            follow(&mut self.count, unended, 1.0, 1.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_never_ends_beside_quick_requests_is_parked_until_it_does() {
        let round = Tally { length: 1.0, area: 101.0, took: 1.0, ..Tally::default() };
        let mut parked = Parked::default();
        parked.judge(&round, 0.01, false);
        assert_eq!(parked.count, 0.0);
        parked.judge(&round, 0.01, true);
        assert!(!parked.release(1.0, 2.0) && parked.release(1.0, 500.0));
        assert_eq!(parked.count, 49.0);
    }
}
