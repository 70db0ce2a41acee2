//! The line of callers waiting on a class.
//!
//! Whoever holds the lock serves the line from its front: it takes tokens on the waiters' behalf, leaves
//! each its answer, and wakes it. Every waiter does so when it is polled, and so do the congestion thread
//! and every change of the class, so a waiter that is never polled holds nobody up for long. Only the
//! first in line keeps a timer for the next token.

use std::collections::BTreeMap;
use std::task::Waker;

use super::state::ClassState;
use super::terms::Terms;
use crate::clock::Nanos;
use crate::sync::{Relaxed, lock};
use crate::{Reason, Rejected};

/// Timers fire late, and the tokens that accrued meanwhile are the waiters' even beyond the burst. After a
/// longer stall than this, the rest are lost rather than released in one flood.
const MAX_GRACE: Nanos = 1_000_000_000;

/// Ending a permit takes no lock, so it cannot wake anybody: a line held by the guard looks again after a
/// quarter of the time it has been held, and at each tick.
const GUARD_BACKOFF_DIVISOR: Nanos = 4;

/// What a caller wants.
#[derive(Clone, Copy, Debug)]
pub(super) enum Ask {
    /// One request of this cost, in flight from the moment it is granted.
    Permit(u32),
    /// One token or more, up to this many, with nothing in flight yet.
    UpTo(u32),
}

impl Ask {
    pub(super) fn least(self) -> u32 {
        match self {
            Ask::Permit(cost) => cost,
            Ask::UpTo(most) => most.min(1),
        }
    }

    pub(super) fn most(self) -> u32 {
        let (Ask::Permit(tokens) | Ask::UpTo(tokens)) = self;
        tokens
    }
}

/// The tokens that a caller was given.
#[derive(Clone, Copy, Debug)]
pub(super) struct Grant {
    /// Taken from the bucket, and so owed back to it if they are not used.
    pub(super) paid: u32,
    /// Added by shadow mode.
    pub(super) waived: u32,
}

pub(super) type Answer = Result<Grant, Rejected>;

#[derive(Debug)]
pub(super) struct Waiter {
    pub(super) ask: Ask,
    pub(super) since: Nanos,
    pub(super) waker: Waker,
}

#[derive(Debug, Default)]
pub(super) struct Queue {
    /// By ticket, which is the order of arrival.
    pub(super) line: BTreeMap<u64, Waiter>,
    /// Answers not yet collected.
    pub(super) answers: BTreeMap<u64, Answer>,
    /// Those who are not in line, but must hear when the class closes.
    pub(super) watchers: BTreeMap<u64, Waker>,
    next_ticket: u64,
    /// The tokens that the whole line needs.
    pub(super) owed: u64,
    /// The first in line and when it could be served, as it was last told.
    pub(super) timer: Option<(u64, Nanos)>,
    /// Since when the line has been held by something other than its rate.
    held_since: Option<Nanos>,
}

impl Queue {
    pub(super) fn new_ticket(&mut self) -> u64 {
        self.next_ticket += 1;
        self.next_ticket
    }

    pub(super) fn join(&mut self, waiter: Waiter) -> u64 {
        let ticket = self.new_ticket();
        self.owed += u64::from(waiter.ask.least());
        self.line.insert(ticket, waiter);
        ticket
    }

    pub(super) fn release_watchers(&mut self) -> Wakeups {
        Wakeups(std::mem::take(&mut self.watchers).into_values().collect())
    }

    pub(super) fn leave(&mut self, ticket: u64) -> Option<Waiter> {
        self.line.remove(&ticket).inspect(|waiter| self.owed -= u64::from(waiter.ask.least()))
    }

    /// When to look again, after the first in line was refused.
    fn next_look(&mut self, now: Nanos, rejected: Rejected) -> Nanos {
        if rejected.reason() == Reason::Rate {
            self.held_since = None;
            return now.saturating_add(rejected.wait());
        }
        let held_for = now.saturating_sub(*self.held_since.get_or_insert(now));
        let backoff = if rejected.reason() == Reason::Paused { 0 } else { held_for / GUARD_BACKOFF_DIVISOR };
        now.saturating_add(rejected.wait().max(backoff))
    }
}

/// Wakes its waiters when it is dropped. A waker may run its task on the spot, and that task may want any
/// lock, so whoever holds one keeps this until it has let go.
#[derive(Debug, Default)]
pub(crate) struct Wakeups(Vec<Waker>);

impl Wakeups {
    pub(crate) fn append(&mut self, mut more: Self) {
        self.0.append(&mut more.0);
    }
}

impl Drop for Wakeups {
    fn drop(&mut self) {
        self.0.drain(..).for_each(Waker::wake);
    }
}

