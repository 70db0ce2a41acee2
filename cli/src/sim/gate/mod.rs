//! What stands between the callers and the backend.

pub mod counter;
pub mod engines;
mod waiters;

use std::ops::Range;

use tidegate::Signal;

use super::scenario::values::Nanos;
use super::traffic::Request;

pub enum Decision<Pass> {
    Admit(Pass),
    Reject,
    /// The decision comes later, from `Gate::next_decided`.
    Wait,
}

/// The limiters of all replicas.
pub trait Gate {
    type Pass;

    /// Called before anything else happens at `now`.
    fn advance(&mut self, now: Nanos);

    fn ask(&mut self, request: Request) -> Decision<Self::Pass>;

    /// A waiting request that has been admitted or turned away.
    fn next_decided(&mut self) -> Option<(Request, Option<Self::Pass>)>;

    /// The waiters who depend on the mere passing of time.
    fn sleepers(&self) -> usize {
        0
    }

    fn end(&mut self, pass: Self::Pass, succeeded: bool);

    /// Returns the time until the replica's next tick, if it has any.
    fn tick(&mut self, _replica: usize) -> Option<Nanos> {
        None
    }

    fn signal(&self, _replica: usize) -> Option<Signal> {
        None
    }

    /// The tokens a second that `classes` may take, over all replicas. `None` if any has no limit.
    fn allowed_rate(&self, _classes: Range<usize>) -> Option<f64> {
        None
    }
}
