//! The way in for one request, and the leases that shorten it.
//!
//! A thread keeps the pipeline's answer as a lease: some tokens, as many as it likes if nothing throttles the
//! class, or that the bucket is empty. Until the class's epoch moves, its next requests need only a place in
//! flight, and a busy thread has borrowed those too.

use std::sync::atomic::compiler_fence;

use super::ask::{Ask, Grant, Refusal, Turn};
use super::concurrency::{ConcurrencyLimit, Place, Tier};
use super::core::{ALWAYS_TIMED, ClassCore};
use super::fairness::Standing;
use super::rate::Allowance;
use super::shard::{Count, Local};
use super::work::{Timing, Work};
use crate::sync::SeqCst;
use crate::time::{Reading, Timestamp};
use crate::{Reason, Rejected};

/// Admits one request, and hands it to `permit`. `local` is the calling thread's, if it has one.
///
/// Only the case of a leased token, a lent place and no timing is compiled into the caller. It makes a
/// permit of its own, which keeps that one in registers.
#[inline(always)]
pub(super) fn admit_one<P>(
    core: &ClassCore,
    local: Option<Local<'_>>,
    permit: impl FnOnce(Work) -> P,
) -> Result<P, Rejected> {
    let Some(local) = local else { return admit(core, 1).map(permit) };
    if !local.lease().has_token() {
        return admit_unleased(core, local).map(permit);
    }
    match start_on_loan(core, local) {
        Some(work) => Ok(permit(work)),
        None => admit_leased(core, local).map(permit),
    }
}

/// Admits one request of a caller who could wait, if the thread's lease covers it and there is a place.
#[inline(always)]
pub(super) fn admit_if_leased<P>(
    core: &ClassCore,
    local: Option<Local<'_>>,
    permit: impl FnOnce(Work) -> P,
) -> Option<P> {
    let local = local.filter(|local| local.lease().has_token())?;
    match start_on_loan(core, local) {
        Some(work) => Some(permit(work)),
        None => start_before_waiting(core, local).map(permit),
    }
}

/// For a lease that has a token.
#[inline(always)]
fn start_on_loan(core: &ClassCore, local: Local<'_>) -> Option<Work> {
    if local.sampler().is_due() {
        return None;
    }
    let place = ConcurrencyLimit::take_lent(local)?;
    // The place is filled first, so a close that this misses comes early enough to count it.
    compiler_fence(SeqCst);
    if !local.lease().is_current(core.epoch()) {
        give_up(core, place, local);
        return None;
    }
    local.lease().spend();
    local.sampler().skip();
    core.count(Some(local), Count::Admitted, 1);
    Some(Work::new(place, Timing::NONE))
}

/// The way of ordinary rates, where every request is timed and takes its place from the shared count. Its
/// code and data are often out of the cache, so it is kept small.
#[inline(never)]
fn admit_leased(core: &ClassCore, local: Local<'_>) -> Result<Work, Rejected> {
    start_on_lease(core, local, 1, false).map_or_else(|| admit_in_full(core, Some(local), 1), Ok)
}

#[inline(never)]
fn start_before_waiting(core: &ClassCore, local: Local<'_>) -> Option<Work> {
    start_on_lease(core, local, 1, true)
}

#[cold]
fn admit_in_full(core: &ClassCore, local: Option<Local<'_>>, cost: u32) -> Result<Work, Rejected> {
    admit_at(core, core.shared().time().read(), local, cost)
}

#[cold]
fn give_up(core: &ClassCore, place: Place, local: Local<'_>) {
    core.pass_room_on(core.concurrency().release_unshared(place, local), 0, None);
}

/// Repeats a refusal that still holds, or goes to the pipeline.
#[inline(never)]
fn admit_unleased(core: &ClassCore, local: Local<'_>) -> Result<Work, Rejected> {
    let reading = core.shared().time().read();
    if let Some(wait) = local.lease().refusal_left(reading)
        && local.lease().is_current(core.epoch())
    {
        core.count(Some(local), Count::Rejected(Reason::Rate), 1);
        return Err(Rejected::after(Reason::Rate, wait));
    }
    admit_at(core, reading, Some(local), 1)
}

#[inline(never)]
pub(super) fn admit(core: &ClassCore, cost: u32) -> Result<Work, Rejected> {
    let local = core.local_or_new();
    match local.and_then(|local| start_on_lease(core, local, cost, false)) {
        Some(work) => Ok(work),
        None => admit_in_full(core, local, cost),
    }
}

#[inline(never)]
fn admit_at(
    core: &ClassCore,
    reading: Reading,
    local: Option<Local<'_>>,
    cost: u32,
) -> Result<Work, Rejected> {
    start_or_refuse(core, cost, local, reading, || acquire_and_lease(core, cost, Turn::Try, local, reading))
}

