//! One admitted request, from its permit to its outcome.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::account::Account;
use super::peer::{Peer, SharedAccount};
use super::priority::PriorityScope;
use super::rules::{OutcomeRules, REQUEST_TIMEOUT};
use super::run_queue;
use super::selection::Treatment;
use crate::{Class, Outcome, OwnedPermit, Priority};

/// A request that may start. Dropping it before [`finish`](Self::finish) cancels its permit.
///
/// An unguarded request has one too, on which every method does nothing.
#[derive(Debug, Default)]
#[must_use = "a call that is dropped at once counts as cancelled"]
pub struct Call {
    /// Settled once the account has moved to `shared`.
    account: Account,
    shared: Option<Arc<SharedAccount>>,
    rules: OutcomeRules,
    priority: Option<Priority>,
    times_body: bool,
    is_metered: bool,
    has_unseen_body: bool,
}

impl Call {
    #[inline]
    pub(super) fn new(
        permit: OwnedPermit,
        treatment: &Treatment,
        rules: OutcomeRules,
        is_metered: bool,
    ) -> Self {
        let priority = Some(permit.class().priority());
        let mut account = Account::Timed(permit);
        if treatment.untimed {
            account.stop_timing();
        }
        let times_body = treatment.time_body && !treatment.untimed;
        Self { account, shared: None, rules, priority, times_body, is_metered, has_unseen_body: false }
    }

    /// A timed call with the default rules.
    #[cfg(feature = "tower")]
    pub(crate) fn plain(permit: OwnedPermit) -> Self {
        Self::new(permit, &Treatment::default(), OutcomeRules::default(), false)
    }

    /// Runs one step of the handler: its call, or one poll. That sets [`current_priority`](super::current_priority),
    /// and shows whether handlers compute for long enough to queue in the runtime.
    #[inline]
    pub fn run<T>(&self, step: impl FnOnce() -> T) -> T {
        let started = if self.is_metered { self.now() } else { None };
        let _priority = PriorityScope::enter(self.priority);
        let output = step();
        if let Some(started) = started {
            run_queue::record_poll(self.now().unwrap_or_default().saturating_sub(started));
        }
        output
    }

    /// Whether the call is to last until its response's body ends.
    #[inline]
    pub fn times_body(&self) -> bool {
        self.times_body
    }

    /// Whether the request has a class.
    #[inline]
    pub fn is_guarded(&self) -> bool {
        self.priority.is_some()
    }

    /// A handle for a body, with which it says when the caller keeps it waiting.
    pub fn peer(&mut self) -> Peer {
        if !self.is_guarded() {
            return Peer::default();
        }
        Peer::of(self.shared.get_or_insert_with(|| SharedAccount::new(mem::take(&mut self.account))))
    }

    /// Says that the request may have a body that no [`Peer`] watches. A 408 may then be the caller's fault.
    #[inline]
    pub fn note_unseen_body(&mut self) {
        self.has_unseen_body = true;
    }

    /// What a response with this HTTP status says about load.
    #[inline]
    pub fn outcome_of(&self, status: u16) -> Outcome {
        match self.rules.of_status(status) {
            Outcome::Overload if self.is_callers_fault(status == REQUEST_TIMEOUT) => Outcome::Ignored,
            outcome => outcome,
        }
    }

    /// What an error in place of a response says about load.
    pub fn outcome_of_error(&self) -> Outcome {
        if self.is_callers_fault(false) { Outcome::Ignored } else { self.rules.on_error }
    }

    /// Reports the outcome. Later calls do nothing.
    #[inline]
    pub fn finish(&mut self, outcome: Outcome) {
        self.with_account(|account| account.finish(outcome));
    }

    /// The response's head was good, and its status comes at the end of a stream.
    #[cfg(feature = "grpc")]
    pub(crate) fn start_streaming(&mut self) {
        self.with_account(Account::start_streaming);
    }

    #[inline]
    fn with_account(&mut self, change: impl FnOnce(&mut Account)) {
        match &self.shared {
            None => change(&mut self.account),
            Some(shared) => {
                let mut watched = shared.lock();
                watched.book_wait();
                change(&mut watched.account);
            }
        }
    }

    /// A failure while the body is still awaited says nothing about the service. Nor does a 408 when the caller
    /// set the pace, or may have.
    #[cold]
    fn is_callers_fault(&self, is_request_timeout: bool) -> bool {
        let (is_waiting, is_timed) = match &self.shared {
            None => (false, self.account.is_timed()),
            Some(shared) => {
                let watched = shared.lock();
                (watched.was_left_waiting(), watched.account.is_timed())
            }
        };
        is_waiting || (is_request_timeout && (self.has_unseen_body || !is_timed))
    }

    #[cold]
    fn now(&self) -> Option<Duration> {
        match &self.shared {
            None => self.account.class().map(Class::now),
            Some(shared) => shared.lock().account.class().map(Class::now),
        }
    }
}
