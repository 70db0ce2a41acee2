//! One caller's wait, from its first try to its answer. Tasks, threads and the layers all drive it.

use std::borrow::Borrow;
use std::mem;
use std::task::Waker;
use std::time::Duration;

use crate::admission::arrival::Held;
use crate::admission::ask::Answer;
use crate::admission::class::Class;
use crate::admission::core::ClassCore;
use crate::admission::gate::{Bound, Kind, Request, Ticket};
use crate::admission::shard::{Count, Full};
use crate::clock::Alarm;
use crate::time::{Nanos, Timestamp};
use crate::{Reason, Rejected};

/// Why a wait would be in vain, if that is plain already, and for how long. It takes no lock.
fn hopeless(core: &ClassCore, held: &Held, bound: Bound) -> Option<(Reason, Nanos)> {
    let Held { ask, standing, refusal, since: now, .. } = *held;
    let (rate, lines, priority) = (&core.rate, &core.shared.lines, core.controls.priority());
    if rate.guards_line()
        && !standing.is_light()
        && let Err(wait) = rate.take_for_line(ask.cost(), standing, now)
        && !lines.is_short(priority)
    {
        return Some((Reason::Rate, wait.max(core.retry_after())));
    }
    // A light key does not stand behind the others.
    let owed = if standing.is_light() { 0 } else { core.line.owed() };
    let pause = core.controls.pause_left(now).filter(|_| rate.overriding(now).is_none());
    let wait = rate.time_until(owed + u64::from(ask.cost()), now).max(pause.unwrap_or_default());
    let is_quota = refusal.full == Some(Full::Quota) && refusal.passes_in != Nanos::FOREVER;
    let wait = if is_quota { wait.max(refusal.passes_in) } else { wait };
    if bound.kind != Kind::Patient {
        return (wait > bound.longest).then_some((bound.late, wait));
    }
    // The layers name what is in the way, as the caller has set no timeout.
    let (reason, patience) = (refusal.rejected.reason(), lines.patience[priority.index()].longest.get());
    let is_late = wait > bound.longest.min(patience) || reason == Reason::Sensor;
    is_late.then(|| (reason, wait.max(refusal.rejected.wait())))
}

#[derive(Debug)]
enum Stage {
    /// It joins when it is first polled, and so has a waker.
    Arriving(Option<Full>),
    Queued(Ticket),
    Over,
}

/// Dropping it leaves the queue, and returns whatever was granted but not collected.
#[derive(Debug)]
pub(super) struct Wait<C: Borrow<Class>> {
    pub(super) class: C,
    request: Request,
    stage: Stage,
    alarm: Option<Alarm>,
}

impl<C: Borrow<Class>> Wait<C> {
    /// `handle` is called only if the wait is worth beginning. A refusal is counted.
    #[inline(always)]
    pub(super) fn begin(
        core: &ClassCore,
        held: Held,
        bound: Bound,
        handle: impl FnOnce() -> C,
    ) -> Result<Self, Rejected> {
        held.refusal.full.inspect(|&full| core.count(core.shards.mine(), Count::Held(full), 1));
        if bound.kind != Kind::Backlog
            && let Some((reason, wait)) = hopeless(core, &held, bound)
        {
            let reason = if held.standing.is_heavy() { Reason::Fairness } else { reason };
            let is_endless = wait == Nanos::FOREVER;
            return Err(core.counted(if is_endless {
                Rejected::indefinitely(reason)
            } else {
                Rejected::after(reason, wait)
            }));
        }
        let request = Request { ask: held.ask, key: held.key, bound, since: held.since };
        Ok(Self { class: handle(), request, stage: Stage::Arriving(held.refusal.full), alarm: None })
    }

    /// Gives the answer, or says to poll again when woken, and after this long in real time.
    pub(super) fn poll(&mut self, waker: &Waker) -> Result<Answer, Option<Duration>> {
        let core = self.class.borrow().core();
        if let Stage::Queued(ticket) = self.stage
            && let Some(answer) = core.gate().collect(ticket)
        {
            self.stage = Stage::Over;
            return Ok(answer);
        }
        // Cloning or dropping a waker runs its owner's code, so neither is done under the lock.
        let mut cloned = Some(waker.clone());
        let mut desk = core.desk(None);
        let (now, ends) = (desk.now, self.request.since + self.request.bound.longest);
        let (ticket, is_new) = match mem::replace(&mut self.stage, Stage::Over) {
            Stage::Queued(ticket) => (Some(ticket), false),
            Stage::Arriving(full) => (desk.join(core, self.request, full), true),
            Stage::Over => return Err(None),
        };
        let Some(ticket) = ticket else { return Ok(Err(core.reject(Reason::QueueFull))) };
        let is_over = self.request.bound.kind != Kind::Backlog
            && now.since(self.request.since) >= self.request.bound.longest;
        if is_over || !is_new {
            desk.revisit(ticket, core.identity.slot, is_over);
        }
        desk.register(ticket, &mut cloned).map_err(|timer| {
            self.stage = Stage::Queued(ticket);
            drop(desk);
            // The manual clock wakes its own sleepers.
            let at = Some(timer.min(ends)).filter(|&at| at != Timestamp::NEVER);
            self.alarm = at.and_then(|at| core.shared.time.alarm(at, waker));
            at.filter(|_| self.alarm.is_none()).map(|at| at.since(now).into())
        })
    }

    /// Leaves the queue. Gives the refusal that it had been counted with, if any.
    pub(super) fn leave(&mut self, has_hung_up: bool) -> Option<Rejected> {
        let core = self.class.borrow().core();
        let Stage::Queued(ticket) = mem::replace(&mut self.stage, Stage::Over) else { return None };
        let answer = core.desk(None).leave(ticket, has_hung_up)?;
        answer.map(|grant| core.release(grant)).err()
    }
}

impl<C: Borrow<Class>> Drop for Wait<C> {
    #[inline]
    fn drop(&mut self) {
        if let Stage::Queued(_) = self.stage {
            self.leave(true);
        }
    }
}
