//! A `[classes.NAME]` table.

use serde::Deserialize;

use super::Rate;
use super::engine::Coefficients;
use crate::{Class, Engine, Error, Priority};

/// A `[classes.NAME]` table, for a config of your own that has no use for a whole [`Config`](super::Config).
///
/// It needs `priority`, and may have `initial_rate`, `min_rate`, `max_rate`, `burst`, `coefficients` and
/// `shadow`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with the class's `priority`")]
pub struct ClassConfig {
    pub(super) priority: Priority,
    pub(super) initial_rate: Option<Rate>,
    pub(super) min_rate: Option<Rate>,
    pub(super) max_rate: Option<Rate>,
    pub(super) burst: Option<u32>,
    pub(super) coefficients: Option<Coefficients>,
    #[serde(default)]
    pub(super) shadow: bool,
}

impl ClassConfig {
    /// The class's priority.
    pub fn priority(&self) -> Priority {
        self.priority
    }

    /// Creates a class with these settings.
    ///
    /// # Errors
    /// A setting is out of range or contradicts another, or the engine refuses the name.
    pub fn build(&self, engine: &Engine, name: &str) -> Result<Class, Error> {
        let mut builder = engine.class_builder(name, self.priority).shadow(self.shadow);
        if let Some(rate) = self.initial_rate {
            builder = builder.initial_rate(rate.per_second());
        }
        if let Some(rate) = self.min_rate {
            builder = builder.min_rate(rate.per_second());
        }
        if let Some(rate) = self.max_rate {
            builder = builder.max_rate(rate.per_second());
        }
        if let Some(burst) = self.burst {
            builder = builder.burst(burst);
        }
        if let Some(row) = self.coefficients {
            builder = builder.coefficients(row.increase, row.decrease);
        }
        builder.build()
    }

    /// Moves a running class from the settings `old` (`None`: unknown) to these. What the two agree on
    /// is left alone, so a change made by hand outlives an unrelated reload.
    pub(super) fn apply(&self, class: &Class, old: Option<&Self>) -> Result<(), Error> {
        // All limits at once: only this combination was tried out, not a mix with values set by hand.
        if old.is_none_or(|old| old.limits() != self.limits()) {
            class
                .change()
                .priority(self.priority)
                .min_rate(self.min_rate.map(|rate| rate.per_second()))
                .max_rate(self.max_rate.map(|rate| rate.per_second()))
                .burst(self.burst)
                .coefficients(self.coefficients.map(|row| (row.increase, row.decrease)))
                .apply()?;
        }
        if old.is_none_or(|old| old.shadow != self.shadow) {
            class.set_shadow(self.shadow);
        }
        Ok(())
    }

    fn limits(&self) -> Self {
        Self { initial_rate: None, shadow: false, ..self.clone() }
    }
}
