//! Measures steps in CPU time, which other programs on the machine disturb less than they do the clock's.

use cpu_time::ProcessTime;

use crate::HEAP;

/// What one step cost for each item.
#[derive(Clone, Copy)]
pub struct Cost {
    pub step: &'static str,
    pub nanos: f64,
    /// What the step left allocated.
    pub bytes: f64,
}

pub struct Meter {
    items: f64,
    costs: Vec<Cost>,
}

impl Meter {
    pub fn new(items: usize) -> Self {
        Self { items: items as f64, costs: Vec::new() }
    }

    pub fn step<T>(&mut self, step: &'static str, work: impl FnOnce() -> T) -> T {
        let (heap, started) = (HEAP.allocated(), ProcessTime::now());
        let result = work();
        let (nanos, bytes) = (started.elapsed().as_nanos(), HEAP.allocated().saturating_sub(heap));
        self.costs.push(Cost { step, nanos: nanos as f64 / self.items, bytes: bytes as f64 / self.items });
        result
    }

    pub fn into_costs(self) -> Vec<Cost> {
        self.costs
    }
}
