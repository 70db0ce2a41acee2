//! The gate: one limit, a queue in order of priority, and a freed place handed straight on.
//!
//! ```text
//! request ──► its class's rate and cap ──► the engine's limit ──► work ──► the permit ends
//!                  │ none left                 │ full    ▲                       │
//!                  ▼                           ▼         └────── hand-off ◄──────┘
//!            its line is held ──────────► a line for each class, by priority ──► waited too long: refused
//! ```
//!
//! While there is room, nothing here is touched: a request moves the engine's count, and so does its end. That
//! count's word also says how important the first waiter is. An arrival that is no more important finds no room,
//! whatever the count, and an ending permit that sees a waiter comes here. So a freed place can go only to the
//! best waiter, whom the [`queue`] picks.
//!
//! Whoever holds the one lock serves the queue: it acquires on the waiters' behalf, leaves each its answer, and
//! wakes it once the lock is free. Arrivals, ends, ticks and changes all do that, so a waiter that is never polled
//! holds nobody up. A line that its own rate or cap holds steps out of the order until that may have changed. One
//! waiter of a line keeps a timer, and only when time alone can help it.

mod list;
mod queue;
mod summary;
#[cfg(all(test, not(tidegate_loom)))]
mod tests;
mod wakeups;

use std::task::Waker;

pub(super) use self::list::Ticket;
pub(super) use self::queue::{Kind, Stay};
use self::queue::{Patience, Queue};
pub(super) use self::summary::LineSummary;
pub(crate) use self::wakeups::Wakeups;
use super::ask::{Answer, Ask, Grant, Refusal, Turn};
use super::concurrency::{Limits, Urgency};
use super::fairness::{KeyHash, Lane};
use super::shard::{Count, Full};
use super::shared::Shared;
use crate::sync::{AtomicU32, Mutex, MutexGuard, Relaxed, RelaxedCell, lock};
use crate::time::{Nanos, Reading, Timestamp};
use crate::{Priority, Reason, Rejected};

/// The most callers that can wait in an engine at once.
pub(crate) const MAX_WAITERS: usize = 100_000;

/// A class, as the gate needs it.
pub(super) trait Member: Clone {
    fn slot(&self) -> u32;
    fn priority(&self) -> Priority;
    fn line(&self) -> &LineSummary;
    /// The places that the class holds, and that one of its keys does.
    fn places(&self) -> u32;
    fn places_in(&self, lane: Lane) -> u32;
    /// Acquires on a waiter's behalf. `Err` means that it must go on waiting.
    fn attempt(&self, request: &Request, turn: Turn, now: Timestamp) -> Result<Answer, Refusal>;
    fn count_refusal(&self, reason: Reason);
    fn count_under_lock(&self, count: Count, amount: u64);
    /// Its first waiter has joined, or its last has left.
    fn note_line(&self, is_open: bool);
}

/// What a waiter wants.
#[derive(Clone, Copy, Debug)]
pub(super) struct Request {
    pub(super) ask: Ask,
    pub(super) key: Option<KeyHash>,
    /// Why it is refused when its own time is over.
    pub(super) late: Reason,
}

#[derive(Debug)]
struct Waiter {
    request: Request,
    /// Its class's when it came.
    priority: Priority,
    waker: Option<Waker>,
    /// It is in the order until it has one.
    answer: Option<Answer>,
}

#[derive(Debug)]
struct Lined<C> {
    class: C,
    /// The waiter that looks again when time alone could help, and when that is.
    timer: Option<(Ticket, Timestamp)>,
}

/// What the law has set for one priority's waiters, and how many there are.
#[derive(Debug, Default)]
struct Bounds {
    patience: RelaxedCell<Nanos>,
    stale_after: RelaxedCell<Nanos>,
    gone_after: RelaxedCell<Nanos>,
    short_line: AtomicU32,
    waiters: AtomicU32,
    /// Those of them that are no backlog.
    hurried: AtomicU32,
}

#[derive(Debug)]
pub(crate) struct Gate<C> {
    queue: Mutex<Queue<Lined<C>, Waiter>>,
    bounds: [Bounds; 3],
    retry_after: RelaxedCell<Nanos>,
    time_per_waiter: RelaxedCell<Nanos>,
    starved_after: RelaxedCell<Nanos>,
}

impl<C> Gate<C> {
    pub(crate) fn new(limits: &Limits) -> Self {
        let (bounds, retry_after, time_per_waiter, starved_after) = Default::default();
        let gate =
            Self { queue: Mutex::new(Queue::new()), bounds, retry_after, time_per_waiter, starved_after };
        gate.set(limits);
        gate
    }

