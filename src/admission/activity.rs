//! Which classes have been asked for a token since the last tick, one bit for each slot of the registry.
//!
//! Looking at each sleeping class instead would cost the tick a cache miss for every one.

use crate::sync::{Acquire, AtomicU64, Relaxed, Release};

#[derive(Debug)]
pub(crate) struct Activity(Box<[AtomicU64]>);

impl Activity {
    pub(super) fn new(slots: usize) -> Self {
        Self((0..slots.div_ceil(64)).map(|_| AtomicU64::new(0)).collect())
    }

    /// Publishes the class's new stamp or count to the tick that takes the bit.
    pub(super) fn raise(&self, slot: u32) {
        self.0[slot as usize / 64].fetch_or(1 << (slot % 64), Release);
    }

    /// Lowers the bits, and yields them in the order of the slots.
    pub(crate) fn take(&self) -> impl Iterator<Item = bool> {
        self.0.iter().flat_map(|word| {
            let bits = if word.load(Relaxed) == 0 { 0 } else { word.swap(0, Acquire) };
            (0..64).map(move |bit| bits >> bit & 1 == 1)
        })
    }
}
