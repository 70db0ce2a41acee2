//! The handle of a class, and what an operator can do through it.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::core::ClassCore;
use super::settings::{self, MIN_RATE, is_valid_rate};
use super::shard::thread_index::{self, MAX_THREADS};
use super::shard::{Local, ThreadPage};
use crate::sync::Release;
use crate::time::Nanos;
use crate::{Error, Priority};

/// One kind of traffic, with a rate of its own. Clones share that rate.
///
/// The class lives as long as any clone or permit of it, also after its [`Engine`](crate::Engine) is
/// dropped. Then its name is free again.
#[derive(Clone)]
pub struct Class {
    core: ClassCore,
    /// Only handles hold these, and the handle in an anchor has none, so no reference goes in a circle.
    anchors: Option<Arc<Anchors>>,
}

/// By thread.
type Anchors = OnceLock<Box<[OnceLock<Arc<Anchor>>; MAX_THREADS]>>;

/// One thread's reference to a class. Its owned permits count on this, and not on the class's shared count.
#[derive(Debug)]
pub(super) struct Anchor {
    pub(super) class: Class,
    page: ThreadPage,
}

/// Keeps a class alive.
#[derive(Debug)]
#[repr(usize)]
pub(super) enum Owner {
    Anchored(Arc<Anchor>),
    Shared(Class),
}

impl Owner {
    #[inline(always)]
    pub(super) fn class(&self) -> &Class {
        match self {
            Owner::Anchored(anchor) => &anchor.class,
            Owner::Shared(class) => class,
        }
    }
}

impl Anchor {
    #[inline(always)]
    pub(super) fn local(&self) -> Local<'_> {
        self.page.local(self.class.core.shards.slot)
    }
}

impl Class {
    pub(crate) fn new(core: ClassCore) -> Self {
        Self { core, anchors: Some(Arc::default()) }
    }

    #[inline]
    pub(crate) fn core(&self) -> &ClassCore {
        &self.core
    }

    /// The calling thread's anchor, if it has one.
    #[inline(always)]
    pub(super) fn anchor(&self) -> Option<&Arc<Anchor>> {
        self.anchors.as_ref()?.get()?.get(thread_index::current())?.get()
    }

    /// A thread gets an anchor once it `is_busy`, which keeps a quiet class small.
    pub(super) fn owner(&self, is_busy: bool) -> Owner {
        let class = || Self { core: self.core.clone(), anchors: None };
        let new_anchor = || {
            let anchors = self.anchors.as_ref().filter(|_| is_busy)?;
            let page = self.core.shards.my_page()?.clone();
            let anchors = anchors.get_or_init(|| Box::new([const { OnceLock::new() }; MAX_THREADS]));
            Some(anchors[thread_index::current()].get_or_init(|| Arc::new(Anchor { class: class(), page })))
        };
        match self.anchor().or_else(new_anchor) {
            Some(anchor) => Owner::Anchored(Arc::clone(anchor)),
            None => Owner::Shared(class()),
        }
    }

    /// The name that the class was given.
    pub fn name(&self) -> &str {
        &self.core.identity.name
    }

    /// The priority in force.
    #[inline]
    pub fn priority(&self) -> Priority {
        self.core.controls.priority()
    }

    /// The rate in force, in tokens a second. It is infinite while nothing limits the class's rate.
    pub fn rate(&self) -> f64 {
        settings::as_reported(self.core.rate.current(self.core.shared.time.now()))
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
        let core = &self.core;
        core.controls.change(|_| core.rate.set_override(rate, core.shared.time.now()));
        core.announce_change();
    }

    /// Switches shadow mode, in which everything is admitted and what would have been rejected is counted.
    ///
    /// A class is in shadow mode when it or its engine is. Only [`close`](Self::close) refuses work then.
    pub fn set_shadow(&self, shadow: bool) {
        self.core.controls.shadow.store(shadow, Release);
        self.core.announce_change();
    }

    /// Refuses all work from now on, and releases every waiter with [`Reason::Closed`](crate::Reason::Closed).
    pub fn close(&self) {
        self.core.close();
    }

    /// Admits nothing for `pause`, as a downstream's `Retry-After` asks. An earlier and longer pause stands,
    /// and an override wins over both.
    pub fn pause_for(&self, pause: Duration) {
        self.core.controls.pause_until(self.core.shared.time.now() + pause.into());
        self.core.revoke_leases();
    }

    /// The same for all classes of an engine, and for no other while one of them lives.
    #[cfg(feature = "adapter")]
    pub(crate) fn engine_id(&self) -> usize {
        std::ptr::from_ref(&*self.core.shared).addr()
    }

    /// The engine's time, from no particular origin.
    #[cfg(feature = "adapter")]
    pub(crate) fn now(&self) -> Duration {
        self.core.shared.time.now().since(crate::time::Timestamp::ORIGIN).into()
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
