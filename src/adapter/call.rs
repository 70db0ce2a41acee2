//! One admitted request, from its permit to its response's head.

use std::cell::RefCell;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::priority::PriorityScope;
use super::rules::{OutcomeRules, REQUEST_TIMEOUT};
use super::run_queue;
use super::selection::Treatment;
use super::watch::{Account, Peer, Watch, Watched};
use crate::{Class, Outcome, OwnedPermit, Priority};

/// The most states that a thread keeps for later calls.
const MOST_SPARES: usize = 128;

thread_local! {
    #[allow(clippy::vec_box, reason = "the allocations are what is kept")]
    static SPARES: RefCell<Vec<Box<State>>> = const { RefCell::new(Vec::new()) };
}

/// A request that may start. Dropping it before it is [finished](Self::finish) cancels its permit.
///
/// An unguarded request has one too, on which every method does nothing.
#[derive(Debug, Default)]
#[must_use = "a call that is dropped at once counts as cancelled"]
pub struct Call(Option<Box<State>>);

/// It stays in one place, and serves call after call. Moving it from the future to the response and its body
/// would cost more than the admission does.
#[derive(Debug, Default)]
struct State {
    /// It moves to `watch` once a body may keep the request waiting.
    account: Account,
    watch: Arc<Watch>,
    is_watched: bool,
    rules: OutcomeRules,
    priority: Option<Priority>,
    times_body: bool,
    is_metered: bool,
}

impl Call {
    #[inline(always)]
    pub(super) fn new(
        permit: OwnedPermit,
        treatment: &Treatment,
        rules: &OutcomeRules,
        is_metered: bool,
    ) -> Self {
        let mut state =
            SPARES.try_with(|spares| spares.borrow_mut().pop()).ok().flatten().unwrap_or_default();
        state.priority = Some(permit.class().priority());
        state.rules.clone_from(rules);
        (state.times_body, state.is_metered) = (treatment.time_body, is_metered);
        state.account =
            if treatment.untimed { Account::Untimed(permit.into_untimed()) } else { Account::Held(permit) };
        Self(Some(state))
    }

    /// Runs one step of the handler: its call, or one poll. That sets [`current_priority`](super::current_priority),
    /// and shows whether handlers compute for long enough to queue in the runtime.
    #[inline]
    pub fn run<T>(&self, step: impl FnOnce() -> T) -> T {
        let _step = self.step();
        step()
    }

    /// As [`run`](Self::run), until the guards are dropped. A closure would copy the request or the response.
    #[inline(always)]
    pub(crate) fn step(&self) -> (Option<Meter<'_>>, PriorityScope) {
        let state = self.0.as_deref();
        let meter = state.filter(|state| state.is_metered).map(|state| Meter { state, started: state.now() });
        (meter, PriorityScope::enter(state.and_then(|state| state.priority)))
    }

    /// Whether the request has a class.
    #[inline]
    pub fn is_guarded(&self) -> bool {
        self.0.is_some()
    }

    #[inline]
    pub(super) fn times_body(&self) -> bool {
        self.0.as_ref().is_some_and(|state| state.times_body)
    }

    /// A handle for the request's body, with which it says when the sender keeps it waiting.
    pub fn peer(&mut self) -> Peer {
        self.watched(|_| ());
        self.lazy_peer()
    }

    /// As [`peer`](Self::peer), with no lock for a body that is read at once. It needs `after_poll`.
    #[inline]
    pub(crate) fn lazy_peer(&self) -> Peer {
        Peer { watch: self.0.as_ref().map(|state| Arc::clone(&state.watch)), is_waiting: false }
    }

    /// If the request's body has outlasted a poll of the handler, it is watched from then on.
    #[inline(always)]
    #[cfg(feature = "tower")]
    pub(crate) fn after_poll(&mut self) {
        if self.0.as_ref().is_some_and(|state| !state.is_watched && !state.watch.is_as_new()) {
            self.watched(|_| ());
        }
    }

    /// What a response with this HTTP status says about load.
    #[inline]
    pub fn outcome_of(&self, status: u16) -> Outcome {
        self.judge(|rules| rules.of_status(status), status == REQUEST_TIMEOUT)
    }

    /// What an error in place of a response says about load.
    pub fn outcome_of_error(&self) -> Outcome {
        self.judge(|rules| rules.on_error, false)
    }

    #[inline]
    fn judge(&self, by_rules: impl FnOnce(&OutcomeRules) -> Outcome, is_request_timeout: bool) -> Outcome {
        let Some(state) = &self.0 else { return Outcome::Ignored };
        match by_rules(&state.rules) {
            Outcome::Overload if state.is_callers_fault(is_request_timeout) => Outcome::Ignored,
            outcome => outcome,
        }
    }

    /// Reports the outcome of a request that has ended. Later calls do nothing. For a response with a body, use
    /// [`reply`](Self::reply).
    #[inline]
    pub fn finish(&mut self, outcome: Outcome) {
        match &mut self.0 {
            Some(state) if !state.is_watched => state.account.finish(outcome),
            _ => self.watched(|watched| watched.account.finish(outcome)),
        }
    }

    /// The request's length depends on a peer, so it gives no latency.
    pub(crate) fn stand_aside(&mut self) {
        self.watched(Watched::stand_aside);
    }

    /// Moves the account to the watch, if it is not there yet.
    #[inline(never)]
    pub(super) fn watched(&mut self, change: impl FnOnce(&mut Watched)) {
        let Some(State { account, watch, is_watched, .. }) = self.0.as_deref_mut() else { return };
        watch.update(|watched| {
            if !mem::replace(is_watched, true) {
                watched.open(mem::take(account));
            }
            change(watched);
        });
    }
}

impl State {
    /// A failure while the body is still awaited says nothing about the service. Nor does a 408 when the caller
    /// set the pace.
    #[cold]
    fn is_callers_fault(&self, is_request_timeout: bool) -> bool {
        self.watch.update(|watched| {
            let is_timed = watched.is_timed() || matches!(self.account, Account::Held(_));
            watched.awaits_sender || watched.gave_up || (is_request_timeout && !is_timed)
        })
    }

    #[cold]
    fn now(&self) -> Option<Duration> {
        match self.is_watched {
            true => self.watch.update(|watched| watched.account.class().map(Class::now)),
            false => self.account.class().map(Class::now),
        }
    }

    #[inline(never)]
    fn retire(self: Box<Self>) {
        if self.is_watched {
            // A body or a task may still hold the watch, and must not keep the place.
            self.watch.cancel();
        } else if self.watch.is_as_new() && matches!(self.account, Account::Settled) {
            let _ = SPARES.try_with(|spares| {
                let mut spares = spares.borrow_mut();
                if spares.len() < MOST_SPARES {
                    spares.push(self);
                }
            });
        }
    }
}

/// Times one step of a handler.
pub(crate) struct Meter<'a> {
    state: &'a State,
    started: Option<Duration>,
}

impl Drop for Meter<'_> {
    #[cold]
    fn drop(&mut self) {
        if let Some((started, now)) = self.started.zip(self.state.now()) {
            run_queue::record_poll(now.saturating_sub(started));
        }
    }
}

impl Drop for Call {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(state) = self.0.take() {
            state.retire();
        }
    }
}
