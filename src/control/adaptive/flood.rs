//! Tells a flood from a burst, and from a resource that has only become slower.
//!
//! As in CoDel, a queue that drains by itself is a good queue. And while the throughput grows with the work in flight,
//! there may be no queue at all.

use super::tally::Tally;

/// A figure differs beyond chance at this many standard deviations.
const DEVIATIONS: f64 = 2.5;

/// Latency that neither grows nor falls is judged after this many latencies. It stands after the second figure.
const STEADY: (f64, f64) = (2.0, 12.0);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Open,
    /// More work in flight has brought more throughput.
    Growing,
    /// All that comes is served, so the resource may only be slower.
    Slower,
    Flood,
}

/// What is known beside a round in which latency is high.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pile {
    pub(super) latency: f64,
    pub(super) variation: f64,
    /// The most requests that have come at once and drained.
    pub(super) burst: f64,
    /// Whether nothing waits or is refused, and whether the demand is as it was at the baseline.
    pub(super) is_all_served: bool,
    pub(super) is_usual: bool,
}

#[derive(Debug, Default)]
pub(super) struct Flood {
    /// The throughput, the work in flight and the latency when the first last moved, and the rounds since.
    pub(super) anchor: Option<(f64, f64, f64)>,
    flat: Tally,
    has_grown: bool,
}

impl Flood {
    pub(super) fn judge(&mut self, round: &Tally, pile: Pile) -> Verdict {
        let now = (round.throughput(), round.in_flight(), pile.latency);
        let Some((throughput, in_flight, latency)) = self.anchor else {
            self.anchor = Some(now);
            return Verdict::Open;
        };
        let band = 1.2 + 2.0 * (pile.variation.max(1.0 / round.served) / round.served).sqrt();
        let is_as_quick =
            self.flat.length > 1.5 * latency && now.2 < 1.15 * latency && now.1 > 1.4 * in_flight;
        let grows = now.0 > band * throughput || pile.is_usual && is_as_quick;
        if grows || pile.is_usual && now.0 * band < throughput {
            *self = Self { anchor: Some(now), flat: Tally::default(), has_grown: grows && pile.is_usual };
            return if grows { Verdict::Growing } else { Verdict::Open };
        }
        self.flat.add(round, 1.0);
        let (excess, latencies) = (self.flat.asked - self.flat.ended(), self.flat.length / latency);
        let chance = (self.flat.asked.abs() * (0.5 + pile.variation / 2.0).clamp(1.0, 4.0)).sqrt();
        let is_behind = excess > pile.burst / 2.0 + DEVIATIONS * chance;
        let stands = latencies > STEADY.1 && excess > -0.1 * self.flat.asked;
        // More places take a latency to show.
        let has_shown = latencies > if self.has_grown { 2.5 } else { 1.0 };
        match () {
            () if latencies > STEADY.0 && !is_behind && pile.is_all_served && pile.is_usual => {
                Verdict::Slower
            }
            () if is_behind && has_shown || stands => Verdict::Flood,
            () => Verdict::Open,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(asked: f64, growth: f64) -> Option<Verdict> {
        let pile = Pile { latency: 1.0, variation: 1.0, burst: 0.0, is_all_served: true, is_usual: true };
        let mut flood = Flood::default();
        let rounds = (0..10).map(|at| 1000.0 * growth.powi(at));
        rounds
            .map(|served| Tally { length: 1.0, area: 50.0, asked, served, work: served, ..Tally::default() })
            .map(|round| flood.judge(&round, pile))
            .find(|&verdict| verdict != Verdict::Open)
    }

    #[test]
    fn only_a_throughput_that_stays_behind_the_demand_is_a_flood() {
        assert_eq!(verdict(2000.0, 1.0), Some(Verdict::Flood));
        assert_eq!(verdict(2000.0, 1.5), Some(Verdict::Growing));
        assert_eq!(verdict(1000.0, 1.0), Some(Verdict::Slower));
    }
}