    /// One caller at a time.
    pub(crate) fn set(&self, limits: &Limits) {
        for (bounds, limits) in self.bounds.iter().zip(&limits.by_priority) {
            bounds.patience.update(limits.patience);
            bounds.stale_after.update(limits.stale_after);
            bounds.gone_after.update(limits.gone_after);
            bounds.short_line.store(limits.short_line, Relaxed);
        }
        self.retry_after.update(limits.retry_after);
        self.time_per_waiter.update(limits.time_per_waiter);
        self.starved_after.update(limits.starved_after);
    }

    /// A waiter's answer, if it has one by now.
    #[inline]
    pub(super) fn collect(&self, ticket: Ticket) -> Option<Collected> {
        collect(&mut lock(&self.queue), ticket)
    }

    pub(super) fn longest_wait(&self, priority: Priority) -> Nanos {
        self.bounds[priority.index()].patience.get()
    }

    fn patience(&self, priority: Priority) -> Patience {
        let Bounds { patience, stale_after, gone_after, .. } = &self.bounds[priority.index()];
        Patience { longest: patience.get(), stale_after: stale_after.get(), gone_after: gone_after.get() }
    }

    pub(super) fn is_line_short(&self, priority: Priority) -> bool {
        let bounds = &self.bounds[priority.index()];
        bounds.hurried.load(Relaxed) < bounds.short_line.load(Relaxed)
    }

    /// When a caller could expect a place, behind those who wait now.
    #[inline]
    pub(super) fn retry_after(&self, priority: Priority) -> Nanos {
        let ahead: u32 =
            self.bounds[..=priority.index()].iter().map(|bounds| bounds.waiters.load(Relaxed)).sum();
        self.retry_after.get() + Nanos::new(self.time_per_waiter.get().get().saturating_mul(ahead.into()))
    }
}

#[allow(private_bounds, reason = "only a class is a member")]
impl<C: Member> Gate<C> {
    /// Hands out room that a sensor has opened.
    pub(crate) fn serve(&self, shared: &Shared) {
        Desk::open(self, shared, shared.time().read()).serve(None);
    }
}

/// An answer, and the waker that its waiter had, to be dropped outside the lock.
type Collected = (Answer, Option<Waker>);

fn collect<C>(queue: &mut Queue<C, Waiter>, ticket: Ticket) -> Option<Collected> {
    let answer = queue.waiters[ticket].1.answer.take()?;
    Some((answer, queue.waiters.remove(ticket).1.waker))
}

/// The gate while its lock is held. Waiters are woken after the lock is let go, in the order of the fields.
pub(super) struct Desk<'a, C> {
    queue: MutexGuard<'a, Queue<Lined<C>, Waiter>>,
    wakeups: Wakeups,
    gate: &'a Gate<C>,
    shared: &'a Shared,
    reading: Reading,
    now: Timestamp,
    /// The caller's own ticket, which needs no waking.
    awake: Option<Ticket>,
}

impl<'a, C: Member> Desk<'a, C> {
    /// `reading` may be from a little before.
    #[inline]
    pub(super) fn open(gate: &'a Gate<C>, shared: &'a Shared, reading: Reading) -> Self {
        let (queue, wakeups, now) = (lock(&gate.queue), Wakeups::default(), shared.time().at(reading));
        Self { queue, wakeups, gate, shared, reading, now, awake: None }
    }

    /// For a caller who holds another lock.
    pub(super) fn into_wakeups(self) -> Wakeups {
        self.wakeups
    }

    /// Adds a waiter that `full` has held up. In a full queue a less important one makes room, if there is any.
    pub(super) fn join(
        &mut self,
        class: &C,
        stay: Stay,
        request: Request,
        full: Option<Full>,
    ) -> Option<Ticket> {
        let priority = class.priority();
        if self.queue.len() >= MAX_WAITERS {
            let worst = self.queue.worst(priority)?;
            let slot = self.queue.waiters[worst].0.slot;
            self.shed(worst, Reason::QueueFull);
            self.serve(Some(slot));
        }
        if self.queue.line(stay.slot).is_none() {
            self.queue.open(stay.slot, priority, class.places(), Lined { class: class.clone(), timer: None });
            class.line().set_held_by(full);
        }
        let ticket = self.queue.push(stay, Waiter { request, priority, waker: None, answer: None });
        self.tally(class, ticket, 1);
        if class.line().len() == 1 {
            class.note_line(true);
        }
        Some(ticket)
    }

