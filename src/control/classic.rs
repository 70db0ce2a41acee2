//! The classic law: the table, literally.

use std::time::Duration;

use super::decision::{ControlLaw, Decision};
use super::window::{Outside, Window};
use super::{Cause, Law};
use crate::admission::{ClassDecision, Growth, Limits};

pub(super) const DEFAULT_TICK: Duration = Duration::from_secs(1);

/// Tokens a second for a class that sets none: a few of the table's increases.
pub(super) const INITIAL_RATE: f64 = 100.0;

/// A window with more overloads than this share of its outcomes is congested.
const TOLERATED_ERRORS: f64 = 0.1;

#[derive(Debug)]
pub(super) struct Classic {
    percentile: f64,
    smoothing: f64,
    hysteresis: f64,
    /// The smoothed latency, in seconds.
    latency: Option<f64>,
    slow: bool,
}

impl Classic {
    pub(super) fn new(law: &Law) -> Self {
        let [smoothing, hysteresis] = [law.smoothing, law.hysteresis].map(|share| share.unwrap_or(1.0));
        Self { percentile: law.percentile.unwrap_or(50.0), smoothing, hysteresis, latency: None, slow: false }
    }

    fn is_slow(&mut self, window: &Window<'_>) -> bool {
        let (measured, weight) = (window.latencies.percentile(self.percentile), self.smoothing);
        let Some((measured, target)) = measured.zip(window.target) else { return false };
        let latency = self.latency.map_or(measured, |old| old * (1.0 - weight) + measured * weight);
        self.latency = Some(latency);
        self.slow = latency > if self.slow { target * self.hysteresis } else { target };
        self.slow
    }
}

impl ControlLaw for Classic {
    fn decide(&mut self, window: &Window<'_>, _: &mut [ClassDecision]) -> Decision {
        let slow = self.is_slow(window);
        let outcomes = window.total.succeeded + window.total.overloaded;
        // Successes whose samples were lost are no sign of health.
        let unmeasured = outcomes == 0.0 || window.latencies.percentile(self.percentile).is_none();
        let (is_cut, cause) = match &window.outside {
            Outside::Over(name, _) => (true, Cause::Sensor(name.clone())),
            _ if window.total.overloaded > TOLERATED_ERRORS * outcomes => (true, Cause::Errors),
            _ if slow => (true, Cause::Latency),
            Outside::Easing(name) | Outside::Awaited(name) => (false, Cause::Sensor(name.clone())),
            Outside::Clear if unmeasured => (false, Cause::Idle),
            Outside::Clear => (false, Cause::Clear),
        };
        Decision {
            growth: if cause == Cause::Clear { Growth::Add } else { Growth::Hold },
            cause,
            mode: None,
            troubled: None,
            cuts_every_class: is_cut,
            limits: Limits::NONE,
            tick: DEFAULT_TICK,
            baseline: None,
            capacity: None,
        }
    }
}
