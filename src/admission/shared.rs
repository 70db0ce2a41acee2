//! What all the classes of an engine share. The congestion thread writes it, and classes read it.

use std::sync::Arc;

use super::activity::Activity;
use super::concurrency::{Limits, SharedLimit};
use super::lines::Lines;
use super::rate::{Growth, GrowthWord, Quota, Stamp};
use super::settings::Defaults;
use super::shard::{SLOTS, Shards};
use crate::clock::{Clock, Timeline};
use crate::sync::AtomicBool;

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
    pub(crate) time: Timeline,
    pub(crate) shards: Arc<Shards>,
    pub(crate) limit: SharedLimit,
    pub(super) quota: Quota,
    pub(super) lines: Lines,
    pub(super) growth: GrowthWord,
    pub(crate) activity: Activity,
    pub(super) defaults: Defaults,
    /// Stored with `Release`, so that whoever sees shadow mode end also sees the changes that came first.
    pub(crate) shadow: AtomicBool,
}

impl Shared {
    pub(crate) fn new(clock: Clock, defaults: Defaults, limits: &Limits, shadow: bool) -> Self {
        let (shards, time) = (Arc::new(Shards::new()), Timeline::new(clock));
        let shared = Self {
            quota: Quota::new(time.now()),
            time,
            limit: SharedLimit::new(Arc::clone(&shards)),
            shards,
            lines: Lines::default(),
            growth: GrowthWord::new(),
            activity: Activity::new(SLOTS),
            defaults,
            shadow: AtomicBool::new(shadow),
        };
        shared.publish(limits, Headroom::default(), 0, Growth::Hold);
        shared
    }

    /// Puts the user's figures for the whole engine in force. One caller at a time.
    pub(crate) fn state(&self, stated: Stated) {
        self.quota.set(stated.max_rate, self.time.now());
        self.limit.state(stated.max_in_flight, stated.max_rate.is_some());
    }

    /// Puts a tick's decision in force. One caller at a time.
    pub(crate) fn publish(&self, limits: &Limits, headroom: Headroom, stamp: Stamp, growth: Growth) {
        self.limit.set(limits, headroom.places);
        self.lines.set(limits);
        self.quota.set_headroom(headroom.tokens);
        self.growth.publish(stamp, growth);
    }
}
