//! The callers waiting on one class, first come, first served.
//!
//! Whoever holds the lock serves the queue from its front: it acquires on the waiters' behalf, leaves each
//! its answer, and wakes it. Every waiter does so when it is polled, and so do an ending permit, a tick and
//! every change of the class, so a waiter that is never polled holds nobody up for long. Only the first
//! waiter keeps a timer, and only when time alone can help it.

use std::collections::BTreeMap;
use std::mem;
use std::task::Waker;

use super::Wakeups;
use crate::Reason;
use crate::admission::ask::{Answer, Ask, Refusal};
use crate::admission::concurrency::{Full, Tier};
use crate::sync::{AtomicU8, AtomicU32, AtomicU64, Mutex, Relaxed, lock};
use crate::time::{Nanos, Timestamp};

/// Timers fire late, and the tokens that accrued meanwhile are the waiters' even beyond the burst. After a
/// longer stall than this, the rest are lost rather than released in one flood.
const MAX_GRACE: Nanos = Nanos::from_secs(1);

#[derive(Debug)]
pub(in crate::admission) struct Waiter {
    pub(in crate::admission) ask: Ask,
    pub(in crate::admission) since: Timestamp,
    pub(in crate::admission) waker: Waker,
}

/// What came of acquiring for the first waiter.
pub(in crate::admission) enum Attempt {
    Answered(Answer),
    /// It must wait, in this tier.
    Held(Refusal, Tier),
}

/// What came of serving a queue.
#[derive(Clone, Copy, Debug)]
pub(in crate::admission) struct Served {
    pub(in crate::admission) answered: bool,
    /// The tier in which the first waiter needs room under the engine's limit, if it does.
    pub(in crate::admission) waits_in: Option<Tier>,
}

/// Why the first waiter waits, as it was last told.
#[derive(Clone, Copy, Debug)]
struct Hold {
    ticket: u64,
    refusal: Refusal,
    tier: Tier,
    timer: Timestamp,
}

/// The queue as it is under the lock.
#[derive(Debug, Default)]
pub(in crate::admission) struct Line {
    /// By ticket, which is the order of arrival.
    waiters: BTreeMap<u64, Waiter>,
    /// Answers not yet collected.
    answers: BTreeMap<u64, Answer>,
    /// Those who are not waiting, but must hear when the class closes.
    watchers: BTreeMap<u64, Waker>,
    last_ticket: u64,
    /// The tokens that all the waiters need.
    owed: u64,
    hold: Option<Hold>,
}

impl Line {
    pub(in crate::admission) fn len(&self) -> usize {
        self.waiters.len()
    }

    pub(in crate::admission) fn owed(&self) -> u64 {
        self.owed
    }

    fn new_ticket(&mut self) -> u64 {
        self.last_ticket += 1;
        self.last_ticket
    }

    pub(in crate::admission) fn join(&mut self, waiter: Waiter) -> u64 {
        let ticket = self.new_ticket();
        self.owed += u64::from(waiter.ask.cost());
        self.waiters.insert(ticket, waiter);
        ticket
    }

    pub(in crate::admission) fn leave(&mut self, ticket: u64) -> Option<Waiter> {
        self.waiters.remove(&ticket).inspect(|waiter| self.owed -= u64::from(waiter.ask.cost()))
    }

    /// Gives the waker that was replaced.
    pub(in crate::admission) fn update_waker(&mut self, ticket: u64, waker: &Waker) -> Option<Waker> {
        let waiter = self.waiters.get_mut(&ticket).filter(|waiter| !waiter.waker.will_wake(waker))?;
        Some(mem::replace(&mut waiter.waker, waker.clone()))
    }

    pub(in crate::admission) fn collect(&mut self, ticket: u64) -> Option<Answer> {
        self.answers.remove(&ticket)
    }

    /// When the holder of `ticket` must look again without being woken.
    pub(in crate::admission) fn timer(&self, ticket: u64) -> Timestamp {
        self.hold.filter(|hold| hold.ticket == ticket).map_or(Timestamp::NEVER, |hold| hold.timer)
    }

    /// When the queue could next move, as far as is known.
    pub(in crate::admission) fn retry_after(&self, now: Timestamp) -> Nanos {
        match self.hold {
            Some(hold) if hold.refusal.full.is_some() => hold.refusal.rejected.wait(),
            hold => hold.map_or(Nanos::ZERO, |hold| hold.timer.since(now)),
        }
    }

    pub(in crate::admission) fn waits_in(&self) -> Option<Tier> {
        self.hold
            .filter(|hold| matches!(hold.refusal.full, Some(Full::Shared | Full::Shut)))
            .map(|hold| hold.tier)
    }

