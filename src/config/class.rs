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
    /// A table with no other key.
    pub fn of(priority: Priority) -> Self {
        Self {
            priority,
            engine: None,
            initial_rate: None,
            min_rate: None,
            max_rate: None,
            burst: None,
            max_in_flight: None,
            coefficients: None,
            shadow: false,
        }
    }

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

    /// Changes those of a running class's settings that differ from `old`, so the others keep what code has set.
    pub fn apply(&self, class: &Class, old: &Self) -> Result<(), Error> {
        // Into shadow first and out of it last, so that no limit is enforced that was not meant to be.
        if self.shadow && !old.shadow {
            class.set_shadow(true);
        }
        let (now, mut change) = (class.snapshot(), class.change());
        let mut ceiling = now.max_rate;
        if self.max_rate != old.max_rate {
            ceiling = self.max_rate.map(|rate| rate.per_second());
            change = change.max_rate(ceiling);
        }
        // When code has set one of the two and they cross, the ceiling wins: it protects something.
        let ceiling = ceiling.unwrap_or(f64::INFINITY);
        if self.min_rate != old.min_rate || now.min_rate > ceiling {
            change = change.min_rate(self.min_rate.map(|rate| rate.per_second().min(ceiling)));
        }
        if self.priority != old.priority {
            change = change.priority(self.priority);
        }
        if self.burst != old.burst {
            change = change.burst(self.burst);
        }
        if self.max_in_flight != old.max_in_flight {
            change = change.max_in_flight(self.max_in_flight);
        }
        if self.coefficients != old.coefficients {
            change = change.coefficients(self.coefficients.map(|row| (row.increase, row.decrease)));
        }
        change.apply()?;
        if !self.shadow && old.shadow {
            class.set_shadow(false);
        }
        Ok(())
    }
}
