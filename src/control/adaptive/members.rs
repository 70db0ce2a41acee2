//! What the law keeps for each class. One that sleeps keeps only its costs.

use super::class::{Costs, PackedCosts};
use super::door::Door;
use super::pool::Pool;
use super::slow::SlowWindow;
use super::tally::Tally;
use crate::admission::ClassDecision;
use crate::control::window::{ClassWindow, Window};

/// A class that has had this many successes in a row has no part in the others' errors.
const INNOCENT_STREAK: f64 = 50.0;

#[derive(Debug, Default)]
pub(super) struct Memory {
    pub(super) costs: Costs,
    pub(super) read_at: f64,
    /// When it last had nothing in flight, or ended a request as quickly as the others.
    pub(super) quick_at: f64,
    /// A moving sum of its ticks, and the work in flight after the last.
    pub(super) recent: Tally,
    pub(super) moving: f64,
    pub(super) door: Option<Box<Door>>,
    pub(super) apart: Option<Box<(Pool, SlowWindow)>>,
    /// Whether it is apart, and its window is what holds it.
    pub(super) is_yielding: bool,
    /// That it should be set apart, in requests of the others, or else that it should not be, in seconds.
    pub(super) evidence: f64,
    /// The tokens that a request costs beyond one.
    pub(super) extra_tokens: f64,
    /// Its successes since its last error, and whether it has had one.
    pub(super) streak: f64,
    pub(super) has_failed: bool,
    /// The rate that errors have called for, until its cuts have come down to it.
    pub(super) aim: Option<f64>,
}

impl Memory {
    pub(super) fn is_suspect(&self) -> bool {
        self.has_failed && self.streak < INNOCENT_STREAK
    }
}

/// One class in one tick.
pub(super) struct Member<'a> {
    pub(super) class: &'a ClassWindow,
    pub(super) rank: usize,
    pub(super) memory: Box<Memory>,
    pub(super) tick: Tally,
    pub(super) decision: &'a mut ClassDecision,
}

#[derive(Debug, Default)]
pub(super) struct Members {
    /// By slot, with the low half of the class's id, which is enough to tell it from the one before.
    slots: Vec<(u32, PackedCosts, Option<Box<Memory>>)>,
    /// The slots that have a memory.
    remembered: Vec<usize>,
    /// Seconds since the start.
    pub(super) now: f64,
}

impl Members {
    pub(super) fn wake<'a>(&mut self, window: &Window<'a>, to: &'a mut [ClassDecision]) -> Vec<Member<'a>> {
        let slots = window.classes.iter().map(|class| class.slot + 1).fold(self.slots.len(), usize::max);
        self.slots.reserve_exact(slots.next_multiple_of(16) - self.slots.len());
        self.slots.resize_with(slots, Default::default);
        let recall = |(class, decision): (&'a ClassWindow, _)| {
            let (id, costs, memory) = std::mem::take(&mut self.slots[class.slot]);
            self.remembered.extend(memory.is_none().then_some(class.slot));
            let (costs, memory) = if id == class.id as u32 { (costs, memory) } else { Default::default() };
            let (costs, read_at) = (Costs::unpack(costs), self.now);
            let memory = memory.unwrap_or_else(|| Box::new(Memory { costs, read_at, ..Memory::default() }));
            let tick = Tally { length: window.length, ..Tally::default() };
            Member { class, rank: class.priority.index(), memory, tick, decision }
        };
        window.classes.iter().zip(to).map(recall).collect()
    }

    /// Forgets the classes that have slept since before `stale`, unless errors still concern them.
    pub(super) fn keep(&mut self, members: Vec<Member<'_>>, stale: f64) {
        for Member { class, memory, .. } in members {
            self.slots[class.slot] = (class.id as u32, PackedCosts::default(), Some(memory));
        }
        let is_stale = |memory: &Memory| memory.read_at < stale - 60.0 * f64::from(memory.is_suspect());
        self.remembered.retain(|&slot| {
            let (_, packed, memory) = &mut self.slots[slot];
            let Some(forgotten) = memory.take_if(|memory| is_stale(memory)) else { return true };
            *packed = forgotten.costs.pack();
            false
        });
        self.remembered.shrink_to(2 * self.remembered.len());
    }
}
