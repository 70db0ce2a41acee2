//! What a forecast takes from a config: one engine and its classes, as if they were enforcing, and the rules.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde::Deserialize;
use tidegate::ManualClock;
use tidegate::config::{ClassConfig, Config, EngineConfig, Interval, LiveConfig, from_toml};
use toml::{Table, Value};

use crate::sim::names;
use crate::terminal::printable;

/// The name of `[engine]`.
const DEFAULT_ENGINE: &str = "default";

#[derive(Deserialize, Default)]
#[serde(default)]
struct File {
    engine: Table,
    engines: BTreeMap<String, Table>,
    classes: BTreeMap<String, Table>,
    rules: Vec<Rule>,
}

#[derive(Clone, Deserialize, Default)]
#[serde(default)]
pub struct Rule {
    /// `None` if it exempts.
    pub class: Option<String>,
    pub untimed: bool,
    pub wait: Option<Interval>,
    pub key_header: Option<String>,
    route: Option<Value>,
    method: Option<Value>,
}

pub struct Settings {
    pub engine: EngineConfig,
    pub classes: BTreeMap<String, ClassConfig>,
    pub rules: Vec<Rule>,
    pub had_shadow: bool,
    /// The same rules, each with its number for a class. So the library's own matching tells which one applies.
    numbered: LiveConfig,
}

impl Settings {
    /// The simulator has one backend, so of several engines one must be `wanted`.
    pub fn new(text: &str, wanted: Option<&str>) -> Result<Self> {
        // As printed, a config has its defaults, and ends with a rule for all requests.
        let File { engine, mut engines, mut classes, rules } =
            from_toml(&text.parse::<Config>()?.to_string())?;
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
        let chosen = &used[wanted.map_or(Ok(0), find)?];
        classes.retain(|_, class| engine_of(class) == *chosen);
        let mut engine = engines.remove(chosen).unwrap_or_default();

        let mut had_shadow = false;
        for table in classes.values_mut().chain([&mut engine]) {
            table.remove("engine");
            had_shadow |= table.remove("shadow") == Some(true.into());
        }
        let class = |(name, table): (String, Table)| Ok((name, from_toml(&table.to_string())?));
        let classes = classes.into_iter().map(class).collect::<Result<_>>()?;

        let mut numbered = String::new();
        for (number, rule) in rules.iter().enumerate() {
            numbered += &format!("[classes.{number}]\npriority = 'normal'\n[[rules]]\nclass = '{number}'\n");
            numbered.extend(rule.route.iter().map(|route| format!("route = {route}\n")));
            numbered.extend(rule.method.iter().map(|method| format!("method = {method}\n")));
        }
        let (numbered, _controllers) = LiveConfig::start_manual_all(numbered.parse()?, ManualClock::new())?;
        Ok(Self { engine: from_toml(&engine.to_string())?, classes, rules, had_shadow, numbered })
    }

    /// An index into `rules`.
    pub fn rule_for(&self, method: &str, path: &str) -> u32 {
        let class = self.numbered.class_for(if method.is_empty() { "GET" } else { method }, path);
        class.and_then(|class| class.name().parse().ok()).unwrap_or(self.rules.len() as u32 - 1)
    }
}
