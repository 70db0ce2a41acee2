//! Whether the heap grows over the run.

use crate::HEAP;
use crate::audit::require;

/// How much the heap may rise from the second third of the run to the last. Which classes have lanes for
/// which threads moves it by a few percent. A leak of 100 bytes a thread or 500 a class shows in ten minutes.
const MOST_GROWTH: f64 = 0.1;

/// In a shorter run, buffers are still growing to the size that a stalled tick needs.
const LEAST_JUDGED_SECONDS: usize = 120;

/// Bytes in use, once a second.
pub struct Readings(Vec<usize>);

impl Readings {
    /// Takes all its own memory at the start.
    pub fn with_room_for(readings: usize) -> Self {
        Self(Vec::with_capacity(readings))
    }

    pub fn take(&mut self) {
        self.0.push(HEAP.allocated() - self.0.capacity() * size_of::<usize>());
    }

    /// The first third is left out: it includes the warm-up.
    pub fn judge(mut self) {
        let third = self.0.len() / 3;
        let median = |readings: &mut [usize]| *readings.select_nth_unstable(third / 2).1;
        let [first, second, last] = [0, 1, 2].map(|part| median(&mut self.0[part * third..][..third]) / 1024);
        println!("Median heap in each third of the run: {first}, {second} and {last} KiB.");
        if self.0.len() < LEAST_JUDGED_SECONDS {
            return println!("Memory is judged only in a run of {LEAST_JUDGED_SECONDS} s or more.");
        }
        require(last as f64 <= second as f64 * (1.0 + MOST_GROWTH), || "the heap is growing".into());
    }
}
