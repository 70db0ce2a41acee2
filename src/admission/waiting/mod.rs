//! One caller's wait, from joining the queue to leaving it. The async and the blocking calls both drive it.

#[cfg(feature = "tokio")]
mod awaiting;
mod blocking;
#[cfg(feature = "tokio")]
mod stream;

use std::task::Waker;
use std::time::Duration;

#[cfg(feature = "tokio")]
pub use self::stream::Paced;
use super::ask::{Answer, Ask, Grant};
use super::class::Class;
use super::core::ClassCore;
use super::permit::Permit;
use super::wait::{Line, Waiter};
use crate::clock::Alarm;
use crate::time::{Nanos, Timestamp};
use crate::{Reason, Rejected};

pub(super) enum Progress {
    Answered(Answer),
    /// Poll again when woken, or after this long in real time.
    Pending(Option<Duration>),
}

/// Dropping it leaves the queue, and returns whatever was granted but not collected.
#[derive(Debug)]
pub(super) struct Wait<'a> {
    core: &'a ClassCore,
    ask: Ask,
    deadline: Option<Timestamp>,
    ticket: Option<u64>,
    alarm: Option<Alarm>,
}

impl<'a> Wait<'a> {
    pub(super) fn new(core: &'a ClassCore, ask: Ask, timeout: Option<Duration>) -> Self {
        let deadline = timeout.map(|timeout| core.shared().time().now() + timeout.into());
        Self { core, ask, deadline, ticket: None, alarm: None }
    }

    /// The answer, if it needs no wait.
    pub(super) fn try_now(core: &ClassCore, ask: Ask) -> Option<Answer> {
        core.answer_unless_waiting(ask, || core.try_acquire(ask))
    }

    pub(super) fn poll(&mut self, waker: &Waker) -> Progress {
        let (core, now) = (self.core, self.core.shared().time().now());
        let (mut turned_away, mut _old_waker) = (None, None);
        let ((ticket, look), _wakeups) = core.with_waiters(
            |line| {
                let ticket = self.ticket.map_or_else(|| self.join(line, now, waker), Ok);
                let ticket = ticket.inspect_err(|&rejected| turned_away = Some(rejected)).ok()?;
                _old_waker = line.update_waker(ticket, waker);
                Some(ticket)
            },
            |line, ticket| {
                (
                    ticket,
                    ticket.map(|ticket| (line.collect(ticket), line.timer(ticket), line.retry_after(now))),
                )
            },
        );
        if self.ticket.is_none() {
            // A thread with a lease would pass the queue.
            core.revoke_leases();
        }
        self.ticket = ticket;
        let rejected = match look {
            Some((Some(answer), ..)) => {
                self.ticket = None;
                return Progress::Answered(answer);
            }
            Some((None, timer, _)) if self.deadline.is_none_or(|deadline| now < deadline) => {
                let at = self.deadline.map_or(timer, |deadline| deadline.min(timer));
                return Progress::Pending(self.set_alarm(at, now, waker));
            }
            Some((None, _, retry_after)) => Rejected::after(Reason::Timeout, retry_after),
            None => turned_away.unwrap_or(Rejected::indefinitely(Reason::QueueFull)),
        };
        self.leave();
        Progress::Answered(core.refuse(self.ask, rejected.into()))
    }

    /// The manual clock wakes its own sleepers. Otherwise gives the time to sleep.
    fn set_alarm(&mut self, at: Timestamp, now: Timestamp, waker: &Waker) -> Option<Duration> {
        let is_set = at != Timestamp::NEVER;
        self.alarm = is_set.then(|| self.core.shared().time().alarm(at, waker)).flatten();
        (is_set && self.alarm.is_none()).then(|| at.since(now).into())
    }

    fn join(&self, line: &mut Line, now: Timestamp, waker: &Waker) -> Result<u64, Rejected> {
        let wait = self.shortest_wait(line.owed(), now);
        let refusal = |reason: Reason| match wait {
            Nanos::FOREVER => Rejected::indefinitely(reason),
            wait => Rejected::after(reason, wait),
        };
        if line.len() >= crate::Engine::MAX_WAITERS {
            return Err(refusal(Reason::QueueFull));
        }
        if self.deadline.is_some_and(|deadline| now + wait > deadline) {
            return Err(refusal(Reason::Timeout));
        }
        Ok(line.join(Waiter { ask: self.ask, since: now, waker: waker.clone() }))
    }

    /// How long the tokens for the queue and for this caller will take at the current rate.
    fn shortest_wait(&self, owed: u64, now: Timestamp) -> Nanos {
        let rate = self.core.rate();
        let pause = self.core.controls().pause_left(now).filter(|_| rate.overriding(now).is_none());
        rate.time_until(owed + u64::from(self.ask.cost()), now).max(pause.unwrap_or_default())
    }

    fn leave(&mut self) {
        let Some(ticket) = self.ticket.take() else { return };
        let mut _waiter = None;
        let (answer, _wakeups) = self.core.with_waiters(
            |line| {
                _waiter = line.leave(ticket);
                None
            },
            |line, _| line.collect(ticket),
        );
        if let Some(Ok(grant)) = answer {
            self.core.release(grant);
        }
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        self.leave();
    }
}

pub(super) fn permit(class: &Class, mut grant: Grant, cost: u32) -> Permit<'_> {
    Permit::new(class, class.core().start(&mut grant, cost).expect("a permit's grant has its place"))
}
