//! The engine's classes, by slot and by name.
//!
//! The registry holds one reference to each class, so a class whose count is one has no handle or permit
//! left. New references come only from here, under the lock, so such a class can be removed safely. The
//! engine drops its own handles before it lets the lock go, or a dropped class's name would seem in use.

use std::collections::HashMap;
use std::sync::Arc;

use crate::admission::counters::Counts;
use crate::admission::state::ClassState;
use crate::control::ledger::Ledger;
use crate::sync::Counted;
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
        make: impl FnOnce((u32, u64)) -> ClassState,
    ) -> Result<Class, Error> {
        if let Some(&slot) = self.slots.get(name)
            && !self.retire_if_abandoned(slot as usize)
        {
            return Err(Error::invalid("name", name, "one that no living class of this engine has"));
        }
        if self.slots.len() >= self.purge_at {
            self.purge();
            self.purge_at = 2 * self.slots.len() + LEAST_PURGE_GAP;
        }
        if self.slots.len() >= Engine::MAX_CLASSES && !self.retire_one() {
            let most = Engine::MAX_CLASSES;
            return Err(Error::new(
                "classes",
                format!("the engine has {most} classes, which is the most it can"),
            ));
        }
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.ledgers.push(None);
            self.ledgers.len() as u32 - 1
        });
        self.classes_ever += 1;
        let state = Counted::new(make((slot, self.classes_ever)));
        if self.closed {
            state.close();
        }
        self.slots.insert(Arc::clone(name), slot);
        self.ledgers[slot as usize] = Some(Ledger::new(Counted::clone(&state)));
        Ok(Class { state })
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
        ledger.state.settle_leases();
        self.retired[ledger.state.live.priority().index()].add(&ledger.state.counts());
        self.slots.remove(&ledger.state.name);
        self.free_slots.push(slot as u32);
        true
    }

    pub(super) fn get(&self, slot: usize) -> Option<&Ledger> {
        self.ledgers[slot].as_ref().filter(|ledger| !ledger.is_abandoned())
    }

    pub(super) fn find(&self, name: &str) -> Option<Class> {
        self.get(*self.slots.get(name)? as usize).map(handle)
    }

    pub(super) fn classes(&self) -> impl Iterator<Item = Class> {
        (0..self.ledgers.len()).filter_map(|slot| self.get(slot)).map(handle)
    }
}

pub(super) fn handle(ledger: &Ledger) -> Class {
    Class { state: Counted::clone(&ledger.state) }
}
