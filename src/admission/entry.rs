//! The way in for a server's request: try, and else wait.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use super::ask::Ask;
use super::shard::Count;
use super::waiting::Wait;
use super::{Class, OwnedPermit, Permit};
use crate::{Reason, Rejected};

/// How long a request may wait in [`Class::enter`].
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Terms {
    longest: Option<Duration>,
    deadline: Option<Duration>,
}

impl Terms {
    /// Bounds the wait. Zero refuses at once.
    pub fn longest(self, longest: Duration) -> Self {
        Self { longest: Some(longest), ..self }
    }

    /// Says how much time the caller has left, for the wait and the work together.
    pub fn deadline(self, time_left: Duration) -> Self {
        Self { deadline: Some(time_left), ..self }
    }
}

/// The answer of [`Class::enter`].
#[derive(Debug)]
#[must_use]
pub enum Entry {
    /// The work may start.
    Admitted(OwnedPermit),
    /// The request is in the queue.
    Waiting(Waiting),
    /// The request is refused.
    Refused(Rejected),
}

/// A request's stay in the queue.
#[must_use]
pub struct Waiting(Class, Pin<Box<dyn Future<Output = Result<OwnedPermit, Rejected>> + Send + Sync>>);

impl Waiting {
    /// Leaves the queue, as a refusal for `reason`.
    pub fn refuse(self, reason: Reason) -> Rejected {
        self.0.core().count(None, Count::Rejected(reason), 1);
        Rejected::indefinitely(reason)
    }
}

impl Future for Waiting {
    type Output = Result<OwnedPermit, Rejected>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.1.as_mut().poll(context)
    }
}

impl fmt::Debug for Waiting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Waiting").finish_non_exhaustive()
    }
}

impl Class {
    /// Admits a request, queues it or refuses it.
    pub fn enter(&self, key: Option<u64>, terms: impl FnOnce() -> Terms) -> Entry {
        let (core, terms) = (self.core(), terms());
        let longest =
            terms.longest.unwrap_or_default().min(terms.deadline.map_or(Duration::MAX, |left| left / 2));
        let answer = match key {
            Some(key) if longest.is_zero() => self.try_admit_owned_for(&key),
            None if longest.is_zero() => self.try_admit_owned(),
            _ => match Wait::try_now(core, Ask::Permit(1)) {
                Some(answer) => answer.map(|grant| super::waiting::permit(self, grant, 1).into_owned()),
                None => {
                    return Entry::Waiting(Waiting(self.clone(), Box::pin(self.clone().wait_up_to(longest))));
                }
            },
        };
        answer.map_or_else(Entry::Refused, Entry::Admitted)
    }

    async fn wait_up_to(self, longest: Duration) -> Result<OwnedPermit, Rejected> {
        #[cfg(feature = "tokio")]
        return self.admit_n(1, Some(longest)).await.map(Permit::into_owned);
        #[cfg(not(feature = "tokio"))]
        self.admit_blocking(1, Some(longest)).map(Permit::into_owned)
    }

    /// Counts a refusal that a layer has decided on. Shadow mode admits the request instead.
    #[allow(dead_code)]
    pub(crate) fn refuse(&self, reason: Reason) -> Result<OwnedPermit, Rejected> {
        let grant = self.core().refuse(Ask::Permit(1), Rejected::indefinitely(reason).into())?;
        Ok(super::waiting::permit(self, grant, 1).into_owned())
    }
}

#[cfg(feature = "adapter")]
impl OwnedPermit {
    /// Gives the permit back unused, as a refusal. Shadow mode keeps it.
    pub(crate) fn refuse(self, reason: Reason) -> Result<Self, Rejected> {
        self.class().refuse(reason)
    }
}
