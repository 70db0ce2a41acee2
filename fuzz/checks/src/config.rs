//! Any text as a config file: a printable error, or a config that starts, prints, and reloads from its print.

use tidegate::ManualClock;
use tidegate::config::{Config, LiveConfig};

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
    let (live, mut controller) = LiveConfig::start_manual(config, clock.clone()).unwrap();
    // The file's own strings are the paths most likely to come near its rules.
    let routed = || -> Vec<Option<String>> {
        let name = |path| live.class_for("GET", path).map(|class| class.name().to_owned());
        text.split(['"', '\'']).map(name).collect()
    };
    let before = routed();
    for class in live.engine().snapshot().classes {
        assert!(
            class.min_rate <= class.rate && class.rate <= class.max_rate.unwrap_or(f64::MAX),
            "{class:?}"
        );
        live.class(&class.name).unwrap().try_admit().expect("a bucket starts full").overload();
    }
    clock.advance(controller.tick());
    live.reload(reread).unwrap();
    assert_eq!(routed(), before);
}
