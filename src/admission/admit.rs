//! The short ways in for one request.
//!
//! A thread keeps the pipeline's answer as a lease: that nothing throttles the class, or that its bucket is empty.
//! Until the class's epoch moves, its next requests need only a place, and a busy thread has borrowed those too.

use std::sync::atomic::compiler_fence;

use super::ask::Ask;
use super::concurrency::Tier;
use super::core::ClassCore;
use super::fairness::Lane;
use super::shard::{ClassShard, Count, Local};
use super::work::Work;
use crate::sync::SeqCst;
use crate::time::Reading;
use crate::{Reason, Rejected};

/// Admits a request that has a lease on a lent place, with no timing. Only this case is compiled into the caller.
#[inline(always)]
pub(super) fn start_on_loan(core: &ClassCore, local: Local<'_>, cost: u32) -> Option<Work> {
    let (lease, sampler) = (&local.class.lease, &local.shard.sampler);
    if cost != 1 || sampler.is_due() || !local.shard.places.fill() {
        return None;
    }
    local.class.add_unshared(1);
    // The place is filled first, so a close that this misses comes early enough to count it.
    compiler_fence(SeqCst);
    if !lease.is_current(core.epoch()) {
        return give_up(core, local);
    }
    sampler.skip();
    core.count(Some(local), Count::Admitted, 1);
    Some(Work::PLAIN)
}

/// Admits a request that the thread's lease covers, if there is a place for it. This is the way of ordinary rates,
/// where every request is timed. Its code and data are often out of the cache, so it is kept small.
#[inline(never)]
pub(super) fn start_on_lease(core: &ClassCore, local: Local<'_>, cost: u32, can_wait: bool) -> Option<Work> {
    let (lease, sampler, epoch) = (&local.class.lease, &local.shard.sampler, core.epoch());
    let tier = lease.tier().filter(|_| lease.is_current(epoch))?;
    core.take_unshared(Tier::unpack(tier, can_wait), local).ok()?;
    // As above, for a close, and for a limit of the class's own.
    if core.epoch() != epoch {
        return give_up(core, local);
    }
    if sampler.gap() > 1 {
        core.shared.limit.lend(&local.shard.places, sampler.gap());
    }
    core.count_admission(Some(local), cost);
    if !sampler.is_due() {
        sampler.skip();
        return Some(Work::PLAIN);
    }
    let reading = core.shared.time.read();
    Some(Work::timed(reading, sampler.sample(reading), Lane::NONE))
}

#[cold]
fn give_up(core: &ClassCore, local: Local<'_>) -> Option<Work> {
    core.hand_on(core.free_unshared(local), 0, None);
    None
}

/// Admits a request that cannot wait on its lease, or else through the pipeline.
#[inline(never)]
pub(super) fn admit_leased(core: &ClassCore, local: Local<'_>, cost: u32) -> Result<Work, Rejected> {
    start_on_lease(core, local, cost, false).map_or_else(|| admit(core, Some(local), cost), Ok)
}

/// Admits a request that cannot wait and has no lease through the pipeline, unless its refusal still holds.
#[inline(never)]
pub(super) fn admit(core: &ClassCore, local: Option<Local<'_>>, cost: u32) -> Result<Work, Rejected> {
    let reading = core.shared.time.read();
    if let Some(Local { class: ClassShard { lease, counters, .. }, .. }) = local
        && let Some(wait) =
            lease.refusal_left(reading).filter(|_| cost == 1 && lease.is_current(core.epoch()))
    {
        counters.add_alone(Count::Rejected(Reason::Rate), 1);
        return Err(Rejected::after(Reason::Rate, wait));
    }
    admit_at(core, reading, cost)
}

#[inline(never)]
fn admit_at(core: &ClassCore, reading: Reading, cost: u32) -> Result<Work, Rejected> {
    core.try_now(Ask::Permit(cost), None, reading).map(|mut grant| core.start(&mut grant, cost))
}
