//! How much of the engine's `max_in_flight` and `max_rate` less important work leaves free.
//!
//! The queue gives a more important waiter the next place, but that may be long in coming, and a caller who cannot
//! wait would never find one. So each priority leaves room for the swings of those above it.

use super::window::Window;
use crate::admission::{Headroom, Stated};

/// In seconds, how long a need is remembered.
const MEMORY: f64 = 20.0;

/// Random arrivals stay within this many standard deviations of their mean in 99 cases of 100.
const DEVIATIONS: f64 = 2.5;

/// Without a refusal to show the need, no more than this share of the places is kept free.
const MOST_UNPROVEN: f64 = 0.25;

/// What one priority and those above it have lately needed.
#[derive(Clone, Copy, Debug, Default)]
struct Need {
    in_flight: f64,
    tokens_a_second: f64,
    /// The places that its refusals have added.
    proven: f64,
}

#[derive(Debug, Default)]
pub(super) struct Needs {
    /// Nothing leaves room for bulk work.
    by_priority: [Need; 2],
    age: f64,
}

impl Needs {
    pub(super) fn step(&mut self, window: &Window<'_>, latency: f64, stated: Stated) -> Headroom {
        let (mut headroom, &Window { classes, length, .. }) = (Headroom::default(), window);
        if stated.max_in_flight.is_none() && stated.max_rate.is_none() {
            return headroom;
        }
        let most = stated.max_in_flight.map_or(0.0, f64::from);
        self.age = (self.age + length).min(MEMORY);
        let gain = (length / self.age).min(1.0);
        for (rank, need) in self.by_priority.iter_mut().enumerate() {
            let (mut in_flight, mut asked, mut tokens, mut is_refused) = (0.0, 0.0, 0.0, false);
            for class in classes.iter().filter(|class| class.priority.index() <= rank) {
                let traffic = &class.traffic;
                (in_flight, asked) = (in_flight + class.in_flight, asked + traffic.asked());
                tokens += traffic.asked() + traffic.tokens - traffic.admitted;
                is_refused |= traffic.rationed > 0.0 && traffic.refused > 0.0;
            }
            // Quick work is seldom in flight at a tick.
            need.in_flight += gain * (f64::max(in_flight, asked / length * latency) - need.in_flight);
            need.tokens_a_second += gain * (tokens / length - need.tokens_a_second);
            need.proven = (need.proven * (1.0 - length / MEMORY).max(0.0) + f64::from(is_refused)).min(most);
            let places = swing(need.in_flight).min(MOST_UNPROVEN * most).floor() + need.proven;
            headroom.places[rank + 1] = (places.round() as u32).max(headroom.places[rank]);
            let tokens = need.tokens_a_second.min(stated.max_rate.unwrap_or(0.0));
            headroom.tokens[rank + 1] = swing(tokens).round() as u32;
        }
        headroom
    }
}

/// The most that random arrivals with this mean are likely to want at once.
fn swing(mean: f64) -> f64 {
    mean + DEVIATIONS * mean.sqrt() + (DEVIATIONS * mean.sqrt()).min(1.0)
}
