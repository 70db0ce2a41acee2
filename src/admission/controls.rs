//! What people and downstreams have told a class: its settings, shadow mode, a pause, and the close.

use std::collections::BTreeMap;
use std::task::Waker;

use super::settings::Settings;
use crate::sync::{AtomicBool, AtomicU8, AtomicU64, Bits, Mutex, Relaxed, lock};
use crate::time::{Nanos, Timestamp};
use crate::{Priority, Reason, Rejected};

#[derive(Debug)]
pub(super) struct Controls {
    /// Its lock also keeps changes and overrides one at a time.
    settings: Box<Mutex<Settings>>,
    /// Paced streams that wait for their sources, and must hear of a close.
    watchers: Mutex<BTreeMap<u64, Waker>>,
    paused_until: AtomicU64,
    priority: AtomicU8,
    pub(super) allows_leases: bool,
    /// Stored with `Release`, so that whoever sees shadow mode end also sees the changes that came first.
    pub(super) shadow: AtomicBool,
    pub(super) closed: AtomicBool,
}

impl Controls {
    pub(super) fn new(settings: Settings, shadow: bool) -> Self {
        Self {
            settings: Box::new(Mutex::new(settings)),
            watchers: Mutex::default(),
            paused_until: AtomicU64::new(0),
            priority: AtomicU8::new(settings.priority as u8),
            allows_leases: settings.leases,
            shadow: AtomicBool::new(shadow),
            closed: AtomicBool::new(false),
        }
    }

    pub(super) fn settings(&self) -> Settings {
        *lock(&self.settings)
    }

    /// Runs a user's change, while no other runs.
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut Settings) -> T) -> T {
        let mut settings = lock(&self.settings);
        let result = change(&mut settings);
        self.priority.store(settings.priority as u8, Relaxed);
        result
    }

    #[inline]
    pub(super) fn priority(&self) -> Priority {
        Priority::from_index(self.priority.load(Relaxed))
    }

    pub(super) fn check_open(&self) -> Result<(), Rejected> {
        if self.closed.load(Relaxed) { Err(Rejected::indefinitely(Reason::Closed)) } else { Ok(()) }
    }

    /// Sets or removes the waker of the watcher `id`, and gives the one before.
    #[cfg(feature = "tokio")]
    pub(super) fn watch(&self, id: u64, waker: Option<Waker>) -> Option<Waker> {
        let mut watchers = lock(&self.watchers);
        match waker {
            Some(waker) => watchers.insert(id, waker),
            None => watchers.remove(&id),
        }
    }

    pub(super) fn take_watchers(&self) -> impl Iterator<Item = Waker> {
        std::mem::take(&mut *lock(&self.watchers)).into_values()
    }

    /// What is left of the pause that a downstream asked for.
    pub(super) fn pause_left(&self, now: Timestamp) -> Option<Nanos> {
        let until = Timestamp::from_bits(self.paused_until.load(Relaxed));
        (now < until).then(|| until.since(now))
    }

    /// A pause never shortens an earlier one.
    pub(super) fn pause_until(&self, until: Timestamp) {
        self.paused_until.fetch_max(until.to_bits(), Relaxed);
    }
}
