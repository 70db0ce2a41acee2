//! Admitting a request on behalf of a key, such as a tenant.

use std::hash::Hash;

use super::admit::admit_keyed;
use super::class::Class;
use super::fairness::Fairness;
use super::permit::{OwnedPermit, Permit};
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
    if matches!(rejected.reason(), Reason::Rate | Reason::InFlight) {
        fairness.note_refusal(None);
    }
}
