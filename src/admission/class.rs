//! The handle of a class, and what an operator can do through it.

use std::fmt;
use std::sync::OnceLock;
use std::time::Duration;

use super::core::ClassCore;
use super::settings::{self, MIN_RATE, is_valid_rate};
use super::shard::{ClassShards, Local, thread_index};
use crate::sync::{Counted, Release};
use crate::time::Nanos;
use crate::{Error, Priority};

/// Threads beyond this many share anchors, which bounds what a busy class takes to 2.5 KiB.
const ANCHORS: usize = 32;

/// One kind of traffic, with a rate of its own. Clones share that rate.
///
/// The class lives as long as any clone or permit of it, also after its [`Engine`](crate::Engine) is
/// dropped. Then its name is free again.
#[derive(Clone)]
pub struct Class(Counted<Handle>);

/// A clone moves this one count, and not the class's.
struct Handle {
    core: ClassCore,
    /// A copy of the class's, which keeps the chain of loads to a thread's part short.
    shards: ClassShards,
    /// By thread, a further handle whose count other threads leave alone. Those have none themselves.
    anchors: Option<OnceLock<Box<[OnceLock<Class>; ANCHORS]>>>,
}

impl Class {
    pub(crate) fn new(core: ClassCore) -> Self {
        Self(Counted::new(Handle { shards: core.shards.clone(), core, anchors: Some(OnceLock::new()) }))
    }

    #[inline(always)]
    pub(crate) fn core(&self) -> &ClassCore {
        &self.0.core
    }

    #[inline(always)]
    pub(super) fn local(&self) -> Option<Local<'_>> {
        self.0.shards.mine()
    }

    /// A clone for an owned permit. A thread gets an anchor once it `is_busy`, which keeps a quiet class small.
    #[inline(always)]
    pub(super) fn anchored(&self, is_busy: bool) -> Self {
        let anchor = || self.0.anchors.as_ref()?.get()?[thread_index::current() % ANCHORS].get();
        anchor().or_else(|| is_busy.then(|| self.new_anchor())?).unwrap_or(self).clone()
    }

    #[cold]
    fn new_anchor(&self) -> Option<&Self> {
        let anchors = self.0.anchors.as_ref()?.get_or_init(|| Box::new([const { OnceLock::new() }; ANCHORS]));
        let Handle { core, shards, .. } = &*self.0;
        let anchor =
            || Self(Counted::new(Handle { core: core.clone(), shards: shards.clone(), anchors: None }));
        Some(anchors[thread_index::current() % ANCHORS].get_or_init(anchor))
    }

    /// The name that the class was given.
    pub fn name(&self) -> &str {
        &self.core().identity.name
    }

    /// The priority in force.
    #[inline]
    pub fn priority(&self) -> Priority {
        self.core().controls.priority()
    }

    /// The rate in force, in tokens a second. It is infinite while nothing limits the class's rate.
    pub fn rate(&self) -> f64 {
        settings::as_reported(self.core().rate.current(self.core().shared.time.now()))
    }

    /// Sets the rate, whatever the law, the floor, the ceiling and a downstream's pause say. Zero pauses the
    /// class. Of the concurrency limits, only the class's and the engine's `max_in_flight` still hold.
    ///
    /// The override ends after `expiry`, or on [`clear_override`](Self::clear_override). A class comes out
    /// of a pause with an empty bucket.
    ///
    /// # Errors
    /// If the rate is negative or not finite, or the expiry is zero.
    pub fn override_rate(&self, rate: f64, expiry: Option<Duration>) -> Result<(), Error> {
        let accepted = format_args!("0, or a finite number of tokens a second, {MIN_RATE} or more");
        Error::unless(rate == 0.0 || is_valid_rate(rate), "rate", rate, accepted)?;
        expiry.map_or(Ok(()), |expiry| Error::unless_nonzero("expiry", expiry))?;
        self.set_override(Some((rate.abs(), expiry.map_or(Nanos::FOREVER, Nanos::from))));
        Ok(())
    }

    /// Hands the rate back to the law.
    pub fn clear_override(&self) {
        self.set_override(None);
    }

    fn set_override(&self, rate: Option<(f64, Nanos)>) {
        let core = self.core();
        core.controls.change(|_| core.rate.set_override(rate, core.shared.time.now()));
        core.announce_change();
    }

    /// Switches shadow mode, in which everything is admitted and what would have been rejected is counted.
    ///
    /// A class is in shadow mode when it or its engine is. Only [`close`](Self::close) refuses work then.
    pub fn set_shadow(&self, shadow: bool) {
        self.core().controls.shadow.store(shadow, Release);
        self.core().announce_change();
    }

    /// Refuses all work from now on, and releases every waiter with [`Reason::Closed`](crate::Reason::Closed).
    pub fn close(&self) {
        self.core().close();
    }

    /// Admits nothing for `pause`, as a downstream's `Retry-After` asks. An earlier and longer pause stands,
    /// and an override wins over both.
    pub fn pause_for(&self, pause: Duration) {
        self.core().controls.pause_until(self.core().shared.time.now() + pause.into());
        self.core().revoke_leases();
    }

    /// The same for all classes of an engine, and for no other while one of them lives.
    #[cfg(feature = "adapter")]
    pub(crate) fn engine_id(&self) -> usize {
        std::ptr::from_ref(&*self.core().shared).addr()
    }

    /// The engine's time, from no particular origin.
    #[cfg(feature = "adapter")]
    pub(crate) fn now(&self) -> Duration {
        self.core().shared.time.now().since(crate::time::Timestamp::ORIGIN).into()
    }
}

impl fmt::Debug for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Class")
            .field("name", &self.name())
            .field("priority", &self.priority())
            .field("rate", &self.rate())
            .finish_non_exhaustive()
    }
}
