//! Whether a request starts now, later or not at all.

use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use super::call::Call;
use super::refusal::{Refusal, Wording};
use super::rules::OutcomeRules;
use super::run_queue::{self, Start};
use super::selection::Treatment;
use super::standing::Queues;
use crate::{Class, OwnedPermit, Rejected};

/// A wait takes at most one part in this many of the caller's deadline. The rest is left for the work.
const DEADLINE_PARTS: u32 = 2;

/// What a [`Policy`](super::Policy) says about a request.
#[derive(Debug)]
#[must_use]
pub enum Decision {
    /// Start the handler now.
    Start(Call),
    /// Keep the request until this future ends.
    Defer(Deferred),
    /// Answer with this, and do not start the handler.
    Refuse(Refusal),
}

impl Decision {
    /// Waits, if need be, until the request may start or is refused.
    ///
    /// # Errors
    /// The request is refused.
    pub async fn resolve(self) -> Result<Call, Refusal> {
        match self {
            Self::Start(call) => Ok(call),
            Self::Defer(deferred) => deferred.await,
            Self::Refuse(refusal) => Err(refusal),
        }
    }
}

/// A request's wait for its permit, or for the runtime's other tasks. Dropping it gives up both.
#[must_use = "futures do nothing unless polled"]
pub struct Deferred(Pin<Box<dyn Future<Output = Result<Call, Refusal>> + Send + Sync>>);

impl Future for Deferred {
    type Output = Result<Call, Refusal>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.as_mut().poll(context)
    }
}

impl fmt::Debug for Deferred {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Deferred").finish_non_exhaustive()
    }
}

/// All that a deferred request needs of its policy and its head.
pub(super) struct Arrival {
    pub treatment: Treatment,
    pub rules: OutcomeRules,
    pub wording: Wording,
    pub at: Duration,
    pub deadline: Option<Duration>,
}

impl Arrival {
    pub fn after_yield(self, permit: OwnedPermit) -> Decision {
        Decision::Defer(Deferred(Box::pin(self.start(permit, Start::AfterYield))))
    }

    pub fn after_wait(self, class: Class, longest: Duration, queues: Arc<Queues>) -> Decision {
        Decision::Defer(Deferred(Box::pin(async move {
            match self.wait(&class, longest, &queues).await {
                Ok(permit) => self.start(permit, run_queue::next_start()).await,
                Err(rejected) => Err(self.wording.refuse(&class, rejected)),
            }
        })))
    }

    async fn wait(&self, class: &Class, longest: Duration, queues: &Queues) -> Result<OwnedPermit, Rejected> {
        {
            let allowed = self.deadline.map_or(longest, |deadline| longest.min(deadline / DEADLINE_PARTS));
            let mut admission = pin!(self.treatment.admit(class, allowed));
            if let Poll::Ready(answer) =
                poll_fn(|context| Poll::Ready(admission.as_mut().poll(context))).await
            {
                return answer;
            }
            if let Some(_place) = queues.join(class, longest) {
                return admission.await;
            }
        }
        self.treatment.try_admit(class)
    }

    async fn start(self, permit: OwnedPermit, start: Start) -> Result<Call, Refusal> {
        if start == Start::AfterYield && !self.treatment.untimed {
            run_queue::let_others_run().await;
        }
        let class = permit.class();
        if self.deadline.is_some_and(|deadline| class.now().saturating_sub(self.at) >= deadline) {
            return Err(self.wording.past_deadline(class));
        }
        Ok(Call::new(permit, &self.treatment, self.rules, start != Start::Plain))
    }
}
