//! The engine's classes, by slot and by name.
//!
//! The registry holds one reference to each class, so a class whose count is one has no handle or permit
//! left. New references come only from here, under the lock, so such a class can be removed safely.

use std::collections::HashMap;
use std::sync::Arc;

use crate::admission::{ClassCore, Counts, Identity, Steering};
use crate::control::ledger::Ledger;
use crate::{Class, Engine, Error};

/// New classes between two searches for abandoned ones, at least. It spares a small registry a search for each.
const LEAST_PURGE_GAP: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Registry {
    pub(super) ledgers: Vec<Option<Ledger>>,
    free_slots: Vec<u32>,
    slots: HashMap<Arc<str>, u32>,
    classes_ever: u64,
    /// Looking for abandoned classes when the registry has doubled bounds its size even if nothing ticks.
    purge_at: usize,
    /// Where the search for an abandoned class goes on from when the registry is full.
    cursor: usize,
    /// The final counts of the classes that are gone, by priority.
    retired: [Counts; 3],
    pub(super) closed: bool,
}

impl Registry {
    pub(super) fn add(
        &mut self,
        name: &Arc<str>,
        make: impl FnOnce(Identity) -> ClassCore,
    ) -> Result<Class, Error> {
        if let Some(&slot) = self.slots.get(name)
            && !self.retire_if_abandoned(slot as usize)
        {
            return Err(Error::name_in_use(name, "class"));
        }
        if self.slots.len() >= self.purge_at {
            self.purge();
            self.purge_at = 2 * self.slots.len() + LEAST_PURGE_GAP;
        }
        if self.slots.len() >= Engine::MAX_CLASSES && !self.retire_one() {
            return Err(Error::limit_reached("classes", Engine::MAX_CLASSES));
        }
        let free_slot = self.free_slots.pop();
        let slot = free_slot.unwrap_or_else(|| {
            // Doubling would cost an idle class as much again.
            if self.ledgers.len() == self.ledgers.capacity() {
                self.ledgers.reserve_exact(self.ledgers.len() / 8 + 4);
            }
            self.ledgers.push(None);
            self.ledgers.len() as u32 - 1
        });
        self.classes_ever += 1;
        let core = make(Identity { name: Arc::clone(name), id: self.classes_ever, slot });
        if self.closed {
            core.close();
        }
        self.slots.insert(Arc::clone(name), slot);
        self.ledgers[slot as usize] = Some(Ledger::new(Steering::new(core.clone()), free_slot.is_some()));
        Ok(Class::new(core))
    }

    fn purge(&mut self) {
        (0..self.ledgers.len()).for_each(|slot| _ = self.retire_if_abandoned(slot));
    }

    /// The counts of every class that is gone by now.
    pub(super) fn retired_counts(&mut self) -> [Counts; 3] {
        self.purge();
        self.retired
    }

    fn retire_one(&mut self) -> bool {
        (0..self.ledgers.len()).any(|_| {
            self.cursor = (self.cursor + 1) % self.ledgers.len();
            self.retire_if_abandoned(self.cursor)
        })
    }

    pub(super) fn retire_if_abandoned(&mut self, slot: usize) -> bool {
        let Some(ledger) = self.ledgers[slot].take_if(|ledger| ledger.is_abandoned()) else { return false };
        let core = ledger.class.core();
        self.retired[ledger.class.priority().index()].add(&core.counts().reported());
        self.slots.remove(&core.identity.name);
        self.free_slots.push(slot as u32);
        true
    }

    pub(super) fn get(&self, slot: usize) -> Option<&Steering> {
        self.ledgers[slot].as_ref().filter(|ledger| !ledger.is_abandoned()).map(|ledger| &ledger.class)
    }

    pub(super) fn find(&self, name: &str) -> Option<Class> {
        self.get(*self.slots.get(name)? as usize).map(|class| Class::new(class.core().clone()))
    }

    pub(super) fn classes(&self) -> impl Iterator<Item = &Steering> {
        (0..self.ledgers.len()).filter_map(|slot| self.get(slot))
    }
}
