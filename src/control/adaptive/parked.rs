//! Permits that stay in flight and are no load: watches, long polls, and requests that wait for a permit of their own.
//! Every limit is raised by their number.

use super::tally::Tally;

/// Nothing has ended for too long after this many latencies, and this many seconds.
const STILL: (f64, f64) = (3.0, 0.2);

/// While nothing ends, the limit lets in this share of the arrivals, to find out whether they would.
const TRIAL_SHARE: f64 = 0.25;

#[derive(Debug, Default)]
pub(super) struct Parked {
    count: f64,
    still_for: f64,
}

impl Parked {
    pub(super) fn count(&self) -> f64 {
        self.count
    }

    pub(super) fn is_still(&self, span: f64) -> bool {
        self.still_for > (STILL.0 * span).max(STILL.1)
    }

    /// Takes a tick. `arrivals` are the usual ones of a second. A backlog may hold the very callers that those in
    /// flight wait for, so for one the limit doubles until something ends.
    pub(super) fn observe(
        &mut self,
        tick: &Tally,
        in_flight: f64,
        span: f64,
        arrivals: f64,
        has_backlog: bool,
    ) {
        self.still_for =
            if tick.ended() > 0.0 || in_flight == 0.0 { 0.0 } else { self.still_for + tick.length };
        if tick.lost > 0.0 && tick.served == 0.0 {
            self.count /= 2.0;
        }
        if self.is_still(span) && tick.held > 0.0 {
            let period = (STILL.0 * span).max(STILL.1);
            let growth =
                if has_backlog { in_flight / period } else { (TRIAL_SHARE * arrivals).max(1.0 / period) };
            self.count += growth * tick.length;
        }
        self.count = self.count.min(in_flight);
    }

    /// Takes a round. `is_clear` says that what ended met no queue, and that demand has not risen.
    pub(super) fn judge(&mut self, round: &Tally, is_clear: bool) {
        let passing = (round.took + round.idle_time + round.lost_time) / round.length;
        let unexplained = (round.in_flight() - passing).max(0.0);
        let is_beyond_chance = unexplained > passing + 2.0;
        self.count = if is_clear && is_beyond_chance { unexplained } else { self.count.min(unexplained) };
    }
}
