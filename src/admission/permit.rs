//! Asking for the right to do one piece of work, and reporting how it went.

use std::fmt;
use std::time::Duration;

use super::admit::{admit, admit_leased, start_on_lease, start_on_loan};
use super::ask::Grant;
use super::class::Class;
use super::shard::Local;
use super::work::Work;
use crate::{Outcome, Rejected};

impl Class {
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
        self.try_admit_n(1)
    }

    /// Admits one request that costs `cost` tokens. A cost of zero takes none, but still counts as in flight.
    ///
    /// # Errors
    /// As [`try_admit`](Self::try_admit). A cost above a burst that was set never fits. If none was set,
    /// the request is admitted once the rate has paid for it.
    #[inline(always)]
    pub fn try_admit_n(&self, cost: u32) -> Result<Permit<'_>, Rejected> {
        let (core, began_on) = (self.core(), self.local());
        // Each arm makes a permit of its own, which keeps the first one in registers.
        let permit = |work| Permit { class: self, work: Some(work), began_on };
        let Some(local) = began_on.filter(Local::is_leased) else {
            return admit(core, began_on, cost).map(permit);
        };
        match start_on_loan(core, local, cost) {
            Some(work) => Ok(permit(work)),
            None => admit_leased(core, local, cost).map(permit),
        }
    }

    /// Like [`try_admit`](Self::try_admit), with a permit that can move into a task.
    ///
    /// ```
    /// # let engine = tidegate::Engine::builder().build()?;
    /// let permit = engine.class("export", tidegate::Priority::Bulk)?.try_admit_owned()?;
    /// std::thread::spawn(move || permit.success());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// As [`try_admit`](Self::try_admit).
    #[inline(always)]
    pub fn try_admit_owned(&self) -> Result<OwnedPermit, Rejected> {
        self.try_admit().map(Permit::into_owned)
    }

    /// The short way in. `None` is no refusal. A lease would hide a key, so a limited class has none for keys.
    #[inline(always)]
    pub(crate) fn admit_if_leased(&self, cost: u32, has_key: bool, can_wait: bool) -> Option<Permit<'_>> {
        let (core, local) = (self.core(), self.local().filter(Local::is_leased)?);
        if has_key && core.fairness_or_new().is_limited() {
            return None;
        }
        let work =
            start_on_loan(core, local, cost).or_else(|| start_on_lease(core, local, cost, can_wait))?;
        Some(Permit { class: self, work: Some(work), began_on: Some(local) })
    }

    /// Starts one request of a grant that has a place left.
    pub(super) fn start(&self, grant: &mut Grant, cost: u32) -> Permit<'_> {
        Permit { class: self, work: Some(self.core().start(grant, cost)), began_on: None }
    }
}

/// The right to do one piece of work. End it when the work ends, on any thread.
///
/// A permit that is just dropped counts as cancelled. It says nothing about load, unless it had already
/// lived longer than a healthy request would.
#[must_use = "a permit that is dropped at once counts as cancelled"]
pub struct Permit<'a> {
    class: &'a Class,
    /// `None` once it has ended.
    work: Option<Work>,
    began_on: Option<Local<'a>>,
}

impl Permit<'_> {
    /// The work is done, and its latency counts.
    #[inline(always)]
    pub fn success(self) {
        self.finish(Outcome::Success);
    }

    /// The work timed out, or was refused for lack of capacity.
    #[inline(always)]
    pub fn overload(self) {
        self.finish(Outcome::Overload);
    }

    /// The work says nothing about load: a bad request, or a cache hit.
    #[inline(always)]
    pub fn ignore(self) {
        self.finish(Outcome::Ignored);
    }

    /// Ends the work with an outcome that was worked out elsewhere.
    ///
    /// ```
    /// use tidegate::Outcome;
    ///
    /// # let engine = tidegate::Engine::builder().build()?;
    /// # let search = engine.class("search", tidegate::Priority::Normal)?;
    /// let outcome_of = |status: u16| if status == 503 { Outcome::Overload } else { Outcome::Success };
    /// search.try_admit()?.finish(outcome_of(503));
    /// assert_eq!(search.snapshot().overloaded, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline(always)]
    pub fn finish(mut self, outcome: Outcome) {
        if let Some(work) = self.work.take() {
            self.class.core().complete(work, outcome, self.began_on.and_then(Local::if_mine));
        }
    }

    /// Lets the permit outlive the borrow of its class. On a busy thread that writes nothing shared.
    #[inline(always)]
    pub fn into_owned(mut self) -> OwnedPermit {
        let work = self.work.take();
        OwnedPermit { class: self.class.anchored(work.as_ref().is_some_and(Work::is_plain)), work }
    }
}

impl fmt::Debug for Permit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").field("class", self.class).finish_non_exhaustive()
    }
}

impl Drop for Permit<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(work) = self.work.take() {
            cancel(self.class, work);
        }
    }
}

/// A [`Permit`] that keeps its class alive, to move into a task or a future.
#[must_use = "a permit that is dropped at once counts as cancelled"]
pub struct OwnedPermit {
    class: Class,
    work: Option<Work>,
}

impl OwnedPermit {
    /// The class that admitted the work.
    #[inline]
    pub fn class(&self) -> &Class {
        &self.class
    }

    /// See [`Permit::success`].
    #[inline(always)]
    pub fn success(self) {
        self.finish(Outcome::Success);
    }

    /// See [`Permit::overload`].
    #[inline(always)]
    pub fn overload(self) {
        self.finish(Outcome::Overload);
    }

    /// See [`Permit::ignore`].
    #[inline(always)]
    pub fn ignore(self) {
        self.finish(Outcome::Ignored);
    }

    /// See [`Permit::finish`].
    #[inline(always)]
    pub fn finish(mut self, outcome: Outcome) {
        if let Some(work) = self.work.take() {
            self.class.core().complete(work, outcome, self.class.local());
        }
    }

    /// Takes the work's latency now, for a response that goes on as a stream. From here on it stands aside, as in
    /// [`stand_aside`](Self::stand_aside), and its outcome is counted when the permit ends.
    pub fn first_chunk(&mut self) {
        if let Some(work) = &mut self.work {
            let core = self.class.core();
            core.record(work, Outcome::Success, core.local_or_new());
            core.set_aside(work);
        }
    }

    /// Says that a peer sets the pace from here on. The work gives no latency and leaves the learned limit, but
    /// still counts against every `max_in_flight`, and in a drain.
    pub fn stand_aside(&mut self) {
        self.work.iter_mut().for_each(|work| self.class.core().set_aside(work));
    }

    /// Leaves `time` out of the work's latency, as it was spent waiting for a slow peer.
    pub fn exclude(&mut self, time: Duration) {
        if let Some(work) = self.work.as_mut().filter(|work| work.weight() > 0) {
            work.exclude(time.into(), self.class.core().shared.time.read());
        }
    }
}

impl fmt::Debug for OwnedPermit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OwnedPermit").field("class", self.class()).finish_non_exhaustive()
    }
}

impl Drop for OwnedPermit {
    #[inline]
    fn drop(&mut self) {
        if let Some(work) = self.work.take() {
            cancel(&self.class, work);
        }
    }
}

/// Apart, so that the drop of a permit that has ended stays small enough to vanish.
#[inline(never)]
fn cancel(class: &Class, work: Work) {
    class.core().complete(work, Outcome::Cancelled, class.local());
}
