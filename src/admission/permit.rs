//! The right to do one piece of work, and the report of how it went.

use std::mem::ManuallyDrop;

use super::Class;
use super::counters::Outcome;
use super::samples::Timing;

/// The right to do one piece of work. End it when the work ends, on any thread.
///
/// A permit that is just dropped counts as cancelled. It says nothing about load, unless it had already
/// lived longer than a healthy request would.
#[derive(Debug)]
#[must_use = "a permit that is dropped at once counts as cancelled"]
pub struct Permit<'a> {
    class: &'a Class,
    timing: Timing,
}

impl<'a> Permit<'a> {
    #[inline]
    pub(super) fn new(class: &'a Class, timing: Timing) -> Self {
        Self { class, timing }
    }

    /// The work is done, and its latency counts.
    #[inline]
    pub fn success(self) {
        self.end(Outcome::Success);
    }

    /// The work timed out, or was refused for lack of capacity.
    #[inline]
    pub fn overload(self) {
        self.end(Outcome::Overload);
    }

    /// The work says nothing about load: a bad request, or a cache hit.
    #[inline]
    pub fn ignore(self) {
        self.end(Outcome::Ignored);
    }

    /// Lets the permit outlive the borrow of its class, for the price of cloning an `Arc`.
    #[inline]
    pub fn into_owned(self) -> OwnedPermit {
        let permit = ManuallyDrop::new(self);
        OwnedPermit::new(permit.class.clone(), permit.timing)
    }

    #[inline]
    fn end(self, outcome: Outcome) {
        let permit = ManuallyDrop::new(self);
        permit.class.state.end(permit.timing, outcome);
    }
}

impl Drop for Permit<'_> {
    #[inline]
    fn drop(&mut self) {
        self.class.state.end(self.timing, Outcome::Cancelled);
    }
}

/// A [`Permit`] that keeps its class alive, to move into a task or a future.
#[derive(Debug)]
#[must_use = "a permit that is dropped at once counts as cancelled"]
pub struct OwnedPermit {
    class: Class,
    timing: Timing,
    /// What the drop will report.
    outcome: Outcome,
}

impl OwnedPermit {
    #[inline]
    pub(super) fn new(class: Class, timing: Timing) -> Self {
        Self { class, timing, outcome: Outcome::Cancelled }
    }

    /// The class that admitted the work.
    pub fn class(&self) -> &Class {
        &self.class
    }

    /// See [`Permit::success`].
    #[inline]
    pub fn success(mut self) {
        self.outcome = Outcome::Success;
    }

    /// See [`Permit::overload`].
    #[inline]
    pub fn overload(mut self) {
        self.outcome = Outcome::Overload;
    }

    /// See [`Permit::ignore`].
    #[inline]
    pub fn ignore(mut self) {
        self.outcome = Outcome::Ignored;
    }
}

impl Drop for OwnedPermit {
    #[inline]
    fn drop(&mut self) {
        self.class.state.end(self.timing, self.outcome);
    }
}