    fn tally(&self, class: &C, ticket: Ticket, change: i32) {
        let (stay, waiter) = &self.queue.waiters[ticket];
        let bounds = &self.gate.bounds[waiter.priority.index()];
        let add = |count: &AtomicU32| count.store(count.load(Relaxed).wrapping_add_signed(change), Relaxed);
        add(&bounds.waiters);
        if stay.kind != Kind::Backlog {
            add(&bounds.hurried);
        }
        class.line().add(change, waiter.request.ask.cost(), stay.kind == Kind::Backlog);
    }

    pub(super) fn collect(&mut self, ticket: Ticket) -> Option<Collected> {
        collect(&mut self.queue, ticket)
    }

    /// Serves the queue for a waiter that is being polled. If it `is_last_try`, the waiter then has its answer.
    pub(super) fn serve_for(&mut self, ticket: Ticket, is_last_try: bool) {
        let slot = self.queue.waiters[ticket].0.slot;
        self.awake = Some(ticket);
        self.serve(Some(slot));
        if is_last_try && self.queue.waiters[ticket].1.answer.is_none() {
            self.expire(ticket);
            self.serve(Some(slot));
        }
    }

    /// Forgets a waiter. Gives its answer if it had one, and its waker, to be dropped outside the lock.
    pub(super) fn leave(&mut self, ticket: Ticket) -> (Option<Answer>, Option<Waker>) {
        if self.queue.waiters[ticket].1.answer.is_none() {
            self.take_out(ticket);
            self.serve(Some(self.queue.waiters[ticket].0.slot));
        }
        let (_, waiter) = self.queue.waiters.remove(ticket);
        (waiter.answer, waiter.waker)
    }

    /// Gives the waker that was replaced, and when the waiter must look again without being woken.
    pub(super) fn register(&mut self, ticket: Ticket, waker: &Waker) -> (Option<Waker>, Timestamp) {
        let (stay, waiter) = &mut self.queue.waiters[ticket];
        let is_known = waiter.waker.as_ref().is_some_and(|known| known.will_wake(waker));
        let (replaced, slot) = (if is_known { None } else { waiter.waker.replace(waker.clone()) }, stay.slot);
        let timer = self.queue.line(slot).and_then(|line| line.class.timer).filter(|timer| timer.0 == ticket);
        (replaced, timer.map_or(Timestamp::NEVER, |timer| timer.1))
    }

    /// Ends a wait whose own time is over.
    fn expire(&mut self, ticket: Ticket) {
        let (stay, waiter) = &self.queue.waiters[ticket];
        let is_own = self.now.since(stay.since) >= stay.longest;
        let (slot, reason) = (stay.slot, if is_own { waiter.request.late } else { Reason::Timeout });
        self.queue.line(slot).inspect(|line| line.class.class.count_under_lock(Count::Expired, 1));
        self.shed(ticket, reason);
    }

    fn shed(&mut self, ticket: Ticket, reason: Reason) {
        let (Stay { slot, .. }, Waiter { priority, .. }) = self.queue.waiters[ticket];
        self.queue.class(slot).inspect(|line| line.class.count_refusal(reason));
        self.answer(ticket, Err(Rejected::after(reason, self.gate.retry_after(priority))));
    }

    fn answer(&mut self, ticket: Ticket, answer: Answer) {
        let (stay, waiter) = &mut self.queue.waiters[ticket];
        let (stay, places) = (*stay, answer.as_ref().map(|grant| grant.places.len()).ok());
        waiter.answer = Some(answer);
        self.wake(ticket);
        places.into_iter().for_each(|places| self.queue.note_grant(&stay, places, self.now));
        self.take_out(ticket);
    }

    fn wake(&mut self, ticket: Ticket) {
        if self.awake != Some(ticket)
            && let Some(waker) = self.queue.waiters[ticket].1.waker.take()
        {
            self.wakeups.push(waker);
        }
    }

    /// Takes a waiter out of the order, and counts its wait.
    fn take_out(&mut self, ticket: Ticket) {
        let stay = self.queue.waiters[ticket].0;
        self.queue.unlink(ticket);
        if let Some(line) = self.queue.line(stay.slot) {
            line.class.timer.take_if(|timer| timer.0 == ticket);
        }
        if let Some(Lined { class, .. }) = self.queue.class(stay.slot) {
            self.tally(class, ticket, -1);
            class.count_under_lock(Count::Waited, 1);
            class.count_under_lock(Count::WaitMicros, self.now.since(stay.since).as_micros());
            if class.line().len() == 0 {
                class.note_line(false);
            }
        }
        self.queue.close_if_empty(stay.slot);
    }

