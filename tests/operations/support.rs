use tidegate::config::{Config, ConfigError, LiveConfig};
use tidegate::metrics::Publisher;
use tidegate::{Class, Controller, ManualClock};

const _: () = {
    const fn shareable<T: Send + Sync + 'static>() {}
    const fn cloneable<T: Clone>() {}
    shareable::<(Config, ConfigError, LiveConfig, Publisher)>();
    cloneable::<(Config, ConfigError, LiveConfig)>();
};

pub const SMALLEST: &str = "[classes.checkout]\npriority = \"critical\"\n";

pub fn config(text: &str) -> Config {
    text.parse().unwrap_or_else(|error| panic!("{error}\n{text}"))
}

pub fn start(text: &str) -> (LiveConfig, Controller, ManualClock) {
    let clock = ManualClock::new();
    let (live, mut controllers) = LiveConfig::start_manual_all(config(text), clock.clone()).unwrap();
    assert_eq!(controllers.len(), 1);
    (live, controllers.remove(0), clock)
}

/// Asks `attempts` times at one instant, and returns how many passed.
pub fn admitted_of(class: &Class, attempts: usize) -> usize {
    (0..attempts).filter(|_| class.try_admit().map(|permit| permit.success()).is_ok()).count()
}

pub fn class_name(live: &LiveConfig, method: &str, path: &str) -> Option<String> {
    live.class_for(method, path).map(|class| class.name().to_owned())
}
