//! A config in force, and its reloads.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use arc_swap::ArcSwap;

use super::class::ClassTable;
use super::effective::engine_settings;
use super::engine::LIVE_KEYS;
use super::file::{DEFAULT_ENGINE, class_error, engine_path};
use super::read::read_settled;
use super::rule::Rule;
use super::{Config, ConfigError};
use crate::sync::{Mutex, lock};
use crate::{Class, Controller, Engine, EngineBuilder, Error, ManualClock};

/// The running engines, classes and rules of a [`Config`], which can be reloaded.
///
/// Clones share everything. With the feature `tower` it is a classifier for
/// `http::AdmissionLayer::with_classifier`, and the layer follows each reload.
#[derive(Clone)]
pub struct LiveConfig(Arc<Shared>);

type Engines = BTreeMap<String, Engine>;

/// The table that each living class was last given, by the names of its engine and of itself.
type Applied = BTreeMap<(String, String), ClassTable>;

struct Shared {
    engines: Engines,
    /// Requests read this without a lock.
    current: ArcSwap<Generation>,
    /// Its lock also lets one reload run at a time.
    applied: Mutex<Applied>,
}

struct Generation {
    config: Config,
    classes: BTreeMap<String, Class>,
    /// The class of each of the config's rules, looked up once.
    rule_classes: Vec<Option<Class>>,
}

impl LiveConfig {
    /// Starts the engines, each with its congestion thread, and creates the classes.
    ///
    /// # Errors
    /// A thread cannot be started.
    pub fn start(config: Config) -> Result<Self, ConfigError> {
        Self::with_engines(config, EngineBuilder::build)
    }

    /// As [`start`](Self::start), for tests: there is no thread, and you call [`Controller::tick`]. There is a
    /// controller for each of [`engines`](Self::engines), in order.
    ///
    /// # Errors
    /// As [`EngineBuilder::build_manual`].
    pub fn start_manual_all(
        config: Config,
        clock: ManualClock,
    ) -> Result<(Self, Vec<Controller>), ConfigError> {
        let mut controllers = Vec::new();
        let live = Self::with_engines(config, |builder| {
            let (engine, controller) = builder.clock(clock.clone()).build_manual()?;
            controllers.push(controller);
            Ok(engine)
        })?;
        Ok((live, controllers))
    }

    fn with_engines(
        config: Config,
        mut build: impl FnMut(EngineBuilder) -> Result<Engine, Error>,
    ) -> Result<Self, ConfigError> {
        let mut engines = Engines::new();
        for (name, settings) in &config.engines {
            engines.insert(name.clone(), build(settings.builder())?);
        }
        let current = ArcSwap::from_pointee(Generation::prepare(&engines, config)?);
        Ok(Self(Arc::new(Shared { engines, current, applied: Mutex::default() })))
    }

    /// The engine of `[engine]`, for snapshots, metrics and changes by hand.
    pub fn engine(&self) -> &Engine {
        &self.0.engines[DEFAULT_ENGINE]
    }

    /// Every engine, in the order of their names. That of `[engine]` is called `default`.
    pub fn engines(&self) -> impl Iterator<Item = (&str, &Engine)> {
        self.0.engines.iter().map(|(name, engine)| (name.as_str(), engine))
    }

    /// The class of that name in the config in force. The handle follows later reloads.
    pub fn class(&self, name: &str) -> Option<Class> {
        self.0.current.load().classes.get(name).cloned()
    }

    /// The class that the rules give a request, which is `unmatched` if none matches. `None` when it is exempt.
    ///
    /// `method` is as in the request line (`"GET"`), and `path` has no query. It takes no lock.
    pub fn class_for(&self, method: &str, path: &str) -> Option<Class> {
        self.with_rule(method, path, |class, _| class.clone())
    }

    /// Lends a request's class and rule to `then`, with no lock, no allocation and no write to a shared count.
    #[inline]
    pub(crate) fn with_rule<T>(
        &self,
        method: &str,
        path: &str,
        then: impl FnOnce(&Class, &Rule) -> T,
    ) -> Option<T> {
        let current = self.0.current.load();
        let index = current.config.rules.iter().position(|rule| rule.matches(method, path))?;
        Some(then(current.rule_classes[index].as_ref()?, &current.config.rules[index]))
    }

    /// Puts `config` in force: all of it, or on an error none of it.
    ///
    /// Learned rates, the baseline, tokens, permits, waiters and overrides are kept. Only the keys that differ
    /// from the config in force are applied, so the others keep what code has set. A class that is no longer
    /// listed gets no more requests from the rules, and lives on while a handle or a permit of it does.
    ///
    /// # Errors
    /// An engine is added or removed, or has a change other than to `shadow`, `max_in_flight`, `max_rate` and
    /// `latency_target`, which needs a restart. Or an engine has no room for the new classes.
    pub fn reload(&self, config: Config) -> Result<(), ConfigError> {
        self.reload_with(|| Ok(config))
    }

