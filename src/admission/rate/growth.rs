//! The shared signal as classes see it: one word that says how much a rate may grow in this tick.

use crate::Priority;
use crate::sync::{Acquire, AtomicWord, Release};

/// Names a tick. It wraps, and is only compared for equality.
pub(crate) type Stamp = u16;

/// From the low end: the stamp, then 16 bits for each priority. Those are the top half of an `f32` that
/// multiplies the priority's increase, with the sign bit set when the priority is released.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Growth(u64);

const RELEASED: u32 = 1 << 31;

impl Growth {
    pub(crate) fn new(stamp: Stamp, scales: [f64; 3], released: bool) -> Self {
        let field = |priority: Priority| {
            let scale = scales[priority.index()] as f32;
            let scale = if scale > 0.0 { scale.min(f32::MAX) } else { 0.0 };
            u64::from((scale.to_bits() | if released { RELEASED } else { 0 }) >> 16) << Self::shift(priority)
        };
        Self(Priority::ALL.into_iter().map(field).fold(u64::from(stamp), |word, field| word | field))
    }

    fn shift(priority: Priority) -> usize {
        16 * (priority.index() + 1)
    }

    fn field(self, priority: Priority) -> u32 {
        u32::from((self.0 >> Self::shift(priority)) as u16) << 16
    }

    #[inline]
    pub(crate) fn stamp(self) -> Stamp {
        self.0 as Stamp
    }

    /// What the priority's increase is multiplied by: zero unless the tick was clear.
    pub(crate) fn scale(self, priority: Priority) -> f64 {
        f64::from(f32::from_bits(self.field(priority) & !RELEASED))
    }

    /// Whether a class that keeps within its rate goes straight to its ceiling.
    pub(crate) fn released(self, priority: Priority) -> bool {
        self.field(priority) & RELEASED != 0
    }
}

/// Where the congestion thread publishes each tick's [`Growth`].
#[derive(Debug)]
pub(crate) struct GrowthWord(AtomicWord);

impl GrowthWord {
    pub(crate) fn new() -> Self {
        Self(AtomicWord::new(Growth::default().0))
    }

    #[inline]
    pub(crate) fn load(&self) -> Growth {
        Growth(self.0.load(Acquire))
    }

    /// Also publishes what the tick has left in each class.
    pub(crate) fn publish(&self, growth: Growth) {
        self.0.store(growth.0, Release);
    }
}

#[cfg(all(test, not(tidegate_loom)))]
mod tests {
    use super::*;

    #[test]
    fn the_growth_word_keeps_each_priority_s_scale_to_a_hundredth() {
        for (stamp, released) in [(0, true), (Stamp::MAX, false)] {
            let scales = [1.0, 1.234e-9, 5.678e12];
            let growth = Growth::new(stamp, scales, released);
            assert_eq!((growth.stamp(), growth.scale(Priority::Critical)), (stamp, 1.0));
            for (priority, scale) in Priority::ALL.into_iter().zip(scales) {
                assert!((0.99..=1.0).contains(&(growth.scale(priority) / scale)));
                assert_eq!(growth.released(priority), released);
            }
        }
    }

    #[test]
    fn a_senseless_scale_neither_releases_a_class_nor_makes_its_rate_nan() {
        let growth = Growth::new(0, [f64::NAN, -1.0, f64::INFINITY], false);
        let [nan, negative, infinite] = Priority::ALL.map(|priority| growth.scale(priority));
        assert!(nan == 0.0 && negative == 0.0 && infinite.is_finite());
        assert!(!Priority::ALL.into_iter().any(|priority| growth.released(priority)));
    }
}
