//! All that a class keeps. [`places`](super::places) and [`pipeline`](super::pipeline) say how it is used.

use std::sync::{Arc, OnceLock};

use super::concurrency::OwnLimit;
use super::controls::Controls;
use super::fairness::{Fairness, Lane};
use super::lines::LineSummary;
use super::rate::RateLimiter;
use super::settings::Settings;
use super::shard::{ClassShards, Count, Counts, Local, SharedCounters};
use super::shared::Shared;
use crate::sync::{Acquire, AtomicBool, AtomicU32, Release};
use crate::time::Nanos;
use crate::{Reason, Rejected};

/// Who a class is, within its engine.
#[derive(Debug)]
pub(crate) struct Identity {
    pub(crate) name: Arc<str>,
    /// Tells this class from an earlier one of the same name.
    pub(crate) id: u64,
    /// Its place in the registry and in each thread's table.
    pub(crate) slot: u32,
}

/// What a leased request reads comes first, and fits one cache line.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct ClassState {
    pub(super) shards: ClassShards,
    pub(super) shared: Arc<Shared>,
    /// Leases hold only while this stands.
    epoch: AtomicU32,
    /// Whether requests that cannot wait may overdraw the limit. The law takes that from a class that floods.
    pub(super) may_overdraw: AtomicBool,
    pub(super) own_limit: OwnLimit,
    pub(crate) identity: Identity,
    /// Made for the first keyed request.
    pub(super) fairness: OnceLock<Box<Fairness>>,
    pub(super) controls: Controls,
    pub(super) line: LineSummary,
    pub(super) counters: SharedCounters,
    /// Apart, as its wider padding would otherwise be the whole class's.
    pub(super) rate: Box<RateLimiter>,
}

impl ClassState {
    pub(crate) fn new(
        identity: Identity,
        shared: Arc<Shared>,
        settings: Settings,
        rate: Option<f64>,
        shadow: bool,
    ) -> Self {
        let (rate, stamp) = (rate.unwrap_or(shared.defaults.initial_rate), shared.growth.load().0);
        Self {
            shards: shared.shards.for_new_class(identity.slot),
            epoch: AtomicU32::new(1),
            may_overdraw: AtomicBool::new(true),
            own_limit: OwnLimit::new(settings.max_in_flight),
            identity,
            fairness: OnceLock::new(),
            controls: Controls::new(settings, shadow),
            line: LineSummary::default(),
            counters: SharedCounters::default(),
            rate: Box::new(RateLimiter::new(&settings, &shared.defaults, rate, stamp, shared.time.now())),
            shared,
        }
    }

    #[inline]
    pub(super) fn epoch(&self) -> u32 {
        self.epoch.load(Acquire)
    }

    /// Sends every thread back to the pipeline, where it also sees whatever was changed before this call.
    pub(super) fn revoke_leases(&self) {
        self.epoch.fetch_add(1, Release);
    }

    #[inline]
    pub(super) fn local_or_new(&self) -> Option<Local<'_>> {
        self.shards.mine().or_else(|| self.shards.make_mine(&self.shared.shards))
    }

    pub(super) fn in_shadow(&self) -> bool {
        self.controls.shadow.load(Acquire) || self.shared.shadow.load(Acquire)
    }

    #[inline]
    pub(super) fn fairness_or_new(&self) -> &Fairness {
        let time = &self.shared.time;
        self.fairness.get_or_init(|| Box::new(Fairness::new(time.now(), time.manual().is_some())))
    }

    /// Gives back a key's place.
    pub(super) fn vacate(&self, lane: Lane) {
        if lane != Lane::NONE {
            self.fairness_or_new().vacate(lane);
        }
    }

    pub(super) fn retry_after(&self) -> Nanos {
        self.shared.lines.retry_after(self.controls.priority())
    }

    #[inline(always)]
    pub(super) fn count(&self, local: Option<Local<'_>>, count: Count, amount: u64) {
        if !local.is_some_and(|local| local.class.counters.add_alone(count, amount)) {
            self.counters.add(count, amount);
        }
    }

    #[inline]
    pub(super) fn count_admission(&self, local: Option<Local<'_>>, cost: u32) {
        self.count(local, Count::Admitted, 1);
        if cost > 1 {
            self.count(local, Count::ExtraTokens, u64::from(cost - 1));
        }
    }

    /// Counts a refusal, and gives it back.
    pub(super) fn counted(&self, rejected: Rejected) -> Rejected {
        self.count(self.local_or_new(), Count::Rejected(rejected.reason()), 1);
        rejected
    }

    /// A counted refusal, whose caller may try again once the queue has moved.
    pub(super) fn reject(&self, reason: Reason) -> Rejected {
        self.counted(Rejected::after(reason, self.retry_after()))
    }

    pub(crate) fn counts(&self) -> Counts {
        self.counters.sum(|| self.shards.iter().map(|shard| &shard.counters))
    }
}
