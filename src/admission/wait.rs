//! One caller's wait, from joining the line to leaving it. Both the async and the blocking calls drive it.

use std::mem;
use std::task::Waker;
use std::time::Duration;

use super::line::{Answer, Ask, Queue, Waiter, is_worth_waiting};
use super::samples::Timing;
use super::state::ClassState;
use super::{Class, Permit};
use crate::clock::{Alarm, Nanos, nanos};
use crate::sync::Relaxed;
use crate::{Reason, Rejected};

pub(super) enum Progress {
    Answered(Answer),
    /// Poll again when woken, or after this long in real time.
    Pending(Option<Duration>),
}

/// What a waiter saw under the line's lock.
struct Look {
    now: Nanos,
    ticket: u64,
    answer: Option<Answer>,
    timer: Option<(u64, Nanos)>,
}

/// Dropping it leaves the line, and returns whatever was granted but not collected.
#[derive(Debug)]
pub(super) struct Wait<'a> {
    state: &'a ClassState,
    ask: Ask,
    deadline: Option<Nanos>,
    ticket: Option<u64>,
    alarm: Option<Alarm>,
}

impl<'a> Wait<'a> {
    pub(super) fn new(state: &'a ClassState, ask: Ask, timeout: Option<Duration>) -> Self {
        let deadline = timeout.and_then(|timeout| state.gate.now().checked_add(nanos(timeout)));
        Self { state, ask, deadline, ticket: None, alarm: None }
    }

    pub(super) fn poll(&mut self, waker: &Waker) -> Progress {
        let state = self.state;
        if self.ticket.is_none() {
            match state.grant_now(self.ask) {
                Err(rejected) if is_worth_waiting(rejected) && !state.in_shadow() => {}
                answer => {
                    return Progress::Answered(answer.or_else(|rejected| state.refuse(self.ask, rejected)));
                }
            }
        }
        let looked = state.with_queue(|queue| {
            let now = state.gate.now();
            let ticket = self.ticket.map_or_else(|| self.join(queue, now, waker), Ok)?;
            let moved = queue.line.get_mut(&ticket).filter(|waiter| !waiter.waker.will_wake(waker));
            let old_waker = moved.map(|waiter| mem::replace(&mut waiter.waker, waker.clone()));
            let wakers = (state.serve(queue, Some(ticket)), old_waker);
            Ok((Look { now, ticket, answer: queue.answers.remove(&ticket), timer: queue.timer }, wakers))
        });
        let Look { now, ticket, answer, timer } = match looked.map(|(look, _wakers)| look) {
            Ok(look) => look,
            Err(rejected) => return Progress::Answered(state.refuse(self.ask, rejected)),
        };
        self.ticket = Some(ticket);
        if let Some(answer) = answer {
            self.ticket = None;
            return Progress::Answered(answer);
        }
        let next_token = timer.map(|(_, at)| at);
        if self.deadline.is_some_and(|deadline| now >= deadline) {
            self.leave();
            let rejected = Rejected::after(Reason::Timeout, next_token.unwrap_or(now).saturating_sub(now));
            return Progress::Answered(state.refuse(self.ask, rejected));
        }
        let own_turn = next_token.filter(|_| timer.is_some_and(|(first, _)| first == ticket));
        Progress::Pending(self.set_alarm(own_turn.into_iter().chain(self.deadline).min(), now, waker))
    }

    /// The manual clock wakes its own sleepers. Otherwise gives the time to sleep.
    fn set_alarm(&mut self, at: Option<Nanos>, now: Nanos, waker: &Waker) -> Option<Duration> {
        let gate = &self.state.gate;
        let Some(manual) = gate.clock.manual() else {
            return at.map(|at| Duration::from_nanos(at.saturating_sub(now)));
        };
        self.alarm = at.map(|at| manual.alarm(at.saturating_sub(gate.steady(0)), waker));
        None
    }

    fn join(&self, queue: &mut Queue, now: Nanos, waker: &Waker) -> Result<u64, Rejected> {
        let wait = self.shortest_wait(queue.owed, now);
        let refusal = |reason| match wait {
            Nanos::MAX => Rejected::indefinitely(reason),
            wait => Rejected::after(reason, wait),
        };
        if queue.line.len() >= Class::MAX_WAITERS {
            return Err(refusal(Reason::QueueFull));
        }
        if self.deadline.is_some_and(|deadline| wait > deadline.saturating_sub(now)) {
            return Err(refusal(Reason::Timeout));
        }
        Ok(queue.join(Waiter { ask: self.ask, since: now, waker: waker.clone() }))
    }

    /// How long the tokens for the line and for this caller will take at the current rate.
    fn shortest_wait(&self, owed: u64, now: Nanos) -> Nanos {
        let state = self.state;
        let rate = state.rate_at(now);
        if rate == 0.0 {
            let until = state.pinned_until.load(Relaxed);
            return if until == Nanos::MAX { until } else { until.saturating_sub(now) };
        }
        let pace = state.pace(rate);
        pace.time_for(owed as f64 + f64::from(self.ask.least()) - state.bucket.tokens(now, pace))
            .max(state.held_until.load(Relaxed).saturating_sub(now))
    }

    fn leave(&mut self) {
        let Some(ticket) = self.ticket.take() else { return };
        let (_waiter, answer, _wakeups) = self.state.with_queue(|queue| {
            (queue.leave(ticket), queue.answers.remove(&ticket), self.state.serve(queue, None))
        });
        if let Some(Ok(grant)) = answer {
            self.state.take_back(self.ask, grant.paid);
        }
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        self.leave();
    }
}

impl ClassState {
    /// Grants without the lock, if nobody is in line. A refusal is not counted yet.
    pub(super) fn grant_now(&self, ask: Ask) -> Answer {
        let terms = self.terms(self.gate.now(), ask.least())?;
        self.yield_to_waiters(&terms, ask.least())?;
        self.grant(&terms, ask)
    }

    /// Starts the clock of granted work, so that the time it waited is no latency.
    pub(super) fn start_now(&self, cost: u32) -> Timing {
        let reading = self.gate.clock.now();
        // The congestion thread may have stopped watching a class whose grant lay uncollected.
        self.refill(self.gate.steady(reading));
        self.start(reading, self.lanes.mine(), cost)
    }
}

impl Class {
    pub(super) fn granted_permit(&self, cost: u32) -> Permit<'_> {
        Permit::new(self, self.state.start_now(cost))
    }
}