#[inline]
pub(super) fn start_or_refuse(
    core: &ClassCore,
    cost: u32,
    local: Option<Local<'_>>,
    reading: Reading,
    attempt: impl FnMut() -> Result<Grant, Refusal>,
) -> Result<Work, Rejected> {
    let mut grant = core.answer(Ask::Permit(cost), attempt)?;
    let place = core.concurrency().start(&mut grant.places).expect("a permit's grant has its place");
    Ok(core.start_timed(place, cost, local, reading))
}

/// Admits a request that the thread's lease covers, if there is a place for it.
#[inline(always)]
fn start_on_lease(core: &ClassCore, local: Local<'_>, cost: u32, can_wait: bool) -> Option<Work> {
    let (lease, sampler, concurrency) = (local.lease(), local.sampler(), core.concurrency());
    let epoch = core.epoch();
    if !(lease.is_current(epoch) && lease.has_token() && (cost == 1 || lease.is_free())) {
        return None;
    }
    let place = concurrency.try_acquire_unshared(Tier::unpack(lease.tier(), can_wait), local).ok()?;
    // As above, for a close, and for a limit of the class's own.
    if core.epoch() != epoch {
        give_up(core, place, local);
        return None;
    }
    concurrency.lend(local);
    lease.spend();
    core.count_admission(Some(local), cost);
    if !sampler.is_due() {
        sampler.skip();
        return Some(Work::new(place, Timing::NONE));
    }
    lease.note_sampled();
    let reading = core.shared().time().read();
    Some(Work::new(place, Timing::new(reading, sampler.sample(reading), false)))
}

/// The pipeline for one request, in place of the thread's last lease.
#[inline]
pub(super) fn acquire_and_lease(
    core: &ClassCore,
    cost: u32,
    turn: Turn,
    local: Option<Local<'_>>,
    reading: Reading,
) -> Result<Grant, Refusal> {
    let (ask, now) = (Ask::Permit(cost), core.shared().time().at(reading));
    let Some(local) = local else { return core.acquire(ask, turn, Standing::NEUTRAL, None, now) };
    surrender_lease(core, local, now);
    match core.acquire(ask, turn, Standing::NEUTRAL, Some(local), now) {
        Ok(grant) => {
            renew_lease(core, local, grant.paid, reading, now);
            Ok(grant)
        }
        Err(refusal) if cost == 1 && refusal.rejected.reason() == Reason::Rate && refusal.full.is_none() => {
            Err(remember(core, refusal, local, reading, now))
        }
        refused => refused,
    }
}

/// It comes before the pipeline, so a new lease is never of a later epoch than the rules it was granted on.
#[inline]
pub(super) fn surrender_lease(core: &ClassCore, local: Local<'_>, now: Timestamp) {
    let unspent = local.lease().surrender(core.epoch());
    if unspent > 0 {
        core.rate().give_back_lease(unspent, now);
    }
}

#[inline]
fn may_lease(core: &ClassCore) -> bool {
    core.controls().allows_leases() && !core.concurrency().has_own_limit() && !core.shared().quota().is_set()
}

#[inline]
fn renew_lease(core: &ClassCore, local: Local<'_>, paid: u32, reading: Reading, now: Timestamp) {
    let lease = local.lease();
    let is_due = match paid {
        0 => local.sampler().gap() == 1 || lease.timed() + 1 >= ALWAYS_TIMED,
        paid => paid == 1 && lease.earned_size() > 1 && core.rate().is_fast(),
    };
    if !is_due || !may_lease(core) {
        return;
    }
    let Ok(allowance) = core.allowance(now, 1) else { return };
    let tier = core.tier(&allowance, Turn::Try).pack();
    if allowance.is_free() {
        lease.grant(None, tier);
    } else if let more @ 1.. = allowance.largest_lease().min(lease.earned_size()).saturating_sub(1) {
        let taken = core.rate().take(&allowance, 1, more, core.shared().time()).unwrap_or(0);
        lease.grant(Some(taken), tier);
        // The bucket is empty. Coming back for each new token would keep the thread on its slowest path.
        if taken < more && remembers(core, &allowance) {
            lease.refuse(reading, allowance.time_for(more));
        }
    }
}

fn remembers(core: &ClassCore, allowance: &Allowance) -> bool {
    !core.in_shadow() && !allowance.is_overridden() && core.line().len() == 0
}

/// Keeps the thread off an empty bucket until a whole lease has accrued.
fn remember(
    core: &ClassCore,
    refusal: Refusal,
    local: Local<'_>,
    reading: Reading,
    now: Timestamp,
) -> Refusal {
    let Ok(allowance) = core.rate().allowance(now, 1) else { return refusal };
    if !remembers(core, &allowance) {
        return refusal;
    }
    let size = if may_lease(core) { allowance.largest_lease().min(local.lease().earned_size()) } else { 1 };
    let wait = refusal.rejected.wait() + allowance.time_for(size.saturating_sub(1));
    local.lease().refuse(reading, wait);
    Refusal::by_rate(wait)
}
