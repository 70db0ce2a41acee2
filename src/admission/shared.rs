//! What all the classes of an engine share. The congestion thread writes it, and classes read it.

use super::activity::Activity;
use super::concurrency::{Limits, SharedLimit};
use super::rate::{Growth, GrowthWord, Quota, Stamp};
use super::settings::Defaults;
use super::shard::{SLOTS, Sample, Shards};
use crate::clock::{Clock, Timeline};
use crate::sync::{Acquire, AtomicBool, Release};

/// What the user has said of the whole resource.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stated {
    pub(crate) max_in_flight: Option<u32>,
    pub(crate) max_rate: Option<f64>,
}

/// By priority, how much of each stated figure it leaves free for more important work.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Headroom {
    pub(crate) places: [u32; 3],
    pub(crate) tokens: [u32; 3],
}

#[derive(Debug)]
pub(crate) struct Shared {
    time: Timeline,
    shards: Shards,
    limit: SharedLimit,
    quota: Quota,
    growth: GrowthWord,
    activity: Activity,
    defaults: Defaults,
    shadow: AtomicBool,
}

impl Shared {
    pub(crate) fn new(clock: Clock, defaults: Defaults, limits: &Limits, shadow: bool) -> Self {
        let (shards, time) = (Shards::new(), Timeline::new(clock));
        Self {
            quota: Quota::new(time.now()),
            time,
            limit: SharedLimit::new(limits, &shards),
            shards,
            growth: GrowthWord::new(),
            activity: Activity::new(SLOTS),
            defaults,
            shadow: AtomicBool::new(shadow),
        }
    }

    #[inline]
    pub(crate) fn time(&self) -> &Timeline {
        &self.time
    }

    #[inline]
    pub(super) fn shards(&self) -> &Shards {
        &self.shards
    }

    #[inline]
    pub(super) fn limit(&self) -> &SharedLimit {
        &self.limit
    }

    #[inline]
    pub(super) fn quota(&self) -> &Quota {
        &self.quota
    }

    #[inline]
    pub(super) fn growth(&self) -> &GrowthWord {
        &self.growth
    }

    pub(crate) fn activity(&self) -> &Activity {
        &self.activity
    }

    pub(super) fn defaults(&self) -> &Defaults {
        &self.defaults
    }

    #[inline]
    pub(crate) fn in_shadow(&self) -> bool {
        self.shadow.load(Acquire)
    }

    pub(crate) fn set_shadow(&self, shadow: bool) {
        self.shadow.store(shadow, Release);
    }

    /// Permits that have not ended, in all classes.
    pub(crate) fn in_flight(&self) -> u64 {
        self.limit.in_flight(&self.shards)
    }

    /// The same, with reserved permits and untimed work.
    pub(crate) fn unfinished(&self) -> u64 {
        self.limit.unfinished(&self.shards)
    }

    /// Shuts out every priority after the first `open`. Returns whether that lets any back in.
    pub(crate) fn keep_open(&self, open: u8) -> bool {
        self.limit.keep_open(open, &self.shards)
    }

    /// Whether any thread passes over requests without timing them.
    pub(crate) fn is_sampling(&self) -> bool {
        self.shards.is_sampling()
    }

    /// Visits each new sample, with the number of requests it stands for. One caller at a time.
    pub(crate) fn drain_samples(&self, visit: impl FnMut(Sample, f64)) {
        self.shards.drain_samples(visit);
    }

    /// Puts the user's figures for the whole engine in force. One caller at a time.
    pub(crate) fn state(&self, stated: Stated) {
        self.quota.set(stated.max_rate, self.time.now());
        self.limit.state(stated.max_in_flight, stated.max_rate.is_some(), &self.shards);
    }

    /// Puts a tick's decision in force. One caller at a time.
    pub(crate) fn publish(&self, limits: &Limits, headroom: Headroom, stamp: Stamp, growth: Growth) {
        self.limit.set(limits, headroom.places, &self.shards);
        if self.quota.is_set() {
            self.quota.set_headroom(headroom.tokens);
        }
        self.growth.publish(stamp, growth);
    }
}
