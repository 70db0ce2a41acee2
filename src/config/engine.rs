//! The `[engine]` table.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

use super::spelling::one_of;
use super::{Interval, Rate};
use crate::{Clock, Controller, Engine, EngineBuilder, Error, Law, ManualClock, Priority};

/// The keys that [`EngineTable::apply_limits`] and shadow mode can change in a running engine.
pub(super) const LIVE_KEYS: [&str; 4] = ["shadow", "max_in_flight", "max_rate", "latency_target"];

/// The `[engine]` table, for a config of your own that has no use for a whole [`Config`](super::Config).
///
/// Its keys are `shadow`, `max_in_flight`, `max_rate`, `latency_target`, `law`, `tick`, `clock`, `coefficients`, and
/// for the classic law `percentile`, `smoothing` and `hysteresis`. Deserializing checks them against one another.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "EngineTable")]
pub struct EngineConfig(pub(super) EngineTable);

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an [engine] table")]
pub(super) struct EngineTable {
    pub shadow: Option<bool>,
    pub max_in_flight: Option<u32>,
    pub max_rate: Option<Rate>,
    pub latency_target: Option<Interval>,
    #[serde(rename = "law", deserialize_with = "is_classic")]
    pub is_classic: bool,
    pub tick: Option<Interval>,
    #[serde(rename = "clock", deserialize_with = "is_standard")]
    pub has_standard_clock: Option<bool>,
    pub percentile: Option<f64>,
    pub smoothing: Option<f64>,
    pub hysteresis: Option<f64>,
    pub coefficients: BTreeMap<Priority, Coefficients>,
}

/// One row of the AIMD table.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { increase = 10, decrease = 0.6 }")]
pub(super) struct Coefficients {
    pub increase: f64,
    pub decrease: f64,
}

fn is_classic<'de, D: Deserializer<'de>>(law: D) -> Result<bool, D::Error> {
    one_of(&String::deserialize(law)?, "default, classic").map(|law| law == "classic")
}

fn is_standard<'de, D: Deserializer<'de>>(clock: D) -> Result<Option<bool>, D::Error> {
    one_of(&String::deserialize(clock)?, "default, standard").map(|clock| Some(clock == "standard"))
}

impl EngineTable {
    pub fn in_shadow(&self) -> bool {
        self.shadow == Some(true)
    }

    /// Takes the keys that are about the process, unless it has them. The others describe one resource.
    pub fn inherit(&mut self, parent: &Self) {
        self.shadow.get_or_insert(parent.in_shadow());
        self.has_standard_clock.get_or_insert(parent.has_standard_clock == Some(true));
    }

    /// Changes those of a running engine's limits that differ from `old`, so the others keep what code has set.
    pub fn apply_limits(&self, engine: &Engine, old: &Self) -> Result<(), Error> {
        if self.max_in_flight != old.max_in_flight {
            engine.set_max_in_flight(self.max_in_flight)?;
        }
        if self.max_rate != old.max_rate {
            engine.set_max_rate(self.max_rate.map(|rate| rate.per_second()))?;
        }
        if self.latency_target != old.latency_target {
            engine.set_latency_target(self.latency_target.map(Into::into))?;
        }
        Ok(())
    }
}

impl EngineConfig {
    /// A builder with these settings. It can be changed further, and given another clock.
    pub fn builder(&self) -> EngineBuilder {
        let table = &self.0;
        let mut builder = Engine::builder().law(self.law()).shadow(table.in_shadow());
        if let Some(most) = table.max_in_flight {
            builder = builder.max_in_flight(most);
        }
        if let Some(rate) = table.max_rate {
            builder = builder.max_rate(rate.per_second());
        }
        if let Some(target) = table.latency_target {
            builder = builder.latency_target(target.get());
        }
        if let Some(tick) = table.tick {
            builder = builder.tick(tick.get());
        }
        if table.has_standard_clock == Some(true) { builder.clock(Clock::standard()) } else { builder }
    }

    /// An engine with no thread, on which settings are tried out: the engine alone knows what is valid.
    pub(super) fn scratch(&self) -> Result<(Engine, Controller), Error> {
        self.builder().clock(ManualClock::new()).build_manual()
    }

    fn law(&self) -> Law {
        let table = &self.0;
        let mut law = if table.is_classic { Law::classic() } else { Law::default() };
        if let Some(percentile) = table.percentile {
            law = law.percentile(percentile);
        }
        if let Some(smoothing) = table.smoothing {
            law = law.smoothing(smoothing);
        }
        if let Some(hysteresis) = table.hysteresis {
            law = law.hysteresis(hysteresis);
        }
        for (&priority, row) in &table.coefficients {
            law = law.coefficients(priority, row.increase, row.decrease);
        }
        law
    }
}

impl TryFrom<EngineTable> for EngineConfig {
    type Error = String;

    fn try_from(table: EngineTable) -> Result<Self, String> {
        // One row at a time, because the engine's error does not say which row is at fault.
        for (&priority, &row) in &table.coefficients {
            let only_this_row = EngineTable { coefficients: [(priority, row)].into(), ..Default::default() };
            Self(only_this_row).scratch().map_err(|error| format!("coefficients.{priority}: {error}"))?;
        }
        let config = Self(table);
        config.scratch().map_err(|error| match error.setting() {
            // A key that is missing has no line to point at.
            "latency_target" if config.0.latency_target.is_none() => error.to_string(),
            key => format!("{key}: {error}"),
        })?;
        Ok(config)
    }
}
