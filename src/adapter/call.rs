//! One admitted request, from its permit to its response's head.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::priority::PriorityScope;
use super::rules::{OutcomeRules, REQUEST_TIMEOUT};
use super::run_queue;
use super::selection::Treatment;
use super::watch::{Account, Peer, Watch, Watched};
use crate::{Class, Outcome, OwnedPermit, Priority};

/// A request that may start. Dropping it before it is [finished](Self::finish) cancels its permit.
///
/// An unguarded request has one too, on which every method does nothing.
#[derive(Debug, Default)]
#[must_use = "a call that is dropped at once counts as cancelled"]
pub struct Call {
    /// It moves to `watch` once a body may keep the request waiting.
    account: Account,
    watch: Option<Arc<Watch>>,
    rules: OutcomeRules,
    priority: Option<Priority>,
    pub(super) times_body: bool,
    is_metered: bool,
}

impl Call {
    #[inline(always)]
    pub(super) fn new(
        permit: OwnedPermit,
        treatment: &Treatment,
        rules: OutcomeRules,
        is_metered: bool,
    ) -> Self {
        let priority = Some(permit.class().priority());
        let account =
            if treatment.untimed { Account::Untimed(permit.into_untimed()) } else { Account::Held(permit) };
        Self { account, watch: None, rules, priority, times_body: treatment.time_body, is_metered }
    }

    /// Runs one step of the handler: its call, or one poll. That sets [`current_priority`](super::current_priority),
    /// and shows whether handlers compute for long enough to queue in the runtime.
    #[inline]
    pub fn run<T>(&self, step: impl FnOnce() -> T) -> T {
        let _step = self.step();
        step()
    }

    /// As [`run`](Self::run), until the guard is dropped. A closure would copy the request or the response.
    #[inline(always)]
    pub(crate) fn step(&self) -> Step<'_> {
        let metered = self.is_metered.then(|| (self, self.now()));
        Step { metered, _priority: PriorityScope::enter(self.priority) }
    }

    /// Whether the request has a class.
    #[inline]
    pub fn is_guarded(&self) -> bool {
        self.priority.is_some()
    }

    /// A handle for the request's body, with which it says when the sender keeps it waiting.
    pub fn peer(&mut self) -> Peer {
        self.watched(|_| ());
        self.lazy_peer()
    }

    /// As [`peer`](Self::peer), at no cost for a body that is read at once. It needs [`after_poll`](Self::after_poll).
    #[inline]
    pub(crate) fn lazy_peer(&mut self) -> Peer {
        let watch = self.is_guarded().then(|| Arc::clone(self.watch.get_or_insert_with(Watch::spare)));
        Peer { watch, is_waiting: false }
    }

    /// If the request's body has outlasted a poll of the handler, it is watched from then on.
    #[inline(always)]
    #[cfg(feature = "tower")]
    pub(crate) fn after_poll(&mut self) {
        if !matches!(self.account, Account::Settled)
            && let Some(watch) = self.watch.take()
            && let Some(watch) = Watch::recycle(watch)
        {
            self.watch = Some(watch);
            self.watched(|_| ());
        }
    }

    /// What a response with this HTTP status says about load.
    #[inline]
    pub fn outcome_of(&self, status: u16) -> Outcome {
        self.unless_callers_fault(self.rules.of_status(status), status == REQUEST_TIMEOUT)
    }

    /// What an error in place of a response says about load.
    pub fn outcome_of_error(&self) -> Outcome {
        self.unless_callers_fault(self.rules.on_error, false)
    }

    /// Reports the outcome of a request that has ended. Later calls do nothing. For a response with a body, use
    /// [`reply`](Self::reply).
    #[inline]
    pub fn finish(&mut self, outcome: Outcome) {
        if self.watch.is_none() {
            self.account.finish(outcome);
        } else {
            self.watched(|watched| watched.account.finish(outcome));
        }
    }

    /// The request's length depends on a peer, so it gives no latency.
    #[cfg(feature = "client")]
    pub(crate) fn stand_aside(&mut self) {
        self.watched(Watched::stand_aside);
    }

    /// Moves the account to the watch, if it is not there yet.
    #[inline(never)]
    pub(super) fn watched(&mut self, change: impl FnOnce(&mut Watched)) {
        if self.is_guarded() {
            self.watch.get_or_insert_with(Watch::spare).update(|watched| {
                if !matches!(self.account, Account::Settled) {
                    watched.open(mem::take(&mut self.account));
                }
                change(watched);
            });
        }
    }

    /// A failure while the body is still awaited says nothing about the service. Nor does a 408 when the caller
    /// set the pace.
    #[inline]
    fn unless_callers_fault(&self, outcome: Outcome, is_request_timeout: bool) -> Outcome {
        let is_callers_fault = || match &self.watch {
            None => is_request_timeout && matches!(self.account, Account::Untimed(_)),
            Some(watch) => watch.update(|watched| {
                watched.awaits_sender || watched.gave_up || (is_request_timeout && !watched.is_timed())
            }),
        };
        if outcome == Outcome::Overload && is_callers_fault() { Outcome::Ignored } else { outcome }
    }

    #[cold]
    fn now(&self) -> Option<Duration> {
        let shared = || self.watch.as_ref()?.update(|watched| watched.account.class().map(Class::now));
        self.account.class().map(Class::now).or_else(shared)
    }
}

pub(crate) struct Step<'a> {
    /// The call, and when the step began.
    metered: Option<(&'a Call, Option<Duration>)>,
    _priority: PriorityScope,
}

impl Drop for Step<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some((call, Some(started))) = self.metered {
            run_queue::record_poll(call.now().unwrap_or_default().saturating_sub(started));
        }
    }
}

impl Drop for Call {
    /// A body or a task may still hold the watch, and must not keep the place.
    #[inline]
    fn drop(&mut self) {
        if let Some(watch) = &self.watch {
            watch.cancel();
        }
    }
}
