//! The whole file, checked across its tables.

use std::collections::BTreeMap;
use std::path::Path;
use std::str::FromStr;

use serde::Deserialize;

use super::class::ClassTable;
use super::hidden::first_hidden;
use super::rule::{MAX_RULES, Rule};
use super::spelling::{Key, Quoted, suggestion};
use super::{ConfigError, EngineConfig, from_toml, read_text};
use crate::{ClassSnapshot, Engine, Error, Priority};

/// The only format so far, and what a file without `version` is read as, in every release.
pub(super) const VERSION: i64 = 1;

/// The class of the requests that match no rule. It has normal priority, unless the file defines it.
const UNMATCHED: &str = "unmatched";

/// Each has a thread.
const MAX_ENGINES: usize = 64;

/// The name of `[engine]`, which has the classes that name no other.
pub(super) const DEFAULT_ENGINE: &str = "default";

/// A valid config: its engines, their classes, and the rules that map requests to them.
///
/// It implements `Deserialize`, so it nests in an application's own config, in any self-describing
/// format. `Display` prints the settings in effect, as TOML. [`LiveConfig`](super::LiveConfig) runs it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "FileTable")]
pub struct Config {
    /// `[engine]` is among them, as [`DEFAULT_ENGINE`].
    pub(super) engines: BTreeMap<String, EngineConfig>,
    pub(super) classes: BTreeMap<String, ClassTable>,
    /// The last one takes every request, unless there is no room for its class.
    pub(super) rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table with `classes`")]
struct FileTable {
    #[serde(rename = "version")]
    _version: Version,
    engine: EngineConfig,
    engines: BTreeMap<String, EngineConfig>,
    classes: BTreeMap<String, ClassTable>,
    rules: Vec<Rule>,
}

#[derive(Default)]
struct Version;

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match i64::deserialize(deserializer)? {
            VERSION => Ok(Self),
            other => Err(serde::de::Error::custom(format!(
                "format version {other} is unknown to this release of tidegate, which reads version {VERSION}"
            ))),
        }
    }
}

impl Config {
    /// Reads and checks a TOML file.
    ///
    /// # Errors
    /// As [`read_text`] and [`from_toml`]. The error names the file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        read_text(path)?.parse().map_err(|error: ConfigError| error.in_file(path))
    }
}

impl FromStr for Config {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        #[derive(Deserialize)]
        struct VersionOnly {
            #[serde(default, rename = "version")]
            _version: Version,
        }
        // A later format has keys that this one lacks: its version is the cause, not the first such key.
        from_toml(text).map_err(|error| from_toml::<VersionOnly>(text).err().unwrap_or(error))
    }
}

impl TryFrom<FileTable> for Config {
    type Error = String;

    fn try_from(
        FileTable { engine, mut engines, classes, mut rules, .. }: FileTable,
    ) -> Result<Self, String> {
        // Checked here, where the index is known: `toml` puts an item's own error on the whole array.
        for (index, rule) in rules.iter_mut().enumerate() {
            rule.settle().map_err(|cause| format!("rules[{index}]{cause}"))?;
        }
        // An editor empties a file before it writes it. Reloading that must not switch protection off.
        if classes.is_empty() {
            return Err(
                "no class is defined; add a table such as [classes.checkout] with a `priority`".into()
            );
        }
        let parent = engine.0.clone();
        if engines.insert(DEFAULT_ENGINE.into(), engine).is_some() {
            return Err(format!("engines.{DEFAULT_ENGINE}: that is the name of [engine]; use that table"));
        }
        engines.values_mut().for_each(|engine| engine.0.inherit(&parent));
        let mut config = Self { engines, classes, rules };
        config.check_sizes()?;
        config.catch_unmatched();
        config.check_engines()?;
        config.dry_run()?;
        config.check_rules()?;
        Ok(config)
    }
}