    /// Hands on the room that `places` of `class` have left. They count as held until then, so that of two lines
    /// that would hold none, the other goes first.
    pub(super) fn hand_on(&mut self, class: &C, places: u32, is_own_awaited: bool) {
        self.serve(is_own_awaited.then(|| class.slot()));
        if let Some(line) = self.queue.line(class.slot()) {
            line.places = line.places.saturating_sub(places);
        }
    }

    /// At a tick: counts a class's places afresh, and sheds those whom the engine has no more patience for.
    pub(super) fn sweep(&mut self, class: &C) {
        let (slot, patience) = (class.slot(), self.gate.patience(class.priority()));
        self.queue.line(slot).into_iter().for_each(|line| line.places = class.places());
        for lane in self.queue.lanes(slot) {
            while let Some(oldest) = self.queue.oldest_patient(slot, lane)
                && self.queue.waiters[oldest].0.is_over(self.now, patience)
            {
                self.expire(oldest);
            }
        }
        self.queue.make_ready(slot, class.priority(), self.now);
    }

    /// Answers waiters in their order until the engine has no room. `changed` is a class whose own rate or cap may
    /// have room again.
    pub(super) fn serve(&mut self, mut changed: Option<u32>) {
        if let Some((slot, line)) = changed.and_then(|slot| Some((slot, self.queue.class(slot)?))) {
            let priority = line.class.priority();
            self.queue.make_ready(slot, priority, self.now);
        }
        let (starved_after, mut may_starve) = (self.gate.starved_after.get(), false);
        while let Some((slot, is_starved)) =
            self.queue.next_line(self.now, (!may_starve).then_some(starved_after))
        {
            // Ending permits look for waiters once they are announced, but one may have ended just before.
            if self.serve_one(slot, if is_starved { Turn::Starved } else { Turn::Next }) || self.announce() {
                continue;
            }
            changed.take_if(|changed| *changed == slot);
            // A starved priority that a sensor has shut out must not hold the others.
            let is_shut =
                self.queue.class(slot).is_some_and(|line| line.class.line().held_by() == Some(Full::Shut));
            if !(is_starved && is_shut) {
                break;
            }
            may_starve = true;
        }
        // A floor, shadow mode or a close reaches a class wherever it stands.
        while changed.is_some_and(|slot| self.queue.is_ready(slot) && self.serve_one(slot, Turn::First)) {}
        self.announce();
    }

    /// Tells the count who waits for it. Returns whether that is news.
    fn announce(&self) -> bool {
        let urgency = self.queue.first_priority().map_or(Urgency::NOBODY, Urgency::of);
        self.shared.limit().set_urgency(urgency, self.shared.shards())
    }

    /// Answers a line's next waiter, or holds the line. Is `false` if it needs room that the engine does not have.
    fn serve_one(&mut self, slot: u32, turn: Turn) -> bool {
        let Some(Lined { class, .. }) = self.queue.class(slot) else { return false };
        let patience = self.gate.patience(class.priority());
        let next = self.queue.next_in(slot, self.now, patience, |line, lane| line.class.places_in(lane));
        let Some(ticket) = next else { return false };
        let (stay, waiter) = &self.queue.waiters[ticket];
        if stay.is_over(self.now, patience) {
            self.expire(ticket);
            return true;
        }
        match class.attempt(&waiter.request, turn, self.now) {
            Ok(answer) => {
                let handed_at =
                    class.line().held_by().filter(|&full| full != Full::Quota).map(|_| self.reading);
                self.answer(ticket, answer.map(|grant| Grant { handed_at, ..grant }));
                true
            }
            Err(refusal) => {
                class.line().set_held_by(refusal.full);
                self.set_timer(slot, ticket, self.now + refusal.passes_in);
                if !refusal.is_engines() {
                    self.queue.hold(slot);
                }
                !refusal.is_engines()
            }
        }
    }

    /// A timer that is set and will fire no later can stand.
    fn set_timer(&mut self, slot: u32, ticket: Ticket, at: Timestamp) {
        let (now, Some(line)) = (self.now, self.queue.line(slot)) else { return };
        let timer = &mut line.class.timer;
        timer.take_if(|timer| timer.1 <= now);
        if at < timer.map_or(Timestamp::NEVER, |timer| timer.1) {
            *timer = Some((ticket, at));
            self.wake(ticket);
        }
    }
}
