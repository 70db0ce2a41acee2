//! The settings in effect, as TOML that reads back to the same config.

use std::fmt::{self, Display, Formatter};

use super::Config;
use super::class::ClassTable;
use super::engine::{Coefficients, EngineTable};
use super::file::{DEFAULT_ENGINE, VERSION, engine_path};
use super::rule::Rule;
use super::spelling::{Key, Quoted, in_quotes};
use crate::ClassSnapshot;

/// A key, and its line.
type Setting = (&'static str, String);

impl Display for Config {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "version = {VERSION}")?;
        let mut table = |header: String, settings: Vec<Setting>| {
            writeln!(f, "\n[{header}]")?;
            settings.iter().try_for_each(|(_, line)| writeln!(f, "{line}"))
        };
        let (default, named): (Vec<_>, _) =
            self.engines.iter().partition(|(name, _)| *name == DEFAULT_ENGINE);
        for (name, engine) in default.into_iter().chain(named) {
            table(engine_path(name), engine_settings(&engine.0))?;
        }
        // Defaults are read off real classes, so this cannot drift from the engine. A `Config` has
        // passed the same dry run, so it does not fail.
        for (class, built) in self.classes.values().zip(self.dry_run().map_err(|_| fmt::Error)?) {
            table(format!("classes.{}", Key(&built.name)), class_settings(class, &built))?;
        }
        self.rules.iter().try_for_each(|rule| table("[rules]".into(), rule_settings(rule)))
    }
}

pub(super) fn engine_settings(engine: &EngineTable) -> Vec<Setting> {
    let (law, tick) = if engine.is_classic { ("classic", "1s") } else { ("default", "follows the latency") };
    let clock = if engine.has_standard_clock == Some(true) { "standard" } else { "default" };
    let rows: Vec<_> =
        engine.coefficients.iter().map(|(priority, row)| format!("{priority} = {row}")).collect();
    let mut settings = vec![
        given("shadow", engine.in_shadow()),
        setting("max_in_flight", engine.max_in_flight, "none"),
        setting("max_rate", engine.max_rate.map(in_quotes), "none"),
        setting("latency_target", engine.latency_target.map(in_quotes), "learned"),
        given("law", Quoted(law)),
        setting("tick", engine.tick.map(in_quotes), tick),
        given("clock", Quoted(clock)),
        setting(
            "coefficients",
            (!rows.is_empty()).then(|| format!("{{ {} }}", rows.join(", "))),
            "by priority",
        ),
    ];
    if engine.is_classic {
        settings.push(setting("percentile", engine.percentile.map(float), "50"));
        settings.push(setting("smoothing", engine.smoothing.map(float), "off"));
        settings.push(setting("hysteresis", engine.hysteresis.map(float), "off"));
    }
    settings
}

fn class_settings(class: &ClassTable, built: &ClassSnapshot) -> Vec<Setting> {
    let first_rate = if built.rate.is_finite() { format!("{}/s", built.rate) } else { "unlimited".into() };
    vec![
        given("priority", in_quotes(class.priority)),
        setting("engine", class.engine.as_deref().map(Quoted), "[engine]"),
        setting("initial_rate", class.initial_rate.map(in_quotes), first_rate),
        setting("min_rate", class.min_rate.map(in_quotes), format_args!("{}/s", built.min_rate)),
        setting("max_rate", class.max_rate.map(in_quotes), "none"),
        setting("burst", class.burst, "follows the rate"),
        setting("max_in_flight", class.max_in_flight, "none"),
        setting("coefficients", class.coefficients, format_args!("those of {}", class.priority)),
        given("shadow", class.shadow),
    ]
}

fn rule_settings(rule: &Rule) -> Vec<Setting> {
    let settings = [
        setting("route", rule.route.as_ref(), "any"),
        setting("method", rule.method.as_ref(), "any"),
        rule.class.as_ref().map_or(given("exempt", true), |class| given("class", Quoted(class))),
    ];
    settings.into_iter().chain(rule.options().map(|(key, value)| given(key, value))).collect()
}

fn given(key: &'static str, value: impl Display) -> Setting {
    (key, format!("{key} = {value}"))
}

/// A default is a comment: writing it out as a value would pin what is meant to adapt.
fn setting(key: &'static str, value: Option<impl Display>, default: impl Display) -> Setting {
    value.map_or_else(|| (key, format!("# {key}: {default}")), |value| given(key, value))
}

/// With a point or an exponent, since TOML's integers stop at 64 bits.
fn float(value: f64) -> String {
    format!("{value:?}")
}

impl Display for Coefficients {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{{ increase = {}, decrease = {} }}", float(self.increase), float(self.decrease))
    }
}
