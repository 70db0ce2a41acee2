//! The gate's lock, and all that is done under it.

use std::ops::Deref;
use std::task::Waker;

use super::list::Ticket;
use super::queue::{Line, MOST_PASSES, Queue, Waiter};
use super::request::{Kind, Request};
use super::wakeups::Wakeups;
use crate::admission::ask::{Answer, Grant, Refusal, Turn};
use crate::admission::concurrency::Urgency;
use crate::admission::fairness::Standing;
use crate::admission::shard::{Count, Full};
use crate::admission::shared::Shared;
use crate::admission::state::ClassState;
use crate::sync::{Mutex, MutexGuard, lock};
use crate::time::{Reading, Timestamp};
use crate::{Priority, Reason};

/// The most callers that can wait in an engine at once.
pub(crate) const MAX_WAITERS: usize = 100_000;

/// `C` is a reference to a class.
#[derive(Debug)]
pub(crate) struct Gate<C>(Mutex<Queue<C>>);

impl<C: Clone + Deref<Target = ClassState>> Gate<C> {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Queue::new()))
    }

    #[inline(always)]
    pub(in crate::admission) fn open<'a>(&'a self, shared: &'a Shared, at: Option<Reading>) -> Desk<'a, C> {
        let reading = at.unwrap_or_else(|| shared.time.read());
        Desk {
            queue: lock(&self.0),
            wakeups: Wakeups::default(),
            shared,
            reading,
            now: shared.time.at(reading),
        }
    }

    /// A waiter's answer, if it has one by now. Its waker went with the answer.
    pub(in crate::admission) fn collect(&self, ticket: Ticket) -> Option<Answer> {
        let waiters = &mut lock(&self.0).waiters;
        waiters[ticket].answer.is_some().then(|| waiters.remove(ticket).answer)?
    }

    /// Hands on the room that `places` of a class have left. They count as held until then, so that of two lines
    /// that would hold none, the other goes first. Behind more important work they do not, as it may be starved.
    #[inline(never)]
    pub(in crate::admission) fn hand_on(&self, class: &C, places: u32, is_own: bool, at: Option<Reading>) {
        let mut desk = self.open(&class.shared, at);
        let is_behind = desk.queue.first_priority().is_some_and(|first| first < class.controls.priority());
        desk.queue.note_end(class.identity.slot, places * u32::from(is_behind));
        desk.serve(is_own.then_some(class.identity.slot));
        desk.queue.note_end(class.identity.slot, places * u32::from(!is_behind));
    }

    /// After a tick or a sensor's reading: sheds what has waited too long in the classes of these `slots`, counts
    /// their places afresh, and hands out whatever room there is.
    pub(crate) fn sweep(&self, shared: &Shared, slots: &[u32]) -> Wakeups {
        let mut desk = self.open(shared, None);
        for &slot in slots {
            let Some(line) = desk.make_ready(slot) else { continue };
            desk.queue.lines[line].places = desk.queue.lines[line].class.places_held();
            let patience = &shared.lines.patience[desk.queue.lines[line].priority.index()];
            desk.queue.overdue(line, desk.now, patience).into_iter().for_each(|ticket| desk.expire(ticket));
        }
        desk.serve(None);
        slots.iter().for_each(|&slot| desk.serve(Some(slot)));
        desk.wakeups
    }
}

/// The gate while its lock is held. Waiters are woken after the lock is let go, in the order of the fields.
pub(in crate::admission) struct Desk<'a, C> {
    queue: MutexGuard<'a, Queue<C>>,
    /// A caller who holds another lock takes these along.
    pub(in crate::admission) wakeups: Wakeups,
    shared: &'a Shared,
    reading: Reading,
    pub(in crate::admission) now: Timestamp,
}

