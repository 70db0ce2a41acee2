//! Permits that stay in flight and are no load: watches, long polls, and requests that wait for a permit of their own.
//! Every limit is raised by their number.

use super::tally::{Tally, follow};

/// Nothing has ended for too long after this many seconds, and this many latencies or gaps between ends.
const STILL: (f64, f64) = (0.2, 5.0);

/// A request that took this many latencies was one of them.
const LONG: f64 = 10.0;

#[derive(Debug, Default)]
pub(super) struct Parked {
    pub(super) count: f64,
    /// Places that are lent while nothing ends, to find out whether new requests would.
    pub(super) trial: f64,
    still_for: f64,
    is_growing: bool,
}

impl Parked {
    /// Takes the end of this many requests. Returns whether they were parked.
    pub(super) fn release(&mut self, requests: f64, latencies: f64) -> bool {
        let was_parked = self.count >= 0.5 && latencies > LONG;
        self.count = (self.count - requests * f64::from(was_parked)).max(0.0);
        was_parked
    }

    /// Takes a tick, the usual `gap` from one end to the next, and the `limit` if it keeps requests out. A backlog may
    /// hold the very callers that those in flight wait for, so for one the limit doubles until they end.
    pub(super) fn observe(&mut self, tick: &Tally, gap: f64, limit: Option<f64>) {
        self.still_for =
            if tick.ended() > 0.0 || tick.moving == 0.0 { 0.0 } else { self.still_for + tick.length };
        let period = (STILL.1 * gap).max(STILL.0);
        let (is_still, periods) = (self.still_for > period, tick.length / period);
        if tick.backlog > 0.0 && (is_still || self.is_growing) {
            self.count += tick.moving * periods;
        } else if let Some(limit) = limit.filter(|_| is_still) {
            let excess = if self.trial == 0.0 { (tick.moving - self.count - limit).max(0.0) } else { 0.0 };
            self.trial += excess + 2.0 * periods;
        }
        self.count = (self.count / if tick.lost > tick.served { 2.0 } else { 1.0 }).min(tick.moving);
    }

    /// Takes a round. `is_clear` says that what ended met no queue, and that demand has not risen.
    pub(super) fn judge(&mut self, round: &Tally, is_clear: bool) {
        let unexplained = (round.in_flight() - round.passing()).max(0.0);
        self.is_growing = is_clear && unexplained > round.passing() + 2.0;
        if self.is_growing || unexplained < self.count {
            follow(&mut self.count, unexplained, 1.0, 1.0);
        }
        self.trial *= if is_clear { 0.5 } else { 0.0 };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_never_ends_beside_quick_requests_is_parked_until_it_does() {
        let round = Tally { length: 1.0, area: 101.0, took: 1.0, ..Tally::default() };
        let mut parked = Parked::default();
        parked.judge(&round, false);
        assert_eq!(parked.count, 0.0);
        parked.judge(&round, true);
        assert!(!parked.release(1.0, 2.0) && parked.release(1.0, 500.0));
        assert_eq!(parked.count, 49.0);
    }
}
