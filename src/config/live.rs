//! A config in force, and its reloads.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use arc_swap::ArcSwap;

use super::file::{DEFAULT_ENGINE, class_error, engine_path};
use super::rule::Rule;
use super::{Config, ConfigError};
#[cfg(feature = "adapter")]
use crate::adapter::{Head, Key, Selection, Treatment};
use crate::sync::{Mutex, lock};
use crate::{Class, Controller, Engine, EngineBuilder, Error, ManualClock};

/// The running engines, classes and rules of a [`Config`], which can be reloaded.
///
/// Clones share everything. With the feature `tower` it is a classifier for
/// `http::AdmissionLayer::with_classifier`, and the layer follows each reload.
#[derive(Clone)]
pub struct LiveConfig(Arc<Shared>);

type Engines = BTreeMap<String, Engine>;

struct Shared {
    engines: Engines,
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
    /// Starts the engines, each with its congestion thread, and creates the classes.
    ///
    /// # Errors
    /// A thread cannot be started.
    pub fn start(config: Config) -> Result<Self, ConfigError> {
        Self::with_engines(config, EngineBuilder::build)
    }

    /// As [`start`](Self::start), for tests: there is no thread, and you call [`Controller::tick`].
    ///
    /// # Errors
    /// As [`EngineBuilder::build_manual`], or the config has several engines.
    pub fn start_manual(config: Config, clock: ManualClock) -> Result<(Self, Controller), ConfigError> {
        let (live, controllers) = Self::start_manual_all(config, clock)?;
        let [controller] = <[Controller; 1]>::try_from(controllers).map_err(|_| {
            ConfigError::new("engines: each needs its own controller; call `start_manual_all`")
        })?;
        Ok((live, controller))
    }

    /// As [`start_manual`](Self::start_manual), with a controller for each of [`engines`](Self::engines), in order.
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
        Ok(Self(Arc::new(Shared { engines, current, reloading: Mutex::new(()) })))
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

    /// The class that the rules give a request. `None` when it is exempt or no rule matches.
    ///
    /// `method` is as in the request line (`"GET"`), and `path` has no query. It takes no lock.
    pub fn class_for(&self, method: &str, path: &str) -> Option<Class> {
        self.0.current.load().rule_for(method, path).map(|(_, class)| class.clone())
    }

    /// As [`class_for`](Self::class_for), with the rule's options, for an [`adapter::Policy`](crate::adapter::Policy).
    #[cfg(feature = "adapter")]
    pub fn selection_for(&self, head: &impl Head) -> Option<Selection> {
        let current = self.0.current.load();
        let (Rule { options, .. }, class) = current.rule_for(head.method(), &head.path())?;
        let treatment = Treatment {
            untimed: options.untimed,
            time_body: options.time_body,
            explain: options.explain,
            wait: options.wait.map(Into::into),
            key: options.key_header.as_ref().map(|name| Key::in_header(head, name)),
        };
        Some(Selection { class: class.clone(), treatment })
    }

    /// Puts `config` in force: all of it, or on an error none of it.
    ///
    /// Learned rates, the baseline, tokens, permits, waiters and overrides are kept. Only what differs
    /// from the config in force is applied. A class that is no longer listed gets no more requests from
    /// the rules, and lives on while a handle or a permit of it does. A listed class that the engine
    /// already has, from an earlier config or from code, takes the listed settings.
    ///
    /// # Errors
    /// An engine is added or removed, or has a change other than to `latency_target` and `shadow`, which needs
    /// a restart. Or an engine has no room for the new classes.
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
        check_no_restart(&old.config, &config)?;
        let new = Arc::new(Generation::prepare(&self.0.engines, config)?);
        new.commit(&self.0.engines, &old.config)?;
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
    fn commit(&self, engines: &Engines, old: &Config) -> Result<(), ConfigError> {
        let changes = || {
            engines.iter().map(|(name, engine)| (engine, &self.config.engines[name].0, &old.engines[name].0))
        };
        // Into shadow first and out of it last, so that no limit is enforced that was not meant to be.
        for (engine, table, old_table) in changes() {
            if table.shadow && !old_table.shadow {
                engine.set_shadow(true);
            }
            if table.latency_target != old_table.latency_target {
                engine.set_latency_target(table.latency_target.map(|target| target.get()))?;
            }
        }
        for ((name, settings), class) in self.config.classes.iter().zip(self.classes.values()) {
            // A class that moved to another engine is another class.
            settings.apply(
                class,
                old.classes.get(name).filter(|old| old.engine_name() == settings.engine_name()),
            )?;
        }
        for (engine, table, old_table) in changes() {
            if !table.shadow && old_table.shadow {
                engine.set_shadow(false);
            }
        }
        Ok(())
    }

    /// `None` when the request is exempt or no rule matches.
    fn rule_for(&self, method: &str, path: &str) -> Option<(&Rule, &Class)> {
        let index = self.config.rules.iter().position(|rule| rule.matches(method, path))?;
        Some((&self.config.rules[index], self.rule_classes[index].as_ref()?))
    }
}

fn check_no_restart(old: &Config, new: &Config) -> Result<(), ConfigError> {
    for name in old.engines.keys().chain(new.engines.keys()) {
        let path = engine_path(name);
        let (Some(old), Some(new)) = (old.engines.get(name), new.engines.get(name)) else {
            return Err(ConfigError::new(format!("{path}: adding or removing an engine needs a restart")));
        };
        if let Some(key) = new.key_needing_restart(old) {
            return Err(ConfigError::new(format!(
                "{path}.{key}: changing it needs a restart; of [{path}], a reload can change \
                 `latency_target` and `shadow`"
            )));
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
        shadow = new.engines[DEFAULT_ENGINE].0.shadow,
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

    fn select(&self, request: &::http::request::Parts) -> Option<Selection> {
        self.selection_for(request)
    }
}
