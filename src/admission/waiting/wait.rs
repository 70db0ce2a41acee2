//! One caller's wait, from its first try to its answer. Tasks, threads and the layers all drive it.

use std::borrow::Borrow;
use std::task::Waker;
use std::time::Duration;

use crate::admission::admit::acquire_and_lease;
use crate::admission::ask::{Answer, Ask, Grant, Refusal, Turn};
use crate::admission::class::Class;
use crate::admission::core::ClassCore;
use crate::admission::fairness::{KeyHash, Lane, Standing};
use crate::admission::gate::{Kind, Member, Request, Stay, Ticket};
use crate::admission::keyed::acquire_keyed;
use crate::admission::permit::Permit;
use crate::admission::shard::{Count, Full};
use crate::clock::Alarm;
use crate::time::{Nanos, Reading, Timestamp};
use crate::{Reason, Rejected};

/// How long a caller will wait.
#[derive(Clone, Copy, Debug)]
pub(in crate::admission) struct Bound {
    pub(super) kind: Kind,
    pub(super) longest: Nanos,
    /// Why it is refused when that time is over.
    pub(super) late: Reason,
}

impl Bound {
    pub(in crate::admission) fn of(timeout: Option<Duration>) -> Self {
        let longest = timeout.map_or(Nanos::FOREVER, Nanos::from);
        let kind = if longest == Nanos::FOREVER { Kind::Backlog } else { Kind::Timed };
        Self { kind, longest, late: Reason::Timeout }
    }
}

/// A request that has found no room.
#[derive(Clone, Copy, Debug)]
pub(in crate::admission) struct Held {
    ask: Ask,
    key: Option<(KeyHash, Standing)>,
    refusal: Refusal,
    at: Reading,
}

/// The answer, if it needs no wait.
#[inline]
pub(in crate::admission) fn try_first(
    core: &ClassCore,
    ask: Ask,
    key: Option<KeyHash>,
) -> Result<Answer, Held> {
    let at = core.shared().time().read();
    let key = key.map(|key| (key, core.fairness_or_new().standing(key)));
    let answer = core.answer_unless_waiting(ask, || match (ask, key) {
        (_, Some((_, standing))) if core.fairness_or_new().is_limited() => {
            acquire_keyed(core, standing, 1, Turn::Arrival, core.shared().time().at(at))
        }
        (Ask::Permit(cost), _) => acquire_and_lease(core, cost, Turn::Arrival, core.local_or_new(), at),
        _ => core.try_acquire(ask, Turn::Arrival),
    });
    match (&answer, key) {
        (Ok(Ok(_)), Some((key, _))) => core.fairness_or_new().charge(key, 1),
        (Err(_), Some(_)) => core.fairness_or_new().note_lack_of_room(),
        _ => {}
    }
    answer.map_err(|refusal| Held { ask, key, refusal, at })
}

impl Held {
    /// Why the wait would be in vain, if that is plain already. It takes no lock.
    fn hopeless(&self, core: &ClassCore, bound: Bound, now: Timestamp) -> Option<Rejected> {
        let (rate, priority) = (core.rate(), core.controls().priority());
        let standing = self.key.map_or(Standing::NEUTRAL, |(_, standing)| standing);
        let refuse = |reason: Reason, wait: Nanos| {
            let reason = if standing.is_heavy() { Reason::Fairness } else { reason };
            Some(if wait == Nanos::FOREVER {
                Rejected::indefinitely(reason)
            } else {
                Rejected::after(reason, wait)
            })
        };
        if rate.guards_line()
            && !standing.is_light()
            && let Err(wait) = rate.take_for_line(self.ask.cost(), standing, now)
            && !core.gate().is_line_short(priority)
        {
            return refuse(Reason::Rate, wait.max(core.retry_after()));
        }
        // A light key does not stand behind the others.
        let owed = if standing.is_light() { 0 } else { core.line().owed() };
        let pause = core.controls().pause_left(now).filter(|_| rate.overriding(now).is_none());
        let wait = rate.time_until(owed + u64::from(self.ask.cost()), now).max(pause.unwrap_or_default());
        if bound.kind == Kind::Patient {
            // The layers name what is in the way, as the caller has set no timeout.
            let reason = self.refusal.rejected.reason();
            let is_late = wait > bound.longest.min(core.gate().longest_wait(priority));
            return if is_late || reason == Reason::Sensor {
                refuse(reason, wait.max(self.refusal.rejected.wait()))
            } else {
                None
            };
        }
        if wait > bound.longest { refuse(bound.late, wait) } else { None }
    }
}

pub(in crate::admission) enum Progress {
    Answered(Answer),
    /// Poll again when woken, or after this long in real time.
    Pending(Option<Duration>),
}

#[derive(Debug)]
enum Stage {
    /// It joins when it is first polled, and so has a waker. The clock was read when it came.
    Arriving(Option<Full>, Reading),
    Queued(Ticket),
    Over,
}

