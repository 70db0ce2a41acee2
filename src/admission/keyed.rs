//! Admitting a request on behalf of a key, such as a tenant.

use std::hash::Hash;

use super::ask::Ask;
use super::class::Class;
use super::permit::{OwnedPermit, Permit};
use crate::Rejected;

impl Class {
    /// Admits one request on behalf of `key`: a tenant, an account or an API key.
    ///
    /// While the class refuses nothing, any key may use all its capacity. While it is limited, the refusals
    /// fall on the keys that have had the most lately or hold the most places, with
    /// [`Reason::Fairness`](crate::Reason::Fairness). The key is only hashed, and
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
    pub fn try_admit_for<K: Hash + ?Sized>(&self, key: &K) -> Result<Permit<'_>, Rejected> {
        self.try_admit_n_for(key, 1)
    }

    /// Like [`try_admit_for`](Self::try_admit_for), for a request that costs `cost` tokens. Keys are weighed by
    /// what their requests cost.
    ///
    /// # Errors
    /// As [`try_admit_n`](Self::try_admit_n).
    pub fn try_admit_n_for<K: Hash + ?Sized>(&self, key: &K, cost: u32) -> Result<Permit<'_>, Rejected> {
        if let Some(permit) = self.admit_if_leased(cost, true, false) {
            return Ok(permit);
        }
        let (core, key) = (self.core(), self.core().fairness_or_new().hash(key));
        Ok(self.start(&mut core.try_now(Ask::Permit(cost), Some(key), core.shared.time.read())?, cost))
    }

    /// Like [`try_admit_for`](Self::try_admit_for), with a permit that can move into a task.
    ///
    /// # Errors
    /// As [`try_admit`](Self::try_admit).
    pub fn try_admit_owned_for<K: Hash + ?Sized>(&self, key: &K) -> Result<OwnedPermit, Rejected> {
        self.try_admit_for(key).map(Permit::into_owned)
    }
}
