//! While demand is as usual, work that piles up may mean a stall, a slower resource or parked permits. Latency cannot
//! tell yet, so the usual arrivals are let in until it does.

use super::tally::Tally;

/// The room grows by this many times the usual arrivals, for the second figure of seconds at most.
const GROWTH: (f64, f64) = (1.3, 5.0);

/// Work has stopped when this many ends are overdue, and the second figure of latencies.
const STOPPED: (f64, f64) = (5.0, 2.0);

/// Once slow requests have begun to end, this many times the work in flight of that moment may pile up. The
/// second figure is for work that had stopped, of which the first to end is the quickest.
const AFTER: [f64; 2] = [1.6, 2.3];

#[derive(Debug, Default)]
pub(super) struct Pause {
    /// The work in flight that is allowed for the usual arrivals.
    pub(super) places: f64,
    most: Option<f64>,
    /// Since the last end, in seconds, and whether that has been too long since the queue began.
    pub(super) still_for: f64,
    pub(super) has_stopped: bool,
}

impl Pause {
    /// `usual` is in requests a second.
    pub(super) fn step(&mut self, tick: &Tally, usual: f64, span: f64, is_slow: bool, is_usual: bool) {
        let is_silent = tick.ended() + tick.released == 0.0 && tick.moving > 0.0;
        self.still_for = f64::from(is_silent) * (self.still_for + tick.length);
        // Slow requests end further apart.
        let overdue = (STOPPED.0 / usual).max(STOPPED.1 * span) * if self.most.is_some() { 5.0 } else { 1.0 };
        let is_still = self.still_for > overdue;
        self.has_stopped = is_still || self.has_stopped && tick.moving > 2.0 * usual * span;
        let most = AFTER[usize::from(self.has_stopped)] * tick.moving + 4.0;
        self.most = ((is_slow || self.has_stopped) && !is_still).then(|| self.most.unwrap_or(most));
        let step = GROWTH.0 * usual * tick.length;
        let least = tick.moving + 6.0 * f64::from(self.has_stopped);
        let places = (self.places + step).max(least).min(tick.moving + 2.0 * step + 8.0);
        self.places = f64::from(is_usual) * places.min(GROWTH.1 * usual).min(self.most.unwrap_or(places));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_arrivals_find_room_until_latency_is_known() {
        let (mut pause, tick) =
            (Pause::default(), |moving, served| Tally { length: 0.1, moving, served, ..Tally::default() });
        pause.step(&tick(50.0, 0.0), 100.0, 0.01, false, true);
        pause.step(&tick(50.0, 1.0), 100.0, 0.01, true, true);
        assert!(pause.has_stopped && pause.places > 60.0);
        pause.step(&tick(200.0, 1.0), 100.0, 0.01, true, true);
        assert_eq!(pause.places, AFTER[1] * 50.0 + 4.0);
        pause.step(&tick(50.0, 1.0), 100.0, 0.01, false, false);
        assert_eq!(pause.places, 0.0);
    }
}
