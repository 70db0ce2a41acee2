//! A `[classes.NAME]` table.

use serde::Deserialize;

use super::Rate;
use super::engine::Coefficients;
use crate::{Class, Engine, Error, Priority};

/// A `[classes.NAME]` table, for a config of your own that has no use for a whole [`Config`](super::Config).
///
/// It needs `priority`, and may have `initial_rate`, `min_rate`, `max_rate`, `burst`, `max_in_flight`,
/// `coefficients` and `shadow`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "ClassTable")]
pub struct ClassConfig(ClassTable);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with the class's `priority`")]
pub(super) struct ClassTable {
    pub priority: Priority,
    pub engine: Option<String>,
    pub initial_rate: Option<Rate>,
    pub min_rate: Option<Rate>,
    pub max_rate: Option<Rate>,
    pub burst: Option<u32>,
    pub max_in_flight: Option<u32>,
    pub coefficients: Option<Coefficients>,
    #[serde(default)]
    pub shadow: bool,
}

impl TryFrom<ClassTable> for ClassConfig {
    type Error = &'static str;

    fn try_from(table: ClassTable) -> Result<Self, Self::Error> {
        match table.engine {
            Some(_) => Err("engine: this file has one engine, so a class cannot name one"),
            None => Ok(Self(table)),
        }
    }
}

impl ClassConfig {
    /// The class's priority.
    pub fn priority(&self) -> Priority {
        self.0.priority
    }

    /// Creates a class with these settings.
    ///
    /// # Errors
    /// A setting is out of range or contradicts another, or the engine refuses the name.
    pub fn build(&self, engine: &Engine, name: &str) -> Result<Class, Error> {
        self.0.build(engine, name)
    }
}

impl ClassTable {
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
        if let Some(most) = self.max_in_flight {
            builder = builder.max_in_flight(most);
        }
        if let Some(row) = self.coefficients {
            builder = builder.coefficients(row.increase, row.decrease);
        }
        builder.build()
    }

    /// Moves a running class from the settings `old` (`None`: unknown) to these. What the two agree on
    /// is left alone, so a change made by hand outlives an unrelated reload.
    pub fn apply(&self, class: &Class, old: Option<&Self>) -> Result<(), Error> {
        let shadow_changes = old.is_none_or(|old| old.shadow != self.shadow);
        // Into shadow first and out of it last, so that no limit is enforced that was not meant to be.
        if shadow_changes && self.shadow {
            class.set_shadow(true);
        }
        // All limits at once: only this combination was tried out, not a mix with values set by hand.
        if old.is_none_or(|old| old.limits() != self.limits()) {
            class
                .change()
                .priority(self.priority)
                .min_rate(self.min_rate.map(|rate| rate.per_second()))
                .max_rate(self.max_rate.map(|rate| rate.per_second()))
                .burst(self.burst)
                .max_in_flight(self.max_in_flight)
                .coefficients(self.coefficients.map(|row| (row.increase, row.decrease)))
                .apply()?;
        }
        if shadow_changes && !self.shadow {
            class.set_shadow(false);
        }
        Ok(())
    }

    fn limits(&self) -> Self {
        Self { initial_rate: None, shadow: false, ..self.clone() }
    }
}