    /// Gives the watcher's ticket, and the waker that was replaced.
    #[cfg(feature = "tokio")]
    pub(in crate::admission) fn watch(&mut self, ticket: Option<u64>, waker: &Waker) -> (u64, Option<Waker>) {
        let ticket = ticket.unwrap_or_else(|| self.new_ticket());
        (ticket, self.watchers.insert(ticket, waker.clone()))
    }

    #[cfg(feature = "tokio")]
    pub(in crate::admission) fn unwatch(&mut self, ticket: u64) -> Option<Waker> {
        self.watchers.remove(&ticket)
    }

    pub(in crate::admission) fn release_watchers(&mut self, wakeups: &mut Wakeups) {
        mem::take(&mut self.watchers).into_values().for_each(|waker| wakeups.push(waker));
    }

    /// Answers waiters until one is held. `attempt` gets what it asks for, and how late its timer was. The
    /// caller with the ticket `awake` needs no waking.
    pub(in crate::admission) fn serve(
        &mut self,
        now: Timestamp,
        awake: Option<u64>,
        wakeups: &mut Wakeups,
        mut attempt: impl FnMut(Ask, Nanos) -> Attempt,
    ) -> Served {
        let (told, waiting) = (self.hold.take(), self.len());
        // Only a queue that waited for tokens can be served late. One that was held back has earned nothing.
        let due =
            told.filter(|hold| hold.refusal.rejected.reason() == Reason::Rate).map_or(now, |hold| hold.timer);
        while let Some((&ticket, first)) = self.waiters.first_key_value() {
            let is_asleep = awake != Some(ticket);
            match attempt(first.ask, now.since(first.since.max(due)).min(MAX_GRACE)) {
                Attempt::Answered(answer) => {
                    self.answers.insert(ticket, answer);
                    if let Some(waiter) = self.leave(ticket).filter(|_| is_asleep) {
                        wakeups.push(waiter.waker);
                    }
                }
                Attempt::Held(refusal, tier) => {
                    let set =
                        told.filter(|hold| hold.ticket == ticket).map_or(Timestamp::NEVER, |hold| hold.timer);
                    let needed = now + refusal.passes_in;
                    // A timer that is set and will fire no later can stand.
                    let stands = now < set && set <= needed;
                    self.hold =
                        Some(Hold { ticket, refusal, tier, timer: if stands { set } else { needed } });
                    if is_asleep && !stands {
                        wakeups.push(first.waker.clone());
                    }
                    break;
                }
            }
        }
        Served { answered: self.len() < waiting, waits_in: self.waits_in() }
    }
}

#[derive(Debug, Default)]
pub(in crate::admission) struct WaitQueue {
    /// There only while it is used, which keeps an idle class small.
    line: Mutex<Option<Box<Line>>>,
    /// Copies for paths that must not lock.
    owed: AtomicU64,
    len: AtomicU32,
    held_by: AtomicU8,
    /// A bit for each limit that has held the queue since the last tick.
    was_held_by: AtomicU8,
}

impl WaitQueue {
    #[inline]
    pub(in crate::admission) fn len(&self) -> u32 {
        self.len.load(Relaxed)
    }

    pub(in crate::admission) fn owed(&self) -> u64 {
        self.owed.load(Relaxed)
    }

    /// The concurrency limit that holds the first waiter, if one does.
    pub(in crate::admission) fn held_by(&self) -> Option<Full> {
        Full::ALL.into_iter().find(|&full| self.held_by.load(Relaxed) == bit(full))
    }

    /// Tells which limits have held the queue since the last call.
    pub(in crate::admission) fn take_holds(&self) -> impl Fn(Full) -> bool + use<> {
        let bits = if self.was_held_by.load(Relaxed) == 0 { 0 } else { self.was_held_by.swap(0, Relaxed) };
        move |full| bits & bit(full) != 0
    }

    /// Runs `action` under the lock. Wakers go out in its result, as even dropping one may drop a task with
    /// other waits in it.
    pub(in crate::admission) fn with<T>(&self, action: impl FnOnce(&mut Line) -> T) -> T {
        let mut guard = lock(&self.line);
        let line = guard.get_or_insert_default();
        let result = action(line);
        let held_by = line.hold.and_then(|hold| hold.refusal.full).map_or(0, bit);
        self.owed.store(line.owed, Relaxed);
        self.held_by.store(held_by, Relaxed);
        self.len.store(line.len() as u32, Relaxed);
        if held_by != 0 {
            self.was_held_by.fetch_or(held_by, Relaxed);
        }
        guard.take_if(|line| line.waiters.is_empty() && line.answers.is_empty() && line.watchers.is_empty());
        result
    }
}

fn bit(full: Full) -> u8 {
    1 << full as u8
}
