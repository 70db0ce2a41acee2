//! Admitting a request on behalf of a key, such as a tenant.

use std::hash::Hash;
use std::hint::select_unpredictable;

use super::admit::{remembers, start_or_refuse, surrender_lease};
use super::ask::{Ask, Grant, Refusal};
use super::class::Class;
use super::core::{ClassCore, Turn};
use super::fairness::{Claim, Fairness, Standing};
use super::permit::{OwnedPermit, Permit};
use super::shard::{Count, Local};
use super::work::Work;
use crate::time::Reading;
use crate::{Reason, Rejected};

impl Class {
    /// Admits one request on behalf of `key`: a tenant, an account or an API key.
    ///
    /// While the class refuses nothing, any key may use all its capacity. While it is limited, the refusals
    /// fall on the keys that have had the most lately, with [`Reason::Fairness`]. The key is only hashed, and
    /// never kept. It must be one that callers cannot freely change, as each new key counts as a light one.
    ///
    /// ```
    /// # let engine = tidegate::Engine::builder().build()?;
    /// let search = engine.class("search", tidegate::Priority::Normal)?;
    /// search.try_admit_for("tenant-17")?.success();
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// As [`try_admit`](Self::try_admit).
    #[inline]
    pub fn try_admit_for<K: Hash + ?Sized>(&self, key: &K) -> Result<Permit<'_>, Rejected> {
        self.try_admit_n_for(key, 1)
    }

    /// Like [`try_admit_for`](Self::try_admit_for), for a request that costs `cost` tokens. Keys are weighed by
    /// what their requests cost.
    ///
    /// # Errors
    /// As [`try_admit_n`](Self::try_admit_n).
    #[inline]
    pub fn try_admit_n_for<K: Hash + ?Sized>(&self, key: &K, cost: u32) -> Result<Permit<'_>, Rejected> {
        let fairness = self.core().fairness_or_new();
        if fairness.is_limited() {
            return admit_keyed(self.core(), fairness, fairness.hash(key), cost)
                .map(|work| Permit::new(self, work));
        }
        self.try_admit_n(cost).inspect_err(|rejected| start_counting(fairness, rejected))
    }

    /// Like [`try_admit_for`](Self::try_admit_for), with a permit that can move into a task.
    ///
    /// # Errors
    /// As [`try_admit`](Self::try_admit).
    #[inline]
    pub fn try_admit_owned_for<K: Hash + ?Sized>(&self, key: &K) -> Result<OwnedPermit, Rejected> {
        self.try_admit_for(key).map(Permit::into_owned)
    }
}

#[cold]
fn start_counting(fairness: &Fairness, rejected: &Rejected) {
    if is_lack_of_room(rejected) {
        fairness.note_refusal(None);
    }
}

/// Admits one request while its class is limited. A lease of tokens would hide the key, so a thread remembers
/// only refusals.
#[inline(never)]
fn admit_keyed(core: &ClassCore, fairness: &Fairness, hash: u64, cost: u32) -> Result<Work, Rejected> {
    let (claim, local) = (fairness.claim(hash), core.local_or_new());
    let reading = core.shared().time().read();
    if let Some(local) = local
        && let Some(wait) = local.lease().refusal_left_for_key(reading, claim.standing.weight())
        && local.lease().is_current(core.epoch())
        && cost == 1
    {
        let reason = note_refusal(fairness, Some(claim), Reason::Rate);
        core.count(Some(local), Count::Rejected(reason), 1);
        return Err(Rejected::after(reason, wait));
    }
    admit_keyed_at(core, fairness, claim, cost, local, reading)
}

#[inline(never)]
fn admit_keyed_at(
    core: &ClassCore,
    fairness: &Fairness,
    claim: Claim,
    cost: u32,
    local: Option<Local<'_>>,
    reading: Reading,
) -> Result<Work, Rejected> {
    start_or_refuse(core, cost, local, reading, || {
        acquire_keyed(core, fairness, Some(claim), cost, local, reading)
    })
}

/// The pipeline for one request of a key, which has a `claim` if the class is limited. A refusal is not
/// counted yet.
#[inline]
pub(super) fn acquire_keyed(
    core: &ClassCore,
    fairness: &Fairness,
    claim: Option<Claim>,
    cost: u32,
    local: Option<Local<'_>>,
    reading: Reading,
) -> Result<Grant, Refusal> {
    let (standing, now) =
        (claim.map_or(Standing::NEUTRAL, |claim| claim.standing), core.shared().time().at(reading));
    if let Some(local) = local {
        surrender_lease(core, local, now);
    }
    let refusal = match core.acquire(Ask::Permit(cost), Turn::Keyed(standing), local, now) {
        Err(refusal) if is_lack_of_room(&refusal.rejected) => refusal,
        Ok(grant) => {
            claim.inspect(|&claim| fairness.charge(claim, cost));
            return Ok(grant);
        }
        refused => return refused,
    };
    let (reason, wait) = (refusal.rejected.reason(), refusal.rejected.wait());
    if let Some(local) = local.filter(|_| reason == Reason::Rate && cost == 1)
        && let Ok(allowance) = core.rate().allowance(now, 1)
        && remembers(core, &allowance)
    {
        local.lease().refuse_key(reading, wait, standing.weight(), allowance.light_lead());
    }
    Err(Refusal { rejected: Rejected::after(note_refusal(fairness, claim, reason), wait), ..refusal })
}

fn is_lack_of_room(rejected: &Rejected) -> bool {
    matches!(rejected.reason(), Reason::Rate | Reason::InFlight)
}

/// Gives the reason to report.
#[inline]
fn note_refusal(fairness: &Fairness, claim: Option<Claim>, reason: Reason) -> Reason {
    fairness.note_refusal(claim);
    select_unpredictable(claim.is_some_and(|claim| claim.standing.is_heavy()), Reason::Fairness, reason)
}
