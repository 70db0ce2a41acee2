//! A pause in greedy work, which lets a standing queue drain so that the true baselines show.
//!
//! Replicas that share a queue cannot drain it alone, and each would in time take its delay for normal. So
//! lulls fall at fixed times of day, the same for all. If their clocks disagree, a lull only achieves nothing.

use super::baseline::Trial;

/// The seconds from one lull to the next, and the share of them that it takes. Both double until a lull
/// lasts `LATENCIES`.
const PERIOD: f64 = 10.0;
const SHARE: f64 = 0.08;
const LATENCIES: f64 = 10.0;

/// A lasting slowdown from this size is more than the engine's own guard would leave.
const STANDING_QUEUE: f64 = 1.35;

/// The fewest samples that show it gone.
const FEWEST_SAMPLES: f64 = 10.0;

/// In a lull, greedy classes may join this share of the capacity.
pub(super) const DEPTH: f64 = 0.5;

#[derive(Debug, Default)]
pub(super) struct Lull {
    /// The samples of the lull under way, since its queue drained.
    seen: Option<Trial>,
    /// For how many more seconds the last lull vouches for the baselines.
    vouches_for: f64,
}

impl Lull {
    pub(super) fn is_on(&self) -> bool {
        self.seen.is_some()
    }

    /// Whether latency came down to the baselines in the last lull, so that load is what keeps it up.
    pub(super) fn vouches(&self) -> bool {
        self.vouches_for > 0.0
    }

    /// Takes one window, and decides on the next. `standing` is the lasting slowdown, if a class is greedy.
    pub(super) fn advance(&mut self, window: &Trial, time_of_day: f64, standing: Option<f64>, lag: f64) {
        let period = PERIOD * (LATENCIES * lag / (SHARE * PERIOD)).log2().ceil().max(0.0).exp2();
        self.vouches_for -= window.length;
        if let Some(seen) = &mut self.seen {
            seen.add(window);
            if seen.slowdown().is_some_and(|slowdown| slowdown > STANDING_QUEUE) {
                *seen = Trial::default();
            } else if seen.samples >= FEWEST_SAMPLES {
                self.vouches_for = (1.0 + 2.0 * SHARE) * period;
            }
        }
        let due = standing.is_some_and(|slowdown| slowdown > STANDING_QUEUE)
            && time_of_day % period < SHARE * period;
        self.seen = due.then(|| self.seen.unwrap_or_default());
    }
}
