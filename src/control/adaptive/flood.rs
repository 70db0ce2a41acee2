//! Tells a flood from a burst, and from a resource that has only become slower. As in CoDel, a queue that drains by
//! itself is a good queue.

use super::tally::Tally;

/// In latencies: the work in flight is judged after this long, is steady after the second, and stands after the third.
const LASTS: (f64, f64, f64) = (1.8, 1.5, 9.0);

/// A count differs beyond chance at this many standard deviations.
const DEVIATIONS: f64 = 2.3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Open,
    /// Latency has gone up in one step, and all that comes is served.
    Slower,
    Flood,
}

/// The rounds since latency rose.
#[derive(Debug, Default)]
pub(super) struct Flood(Tally);

impl Flood {
    /// `burst` is how many more requests than have ended a burst could account for.
    pub(super) fn judge(&mut self, round: &Tally, burst: f64, has_risen: bool) -> Verdict {
        self.0.add(round, 1.0);
        let (all, latencies) = (&self.0, self.0.length / self.0.stay());
        let (excess, is_pressed) = (all.asked - all.ended(), has_risen || all.held > 0.0);
        // A small resource has steps like that by chance.
        let is_step = round.in_flight() > 14.0 && (round.pace() / all.pace()).ln().abs() < 0.25;
        let keeps_up = round.held == 0.0 && round.asked < 1.03 * round.ended() && !has_risen;
        let is_slower = (LASTS.1..LASTS.2).contains(&latencies) && is_step && keeps_up;
        let is_behind = latencies > LASTS.0 && excess > 0.75 * burst + DEVIATIONS * all.asked.abs().sqrt();
        match is_pressed && (is_behind || latencies > LASTS.2 && excess > -0.1 * all.asked) {
            _ if is_slower => Verdict::Slower,
            true => Verdict::Flood,
            false => Verdict::Open,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(asked: f64, has_risen: bool) -> Option<Verdict> {
        let round = Tally {
            length: 1.0,
            area: 1000.0,
            asked,
            served: 1000.0,
            work: 1000.0,
            took: 1000.0,
            ..Tally::default()
        };
        let mut flood = Flood::default();
        (0..30).map(|_| flood.judge(&round, 0.0, has_risen)).find(|&verdict| verdict != Verdict::Open)
    }

    #[test]
    fn a_queue_that_stays_is_a_flood_unless_the_demand_is_as_usual() {
        assert_eq!([verdict(2000.0, true), verdict(1000.0, true)], [Some(Verdict::Flood); 2]);
        assert_eq!([verdict(500.0, true), verdict(1000.0, false)], [None, Some(Verdict::Slower)]);
    }
}
