//! The limiters that a scenario can be run through, by name.

use std::time::Duration;

use tidegate::{Engine, EngineBuilder, Law};

use super::scenario::values::{MILLISECOND, seconds};
use super::scenario::{RESERVED, Scenario};

/// The classic law's target, in mean service times: the usual advice for one.
const CLASSIC_TARGET: u32 = 2;
/// Its tick, in mean service times, so that one step shows in the latency before the next.
const CLASSIC_TICK: u64 = 5;

pub enum Limiter {
    None,
    /// An in-flight counter with a cap per priority.
    Counter,
    /// One rate for all classes, in tokens a second for each replica.
    Fixed(f64),
    Engine(Box<EngineBuilder>),
}

/// The limiters to run: the scenario's own, its variants, those that its expectations name, and `extra`.
pub fn chosen<'a>(scenario: &'a Scenario, extra: &[&str]) -> Vec<&'a str> {
    let expected = |name: &str| {
        scenario.expect.iter().flat_map(|expect| &expect.get_ref().limiter).any(|of| of.get_ref() == name)
    };
    let mut names = scenario.limiters();
    names.retain(|name| {
        *name == scenario.own_limiter() || !RESERVED.contains(name) || expected(name) || extra.contains(name)
    });
    names
}

impl Limiter {
    /// `name` is one of `Scenario::limiters`. The rivals are tuned with the backend's true figures at the start.
    pub fn named(name: &str, scenario: &Scenario) -> Self {
        let (workers, service_time) = (scenario.backend.workers.0, scenario.backend.service_time.0);
        match name {
            "none" => Self::None,
            "counter" => Self::Counter,
            "fixed" => Self::Fixed(workers as f64 / seconds(service_time) / scenario.replicas.0 as f64),
            "classic" => Self::Engine(Box::new(
                Engine::builder()
                    .law(Law::classic())
                    .latency_target(Duration::from_nanos(service_time) * CLASSIC_TARGET)
                    .tick(Duration::from_nanos((service_time * CLASSIC_TICK).max(100 * MILLISECOND))),
            )),
            _ => {
                let own = scenario.engine.as_ref().filter(|_| name == "configured");
                let variant =
                    scenario.variants.iter().find(|(key, _)| key.get_ref() == name).map(|(_, table)| table);
                Self::Engine(own.or(variant).map_or_else(Engine::builder, |table| table.builder()).into())
            }
        }
    }
}
