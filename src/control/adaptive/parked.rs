//! Long-lived requests: permits that stay in flight while all others pass quickly. They are no load, so they
//! are left out of every measurement, and added to every limit.

use super::tally::Tally;
use super::units::{InFlight, Seconds};

/// A queue that the law allows holds fewer than this many times the requests being worked on.
const BEYOND_ANY_QUEUE: f64 = 3.0;

#[derive(Debug, Default)]
pub(super) struct Parked {
    pub(super) count: InFlight,
    /// Since the count was last taken: the time, the least in flight, and what the requests did.
    age: Seconds,
    least: Option<InFlight>,
    seen: Tally,
    /// How long nothing has been admitted or has ended.
    stillness: Seconds,
    /// The limit that lets one request try, if permits that never end hold all the others shut.
    pub(super) trial: Option<InFlight>,
}

impl Parked {
    /// `scale` is the meter's. Returns the count.
    pub(super) fn observe(
        &mut self,
        tick: &Tally,
        scale: f64,
        busy: InFlight,
        slack: InFlight,
        period: Seconds,
    ) -> InFlight {
        let in_flight = tick.mean_in_flight();
        let least = self.least.map_or(in_flight, |least| least.min(in_flight));
        self.stillness =
            if tick.admitted + tick.ended > 0.0 { Seconds::ZERO } else { self.stillness + tick.length };
        self.trial = (self.stillness >= period).then_some(in_flight + InFlight(1.0));
        self.seen.extend(tick);
        (self.age, self.least, self.count) = (self.age + tick.length, Some(least), self.count.min(in_flight));
        if self.age >= period {
            // If only cache hits have ended, the rest may be a queue.
            let slowdown = self.seen.latency / self.seen.expected / scale;
            if (0.5..1.5).contains(&slowdown)
                && self.seen.timed_out == 0.0
                && least > busy * BEYOND_ANY_QUEUE + slack
            {
                self.count = least - busy;
            }
            *self =
                Self { count: self.count, stillness: self.stillness, trial: self.trial, ..Self::default() };
        }
        self.count
    }
}
