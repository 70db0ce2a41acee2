//! A count-min sketch: how much each key has used, in fixed memory, and never less than the truth.

use crate::sync::{AtomicU32, Relaxed};

/// A light key is taken for a heavy one only if it meets one in every row. With ten heavy keys, that is one
/// light key in eight million.
const ROWS: usize = if cfg!(tidegate_loom) { 1 } else { 3 };
const COLUMN_BITS: usize = if cfg!(tidegate_loom) { 1 } else { 11 };
const COLUMNS: usize = 1 << COLUMN_BITS;

/// Tokens, as the bits of an `f32`. Those of positive numbers sort as the numbers do, and no cost overflows.
#[derive(Debug, Default)]
pub(super) struct Usage(AtomicU32);

impl Usage {
    pub(super) fn get(&self) -> f32 {
        f32::from_bits(self.0.load(Relaxed))
    }

    /// Writes nothing unless that raises it.
    pub(super) fn raise_to(&self, tokens: f32) {
        if tokens > self.get() {
            self.0.fetch_max(tokens.to_bits(), Relaxed);
        }
    }

    pub(super) fn set(&self, tokens: f32) {
        self.0.store(tokens.to_bits(), Relaxed);
    }
}

#[derive(Debug)]
pub(super) struct Sketch(Box<[[Usage; COLUMNS]; ROWS]>);

impl Default for Sketch {
    fn default() -> Self {
        Self(Box::new(std::array::from_fn(|_| std::array::from_fn(|_| Usage::default()))))
    }
}

impl Sketch {
    /// Each row takes its column from other bits of the hash.
    fn cells(&self, hash: u64) -> [&Usage; ROWS] {
        std::array::from_fn(|row| &self.0[row][(hash >> (row * COLUMN_BITS)) as usize % COLUMNS])
    }

    pub(super) fn estimate(&self, hash: u64) -> f32 {
        f32::from_bits(
            self.cells(hash).into_iter().fold(u32::MAX, |least, cell| least.min(cell.0.load(Relaxed))),
        )
    }

    /// Raises only the cells that would then be too low (conservative update), which spares a key's
    /// neighbours. Racing calls for one key may count as one.
    pub(super) fn add(&self, hash: u64, tokens: f32) {
        let total = self.estimate(hash) + tokens;
        self.cells(hash).into_iter().for_each(|cell| cell.raise_to(total));
    }

    pub(super) fn largest(&self) -> f32 {
        self.0[0].iter().map(Usage::get).fold(0.0, f32::max)
    }

    pub(super) fn clear(&self) {
        self.0.iter().flatten().for_each(|cell| cell.set(0.0));
    }
}
