//! The way in for a server's request: try, and else wait for as long as the engine has patience.

use std::cell::LazyCell;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use super::timer::Timer;
use super::wait::{Bound, Progress, Wait, permit, try_first};
use crate::admission::ask::Ask;
use crate::admission::class::Class;
use crate::admission::gate::{Kind, Member};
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
    gone_at: Timestamp,
}

impl Waiting {
    /// Leaves the queue, and counts as refused for `reason`.
    pub fn refuse(mut self, reason: Reason) -> Rejected {
        self.0.wait.leave(Some(reason));
        Rejected::after(reason, self.0.wait.class().core().retry_after())
    }
}

impl Future for Waiting {
    type Output = Result<OwnedPermit, Rejected>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Inner { wait, timer, gone_at } = &mut *self.0;
        let grant = match wait.poll(context.waker()) {
            Progress::Answered(answer) => answer?,
            Progress::Pending(time) => {
                timer.set(time, context);
                return Poll::Pending;
            }
        };
        let core = wait.class().core();
        // A busy runtime may come to the task long after its grant.
        if *gone_at != Timestamp::NEVER && core.shared().time().now() >= *gone_at && !core.in_shadow() {
            wait.give_back(grant);
            core.count_refusal(Reason::Deadline);
            return Poll::Ready(Err(Rejected::after(Reason::Deadline, core.retry_after())));
        }
        Poll::Ready(Ok(permit(wait.class(), grant, 1, wait.key()).into_owned()))
    }
}

impl Class {
    /// Admits a request, lets it wait, or refuses it, as the layers do. `terms` is called only if there is no room.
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
        if (key.is_none() || !self.core().fairness_or_new().is_limited())
            && let Some(permit) = self.admit_if_leased()
        {
            return Entry::Admitted(permit.into_owned());
        }
        self.enter_in_full(key, terms)
    }

    #[inline(never)]
    fn enter_in_full(&self, digest: Option<u64>, terms: impl FnOnce() -> Terms) -> Entry {
        let core = self.core();
        let key = digest.map(|digest| core.fairness_or_new().hash(&digest));
        let terms = LazyCell::new(terms);
        // Shadow mode admits in the first try, and must know what it stands in for.
        let is_try = |terms: &Terms| terms.longest.is_some_and(|longest| longest.is_zero());
        let first = (!core.in_shadow() || !is_try(&terms)).then(|| try_first(core, Ask::Permit(1), key));
        let answer = match first {
            Some(Ok(answer)) => answer.map(|grant| permit(self, grant, 1, key).into_owned()),
            Some(Err(held)) if !is_try(&terms) => {
                let gone_at =
                    terms.deadline.map_or(Timestamp::NEVER, |left| core.shared().time().now() + left.into());
                match Wait::begin(core, held, terms.bound(), || self.clone()) {
                    Ok(wait) => {
                        return Entry::Waiting(Waiting(Box::new(Inner {
                            wait,
                            timer: Timer::default(),
                            gone_at,
                        })));
                    }
                    Err(rejected) => Err(rejected),
                }
            }
            _ => digest.map_or_else(|| self.try_admit_owned(), |digest| self.try_admit_owned_for(&digest)),
        };
        answer.map_or_else(Entry::Refused, Entry::Admitted)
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
        core.count_refusal(reason);
        let rejected = Rejected::after(reason, core.retry_after());
        self.ignore();
        Err(rejected)
    }
}
