//! The handle that users admit work through.

use std::fmt;
use std::time::Duration;

use super::settings::{MIN_RATE, is_valid_rate};
use super::state::ClassState;
use super::{ClassChange, ClassSnapshot, Permit};
use crate::clock::{Nanos, nanos};
use crate::sync::{Counted, Relaxed};
use crate::{Error, Priority, Rejected};

/// One kind of traffic, with a rate of its own. Clones share that rate.
///
/// The class lives as long as any clone or permit of it, also after its [`Engine`](crate::Engine) is
/// dropped. Then its name is free again.
#[derive(Clone)]
pub struct Class {
    pub(crate) state: Counted<ClassState>,
}

impl Class {
    /// The highest rate, in tokens a second. Under the default law, a class that nothing holds back is at
    /// this rate. A higher setting counts as this one.
    pub const MAX_RATE: f64 = 1e10;

    /// The most callers that can wait on one class.
    pub const MAX_WAITERS: usize = 100_000;

    /// Admits one request now, or says why not.
    ///
    /// ```
    /// # let engine = tidegate::Engine::builder().build()?;
    /// let checkout = engine.class("checkout", tidegate::Priority::Critical)?;
    /// match checkout.try_admit() {
    ///     Ok(permit) => permit.success(),
    ///     Err(rejected) => println!("retry in {:?}", rejected.retry_after()),
    /// }
    /// # Ok::<(), tidegate::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Rejected`] has the reason. While callers wait on the class, the next tokens are theirs.
    #[inline(always)]
    pub fn try_admit(&self) -> Result<Permit<'_>, Rejected> {
        self.state.admit_one_as(|timing| Permit::new(self, timing))
    }

    /// Admits one request that costs `cost` tokens. A cost of zero takes none, but still counts as in flight.
    ///
    /// # Errors
    /// As [`try_admit`](Self::try_admit). A cost above a burst that was set never fits. If none was set,
    /// the request is admitted once the rate has paid for it.
    #[inline]
    pub fn try_admit_n(&self, cost: u32) -> Result<Permit<'_>, Rejected> {
        if cost == 1 {
            self.try_admit()
        } else {
            self.state.admit(cost).map(|timing| Permit::new(self, timing))
        }
    }

    /// The name that the class was given.
    pub fn name(&self) -> &str {
        &self.state.name
    }

    /// The priority in force.
    pub fn priority(&self) -> Priority {
        self.state.live.priority()
    }

    /// The rate in force, in tokens a second.
    pub fn rate(&self) -> f64 {
        self.state.rate_at(self.state.gate.now())
    }

    /// The class's settings and counts.
    pub fn snapshot(&self) -> ClassSnapshot {
        self.state.snapshot()
    }

    /// Starts a change of the class's settings.
    pub fn change(&self) -> ClassChange<'_> {
        ClassChange::new(self)
    }

    /// Pins the rate, whatever the law, the guard, the floor and the ceiling say. Zero pauses the class.
    ///
    /// The override ends after `expiry`, or on [`clear_override`](Self::clear_override). A class comes out
    /// of a pause with an empty bucket.
    ///
    /// # Errors
    /// If the rate is negative or not finite, or the expiry is zero.
    pub fn override_rate(&self, rate: f64, expiry: Option<Duration>) -> Result<(), Error> {
        let accepted = format_args!("0, or a finite number of tokens a second, {MIN_RATE} or more");
        Error::unless(rate == 0.0 || is_valid_rate(rate), "rate", rate, accepted)?;
        expiry.map_or(Ok(()), |expiry| Error::unless_nonzero("expiry", expiry))?;
        self.state.pin(rate.abs(), expiry.map_or(Nanos::MAX, nanos));
        Ok(())
    }

    /// Hands the rate back to the law.
    pub fn clear_override(&self) {
        self.state.unpin();
    }

    /// Switches shadow mode, in which everything is admitted and what would have been rejected is counted.
    ///
    /// A class is in shadow mode when it or its engine is. Only [`close`](Self::close) refuses work then.
    pub fn set_shadow(&self, shadow: bool) {
        self.state.shadow.store(shadow, Relaxed);
        self.state.announce_change();
    }

    /// Refuses all work from now on, and releases every waiter with [`Reason::Closed`](crate::Reason::Closed).
    pub fn close(&self) {
        self.state.close();
    }

    /// Admits nothing for `pause`, or until an earlier and longer pause ends.
    #[cfg(feature = "grpc")]
    pub(crate) fn hold_off(&self, pause: Duration) {
        self.state.held_until.fetch_max(self.state.gate.now().saturating_add(nanos(pause)), Relaxed);
        self.state.revoke_leases();
    }

    /// Reports an overload that showed after its permit had ended.
    #[cfg(feature = "tower")]
    pub(crate) fn report_late_overload(&self) {
        self.state.refill(self.state.gate.now());
        self.state.counters.add(super::counters::Count::LateOverloads, 1);
    }
}

impl fmt::Debug for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Class")
            .field("name", &self.name())
            .field("priority", &self.priority())
            .field("rate", &self.rate())
            .finish_non_exhaustive()
    }
}