    /// [`Config::from_file`], then [`reload`](Self::reload).
    ///
    /// Half a file can be valid, so this blocks until the file has not changed for a second.
    ///
    /// # Errors
    /// As those two, or the file is still changing after about five seconds. The config in force stays.
    pub fn reload_file(&self, path: impl AsRef<Path>) -> Result<(), ConfigError> {
        let path = path.as_ref();
        self.reload_with(|| read_settled(path)?.parse()).map_err(|error| error.in_file(path))
    }

    /// Reads under the lock, so that of two racing reloads the later read is the one that stays.
    fn reload_with(&self, read: impl FnOnce() -> Result<Config, ConfigError>) -> Result<(), ConfigError> {
        let mut applied = lock(&self.0.applied);
        let result = read().and_then(|config| self.replace(config, &mut applied));
        #[cfg(feature = "tracing")]
        if let Err(error) = &result {
            tracing::warn!(target: "tidegate", %error, "config refused; the previous one stays in force");
        }
        result
    }

    fn replace(&self, config: Config, applied: &mut Applied) -> Result<(), ConfigError> {
        let old = self.0.current.load_full();
        if config == old.config {
            return Ok(());
        }
        check_no_restart(&old.config, &config)?;
        for (name, table) in &old.config.classes {
            applied.insert((table.engine_name().to_owned(), name.clone()), table.clone());
        }
        applied.retain(|(engine, name), _| self.0.engines[engine].find_class(name).is_some());
        let new = Arc::new(Generation::prepare(&self.0.engines, config)?);
        new.commit(&self.0.engines, &old.config, applied)?;
        #[cfg(feature = "tracing")]
        log_change(&old.config, &new.config);
        self.0.current.store(new);
        Ok(())
    }
}

impl Generation {
    /// Finds or creates every class. On an error those just created are dropped, which undoes it.
    fn prepare(engines: &Engines, config: Config) -> Result<Self, ConfigError> {
        let mut classes = BTreeMap::new();
        for (name, settings) in &config.classes {
            let engine = &engines[settings.engine_name()];
            let class = engine.find_class(name).map_or_else(|| settings.build(engine, name), Ok);
            classes.insert(name.clone(), class.map_err(|error| ConfigError::new(class_error(name, &error)))?);
        }
        let rule_classes =
            config.rules.iter().map(|rule| classes.get(rule.class.as_ref()?).cloned()).collect();
        Ok(Self { config, classes, rule_classes })
    }

    /// Changes what is running. A `Config` exists only once a scratch engine has accepted each of these
    /// values, so the engine does not refuse one halfway.
    fn commit(&self, engines: &Engines, old: &Config, applied: &Applied) -> Result<(), Error> {
        let changes = || {
            engines.iter().map(|(name, engine)| (engine, &self.config.engines[name].0, &old.engines[name].0))
        };
        // Into shadow first and out of it last, so that no limit is enforced that was not meant to be.
        for (engine, ..) in changes().filter(|(_, table, old)| table.in_shadow() && !old.in_shadow()) {
            engine.set_shadow(true);
        }
        for ((name, table), class) in self.config.classes.iter().zip(self.classes.values()) {
            let key = (table.engine_name().to_owned(), name.clone());
            let blank = ClassTable::of(class.priority());
            if applied.get(&key) != Some(table) {
                table.apply(class, applied.get(&key).unwrap_or(&blank))?;
            }
        }
        for (engine, table, old) in changes() {
            table.apply_limits(engine, old)?;
            if !table.in_shadow() && old.in_shadow() {
                engine.set_shadow(false);
            }
        }
        Ok(())
    }
}

fn check_no_restart(old: &Config, new: &Config) -> Result<(), ConfigError> {
    for name in old.engines.keys().chain(new.engines.keys()) {
        let path = engine_path(name);
        let (Some(old), Some(new)) = (old.engines.get(name), new.engines.get(name)) else {
            return Err(ConfigError::new(format!("{path}: adding or removing an engine needs a restart")));
        };
        let mut pairs = engine_settings(&old.0).into_iter().zip(engine_settings(&new.0));
        if let Some(((key, _), _)) = pairs.find(|(old, new)| old != new && !LIVE_KEYS.contains(&old.0)) {
            let live = LIVE_KEYS.join("`, `");
            let cause = format!("changing it needs a restart; of [{path}], a reload can change `{live}`");
            return Err(ConfigError::new(format!("{path}.{key}: {cause}")));
        }
    }
    Ok(())
}

#[cfg(feature = "tracing")]
fn log_change(old: &Config, new: &Config) {
    let only_in =
        |a: &Config, b: &Config| a.classes.keys().filter(|name| !b.classes.contains_key(*name)).count();
    let changed =
        new.classes.iter().filter(|(name, new)| old.classes.get(*name).is_some_and(|old| old != *new));
    tracing::info!(
        target: "tidegate",
        classes_added = only_in(new, old),
        classes_removed = only_in(old, new),
        classes_changed = changed.count(),
        rules_changed = old.rules != new.rules,
        engine_changed = old.engines != new.engines,
        shadow = new.engines[DEFAULT_ENGINE].0.in_shadow(),
        "config reloaded"
    );
}

impl fmt::Debug for LiveConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LiveConfig").field(&self.0.current.load().config).finish()
    }
}
