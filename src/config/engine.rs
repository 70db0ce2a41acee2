//! The `[engine]` table.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Deserializer};

use super::Interval;
use super::spelling::{Quoted, suggestion};
use super::units::from_text;
use crate::{Clock, Controller, Engine, EngineBuilder, Error, Law, ManualClock, Priority};

/// The `[engine]` table, for a config of your own that has no use for a whole [`Config`](super::Config).
///
/// Its keys are `law`, `latency_target`, `tick`, `shadow`, `clock`, `coefficients`, and for the classic
/// law `percentile`, `smoothing` and `hysteresis`. Deserializing checks them against one another.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "EngineTable")]
pub struct EngineConfig(pub(super) EngineTable);

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an [engine] table")]
pub(super) struct EngineTable {
    pub law: LawName,
    pub latency_target: Option<Interval>,
    pub tick: Option<Interval>,
    pub shadow: bool,
    pub clock: ClockName,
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

/// An enum that is written as one of a few words, in any case. The first is the default.
macro_rules! keyword {
    ($name:ident { $default:ident = $default_word:literal, $other:ident = $other_word:literal }) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub(super) enum $name {
            #[default]
            $default,
            $other,
        }

        impl $name {
            const EXPECTED: &str = concat!("\"", $default_word, "\" or \"", $other_word, "\"");

            pub fn as_str(self) -> &'static str {
                match self {
                    Self::$default => $default_word,
                    Self::$other => $other_word,
                }
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let all = [Self::$default, Self::$other];
                all.into_iter().find(|one| one.as_str().eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
                    let nearest = suggestion(text, all.map(Self::as_str));
                    format!("unknown value {}{nearest}; expected {}", Quoted(text), Self::EXPECTED)
                })
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                from_text(deserializer, Self::EXPECTED)
            }
        }
    };
}

keyword!(LawName { SelfTuning = "default", Classic = "classic" });
keyword!(ClockName { Fast = "default", Standard = "standard" });

impl EngineConfig {
    /// A builder with these settings. It can be changed further, and given another clock.
    pub fn builder(&self) -> EngineBuilder {
        let table = &self.0;
        let mut builder = Engine::builder().law(self.law()).shadow(table.shadow);
        if let Some(target) = table.latency_target {
            builder = builder.latency_target(target.get());
        }
        if let Some(tick) = table.tick {
            builder = builder.tick(tick.get());
        }
        match table.clock {
            ClockName::Fast => builder,
            ClockName::Standard => builder.clock(Clock::standard()),
        }
    }

    /// An engine with no thread, on which settings are tried out: the engine alone knows what is valid.
    pub(super) fn scratch(&self) -> Result<(Engine, Controller), Error> {
        self.builder().clock(ManualClock::new()).build_manual()
    }

    /// The first key that differs from `other` and that a running engine cannot change.
    pub(super) fn key_needing_restart(&self, other: &Self) -> Option<&'static str> {
        // No `..`: a new key must be sorted into one kind or the other.
        let EngineTable {
            latency_target: _,
            shadow: _,
            law,
            tick,
            clock,
            percentile,
            smoothing,
            hysteresis,
            coefficients,
        } = &self.0;
        let other = &other.0;
        let differences = [
            ("law", *law != other.law),
            ("tick", *tick != other.tick),
            ("clock", *clock != other.clock),
            ("percentile", *percentile != other.percentile),
            ("smoothing", *smoothing != other.smoothing),
            ("hysteresis", *hysteresis != other.hysteresis),
            ("coefficients", *coefficients != other.coefficients),
        ];
        differences.into_iter().find_map(|(key, differs)| differs.then_some(key))
    }

    fn law(&self) -> Law {
        let table = &self.0;
        let mut law = match table.law {
            LawName::SelfTuning => Law::default(),
            LawName::Classic => Law::classic(),
        };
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
