//! Permits that stay in flight while all others pass at a healthy pace, such as those of open streams. They
//! are no queue, so the law leaves them out.

use super::{HEALTHY_SLOWDOWN, blend};
use crate::control::window::Window;

/// Permits come to count as parked over this many seconds, or this many latencies if that is longer.
const SECONDS: f64 = 2.0;
const LATENCIES: f64 = 20.0;

#[derive(Debug, Default)]
pub(super) struct Parked {
    pub(super) permits: f64,
    /// Seconds since a window had samples.
    waited: f64,
}

impl Parked {
    /// `time_spent` is the sum of the window's latencies, which says how much in flight they explain.
    pub(super) fn observe(&mut self, window: &Window<'_>, time_spent: f64, slowdown: Option<f64>, lag: f64) {
        self.waited += window.length;
        if let Some(slowdown) = slowdown {
            let waited = std::mem::take(&mut self.waited);
            let unexplained = window.in_flight - time_spent / window.length;
            if (slowdown < HEALTHY_SLOWDOWN && !window.total.is_filling()) || unexplained < self.permits {
                blend(&mut self.permits, unexplained, waited / (waited + SECONDS.max(LATENCIES * lag)));
            }
        }
        self.permits = self.permits.clamp(0.0, window.in_flight);
    }
}
