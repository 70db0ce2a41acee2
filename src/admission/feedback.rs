//! Counting what a class admits and refuses, and how each permit ends.

use super::counters::{Count, Outcome};
use super::lease::Lane;
use super::samples::{Sample, Timing};
use super::state::ClassState;
use crate::clock::Nanos;
use crate::sync::Relaxed;
use crate::{Reason, Rejected};

/// A class is busy, and gets lanes, when this many calls come within `BUSY_TIME`: 10,000 a second.
const BUSY_CALLS: u64 = 32;
const BUSY_TIME: Nanos = 3_200_000;

impl ClassState {
    /// Counts a refusal. It is `Ok` if shadow mode lets the request in after all.
    pub(super) fn reject(
        &self,
        reading: Nanos,
        lane: Option<&Lane>,
        rejected: Rejected,
    ) -> Result<(), Rejected> {
        if self.in_shadow() && rejected.reason() != Reason::Closed {
            self.count(reading, lane, Count::WouldReject, 1);
            return Ok(());
        }
        self.count(reading, lane, Count::Rejected(rejected.reason()), 1);
        Err(rejected)
    }

    /// Counts a request that has its tokens and its place in flight, and starts its clock.
    #[inline]
    pub(super) fn start(&self, reading: Nanos, lane: Option<&Lane>, cost: u32) -> Timing {
        self.count(reading, lane, Count::Admitted, 1);
        if cost > 1 {
            self.count(reading, lane, Count::ExtraTokens, u64::from(cost - 1));
        }
        Timing { started: reading, weight: 1 }
    }

    #[inline]
    fn count(&self, reading: Nanos, lane: Option<&Lane>, count: Count, amount: u64) {
        match lane {
            Some(lane) => lane.counters.add_alone(count, amount),
            None => {
                let calls = self.counters.add(count, amount) + 1;
                if calls.is_multiple_of(BUSY_CALLS) && matches!(count, Count::Admitted | Count::Rejected(_)) {
                    self.open_lanes_if_busy(reading);
                }
            }
        }
    }

    #[cold]
    fn open_lanes_if_busy(&self, reading: Nanos) {
        // Each count brings a check of its own, so two checks may be only one call apart.
        let refused: u64 = Reason::ALL.iter().map(|&reason| self.counters.get(Count::Rejected(reason))).sum();
        let calls = refused + self.counters.get(Count::Admitted);
        let new_calls = calls.saturating_sub(self.calls_when_checked.swap(calls, Relaxed));
        let elapsed = reading.wrapping_sub(self.pace_checked_at.swap(reading, Relaxed));
        if new_calls >= BUSY_CALLS && elapsed <= BUSY_TIME {
            self.lanes.mine_or(Lane::new);
        }
    }

    #[inline(always)]
    pub(super) fn end(&self, timing: Timing, outcome: Outcome) {
        match self.lanes.mine() {
            Some(lane) if timing.weight == 0 && lane.absorb_end() => {
                lane.counters.add_alone(Count::Ended(outcome), 1);
            }
            lane => self.end_in_full(lane, timing, outcome),
        }
    }

    #[inline(never)]
    fn end_in_full(&self, lane: Option<&Lane>, timing: Timing, outcome: Outcome) {
        if timing.weight > 0 {
            self.sample(timing, outcome);
        }
        let absorbed = match lane {
            Some(lane) => {
                lane.counters.add_alone(Count::Ended(outcome), 1);
                lane.absorb_end()
            }
            None => {
                self.counters.add(Count::Ended(outcome), 1);
                false
            }
        };
        if !absorbed {
            self.gate.guard.add(-1);
        }
    }

    #[inline]
    fn sample(&self, timing: Timing, outcome: Outcome) {
        // A clock that stepped back measured nothing.
        if let Some(latency) = self.gate.clock.now().checked_sub(timing.started) {
            let nanos = latency.min(i64::MAX as u64) as i64 as f32;
            self.gate.samples.push(Sample { nanos, slot: self.slot, weight: timing.weight, outcome });
        }
    }
}
