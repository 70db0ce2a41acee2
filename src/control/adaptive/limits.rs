//! The guard's limits. A rate cannot react inside one tick, and a resource that slows as its queue grows
//! never comes back once the queue is long.

use super::load::Load;
use super::lull;
use super::tiers::Tiers;
use crate::Priority;
use crate::admission::Limits;
use crate::time::Nanos;

/// Until a baseline is known, bulk work gets about one server's worth of threads, and the rest is bounded
/// only against a resource that is hung from the start.
pub(in crate::control) const COLD: Limits = Limits {
    app_limited: [4096.0, 2048.0, 32.0],
    backlogged: [4096.0, 2048.0, 32.0],
    retry_after: Nanos::from_millis(1),
};

/// By priority, the multiples of the healthy work in flight that a modest class may join.
const MODEST: [f64; 3] = [2.5, 1.6, 1.0];

/// The most important greedy classes may join up to the knee. Each priority under them stops at this share
/// of the one above, and each priority over them would go that much further.
const STEP_DOWN: f64 = 0.8;

/// How far the modest classes of a priority may pass its greedy ones.
const MODEST_LEAD: f64 = 1.4;

/// Seconds of throughput that may queue at the knee, which covers the delay of a thread's wake-up.
const KNEE_SLACK: f64 = 0.001;

/// Random arrivals need a short queue to keep the workers busy: this many times the root of their number.
const ARRIVAL_SLACK: f64 = 0.3;

/// Requests that modest normal work may add while bulk work holds the knee. At a small capacity, a lead that
/// is only a multiple leaves no room for a chance burst.
const NORMAL_SLACK: f64 = 5.0;

/// A refused caller is told to look again after this many baselines, and this many seconds at least.
const RETRY_BASELINES: f64 = 0.25;
const SHORTEST_RETRY: f64 = 0.001;

/// `healthy` is the most work in flight that is not congestion.
pub(super) fn limits(load: &Load, tiers: &Tiers, healthy: f64) -> Limits {
    if !load.warm {
        return COLD;
    }
    let slack = 1.0 + ARRIVAL_SLACK * load.capacity.sqrt() + KNEE_SLACK * load.throughput;
    let knee = load.knee.gain() * load.capacity + slack;
    let mut modest = MODEST.map(|times| times * healthy);
    let first = tiers.first_greedy();
    let steps = |priority: usize| priority as i32 - first.unwrap_or(Priority::Bulk.index()) as i32;
    let pressed = if load.lull.is_on() { lull::DEPTH * load.capacity } else { knee * load.knee.swing() };
    let greedy = [0, 1, 2].map(|priority| pressed * STEP_DOWN.powi(steps(priority)));
    if let Some(first) = first {
        modest[first] = modest[first].min(MODEST_LEAD * knee);
        if first == Priority::Bulk.index() {
            let normal = &mut modest[Priority::Normal.index()];
            *normal = normal.min(MODEST_LEAD.powi(2) * knee + NORMAL_SLACK);
        }
        modest[first + 1..].copy_from_slice(&greedy[first + 1..]);
    }
    let retry_after = (RETRY_BASELINES * load.mean_baseline.unwrap_or(0.0)).max(SHORTEST_RETRY);
    Limits {
        app_limited: modest.map(|limit| limit + load.parked.permits),
        backlogged: greedy.map(|limit| limit + load.parked.permits),
        retry_after: Nanos::from_secs_f64(retry_after),
    }
}
