//! The user's settings for a rate, as the request path reads them.

use crate::admission::settings::{Coefficients, Defaults, Settings};
use crate::sync::{AtomicBool, AtomicU32, Relaxed, RelaxedCell};

/// A reader may see half of a change. Each half is valid alone, and the ceiling wins over the floor.
#[derive(Debug, Default)]
pub(super) struct Bounds {
    floor: RelaxedCell<f64>,
    ceiling: RelaxedCell<f64>,
    increase: RelaxedCell<f64>,
    decrease: RelaxedCell<f64>,
    /// Zero when the burst follows the rate.
    burst: AtomicU32,
    is_floor_set: AtomicBool,
}

impl Bounds {
    pub(super) fn set(&self, settings: &Settings, defaults: &Defaults) {
        let coefficients = settings.coefficients.unwrap_or(defaults.coefficients[settings.priority.index()]);
        self.floor.set(settings.floor());
        self.ceiling.set(settings.ceiling());
        self.increase.set(coefficients.increase);
        self.decrease.set(coefficients.decrease);
        self.burst.store(settings.burst.unwrap_or(0), Relaxed);
        self.is_floor_set.store(settings.min_rate.is_some(), Relaxed);
    }

    pub(super) fn ceiling(&self) -> f64 {
        self.ceiling.get()
    }

    pub(super) fn coefficients(&self) -> Coefficients {
        Coefficients { increase: self.increase.get(), decrease: self.decrease.get() }
    }

    pub(super) fn burst(&self) -> Option<u32> {
        Some(self.burst.load(Relaxed)).filter(|&burst| burst > 0)
    }

    /// The floor if the user set it, as only that one is kept against the law's concurrency limits.
    pub(super) fn users_floor(&self) -> Option<f64> {
        self.is_floor_set.load(Relaxed).then(|| self.floor.get())
    }

    /// Whether the floor has met the ceiling, which makes the class a plain rate limiter.
    pub(super) fn is_fixed(&self) -> bool {
        self.users_floor().is_some_and(|floor| floor >= self.ceiling.get())
    }

    /// Holds a rate within the floor and the ceiling. One that the rate word's rounding left a hair
    /// inside a bound becomes the bound, so that users read back what they set.
    pub(super) fn clamp(&self, rate: f64) -> f64 {
        const HAIR: f64 = 1e-10;
        let (floor, ceiling) = (self.floor.get(), self.ceiling.get());
        let rate = if rate > floor * (1.0 + HAIR) { rate } else { floor };
        if rate < ceiling * (1.0 - HAIR) { rate } else { ceiling }
    }
}
