//! A config in force, and its reloads.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use arc_swap::ArcSwap;

use super::file::class_error;
use super::{Config, ConfigError};
use crate::sync::{Mutex, lock};
use crate::{Class, Controller, Engine, ManualClock};

/// A running engine with the classes and rules of a [`Config`], which can be reloaded.
///
/// Clones share everything. With the feature `tower` it is a classifier for
/// `http::AdmissionLayer::with_classifier`, and the layer follows each reload.
#[derive(Clone)]
pub struct LiveConfig(Arc<Shared>);

struct Shared {
    engine: Engine,
    /// Requests read this without a lock.
    current: ArcSwap<Generation>,
    /// One reload at a time.
    reloading: Mutex<()>,
}

struct Generation {
    config: Config,
    classes: BTreeMap<String, Class>,
    /// The class of each of the config's rules, looked up once.
    rule_classes: Vec<Option<Class>>,
}

impl LiveConfig {
    /// Starts an engine, with its congestion thread, and creates the classes.
    ///
    /// # Errors
    /// The thread cannot be started.
    pub fn start(config: Config) -> Result<Self, ConfigError> {
        Self::on_engine(config.engine.builder().build()?, config)
    }

    /// As [`start`](Self::start), for tests: there is no thread, and you call [`Controller::tick`].
    ///
    /// # Errors
    /// As [`EngineBuilder::build_manual`](crate::EngineBuilder::build_manual).
    pub fn start_manual(config: Config, clock: ManualClock) -> Result<(Self, Controller), ConfigError> {
        let (engine, controller) = config.engine.builder().clock(clock).build_manual()?;
        Ok((Self::on_engine(engine, config)?, controller))
    }

    fn on_engine(engine: Engine, config: Config) -> Result<Self, ConfigError> {
        let current = ArcSwap::from_pointee(Generation::prepare(&engine, config)?);
        Ok(Self(Arc::new(Shared { engine, current, reloading: Mutex::new(()) })))
    }

    /// The engine, for snapshots, metrics and changes by hand.
    pub fn engine(&self) -> &Engine {
        &self.0.engine
    }

    /// The class of that name in the config in force. The handle follows later reloads.
    pub fn class(&self, name: &str) -> Option<Class> {
        self.0.current.load().classes.get(name).cloned()
    }

    /// The class that the rules give a request. `None` when it is exempt or no rule matches.
    ///
    /// `method` is as in the request line (`"GET"`), and `path` has no query. It takes no lock.
    pub fn class_for(&self, method: &str, path: &str) -> Option<Class> {
        let current = self.0.current.load();
        let index = current.config.rules.iter().position(|rule| rule.matches(method, path))?;
        current.rule_classes[index].clone()
    }

    /// Puts `config` in force: all of it, or on an error none of it.
    ///
    /// Learned rates, the baseline, tokens, permits, waiters and overrides are kept. Only what differs
    /// from the config in force is applied. A class that is no longer listed gets no more requests from
    /// the rules, and lives on while a handle or a permit of it does. A listed class that the engine
    /// already has, from an earlier config or from code, takes the listed settings.
    ///
    /// # Errors
    /// A key of `[engine]` other than `latency_target` and `shadow` differs, which needs a restart, or
    /// the engine has no room for the new classes.
    pub fn reload(&self, config: Config) -> Result<(), ConfigError> {
        self.reload_with(|| Ok(config))
    }

    /// [`Config::from_file`], then [`reload`](Self::reload). It blocks while the file is read.
    ///
    /// # Errors
    /// As those two. The config in force stays.
    pub fn reload_file(&self, path: impl AsRef<Path>) -> Result<(), ConfigError> {
        let path = path.as_ref();
        self.reload_with(|| Config::from_file(path)).map_err(|error| error.in_file(path))
    }

    /// Reads under the lock, so that of two racing reloads the later read is the one that stays.
    fn reload_with(&self, read: impl FnOnce() -> Result<Config, ConfigError>) -> Result<(), ConfigError> {
        let _one_at_a_time = lock(&self.0.reloading);
        let result = read().and_then(|config| self.replace(config));
        #[cfg(feature = "tracing")]
        if let Err(error) = &result {
            tracing::warn!(target: "tidegate", %error, "config refused; the previous one stays in force");
        }
        result
    }

    fn replace(&self, config: Config) -> Result<(), ConfigError> {
        let old = self.0.current.load_full();
        if config == old.config {
            return Ok(());
        }
        if let Some(key) = config.engine.key_needing_restart(&old.config.engine) {
            return Err(ConfigError::new(format!(
                "engine.{key}: changing it needs a restart; of [engine], a reload can change \
                 `latency_target` and `shadow`"
            )));
        }
        let new = Arc::new(Generation::prepare(self.engine(), config)?);
        new.commit(self.engine(), &old.config)?;
        #[cfg(feature = "tracing")]
        log_change(&old.config, &new.config);
        self.0.current.store(new);
        Ok(())
    }
}

impl Generation {
    /// Finds or creates every class. On an error those just created are dropped, which undoes it.
    fn prepare(engine: &Engine, config: Config) -> Result<Self, ConfigError> {
        let mut classes = BTreeMap::new();
        for (name, settings) in &config.classes {
            let class = engine.find_class(name).map_or_else(|| settings.build(engine, name), Ok);
            classes.insert(name.clone(), class.map_err(|error| ConfigError::new(class_error(name, &error)))?);
        }
        let rule_classes =
            config.rules.iter().map(|rule| classes.get(rule.class.as_ref()?).cloned()).collect();
        Ok(Self { config, classes, rule_classes })
    }

    /// Changes what is running. A `Config` exists only once a scratch engine has accepted each of these
    /// values, so the engine does not refuse one halfway.
    fn commit(&self, engine: &Engine, old: &Config) -> Result<(), ConfigError> {
        let (table, old_table) = (&self.config.engine.0, &old.engine.0);
        if table.latency_target != old_table.latency_target {
            engine.set_latency_target(table.latency_target.map(|target| target.get()))?;
        }
        // Into shadow first and out of it last, so that no limit is enforced that was not meant to be.
        if table.shadow && !old_table.shadow {
            engine.set_shadow(true);
        }
        for ((name, settings), class) in self.config.classes.iter().zip(self.classes.values()) {
            settings.apply(class, old.classes.get(name))?;
        }
        if !table.shadow && old_table.shadow {
            engine.set_shadow(false);
        }
        Ok(())
    }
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
        engine_changed = old.engine != new.engine,
        shadow = new.engine.0.shadow,
        "config reloaded"
    );
}

impl fmt::Debug for LiveConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LiveConfig").field(&self.0.current.load().config).finish()
    }
}

#[cfg(feature = "tower")]
impl crate::http::Classify for LiveConfig {
    fn classify(&self, request: &::http::request::Parts) -> Option<Class> {
        self.class_for(request.method.as_str(), request.uri.path())
    }
}
