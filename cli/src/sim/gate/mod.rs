//! What stands between the callers and the backend.

pub mod counter;
pub mod engines;
mod waiters;

use std::ops::Range;

use tidegate::{Outcome, Signal};

use super::scenario::values::Nanos;
use super::traffic::Request;

pub enum Decision<Pass> {
    /// `None` is a refusal.
    Now(Option<Pass>),
    /// It comes from `Gate::next_decided`. Holds the waiter's ticket.
    Later(usize),
}

/// The limiters of all replicas.
pub trait Gate {
    type Pass;

    /// Called before anything else happens at `now`.
    fn advance(&mut self, now: Nanos);

    fn ask(&mut self, request: Request) -> Decision<Self::Pass>;

    /// A waiting request that has been admitted or turned away.
    fn next_decided(&mut self) -> Option<(Request, Option<Self::Pass>)>;

    fn waiting(&self) -> usize;

    /// The caller of a request that waits in a layer has given up.
    fn hang_up(&mut self, _ticket: usize) {}

    fn end(&mut self, pass: Self::Pass, outcome: Outcome);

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
