//! Any text as a config file: a printable error, or a config that starts, prints, and reloads from its print.

use tidegate::config::{Config, LiveConfig};
use tidegate::{Controller, ManualClock};

use crate::assert_printable;

pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    match text.parse::<Config>() {
        Ok(config) => run(config, &text),
        Err(error) => {
            assert_printable(&error.to_string());
            assert!(
                error.line().is_none_or(|line| (1..=text.split('\n').count()).contains(&line)),
                "{error}"
            );
        }
    }
}

fn run(config: Config, text: &str) {
    let printed = config.to_string();
    let reread: Config = printed.parse().unwrap_or_else(|error| panic!("{error}\n{printed}"));
    assert_eq!(reread, config, "{printed}");

    let clock = ManualClock::new();
    let (live, mut controllers) = LiveConfig::start_manual_all(config, clock.clone()).unwrap();
    // The file's own strings are the paths most likely to come near its rules.
    let routed = || -> Vec<Option<String>> {
        let name = |path| live.class_for("GET", path).map(|class| class.name().to_owned());
        text.split(['"', '\'']).map(name).collect()
    };
    let before = routed();
    let mut snapshots = live.engines().map(|(_, engine)| engine.snapshot());
    let has_shared_limit =
        snapshots.any(|engine| engine.max_rate.is_some() || engine.max_in_flight.is_some());
    for class in live.engines().flat_map(|(_, engine)| engine.snapshot().classes) {
        assert!(
            class.min_rate <= class.rate && class.rate <= class.max_rate.unwrap_or(f64::INFINITY),
            "{class:?}"
        );
        // A bucket starts full, but the engine's own limits are shared with the classes before this one.
        match live.class(&class.name).unwrap().try_admit() {
            Ok(permit) => permit.overload(),
            Err(rejected) => assert!(has_shared_limit, "{rejected}"),
        }
    }
    clock.advance(controllers.iter_mut().map(Controller::tick).max().unwrap());
    live.reload(reread).unwrap();
    assert_eq!(routed(), before);
}
