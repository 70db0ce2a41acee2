//! Everything that one class owns. Its behaviour is in `terms`, `admit`, `feedback`, `pacing` and `line`.

use std::sync::Arc;

use crossbeam_utils::CachePadded;

use super::bucket::{Bucket, Pace};
use super::counters::{Counters, Counts};
use super::gate::Gate;
use super::growth::Stamp;
use super::lease::Lane;
use super::line::{Queue, Wakeups};
use super::pacing::{PROMISED_BURST, default_burst};
use super::rate::Rate;
use super::seat::BySeat;
use super::settings::{LiveSettings, Settings};
use crate::sync::{AtomicBool, AtomicF64, AtomicU32, AtomicU64, Mutex, Relaxed, Release};

#[derive(Debug)]
pub(crate) struct ClassState {
    pub(crate) name: Arc<str>,
    /// Tells this class from an earlier one of the same name.
    pub(super) id: u64,
    pub(crate) gate: Arc<Gate>,
    /// The class's place in the registry, which its samples carry.
    pub(super) slot: u32,

    pub(super) rate: Rate,
    pub(super) bucket: CachePadded<Bucket>,
    /// Fills at the user's floor, and pays for requests that go past a shut guard.
    pub(super) promised: Bucket,
    /// The last cost that was too large for a burst that follows the rate. The burst stretches by it.
    pub(super) large_cost: AtomicU32,
    pub(super) stretched_at: AtomicU64,

    /// Leases and remembered refusals hold only while this stands.
    pub(super) epoch: AtomicU32,
    /// Empty until the class is busy.
    pub(super) lanes: BySeat<Lane>,
    pub(super) leases: bool,
    /// For threads with no lane.
    pub(super) counters: CachePadded<Counters>,
    pub(super) pace_checked_at: AtomicU64,
    pub(super) calls_when_checked: AtomicU64,

    pub(super) settings: Mutex<Settings>,
    pub(crate) live: LiveSettings,
    pub(super) pinned_rate: AtomicF64,
    /// Zero when there is no override.
    pub(super) pinned_until: AtomicU64,
    /// The end of a pause that the downstream asked for. It leaves an override as it is.
    pub(super) held_until: AtomicU64,
    pub(super) shadow: AtomicBool,
    pub(super) closed: AtomicBool,

    /// From the law: tokens a second for one unit of increase, and whether the class asks past its rate.
    pub(crate) increase_unit: AtomicF64,
    pub(crate) greedy: AtomicBool,

    /// There only while somebody waits, which keeps an idle class small.
    pub(super) queue: Mutex<Option<Box<Queue>>>,
    /// The queue's length, for paths that must not lock.
    pub(super) waiting: AtomicU32,
    /// Whether the guard has held the queue back since the last tick.
    pub(super) guarded_wait: AtomicBool,
}

impl ClassState {
    pub(crate) fn new(
        name: Arc<str>,
        gate: Arc<Gate>,
        (slot, id): (u32, u64),
        settings: Settings,
        initial_rate: Option<f64>,
        shadow: bool,
    ) -> Self {
        let live = LiveSettings::new(&settings, &gate.defaults);
        let rate = live.bound(initial_rate.unwrap_or(gate.defaults.initial_rate));
        let now = gate.now();
        let burst = settings.burst.unwrap_or_else(|| default_burst(rate));
        Self {
            name,
            id,
            slot,
            // The current stamp, as a verdict from before the class existed is not its to act on.
            rate: Rate::new(rate, gate.growth().stamp()),
            bucket: CachePadded::new(Bucket::full(now, Pace::new(rate, burst))),
            promised: Bucket::full(now, Pace::new(settings.floor(), PROMISED_BURST)),
            large_cost: AtomicU32::new(0),
            stretched_at: AtomicU64::new(0),
            epoch: AtomicU32::new(0),
            lanes: BySeat::new(),
            leases: settings.leases,
            counters: CachePadded::new(Counters::new()),
            pace_checked_at: AtomicU64::new(now),
            calls_when_checked: AtomicU64::new(0),
            settings: Mutex::new(settings),
            live,
            pinned_rate: AtomicF64::new(0.0),
            pinned_until: AtomicU64::new(0),
            held_until: AtomicU64::new(0),
            shadow: AtomicBool::new(shadow),
            closed: AtomicBool::new(false),
            increase_unit: AtomicF64::new(1.0),
            greedy: AtomicBool::new(false),
            queue: Mutex::new(None),
            waiting: AtomicU32::new(0),
            guarded_wait: AtomicBool::new(false),
            gate,
        }
    }

    pub(crate) fn counts(&self) -> Counts {
        Counts::read(|| self.lanes.iter().map(|lane| &lane.counters).chain([&*self.counters]))
    }

    /// The last tick in which the class was asked for a token.
    pub(crate) fn last_asked(&self) -> Stamp {
        self.rate.load().1
    }

    pub(crate) fn waiters(&self) -> u32 {
        self.waiting.load(Relaxed)
    }

    pub(crate) fn take_guarded_waits(&self) -> bool {
        self.guarded_wait.load(Relaxed) && self.guarded_wait.swap(false, Relaxed)
    }

    pub(crate) fn in_shadow(&self) -> bool {
        self.shadow.load(Relaxed) || self.gate.shadow.load(Relaxed)
    }

    /// Sends every thread back to the bucket, where it also sees whatever was changed before this call.
    pub(crate) fn revoke_leases(&self) {
        self.epoch.fetch_add(1, Release);
    }

    /// Ends the leases of this tick, and tells the guard what they left in flight.
    pub(crate) fn settle_leases(&self) {
        if self.lanes.is_used() {
            self.revoke_leases();
            self.lanes.iter().for_each(|lane| lane.report(&self.gate.guard));
        }
    }

    /// Makes a change take hold at once, for callers and waiters alike.
    pub(crate) fn announce_change(&self) -> Wakeups {
        self.revoke_leases();
        self.serve_waiters()
    }

    pub(crate) fn close(&self) -> Wakeups {
        self.closed.store(true, Relaxed);
        let mut wakeups = self.announce_change();
        wakeups.append(self.with_queue(Queue::release_watchers));
        wakeups
    }
}
