//! Permits taken ahead of the work.

use std::mem;

use super::ask::{Ask, Grant};
use super::class::Class;
use super::permit::OwnedPermit;
use crate::Rejected;

/// Permits taken before the work is in hand, so that a consumer fetches only what it may start at once.
///
/// Each holds its token and its place under the concurrency limits, so keep the fetch short. No clock runs
/// until it is started. Dropping the reservation hands back the rest.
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
        self.left.places
    }

    /// Whether every permit has been started.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Starts one permit: its clock runs, and it is in flight. The work may already be in hand, so this
    /// succeeds also if the class has since been paused or closed.
    pub fn start(&mut self) -> Option<OwnedPermit> {
        (!self.is_empty()).then(|| self.class.start(&mut self.left, 1).into_owned())
    }

    /// Keeps the tokens alone.
    #[cfg(feature = "tokio")]
    pub(super) fn give_up_places(&mut self) {
        let places = mem::take(&mut self.left.places);
        self.class.core().release(Grant { places, is_reserved: true, ..Grant::default() });
    }

    #[cfg(feature = "tokio")]
    pub(super) fn with_tokens_of(mut self, other: Option<Self>) -> Self {
        if let Some(mut other) = other {
            self.left.paid += mem::take(&mut other.left.paid);
            self.left.shadow_admitted = self.left.shadow_admitted.max(other.left.shadow_admitted);
        }
        self
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if !self.is_empty() || self.left.paid > 0 {
            self.class.core().release(mem::take(&mut self.left));
        }
    }
}

impl Class {
    /// Reserves as many permits as there are now, up to `most`. See [`Reservation`].
    ///
    /// # Errors
    /// As [`try_admit`](Self::try_admit), if there is none.
    pub fn try_reserve(&self, most: u32) -> Result<Reservation, Rejected> {
        let core = self.core();
        core.try_now(Ask::UpTo(most), None, core.shared.time.read())
            .map(|grant| Reservation::new(self, grant))
    }
}
