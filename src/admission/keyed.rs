//! Admitting a request on behalf of a key, such as a tenant.

use std::hash::Hash;

use super::admit::{start_or_refuse, surrender_lease};
use super::ask::{Ask, Grant, Refusal, Turn};
use super::class::Class;
use super::core::ClassCore;
use super::fairness::{Fairness, KeyHash, Standing};
use super::permit::{OwnedPermit, Permit};
use super::work::Work;
use crate::time::Timestamp;
use crate::{Reason, Rejected};

impl Class {
    /// Admits one request on behalf of `key`: a tenant, an account or an API key.
    ///
    /// While the class refuses nothing, any key may use all its capacity. While it is limited, the refusals
    /// fall on the keys that have had the most lately or hold the most places, with [`Reason::Fairness`]. The key is only hashed, and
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
        fairness.note_lack_of_room();
    }
}

/// Admits one request while its class is limited. A lease of tokens would hide the key, so there is none.
#[inline(never)]
fn admit_keyed(core: &ClassCore, fairness: &Fairness, key: KeyHash, cost: u32) -> Result<Work, Rejected> {
    let (local, reading) = (core.local_or_new(), core.shared().time().read());
    let (standing, now) = (fairness.standing(key), core.shared().time().at(reading));
    let attempt = || acquire_keyed(core, standing, cost, Turn::Try, now);
    let work = start_or_refuse(core, cost, local, reading, attempt)?;
    fairness.charge(key, cost);
    Ok(work.in_lane(key.lane()))
}

/// The pipeline for one request of a key. A refusal is not counted yet, and a grant not charged.
#[inline]
pub(super) fn acquire_keyed(
    core: &ClassCore,
    standing: Standing,
    cost: u32,
    turn: Turn,
    now: Timestamp,
) -> Result<Grant, Refusal> {
    let local = core.local_or_new().inspect(|&local| surrender_lease(core, local, now));
    // A key that can wait has its turn in the queue, and need leave nothing free.
    let share = if turn == Turn::Try { standing } else { Standing::NEUTRAL };
    core.acquire(Ask::Permit(cost), turn, share, local, now).map_err(|refusal| {
        if !is_lack_of_room(&refusal.rejected) {
            return refusal;
        }
        core.fairness_or_new().note_lack_of_room();
        let reason = if standing.is_heavy() { Reason::Fairness } else { refusal.rejected.reason() };
        Refusal { rejected: Rejected::after(reason, refusal.rejected.wait()), ..refusal }
    })
}

fn is_lack_of_room(rejected: &Rejected) -> bool {
    matches!(rejected.reason(), Reason::Rate | Reason::InFlight)
}
