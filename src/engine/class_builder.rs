//! A new class's settings.

use std::sync::Arc;

use super::Engine;
use crate::admission::settings::{Coefficients, Settings, validate_rate};
use crate::admission::{ClassCore, ClassState};
use crate::sync::lock;
use crate::{Class, Error, Priority};

/// A new class's settings, from [`Engine::class_builder`]. They are checked when it is built.
///
/// A floor equal to the ceiling makes a plain rate limiter:
///
/// ```
/// # let engine = tidegate::Engine::builder().build()?;
/// let email = engine.class_builder("email", tidegate::Priority::Normal).min_rate(5.0).max_rate(5.0).build()?;
/// assert_eq!(email.rate(), 5.0);
/// # Ok::<(), tidegate::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ClassBuilder<'a> {
    engine: &'a Engine,
    name: Result<Arc<str>, Error>,
    settings: Settings,
    initial_rate: Option<f64>,
    shadow: bool,
}

impl<'a> ClassBuilder<'a> {
    pub(super) fn new(engine: &'a Engine, name: &str, priority: Priority) -> Self {
        let name = Error::unless_name(name).map(|()| name.into());
        Self { engine, name, settings: Settings::new(priority), initial_rate: None, shadow: false }
    }

    /// Sets the rate to start from, in tokens a second. It is held within the floor and the ceiling.
    ///
    /// Otherwise a class starts at its ceiling under the default law, and at 100 under the classic one.
    pub fn initial_rate(self, per_second: f64) -> Self {
        Self { initial_rate: Some(per_second), ..self }
    }

    /// Sets the floor, in tokens a second. The class gets this much however congested the resource is.
    ///
    /// Otherwise the rate stops falling at 0.1, and a concurrency limit may refuse even that.
    pub fn min_rate(mut self, per_second: f64) -> Self {
        self.settings.min_rate = Some(per_second);
        self
    }

    /// Sets the ceiling, in tokens a second. Otherwise there is none.
    pub fn max_rate(mut self, per_second: f64) -> Self {
        self.settings.max_rate = Some(per_second);
        self
    }

    /// Sets how many tokens the bucket holds, which is also the largest cost. The bucket starts full.
    ///
    /// Otherwise it holds a second's worth while the rate is at a ceiling that you set. A fixed rate and one that the
    /// law has cut hold two tokens plus 50 ms of the rate, a million at most. A larger cost adds to that
    /// until it is admitted, or for a minute unless its caller waits in the queue. No bucket holds more
    /// than nine years of its rate.
    pub fn burst(mut self, tokens: u32) -> Self {
        self.settings.burst = Some(tokens);
        self
    }

    /// Sets the most work that the class may have in flight, for a resource whose size you know. Zero is an
    /// error.
    ///
    /// It holds under both laws, and against a floor and an override. Reserved permits count toward it. A
    /// request that finds it reached is refused with [`Reason::InFlight`](crate::Reason::InFlight), or waits.
    ///
    /// ```
    /// # let engine = tidegate::Engine::builder().build()?;
    /// let export = engine.class_builder("export", tidegate::Priority::Bulk).max_in_flight(2).build()?;
    /// let running = [export.try_admit()?, export.try_admit()?];
    /// assert!(export.try_admit().is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn max_in_flight(mut self, requests: u32) -> Self {
        self.settings.max_in_flight = Some(requests);
        self
    }

    /// Gives the class its own increase and decrease. See [`Law::coefficients`](crate::Law::coefficients).
    pub fn coefficients(mut self, increase: f64, decrease: f64) -> Self {
        self.settings.coefficients = Some(Coefficients { increase, decrease });
        self
    }

    /// With `false`, the class times every request, and counts each against the engine's limit at once.
    ///
    /// Otherwise a thread that asks over 50,000 times a second, in all classes, times a sample of the requests of a
    /// class that no rate limits, and borrows their places in small batches. That is far cheaper.
    pub fn leases(mut self, leases: bool) -> Self {
        self.settings.leases = leases;
        self
    }

    /// Starts the class in shadow mode. See [`Class::set_shadow`].
    pub fn shadow(self, shadow: bool) -> Self {
        Self { shadow, ..self }
    }

    /// Adds the class to the engine.
    ///
    /// # Errors
    /// If a setting is out of range, the floor is above the ceiling, the name is empty, too long or in use,
    /// or the engine has [`Engine::MAX_CLASSES`].
    pub fn build(self) -> Result<Class, Error> {
        let name = self.name?;
        self.settings.validate()?;
        self.initial_rate.map_or(Ok(()), |rate| validate_rate("initial_rate", rate))?;
        let core = &self.engine.core;
        lock(&core.registry).add(&name, |identity| {
            let state = ClassState::new(
                identity,
                Arc::clone(&core.shared),
                self.settings,
                self.initial_rate,
                self.shadow,
            );
            ClassCore::new(state, Arc::clone(&core.gate))
        })
    }
}
