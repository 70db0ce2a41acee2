//! The settings in effect, as TOML that reads back to the same config.

use std::fmt::{self, Display, Formatter};

use super::Config;
use super::class::ClassTable;
use super::engine::{Coefficients, EngineTable, LawName};
use super::file::{DEFAULT_ENGINE, VERSION, engine_path};
use super::rule::{Rule, RuleOptions};
use super::spelling::{Key, Quoted};
use crate::ClassSnapshot;

impl Display for Config {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "version = {VERSION}")?;
        let (default, named) =
            self.engines.iter().partition::<Vec<_>, _>(|(name, _)| *name == DEFAULT_ENGINE);
        for (name, engine) in default.into_iter().chain(named) {
            write_engine(f, name, &engine.0)?;
        }
        // Defaults are read off real classes, so this cannot drift from the engine. A `Config` has
        // passed the same dry run, so it does not fail.
        for (class, built) in self.classes.values().zip(self.dry_run().map_err(|_| fmt::Error)?) {
            write_class(f, class, &built)?;
        }
        for rule in &self.rules {
            write_rule(f, rule)?;
        }
        match self.rules.last() {
            None => writeln!(f, "\n# No rules: the application picks each request's class."),
            Some(Rule { route: None, methods: None, .. }) => Ok(()),
            Some(_) => writeln!(f, "\n# A request that matches no rule passes unguarded."),
        }
    }
}

fn write_engine(f: &mut Formatter<'_>, name: &str, engine: &EngineTable) -> fmt::Result {
    let is_classic = engine.law == LawName::Classic;
    writeln!(f, "\n[{}]\nlaw = {}", engine_path(name), Quoted(engine.law.as_str()))?;
    setting(f, "latency_target", engine.latency_target.map(in_quotes), "learned")?;
    setting(f, "tick", engine.tick.map(in_quotes), if is_classic { "1s" } else { "follows the latency" })?;
    writeln!(f, "shadow = {}\nclock = {}", engine.shadow, Quoted(engine.clock.as_str()))?;
    if is_classic {
        setting(f, "percentile", engine.percentile.map(Float), "50")?;
        setting(f, "smoothing", engine.smoothing.map(Float), "off")?;
        setting(f, "hysteresis", engine.hysteresis.map(Float), "off")?;
    }
    engine.coefficients.iter().try_for_each(|(priority, row)| writeln!(f, "coefficients.{priority} = {row}"))
}

fn write_class(f: &mut Formatter<'_>, class: &ClassTable, built: &ClassSnapshot) -> fmt::Result {
    writeln!(f, "\n[classes.{}]\npriority = \"{}\"", Key(&built.name), class.priority)?;
    if let Some(engine) = &class.engine {
        writeln!(f, "engine = {}", Quoted(engine))?;
    }
    let is_open = built.rate.is_infinite();
    let first_rate = if is_open { "unlimited".to_owned() } else { format!("{}/s", built.rate) };
    setting(f, "initial_rate", class.initial_rate.map(in_quotes), first_rate)?;
    setting(f, "min_rate", class.min_rate.map(in_quotes), format_args!("{}/s", built.min_rate))?;
    setting(f, "max_rate", class.max_rate.map(in_quotes), "none")?;
    setting(f, "burst", class.burst, "follows the rate")?;
    setting(f, "max_in_flight", class.max_in_flight, "none")?;
    setting(f, "coefficients", class.coefficients, format_args!("those of {}", class.priority))?;
    writeln!(f, "shadow = {}", class.shadow)
}

fn write_rule(f: &mut Formatter<'_>, rule: &Rule) -> fmt::Result {
    writeln!(f, "\n[[rules]]")?;
    setting(f, "route", rule.route.as_ref(), "any")?;
    setting(f, "method", rule.methods.as_ref(), "any")?;
    let Some(class) = &rule.class else { return writeln!(f, "exempt = true") };
    writeln!(f, "class = {}", Quoted(class))?;
    let RuleOptions { untimed, time_body, explain, wait, key_header } = &rule.options;
    let options = [
        ("untimed", untimed.then(|| true.to_string())),
        ("time_body", time_body.then(|| true.to_string())),
        ("explain", explain.then(|| true.to_string())),
        ("wait", wait.map(in_quotes)),
        ("key_header", key_header.as_ref().map(in_quotes)),
    ];
    for (key, value) in options {
        if let Some(value) = value {
            writeln!(f, "{key} = {value}")?;
        }
    }
    Ok(())
}

/// A default is a comment: writing it out as a value would pin what is meant to adapt.
fn setting(
    f: &mut Formatter<'_>,
    key: &str,
    value: Option<impl Display>,
    default: impl Display,
) -> fmt::Result {
    match value {
        Some(value) => writeln!(f, "{key} = {value}"),
        None => writeln!(f, "# {key}: {default}"),
    }
}

fn in_quotes(value: impl Display) -> String {
    format!("\"{value}\"")
}

/// With a point or an exponent, since TOML's integers stop at 64 bits.
struct Float(f64);

impl Display for Float {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

impl Display for Coefficients {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{{ increase = {}, decrease = {} }}", Float(self.increase), Float(self.decrease))
    }
}