impl<C: Clone + Deref<Target = ClassState>> Desk<'_, C> {
    /// Adds a waiter that is held up `by` a limit. In a full queue a less important one makes room, if there is any.
    pub(in crate::admission) fn join(&mut self, class: &C, new: Request, by: Option<Full>) -> Option<Ticket> {
        let (slot, priority) = (class.identity.slot, class.controls.priority());
        if self.queue.len >= MAX_WAITERS {
            let worst = self.queue.worst(priority)?;
            self.dismiss(worst, |desk| desk.shed(worst, Reason::QueueFull));
        }
        let open = self.queue.line_of(slot);
        let line =
            open.unwrap_or_else(|| self.queue.open(class.clone(), slot, priority, class.places_held()));
        let ticket = self.queue.push(line, new, priority);
        self.tally(class, &new, priority, 1);
        if open.is_none() {
            class.line.set_held_by(by);
            // A thread with a lease would pass the line.
            class.revoke_leases();
        }
        // Whatever could move a line that was there before comes here by itself, save a key that holds less.
        if open.is_none() || class.fairness.get().is_some() {
            self.serve(Some(slot));
        }
        Some(ticket)
    }

    /// Looks at the queue again for a waiter. If its own time is over, it then has its answer.
    pub(in crate::admission) fn revisit(&mut self, ticket: Ticket, slot: u32, is_over: bool) {
        self.wakeups.unused = self.queue.waiters[ticket].waker.take();
        self.serve(Some(slot));
        if is_over && self.queue.waiters[ticket].answer.is_none() {
            self.dismiss(ticket, |desk| desk.expire(ticket));
        }
    }

    /// Takes a waiter's answer. If it has none, keeps its `waker`, and says when it must look again unasked.
    pub(in crate::admission) fn register(
        &mut self,
        ticket: Ticket,
        waker: &mut Option<Waker>,
    ) -> Result<Answer, Timestamp> {
        let waiter = &mut self.queue.waiters[ticket];
        let Some(answer) = waiter.answer.take() else {
            waiter.waker = waker.take();
            let timer = self.queue.lines[self.queue.waiters[ticket].line].timer;
            return Err(timer.filter(|timer| timer.0 == ticket).map_or(Timestamp::NEVER, |timer| timer.1));
        };
        self.queue.waiters.remove(ticket);
        Ok(answer)
    }

    /// Forgets a waiter, and gives its answer if it had one.
    pub(in crate::admission) fn leave(&mut self, ticket: Ticket, has_hung_up: bool) -> Option<Answer> {
        self.wakeups.unused = self.queue.waiters[ticket].waker.take();
        let Waiter { request, ref answer, .. } = self.queue.waiters[ticket];
        if answer.is_none() {
            if has_hung_up && request.bound.kind != Kind::Backlog {
                self.count_wait(self.class_of(ticket), &request, Count::Abandoned, Count::AbandonedMicros);
            }
            self.dismiss(ticket, |desk| desk.take_out(ticket));
        }
        self.queue.waiters.remove(ticket).answer
    }

    /// Removes a waiter out of turn. It may have been in the way of its line, or have kept its timer.
    fn dismiss(&mut self, ticket: Ticket, remove: impl FnOnce(&mut Self)) {
        let slot = self.class_of(ticket).identity.slot;
        remove(self);
        self.serve(Some(slot));
    }

    fn class_of(&self, ticket: Ticket) -> &ClassState {
        &self.queue.lines[self.queue.waiters[ticket].line].class
    }

    fn tally(&self, class: &ClassState, request: &Request, priority: Priority, change: i64) {
        for summary in [&class.line, &self.shared.lines.waiting[priority.index()]] {
            summary.add(change, request.ask.cost(), request.bound.kind == Kind::Backlog);
        }
    }

    #[inline(always)]
    fn count_wait(&self, class: &ClassState, request: &Request, waits: Count, micros: Count) {
        class.counters.add_alone(waits, 1);
        class.counters.add_alone(micros, self.now.since(request.since).as_micros());
    }

    fn expire(&mut self, ticket: Ticket) {
        let Request { since, bound, .. } = self.queue.waiters[ticket].request;
        self.class_of(ticket).counters.add_alone(Count::Expired, 1);
        self.shed(ticket, if self.now.since(since) >= bound.longest { bound.late } else { Reason::Timeout });
    }

    fn shed(&mut self, ticket: Ticket, reason: Reason) {
        self.answer(ticket, Err(self.class_of(ticket).reject(reason)));
    }

    fn answer(&mut self, ticket: Ticket, answer: Answer) {
        if let Ok(grant) = &answer {
            self.queue.note_grant(ticket, grant.places, self.now);
        }
        self.take_out(ticket);
        let waiter = &mut self.queue.waiters[ticket];
        waiter.answer = Some(answer);
        self.wakeups.extend(waiter.waker.take());
    }

    fn take_out(&mut self, ticket: Ticket) {
        let (class, Waiter { request, priority, .. }) = (self.class_of(ticket), &self.queue.waiters[ticket]);
        self.tally(class, request, *priority, -1);
        self.count_wait(class, request, Count::Waited, Count::WaitMicros);
        if class.line.len() == 0 {
            class.own_limit.set_awaited(false);
        }
        self.queue.unlink(ticket);
    }

    fn make_ready(&mut self, slot: u32) -> Option<Ticket> {
        let line = self.queue.line_of(slot)?;
        let priority = self.queue.lines[line].class.controls.priority();
        self.queue.make_ready(line, priority, self.now);
        Some(line)
    }

    /// Answers waiters in their order until the engine has no room. `changed` is the slot of a class whose own rate
    /// or cap may have room again.
    pub(in crate::admission) fn serve(&mut self, mut changed: Option<u32>) {
        changed = changed.filter(|&slot| self.make_ready(slot).is_some());
        // Under a low quota a token is worth far more than a place for a moment.
        let Shared { lines, quota, .. } = self.shared;
        let starved_after =
            |rank: usize| lines.patience[rank].starved_after.get().max(quota.time_for(MOST_PASSES));
        let (mut is_shut, mut has_served) = (false, false);
        while let Some(next) = self.queue.next_line() {
            let starved = self.queue.starved_line(self.now, starved_after).filter(|_| !is_shut);
            let (line, turn) = starved.map_or((next, Turn::Next), |line| (line, Turn::Starved));
            has_served = !(has_served && self.is_full_for(line, turn)) && self.serve_one(line, turn);
            // Ending permits look for waiters once they are announced, but one may have ended just before.
            if has_served || self.announce() {
                continue;
            }
            changed.take_if(|slot| *slot == self.queue.lines[line].slot);
            // A starved priority that a sensor has shut out must not hold the others.
            is_shut = starved.is_some() && self.queue.lines[line].class.line.held_by() == Some(Full::Shut);
            if !is_shut {
                break;
            }
        }
        // A floor, shadow mode or a close reaches a class wherever it stands.
        while let Some(line) = changed.and_then(|slot| self.queue.line_of(slot))
            && self.queue.lines[line].is_ready
            && self.serve_one(line, Turn::First)
        {}
        self.announce();
    }

    /// Most hand-offs fill the last place, and this spares them a second attempt.
    fn is_full_for(&self, line: Ticket, turn: Turn) -> bool {
        let class = &self.queue.lines[line].class;
        let full = self.shared.limit.room(class.tier(false, turn, Standing::NEUTRAL), 1).err();
        let is_plain = class.is_unthrottled(self.now) && !class.rate.has_floor() && !class.in_shadow();
        is_plain && full.is_some() && full == class.line.held_by()
    }

    /// Tells the count who waits for it. Returns whether that is news.
    fn announce(&self) -> bool {
        self.shared.limit.set_urgency(self.queue.first_priority().map_or(Urgency::NOBODY, Urgency::of))
    }

    /// Answers a line's next waiter, or holds the line. Is `false` if it needs room that the engine does not have.
    fn serve_one(&mut self, line: Ticket, turn: Turn) -> bool {
        let Line { ref class, priority, .. } = self.queue.lines[line];
        let (now, patience) = (self.now, &self.shared.lines.patience[priority.index()]);
        let ticket = self
            .queue
            .next_in(line, now, patience, |lane| class.fairness.get().map_or(0, |keys| keys.places(lane)));
        let request = &self.queue.waiters[ticket].request;
        if request.is_over(now, patience) {
            self.expire(ticket);
            return true;
        }
        let refusal = match attempt(class, request, turn, now) {
            Ok(answer) => {
                // A place is taken from its hand-off on, and so its clock runs. A token's does not.
                let taken_at = class.line.held_by().filter(|&full| full != Full::Quota).map(|_| self.reading);
                self.answer(ticket, answer.map(|grant| Grant { taken_at, ..grant }));
                return true;
            }
            Err(refusal) => refusal,
        };
        class.line.set_held_by(refusal.full);
        let override_ends = class.rate.overriding(now).map_or(Timestamp::NEVER, |(_, until)| until);
        let (at, timer) = (override_ends.min(now + refusal.passes_in), &mut self.queue.lines[line].timer);
        // A timer that is set and will fire no later can stand.
        timer.take_if(|timer| timer.1 <= now);
        if at < timer.map_or(Timestamp::NEVER, |timer| timer.1) {
            *timer = Some((ticket, at));
            self.wakeups.extend(self.queue.waiters[ticket].waker.take());
        }
        if !refusal.is_engines() {
            self.queue.send_back(line, priority, false);
        }
        !refusal.is_engines()
    }
}

/// Acquires on a waiter's behalf. `Err` means that it must go on waiting.
fn attempt(class: &ClassState, request: &Request, turn: Turn, now: Timestamp) -> Result<Answer, Refusal> {
    let standing = request.key.map_or(Standing::NEUTRAL, |key| class.fairness_or_new().standing(key));
    let acquire = || class.acquire(request.ask, turn, standing.when_waiting(), now);
    let result = acquire().or_else(|refusal| {
        // Ending permits look for waiters from here on. One may have ended just before.
        let is_own = refusal.full.is_some_and(Full::is_own);
        if class.own_limit.set_awaited(is_own) && is_own { acquire() } else { Err(refusal) }
    });
    let answer = match (result, class.in_shadow()) {
        (Ok(grant), true) => Ok(class.fill(request.ask, grant)),
        (Ok(grant), false) => Ok(grant),
        (Err(refusal), false) if refusal.is_worth_waiting() => return Err(refusal),
        (Err(refusal), in_shadow) => class.refuse(request.ask, refusal.rejected, in_shadow),
    };
    let charge = |key| class.fairness_or_new().charge(key, request.ask.cost());
    Ok(answer.map(|grant| Grant { lane: request.key.map(charge).unwrap_or_default(), ..grant }))
}
