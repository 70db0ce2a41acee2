//! Permits taken ahead of the work.

use super::counters::Count;
use super::line::{Ask, Grant};
use super::{Class, OwnedPermit};
use crate::Rejected;

/// Permits taken before the work is in hand, so that a consumer fetches only what it may start at once.
///
/// They are not in flight, and no clock runs, until each is started. Dropping the reservation hands back
/// the rest.
///
/// ```
/// # let engine = tidegate::Engine::builder().build()?;
/// # let fetch = |most: u32| 0..most.min(3);
/// let events = engine.class("events", tidegate::Priority::Bulk)?;
/// let mut reservation = events.try_reserve(20)?;
/// for _event in fetch(reservation.len()) {
///     reservation.start().expect("no more were fetched than reserved").success();
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "a reservation that is dropped at once hands its permits back"]
pub struct Reservation {
    class: Class,
    left: Grant,
}

impl Reservation {
    pub(super) fn new(class: &Class, grant: Grant) -> Self {
        Self { class: class.clone(), left: grant }
    }

    /// How many permits are left to start.
    pub fn len(&self) -> u32 {
        self.left.paid + self.left.waived
    }

    /// Whether every permit has been started.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Starts one permit: its clock runs, and it is in flight. The work may already be in hand, so this
    /// succeeds also if the class has since been paused or closed.
    pub fn start(&mut self) -> Option<OwnedPermit> {
        let state = &self.class.state;
        if self.left.paid > 0 {
            self.left.paid -= 1;
        } else {
            self.left.waived = self.left.waived.checked_sub(1)?;
            state.counters.add(Count::WouldReject, 1);
        }
        state.gate.guard.add(1);
        Some(OwnedPermit::new(self.class.clone(), state.start_now(1)))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.left.paid > 0 {
            self.class.state.take_back(Ask::UpTo(self.left.paid), self.left.paid);
        }
    }
}

impl Class {
    /// Reserves as many permits as there are now, up to `most`. See [`Reservation`].
    ///
    /// # Errors
    /// As [`try_admit`](Self::try_admit), if there is none.
    pub fn try_reserve(&self, most: u32) -> Result<Reservation, Rejected> {
        let ask = Ask::UpTo(most);
        let answer = self.state.grant_now(ask).or_else(|rejected| self.state.refuse(ask, rejected));
        answer.map(|grant| Reservation::new(self, grant))
    }
}