impl ClassState {
    /// Grants what `ask` can have now, taking no notice of the line.
    pub(super) fn grant(&self, terms: &Terms, ask: Ask) -> Answer {
        match ask {
            Ask::Permit(cost) => self.enter(terms, cost).map(|()| Grant { paid: cost, waived: 0 }),
            Ask::UpTo(most) => {
                self.check_guard(terms)?;
                let (least, room) = (ask.least(), self.room(terms));
                let paid = self.take(terms, least, most.min(room).max(least))?;
                if room == 0 {
                    self.pass_shut_guard(terms, paid)?;
                }
                Ok(Grant { paid, waived: if self.in_shadow() { most - paid } else { 0 } })
            }
        }
    }

    /// Counts a refusal, which shadow mode turns into a grant.
    pub(super) fn refuse(&self, ask: Ask, rejected: Rejected) -> Answer {
        match ask {
            // A reservation counts its waived permits as it starts them.
            Ask::UpTo(_) if self.in_shadow() && rejected.reason() != Reason::Closed => {}
            Ask::UpTo(_) => self.reject(self.gate.clock.now(), None, rejected)?,
            Ask::Permit(_) => {
                self.reject(self.gate.clock.now(), None, rejected)?;
                self.gate.guard.add(1);
            }
        }
        Ok(Grant { paid: 0, waived: ask.most() })
    }

    /// Takes back what was granted and never used.
    pub(super) fn take_back(&self, ask: Ask, tokens: u32) {
        if let Ask::Permit(_) = ask {
            self.gate.guard.add(-1);
        }
        let now = self.gate.now();
        let rate = self.rate_at(now);
        if rate > 0.0 {
            self.bucket.give_back(now, self.pace(rate), tokens);
        }
        self.announce_change();
    }

    fn override_ends_after(&self, now: Nanos) -> Nanos {
        Some(self.pinned_until.load(Relaxed)).filter(|&until| until > now).unwrap_or(Nanos::MAX)
    }

    /// Runs `action` under the lock. Wakers go out in its result, as even dropping one may drop a task with
    /// other waits in it.
    pub(super) fn with_queue<T>(&self, action: impl FnOnce(&mut Queue) -> T) -> T {
        let mut queue = lock(&self.queue);
        let result = action(queue.get_or_insert_default());
        queue.take_if(|queue| queue.line.is_empty() && queue.answers.is_empty() && queue.watchers.is_empty());
        result
    }

    pub(crate) fn serve_waiters(&self) -> Wakeups {
        self.with_queue(|queue| self.serve(queue, None))
    }

    /// Serves the line from its front. The caller with the ticket `awake` needs no waking.
    pub(super) fn serve(&self, queue: &mut Queue, awake: Option<u64>) -> Wakeups {
        let mut to_wake = Vec::new();
        let now = self.gate.now();
        let told = queue.timer.take();
        // Only a line that waited for tokens can be served late. One that was held back has earned nothing.
        let due = told.filter(|_| queue.held_since.is_none()).map_or(now, |(_, at)| at);
        while let Some((&ticket, first)) = queue.line.first_key_value() {
            let ask = first.ask;
            let grace = now.saturating_sub(first.since.max(due)).min(MAX_GRACE);
            let answer = self
                .terms(now, ask.least())
                .and_then(|terms| self.grant(&Terms { pace: terms.pace.with_grace(grace), ..terms }, ask));
            let answer = match answer {
                Err(rejected) if is_worth_waiting(rejected) && !self.in_shadow() => {
                    let waker = first.waker.clone();
                    if rejected.reason() == Reason::InFlight {
                        self.guarded_wait.store(true, Relaxed);
                    }
                    let at = queue.next_look(now, rejected).min(self.override_ends_after(now));
                    // A timer that is set and will fire no later can stand.
                    let standing = told.filter(|&(first, then)| first == ticket && now < then && then <= at);
                    queue.timer = standing.or(Some((ticket, at)));
                    to_wake.extend((standing.is_none() && awake != Some(ticket)).then_some(waker));
                    break;
                }
                answer => answer.or_else(|rejected| self.refuse(ask, rejected)),
            };
            queue.held_since = None;
            queue.answers.insert(ticket, answer);
            to_wake.extend(queue.leave(ticket).filter(|_| awake != Some(ticket)).map(|waiter| waiter.waker));
        }
        self.waiting.store(queue.line.len() as u32, Relaxed);
        Wakeups(to_wake)
    }
}

pub(super) fn is_worth_waiting(rejected: Rejected) -> bool {
    matches!(rejected.reason(), Reason::Rate | Reason::InFlight | Reason::Sensor | Reason::Paused)
}
