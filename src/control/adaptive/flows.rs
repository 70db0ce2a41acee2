//! What each priority has in flight and admits, and how slow work holds up quick work among them.

use super::class::Member;
use super::units::{InFlight, PerSecond, Seconds, ratio};

/// The slow requests that a measurement spans, one after another.
pub(super) const SLOW_REQUESTS: f64 = 4.0;

/// Of one priority, as counts and weighted by the baselines.
#[derive(Clone, Copy, Debug, Default)]
struct Flow {
    in_flight: InFlight,
    held: Seconds,
    calls: PerSecond,
    busy: InFlight,
}

impl Flow {
    fn sum(flows: &[Self]) -> Self {
        flows.iter().fold(Self::default(), |sum, flow| Self {
            in_flight: sum.in_flight + flow.in_flight,
            held: sum.held + flow.held,
            calls: sum.calls + flow.calls,
            busy: sum.busy + flow.busy,
        })
    }
}

#[derive(Debug, Default)]
pub(super) struct Flows {
    by_priority: [Flow; 3],
    held_squared: f64,
}

impl Flows {
    pub(super) fn add(&mut self, member: &Member<'_>) {
        let (flow, memory) = (&mut self.by_priority[member.priority()], &member.memory);
        flow.in_flight += InFlight(member.class.in_flight);
        flow.held += memory.baseline * member.class.in_flight;
        flow.calls += memory.admitted;
        flow.busy += memory.admitted * memory.baseline;
        self.held_squared += memory.baseline.0.powi(2) * member.class.in_flight;
    }

    /// The baseline of the requests that hold most of the work in flight. It is far over the mean if a class is
    /// much slower.
    pub(super) fn slow_baseline(&self) -> Seconds {
        Seconds(ratio(self.held_squared, Flow::sum(&self.by_priority).held.0))
    }

    pub(super) fn in_flight_above(&self, priority: usize) -> InFlight {
        Flow::sum(&self.by_priority[..priority]).in_flight
    }

    /// The quick requests of this priority and the more important ones that pile up behind slow, less important
    /// ones, at a resource that is working on `busy` requests.
    pub(super) fn convoy(&self, priority: usize, busy: InFlight) -> InFlight {
        let behind = |first_slow: usize| {
            let (quick, slow) = self.by_priority.split_at(first_slow);
            let (quick, slow) = (Flow::sum(quick), Flow::sum(slow));
            let piled = quick.calls * Seconds(ratio(slow.held.0, slow.in_flight.0)) - quick.busy * 3.0;
            let rounds = (slow.in_flight / busy.max(InFlight(1.0))).min(2.0 * SLOW_REQUESTS);
            piled * (2.0 * rounds)
        };
        (priority + 1..3).map(behind).fold(InFlight::ZERO, InFlight::max)
    }
}