impl Config {
    fn has_catch_all(&self) -> bool {
        self.rules.last().is_some_and(|last| last.route.is_none() && last.method.is_none())
    }

    /// A last rule for every request does not count, so a printed config is within the limits too.
    fn check_sizes(&self) -> Result<(), String> {
        let sizes = [
            ("engines", self.engines.len(), MAX_ENGINES),
            ("classes", self.classes.len(), Engine::MAX_CLASSES),
            ("rules", self.rules.len() - usize::from(self.has_catch_all()), MAX_RULES),
        ];
        let too_many = sizes.into_iter().find(|(_, given, most)| given > most);
        too_many
            .map_or(Ok(()), |(key, given, most)| Err(format!("{key}: {given} given; the limit is {most}")))
    }

    /// Work that nobody thought of loads the resource too, and unguarded it would crowd out all the rest.
    fn catch_unmatched(&mut self) {
        if !self.has_catch_all() && self.classes.len() < Engine::MAX_CLASSES {
            self.classes.entry(UNMATCHED.into()).or_insert(ClassTable::of(Priority::Normal));
            self.rules.push(Rule::for_all(UNMATCHED));
        }
    }

    fn check_engines(&self) -> Result<(), String> {
        for name in self.engines.keys() {
            Error::unless_name(name).map_err(|error| format!("{}: {error}", engine_path(name)))?;
        }
        for (name, class) in &self.classes {
            let engine = class.engine_name();
            if !self.engines.contains_key(engine) {
                let nearest = suggestion(engine, self.engines.keys().map(String::as_str));
                let (name, quoted, key) = (Key(name), Quoted(engine), Key(engine));
                return Err(format!(
                    "classes.{name}.engine: no engine {quoted} is defined{nearest}; it needs a table [engines.{key}]"
                ));
            }
        }
        Ok(())
    }

    /// Tries every class out on an engine with no thread, and gives what each would be, in order.
    pub(super) fn dry_run(&self) -> Result<Vec<ClassSnapshot>, String> {
        let mut scratch = BTreeMap::new();
        for (name, engine) in &self.engines {
            let built = engine.scratch().map_err(|error| format!("{}: {error}", engine_path(name)))?;
            scratch.insert(name.as_str(), built);
        }
        let build = |(name, class): (&String, &ClassTable)| {
            let built = class.build(&scratch[class.engine_name()].0, name);
            built.map(|class| class.snapshot()).map_err(|error| class_error(name, &error))
        };
        self.classes.iter().map(build).collect()
    }

    fn check_rules(&self) -> Result<(), String> {
        for (index, rule) in self.rules.iter().enumerate() {
            if let Some(class) = rule.class.as_deref().filter(|class| !self.classes.contains_key(*class)) {
                let nearest = suggestion(class, self.classes.keys().map(String::as_str));
                return Err(format!("rules[{index}].class: no class {} is defined{nearest}", Quoted(class)));
            }
        }
        first_hidden(&self.rules).map_or(Ok(()), |(index, earlier)| {
            Err(format!(
                "rules[{index}]: this rule is never reached, because the first match wins and \
                 rules[{earlier}] matches all of its requests; put the narrower rule first"
            ))
        })
    }
}

impl ClassTable {
    pub(super) fn engine_name(&self) -> &str {
        self.engine.as_deref().unwrap_or(DEFAULT_ENGINE)
    }
}

/// The path of an engine's table.
pub(super) fn engine_path(name: &str) -> String {
    if name == DEFAULT_ENGINE { "engine".to_owned() } else { format!("engines.{}", Key(name)) }
}

/// The engine's refusal of a class, behind the path of the key at fault.
pub(super) fn class_error(name: &str, error: &Error) -> String {
    let key = match error.setting() {
        "name" | "classes" => String::new(),
        "increase" | "decrease" => format!(".coefficients.{}", error.setting()),
        setting => format!(".{setting}"),
    };
    format!("classes.{}{key}: {error}", Key(name))
}
