//! What a forecast takes from a config: one engine and its classes, as if they were enforcing.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow, ensure};
use serde::Deserialize;
use tidegate::config::{ClassConfig, EngineConfig, from_toml};
use toml::{Table, Value};

use crate::sim::names;
use crate::terminal::printable;

/// The name of `[engine]`.
const DEFAULT_ENGINE: &str = "default";
/// What a rule can ask of the middleware, and a forecast does not replay.
const RULE_OPTIONS: [&str; 4] = ["wait", "untimed", "time_body", "key_header"];

#[derive(Deserialize, Default)]
#[serde(default)]
struct File {
    engine: Table,
    engines: BTreeMap<String, Table>,
    classes: BTreeMap<String, Table>,
    rules: Vec<Table>,
}

pub struct Settings {
    pub engine: EngineConfig,
    pub classes: BTreeMap<String, ClassConfig>,
    /// What was left out.
    pub notes: Vec<String>,
}

impl Settings {
    /// `text` is a valid config. The simulator has one backend, so of several engines one must be `wanted`.
    pub fn new(text: &str, wanted: Option<&str>) -> Result<Self> {
        let File { engine, mut engines, mut classes, rules } = from_toml(text)?;
        engines.insert(DEFAULT_ENGINE.to_owned(), engine);
        let engine_of =
            |class: &Table| class.get("engine").and_then(Value::as_str).unwrap_or(DEFAULT_ENGINE).to_owned();
        let used = Vec::from_iter(classes.values().map(engine_of).collect::<BTreeSet<String>>());
        ensure!(
            wanted.is_some() || used.len() == 1,
            "each engine guards a resource of its own, and a forecast is for one: pass --engine with one of {}",
            printable(&used.join(", "))
        );
        let find = |name: &str| names::find(name, "engine with classes", used.iter().map(String::as_str));
        let chosen = &used[wanted.map_or(Ok(0), find).map_err(|message| anyhow!(message))?];
        classes.retain(|_, class| engine_of(class) == *chosen);
        let mut engine = engines.remove(chosen).unwrap_or_default();

        let mut had_shadow = false;
        for table in classes.values_mut().chain([&mut engine]) {
            table.remove("engine");
            had_shadow |= table.remove("shadow") == Some(true.into());
        }
        let mut notes = Vec::new();
        if had_shadow {
            notes.push("Shadow mode is left out, to show what enforcing would do.".to_owned());
        }
        let is_used = |option: &&str| rules.iter().any(|rule| rule.contains_key(*option));
        let options: Vec<&str> = RULE_OPTIONS.into_iter().filter(is_used).collect();
        if !options.is_empty() {
            notes.push(format!("Options of the rules that are not simulated: {}.", options.join(", ")));
        }
        let class = |(name, table): (String, Table)| Ok((name, from_toml(&table.to_string())?));
        let classes = classes.into_iter().map(class).collect::<Result<_>>()?;
        Ok(Self { engine: from_toml(&engine.to_string())?, classes, notes })
    }
}
