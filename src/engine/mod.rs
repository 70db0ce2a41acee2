//! The engine: it owns the classes, the sensors and the congestion thread.

mod builder;
mod class_builder;
mod controller;
#[cfg(feature = "tracing")]
mod events;
#[cfg(all(test, tidegate_loom))]
mod models;
mod registry;
mod sensor;
mod snapshot;
mod thread;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use builder::EngineBuilder;
pub use class_builder::ClassBuilder;
pub use controller::Controller;
pub use sensor::Sensor;
pub use snapshot::Snapshot;
#[cfg(feature = "metrics")]
pub(crate) use thread::detach;

use self::registry::Registry;
use self::sensor::Sensors;
use self::snapshot::Status;
use crate::admission::{ClassCore, Gate, MAX_WAITERS, SLOTS, Shared, Stated, Steering, Wakeups};
use crate::sync::{Mutex, Release, lock};
use crate::{Class, Error, Law, Priority};

/// Admission control for one resource: a service, or a downstream that it calls. Clones share everything.
///
/// All its classes hear one signal, so give each resource that can be overloaded on its own an engine of
/// its own. The congestion thread ends when the engine and its classes are gone.
#[derive(Clone)]
pub struct Engine {
    core: Arc<Core>,
}

/// No lock here is taken while another is held, save a class's own and the gate's under `registry`.
#[derive(Debug)]
struct Core {
    shared: Arc<Shared>,
    gate: Arc<Gate<ClassCore>>,
    law: Law,
    registry: Mutex<Registry>,
    sensors: Mutex<Sensors>,
    status: Mutex<Status>,
}

impl Core {
    /// Runs `change` on every class under the registry's lock, and wakes users' tasks once that is let go.
    fn change_every_class(&self, change: impl Fn(&Steering) -> Wakeups) {
        let mut wakeups = Wakeups::default();
        lock(&self.registry).classes().for_each(|class| wakeups.extend(change(class).drain()));
    }

    fn state(&self, change: impl FnOnce(&mut Stated)) {
        let mut status = lock(&self.status);
        change(&mut status.stated);
        self.shared.state(status.stated);
        drop(status);
        self.change_every_class(|class| class.core().announce_change());
    }
}

impl Engine {
    /// The most classes that an engine can have at once: 100,000.
    pub const MAX_CLASSES: usize = SLOTS;

    /// The most sensors that an engine can have at once.
    pub const MAX_SENSORS: usize = 1_000;

    /// The most callers that can wait in an engine at once: 100,000.
    pub const MAX_WAITERS: usize = MAX_WAITERS;

    /// Starts an engine's settings. None is needed.
    pub fn builder() -> EngineBuilder {
        EngineBuilder::default()
    }

    /// Adds a class with no setting.
    ///
    /// # Errors
    /// As [`ClassBuilder::build`].
    pub fn class(&self, name: impl AsRef<str>, priority: Priority) -> Result<Class, Error> {
        self.class_builder(name, priority).build()
    }

    /// Starts a class's settings. The name is any text of 1 to 256 bytes.
    pub fn class_builder(&self, name: impl AsRef<str>, priority: Priority) -> ClassBuilder<'_> {
        ClassBuilder::new(self, name.as_ref(), priority)
    }

    /// The living class of this name. It takes a lock, so keep the result rather than ask for each request.
    pub fn find_class(&self, name: &str) -> Option<Class> {
        lock(&self.core.registry).find(name)
    }

    /// Switches shadow mode for every class. See [`Class::set_shadow`].
    pub fn set_shadow(&self, shadow: bool) {
        self.core.shared.shadow.store(shadow, Release);
        self.core.change_every_class(|class| class.core().announce_change());
    }

    /// Changes the latency target, from the next tick on. See [`EngineBuilder::latency_target`].
    ///
    /// # Errors
    /// If the target is out of range, or is `None` under the classic law.
    pub fn set_latency_target(&self, target: Option<Duration>) -> Result<(), Error> {
        self.core.law.validate_target(target)?;
        lock(&self.core.status).target = target;
        Ok(())
    }

    /// Changes the places that all classes share. See [`EngineBuilder::max_in_flight`].
    ///
    /// # Errors
    /// If it is zero.
    pub fn set_max_in_flight(&self, requests: Option<u32>) -> Result<(), Error> {
        Error::unless(requests != Some(0), "max_in_flight", 0, "1 or more")?;
        self.core.state(|stated| stated.max_in_flight = requests);
        Ok(())
    }

    /// Changes the rate that all classes share. See [`EngineBuilder::max_rate`].
    ///
    /// # Errors
    /// If it is zero, negative or not finite.
    pub fn set_max_rate(&self, per_second: Option<f64>) -> Result<(), Error> {
        per_second.map_or(Ok(()), |rate| crate::admission::settings::validate_rate("max_rate", rate))?;
        self.core.state(|stated| stated.max_rate = per_second);
        Ok(())
    }

    /// Closes every class, and any that is added later. See [`Class::close`].
    ///
    /// To drain, wait until the signal's `in_flight` is zero. From now on it also counts reserved permits and
    /// untimed work.
    ///
    /// ```
    /// # let engine = tidegate::Engine::builder().build()?;
    /// engine.close();
    /// while engine.signal().in_flight > 0 {
    ///     std::thread::sleep(std::time::Duration::from_millis(10));
    /// }
    /// # Ok::<(), tidegate::Error>(())
    /// ```
    pub fn close(&self) {
        lock(&self.core.registry).closed = true;
        self.core.change_every_class(|class| class.core().close());
        lock(&self.core.status).draining = true;
    }

    #[cfg(feature = "metrics")]
    pub(crate) fn downgrade(&self) -> WeakEngine {
        WeakEngine(Arc::downgrade(&self.core))
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("signal", &self.signal()).finish_non_exhaustive()
    }
}

/// A handle that does not keep the engine running.
#[cfg(feature = "metrics")]
#[derive(Clone, Debug)]
pub(crate) struct WeakEngine(std::sync::Weak<Core>);

#[cfg(feature = "metrics")]
impl PartialEq for WeakEngine {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

#[cfg(feature = "metrics")]
impl WeakEngine {
    pub(crate) fn upgrade(&self) -> Option<Engine> {
        self.0.upgrade().map(|core| Engine { core })
    }
}
