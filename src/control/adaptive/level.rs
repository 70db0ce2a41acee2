//! How stubborn the congestion is, and how long ago it was. With the bare table, critical work would lose
//! requests that bulk work should have lost.

use crate::control::{Cause, Verdict};

/// A cut raises the level by one, or by this if nearly everything fails.
const OUTAGE_RISE: f64 = 2.0;
const HIGHEST: f64 = 10.0;

/// A clear tick lowers it by this, and by as much again for every so many clear ticks before.
const FALL: f64 = 0.3;
const FALL_TICKS: f64 = 5.0;

/// By priority, the level from which it is cut, and under which it grows.
const CUT_FROM: [f64; 3] = [8.0, 4.0, 0.0];
const GROW_BELOW: [f64; 3] = [f64::INFINITY, 6.0, 2.0];

/// After this many clear ticks, increases double every `HASTE_TICKS`, up to `MOST_DOUBLINGS` times.
const CALM_TICKS: f64 = 10.0;
const HASTE_TICKS: f64 = 3.0;
const MOST_DOUBLINGS: f64 = 20.0;

/// After this many, the congestion is over.
const RELEASE_TICKS: f64 = 30.0;

#[derive(Debug)]
pub(super) struct Level {
    pub(super) value: f64,
    /// Clear ticks since the last cut. It stops at `CALM_TICKS` while the guard holds a class back.
    calm: f64,
}

impl Default for Level {
    fn default() -> Self {
        Self { value: 0.0, calm: CALM_TICKS }
    }
}

impl Level {
    pub(super) fn follow(&mut self, verdict: Verdict, cause: &Cause, outage: bool, guard_is_pressed: bool) {
        let lower = self.value - FALL * (1.0 + self.calm / FALL_TICKS);
        let (value, calm) = match (verdict, cause) {
            (Verdict::Cut, Cause::Errors) if outage => (self.value + OUTAGE_RISE, 0.0),
            (Verdict::Cut, Cause::Latency | Cause::Errors) => (self.value + 1.0, 0.0),
            // A sensor says itself who must give way.
            (Verdict::Cut, Cause::Sensor(_)) => (lower, 0.0),
            (Verdict::Grow, Cause::Idle) if outage => return,
            (Verdict::Hold, _) => return,
            (Verdict::Grow, _) if !guard_is_pressed => (lower, self.calm + 1.0),
            _ => (lower, (self.calm + 1.0).min(CALM_TICKS)),
        };
        (self.value, self.calm) = (value.clamp(0.0, HIGHEST), calm);
    }

    pub(super) fn cuts(&self, priority: usize) -> bool {
        self.value >= CUT_FROM[priority]
    }

    pub(super) fn lets_grow(&self, priority: usize) -> bool {
        self.value < GROW_BELOW[priority]
    }

    /// What increases are multiplied by.
    pub(super) fn haste(&self) -> f64 {
        ((self.calm - CALM_TICKS) / HASTE_TICKS).clamp(0.0, MOST_DOUBLINGS).exp2()
    }

    pub(super) fn is_over(&self) -> bool {
        self.calm >= RELEASE_TICKS
    }
}