/// Dropping it leaves the queue, and returns whatever was granted but not collected.
#[derive(Debug)]
pub(in crate::admission) struct Wait<C: Borrow<Class>> {
    class: C,
    stay: Stay,
    request: Request,
    stage: Stage,
    alarm: Option<Alarm>,
}

impl<C: Borrow<Class>> Wait<C> {
    /// `class` is called only if the wait is worth beginning. A refusal is counted.
    #[inline]
    pub(in crate::admission) fn begin(
        core: &ClassCore,
        held: Held,
        bound: Bound,
        class: impl FnOnce() -> C,
    ) -> Result<Self, Rejected> {
        let since = core.shared().time().at(held.at);
        if bound.kind != Kind::Backlog
            && let Some(rejected) = held.hopeless(core, bound, since)
        {
            core.count_refusal(rejected.reason());
            return Err(rejected);
        }
        let key = held.key.map(|(key, _)| key);
        let lane = key.map_or(Lane::NONE, KeyHash::lane);
        let stay = Stay { slot: core.slot(), lane, kind: bound.kind, since, longest: bound.longest };
        let (request, stage) =
            (Request { ask: held.ask, key, late: bound.late }, Stage::Arriving(held.refusal.full, held.at));
        Ok(Self { class: class(), stay, request, stage, alarm: None })
    }

    pub(super) fn class(&self) -> &Class {
        self.class.borrow()
    }

    pub(super) fn key(&self) -> Option<KeyHash> {
        self.request.key
    }

    pub(in crate::admission) fn poll(&mut self, waker: &Waker) -> Progress {
        let core = self.class.borrow().core();
        let time = core.shared().time();
        if let Stage::Queued(ticket) = self.stage
            && let Some((answer, _waker)) = core.gate().collect(ticket)
        {
            self.stage = Stage::Over;
            return Progress::Answered(answer);
        }
        let reading = match self.stage {
            Stage::Arriving(_, at) if self.stay.kind != Kind::Patient => at,
            _ => time.read(),
        };
        let (mut desk, now) = (core.desk(reading), time.at(reading));
        let ticket = match std::mem::replace(&mut self.stage, Stage::Over) {
            Stage::Queued(ticket) => Some(ticket),
            Stage::Arriving(full, _) => desk.join(core, self.stay, self.request, full),
            Stage::Over => return Progress::Pending(None),
        };
        let Some(ticket) = ticket else {
            core.count_refusal(Reason::QueueFull);
            return Progress::Answered(Err(Rejected::after(Reason::QueueFull, core.retry_after())));
        };
        let ends = self.stay.since + self.stay.longest;
        desk.serve_for(ticket, now >= ends && ends != Timestamp::NEVER);
        if let Some((answer, _waker)) = desk.collect(ticket) {
            drop(desk);
            return Progress::Answered(answer);
        }
        let (_replaced, timer) = desk.register(ticket, waker);
        self.stage = Stage::Queued(ticket);
        drop(desk);
        // The manual clock wakes its own sleepers.
        let at = Some(timer.min(ends)).filter(|&at| at != Timestamp::NEVER);
        self.alarm = at.and_then(|at| time.alarm(at, waker));
        Progress::Pending(at.filter(|_| self.alarm.is_none()).map(|at| at.since(now).into()))
    }

    /// Leaves the queue, for a `reason` that is counted, or because the caller has gone.
    pub(super) fn leave(&mut self, reason: Option<Reason>) {
        let core = self.class.borrow().core();
        let mut answer = None;
        if let Stage::Queued(ticket) = std::mem::replace(&mut self.stage, Stage::Over) {
            let reading = core.shared().time().read();
            let mut desk = core.desk(reading);
            let (left, _waker) = desk.leave(ticket);
            if left.is_none() && reason.is_none() && self.stay.kind != Kind::Backlog {
                let waited = core.shared().time().at(reading).since(self.stay.since);
                core.count_under_lock(Count::Abandoned, 1);
                core.count_under_lock(Count::AbandonedMicros, waited.as_micros());
            }
            drop(desk);
            answer = left;
        }
        match answer {
            Some(Ok(grant)) => self.give_back(grant),
            Some(Err(_)) => return,
            None => {}
        }
        reason.into_iter().for_each(|reason| core.count_refusal(reason));
    }

    pub(super) fn give_back(&self, grant: Grant) {
        self.class().core().release(grant);
        self.class().core().vacate(self.stay.lane);
    }
}

impl<C: Borrow<Class>> Drop for Wait<C> {
    #[inline]
    fn drop(&mut self) {
        if let Stage::Queued(_) = self.stage {
            self.leave(None);
        }
    }
}

/// Starts the one request of a grant.
pub(super) fn permit(class: &Class, mut grant: Grant, cost: u32, key: Option<KeyHash>) -> Permit<'_> {
    let work = class.core().start(&mut grant, cost).expect("a permit's grant has its place");
    Permit::new(class, work.in_lane(key.map_or(Lane::NONE, KeyHash::lane)))
}
