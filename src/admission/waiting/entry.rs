//! The way in for a server's request: try, and else wait for as long as the engine has patience.

use std::cell::LazyCell;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::timer::Timer;
use super::wait::Wait;
use crate::admission::ask::{Ask, Turn};
use crate::admission::class::Class;
use crate::admission::gate::{Bound, Kind};
use crate::admission::permit::OwnedPermit;
use crate::time::{Nanos, Timestamp};
use crate::{Reason, Rejected};

/// How long a request may wait in [`Class::enter`]. By default that is the engine's patience, which it learns.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Terms {
    longest: Option<Duration>,
    deadline: Option<Duration>,
}

impl Terms {
    /// Bounds the wait, in place of the engine's patience. Zero answers at once, as [`Class::try_admit`] does.
    pub fn longest(self, longest: Duration) -> Self {
        Self { longest: Some(longest), ..self }
    }

    /// Says how much time the caller has left. The wait takes half of it at most, and leaves the rest for the work.
    pub fn deadline(self, time_left: Duration) -> Self {
        Self { deadline: Some(time_left), ..self }
    }

    fn bound(self) -> Bound {
        let own = Bound::of(self.longest);
        let kind = if self.longest.is_some() { own.kind } else { Kind::Patient };
        match self.deadline.map(|left| Nanos::from(left / 2)).filter(|&half| half < own.longest) {
            Some(longest) if kind == Kind::Patient => Bound { kind, longest, late: Reason::Deadline },
            Some(longest) => Bound { kind: Kind::Timed, longest, late: Reason::Deadline },
            None => Bound { kind, ..own },
        }
    }
}

/// The answer of [`Class::enter`].
#[derive(Debug)]
#[must_use]
pub enum Entry {
    /// The work may start.
    Admitted(OwnedPermit),
    /// There is no room yet. The request joins the queue when this is first polled.
    Waiting(Waiting),
    /// The request is refused.
    Refused(Rejected),
}

/// A request's wait for its permit. Dropping it tells the engine that the caller has hung up.
///
/// It needs no runtime, as ending permits and ticks wake it. In one of tokio's it keeps a shorter time of its own
/// exactly.
#[derive(Debug)]
#[must_use = "futures do nothing unless polled"]
pub struct Waiting(Box<Inner>);

#[derive(Debug)]
struct Inner {
    wait: Wait<Class>,
    timer: Timer,
    /// When its caller's deadline passes.
    gone_at: Option<Timestamp>,
}

impl Waiting {
    /// Leaves the queue, and counts as refused for `reason`, unless it has been refused already.
    pub fn refuse(mut self, reason: Reason) -> Rejected {
        self.0.wait.leave(false).unwrap_or_else(|| self.0.wait.class.core().reject(reason))
    }
}

impl Future for Waiting {
    type Output = Result<OwnedPermit, Rejected>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Inner { wait, timer, gone_at } = &mut *self.0;
        let (mut grant, core) = (ready!(timer.poll(wait, context))?, wait.class.core());
        // A busy runtime may come to the task long after its grant.
        if gone_at.is_some_and(|gone_at| core.shared.time.now() >= gone_at) && !core.in_shadow() {
            core.release(grant);
            return Poll::Ready(Err(core.reject(Reason::Deadline)));
        }
        Poll::Ready(Ok(wait.class.start(&mut grant, 1).into_owned()))
    }
}

impl Class {
    /// Admits a request, lets it wait, or refuses it, as the layers do. `terms` is not called while there is room to spare.
    ///
    /// `key` is a digest of the caller's key, as for [`try_admit_for`](Self::try_admit_for).
    ///
    /// ```
    /// use tidegate::{Class, Entry, OwnedPermit, Rejected, Terms};
    ///
    /// async fn admit(class: &Class) -> Result<OwnedPermit, Rejected> {
    ///     match class.enter(None, Terms::default) {
    ///         Entry::Admitted(permit) => Ok(permit),
    ///         Entry::Waiting(waiting) => waiting.await,
    ///         Entry::Refused(rejected) => Err(rejected),
    ///     }
    /// }
    /// ```
    #[inline(always)]
    pub fn enter(&self, key: Option<u64>, terms: impl FnOnce() -> Terms) -> Entry {
        match self.admit_if_leased(1, key.is_some(), true) {
            Some(permit) => Entry::Admitted(permit.into_owned()),
            None => self.enter_in_full(key, terms).unwrap_or_else(Entry::Refused),
        }
    }

    #[inline(never)]
    fn enter_in_full(&self, digest: Option<u64>, terms: impl FnOnce() -> Terms) -> Result<Entry, Rejected> {
        let (core, terms, at) = (self.core(), LazyCell::new(terms), self.core().shared.time.read());
        let key = digest.map(|digest| core.fairness_or_new().hash(&digest));
        let is_try = || terms.longest == Some(Duration::ZERO);
        // Shadow mode must know what it stands in for, and a key whether it has to leave room for others.
        let must_know = core.in_shadow() || key.is_some() && core.fairness_or_new().is_limited();
        let turn = if must_know && is_try() { Turn::Try } else { Turn::Arrival };
        let mut grant = match core.arrive(Ask::Permit(1), key, turn, at) {
            Ok(answer) => answer?,
            Err(_) if is_try() => core.try_now(Ask::Permit(1), key, at)?,
            Err(held) => {
                let wait = Wait::begin(core, held, terms.bound(), || self.clone())?;
                let gone_at = terms.deadline.map(|left| held.since + left.into());
                return Ok(Entry::Waiting(Waiting(Box::new(Inner {
                    wait,
                    timer: Timer::default(),
                    gone_at,
                }))));
            }
        };
        Ok(Entry::Admitted(self.start(&mut grant, 1).into_owned()))
    }
}

#[cfg(feature = "adapter")]
impl OwnedPermit {
    /// Counts a refusal for work that was admitted and must not start. Shadow mode gives the permit back instead.
    pub(crate) fn refuse(self, reason: Reason) -> Result<Self, Rejected> {
        let core = self.class().core();
        if core.in_shadow() {
            core.count(None, crate::admission::Count::WouldReject, 1);
            return Ok(self);
        }
        let class = self.class().clone();
        self.ignore();
        class.core().count(None, crate::admission::Count::Withdrawn, 1);
        Err(class.core().reject(reason))
    }
}

#[cfg(all(test, feature = "adapter", not(tidegate_loom)))]
mod tests {
    use crate::admission::Count;
    use crate::{Engine, Priority, Reason};

    #[test]
    fn a_permit_that_must_not_start_counts_as_refused_only_and_frees_its_place() {
        let (engine, _controller) = Engine::builder().max_in_flight(1).build_manual().unwrap();
        let class = engine.class("late", Priority::Normal).unwrap();
        class.try_admit_owned().unwrap().refuse(Reason::Deadline).unwrap_err();
        class.try_admit().unwrap().success();
        let counts = class.snapshot();
        let refused = counts.rejected.get(Reason::Deadline);
        assert_eq!(
            [counts.admitted, counts.ignored, counts.cancelled, counts.in_flight, refused],
            [1, 0, 0, 0, 1]
        );

        class.set_shadow(true);
        class.try_admit_owned().unwrap().refuse(Reason::Deadline).unwrap().success();
        assert_eq!((class.snapshot().would_reject, class.snapshot().rejected.total()), (1, 1));
        drop(class);
        assert_eq!(engine.snapshot().retired[Priority::Normal.index()][Count::Admitted], 2);
    }
}
