//! The classes whose waiters need room under the engine's concurrency limit, in the order that they get it:
//! the most important first, and those of one tier by turns.

use std::collections::BTreeMap;

use super::queue::Served;
use crate::admission::concurrency::{SharedLimit, Tier};
use crate::sync::{Mutex, lock};

#[derive(Debug)]
struct Rota<C> {
    /// By their slots.
    classes: BTreeMap<u32, C>,
    next: u32,
}

/// Its lock comes before a class's queue.
#[derive(Debug)]
pub(crate) struct Turns<C>(Mutex<[Rota<C>; Tier::COUNT]>);

impl<C> Default for Turns<C> {
    fn default() -> Self {
        Self(Mutex::new(std::array::from_fn(|_| Rota { classes: BTreeMap::new(), next: 0 })))
    }
}

impl<C> Turns<C> {
    /// Lists a class under the tier that it now waits in, if any. The question is asked under the lock, so
    /// the last of several racing calls leaves the truth.
    pub(in crate::admission) fn update(&self, slot: u32, waits_in: impl FnOnce() -> Option<(Tier, C)>) {
        let mut rotas = lock(&self.0);
        rotas.iter_mut().for_each(|rota| _ = rota.classes.remove(&slot));
        if let Some((tier, class)) = waits_in() {
            rotas[usize::from(tier.index())].classes.insert(slot, class);
        }
    }

    /// Serves each tier until one of its classes finds no room. While any is left waiting, `limit` tells
    /// ending permits to call this again.
    pub(in crate::admission) fn serve(&self, limit: &SharedLimit, mut serve: impl FnMut(&C) -> Served) {
        let mut rotas = lock(&self.0);
        // Raised before the first try, or a permit could end unseen between the two.
        limit.set_awaited(true);
        for index in 0..Tier::COUNT {
            while let Some((slot, class)) = rotas[index].take_next() {
                let Served { answered, waits_in } = serve(&class);
                rotas[index].next = slot + u32::from(answered);
                let Some(tier) = waits_in.map(|tier| usize::from(tier.index())) else { continue };
                rotas[tier].classes.insert(slot, class);
                if tier == index {
                    break;
                }
            }
        }
        limit.set_awaited(rotas.iter().any(|rota| !rota.classes.is_empty()));
    }
}

impl<C> Rota<C> {
    fn take_next(&mut self) -> Option<(u32, C)> {
        let (&slot, _) = self.classes.range(self.next..).next().or_else(|| self.classes.first_key_value())?;
        self.classes.remove_entry(&slot)
    }
}
