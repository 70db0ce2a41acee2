//! New settings for a running class.

use super::class::Class;
use super::settings::{Coefficients, Settings};
use super::shard::Full;
use crate::{Error, Priority};

/// New settings for a running class, from [`Class::change`]. What is not named stays as it is, and `None`
/// goes back to the default. [`ClassBuilder`](crate::ClassBuilder) explains each setting.
///
/// ```
/// # let engine = tidegate::Engine::builder().build()?;
/// let export = engine.class("export", tidegate::Priority::Bulk)?;
/// export.change().min_rate(Some(5.0)).max_rate(Some(50.0)).apply()?;
/// assert_eq!(export.rate(), 50.0);
/// # Ok::<(), tidegate::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing changes until `apply` is called"]
pub struct ClassChange<'a> {
    class: &'a Class,
    priority: Option<Priority>,
    min_rate: Option<Option<f64>>,
    max_rate: Option<Option<f64>>,
    burst: Option<Option<u32>>,
    max_in_flight: Option<Option<u32>>,
    coefficients: Option<Option<Coefficients>>,
}

impl Class {
    /// Starts a change of the class's settings.
    pub fn change(&self) -> ClassChange<'_> {
        let (priority, min_rate, max_rate, burst, max_in_flight, coefficients) = Default::default();
        ClassChange { class: self, priority, min_rate, max_rate, burst, max_in_flight, coefficients }
    }
}

impl ClassChange<'_> {
    /// Sets the priority.
    pub fn priority(self, priority: Priority) -> Self {
        Self { priority: Some(priority), ..self }
    }

    /// Sets the floor, in tokens a second.
    pub fn min_rate(self, per_second: Option<f64>) -> Self {
        Self { min_rate: Some(per_second), ..self }
    }

    /// Sets the ceiling, in tokens a second.
    pub fn max_rate(self, per_second: Option<f64>) -> Self {
        Self { max_rate: Some(per_second), ..self }
    }

    /// Sets how many tokens the bucket holds.
    pub fn burst(self, tokens: Option<u32>) -> Self {
        Self { burst: Some(tokens), ..self }
    }

    /// Sets the most work that the class may have in flight. Work that is already out counts toward it.
    pub fn max_in_flight(self, requests: Option<u32>) -> Self {
        Self { max_in_flight: Some(requests), ..self }
    }

    /// Sets the class's own increase and decrease.
    pub fn coefficients(self, coefficients: Option<(f64, f64)>) -> Self {
        let coefficients = coefficients.map(|(increase, decrease)| Coefficients { increase, decrease });
        Self { coefficients: Some(coefficients), ..self }
    }

    /// Makes the change at once. The class keeps its rate, within the new bounds, and gains no token.
    ///
    /// # Errors
    /// If the settings that would result are not valid. Then nothing changes.
    pub fn apply(self) -> Result<(), Error> {
        let core = self.class.core();
        core.controls.change(|settings| {
            let changed = self.changed(*settings);
            changed.validate()?;
            *settings = changed;
            core.rate.configure(settings, &core.shared.defaults, core.shared.time.now());
            core.set_own_limit(Full::MaxInFlight, settings.max_in_flight);
            Ok(())
        })?;
        core.announce_change();
        Ok(())
    }

    fn changed(&self, old: Settings) -> Settings {
        Settings {
            priority: self.priority.unwrap_or(old.priority),
            min_rate: self.min_rate.unwrap_or(old.min_rate),
            max_rate: self.max_rate.unwrap_or(old.max_rate),
            burst: self.burst.unwrap_or(old.burst),
            max_in_flight: self.max_in_flight.unwrap_or(old.max_in_flight),
            coefficients: self.coefficients.unwrap_or(old.coefficients),
            leases: old.leases,
        }
    }
}
