use tidegate::ManualClock;
use tidegate::config::{ClassConfig, LiveConfig, from_toml};

use crate::support::{admitted_of, config, start};

const TWO: &str = "
    [engines.db]
    shadow = true

    [classes]
    browse = { priority = 'normal', engine = 'db', max_in_flight = 2 }
    cached = { priority = 'normal' }";

fn start_two() -> LiveConfig {
    LiveConfig::start_manual_all(config(TWO), ManualClock::new()).unwrap().0
}

fn layout(live: &LiveConfig) -> Vec<String> {
    let describe = |(name, engine): (&str, &tidegate::Engine)| {
        let has = ["browse", "cached"].into_iter().filter(|class| engine.find_class(class).is_some());
        format!("{name}: {}, shadow {}", has.collect::<Vec<_>>().join(" "), engine.snapshot().shadow)
    };
    live.engines().map(describe).collect()
}

#[test]
fn each_class_belongs_to_the_engine_that_it_names() {
    assert_eq!(layout(&start_two()), ["db: browse, shadow true", "default: cached, shadow false"]);
    assert_eq!(config(&config(TWO).to_string()), config(TWO));
}

#[test]
fn a_reload_moves_a_class_and_changes_each_engine() {
    let live = start_two();
    let moved = TWO.replace("'normal' }", "'normal', engine = 'db' }").replace("true", "false");
    live.reload(config(&moved)).unwrap();
    assert_eq!(layout(&live)[0], "db: browse cached, shadow false");

    let browse = live.class("browse").unwrap();
    let _held = [browse.try_admit().unwrap(), browse.try_admit().unwrap()];
    assert_eq!(admitted_of(&browse, 1), 0);
    live.reload(config(&moved.replace(", max_in_flight = 2", ""))).unwrap();
    assert_eq!(admitted_of(&browse, 1), 1);
}

#[test]
fn another_set_of_engines_needs_a_restart() {
    let live = start_two();
    let cases = [
        (format!("{TWO}\n[engines.cache]"), "engines.cache: adding or removing"),
        ("classes.cached.priority = 'normal'".to_owned(), "engines.db: adding or removing"),
        (TWO.replace("shadow = true", "tick = '1s'"), "engines.db.tick: changing it needs a restart"),
    ];
    for (text, words) in cases {
        let error = live.reload(config(&text)).unwrap_err();
        assert!(error.to_string().starts_with(words), "{error}");
    }
    assert_eq!(layout(&live), layout(&start_two()));
}

#[test]
fn a_class_on_its_own_cannot_name_an_engine() {
    let error = from_toml::<ClassConfig>("priority = 'bulk'\nengine = 'db'").unwrap_err();
    assert!(error.to_string().starts_with("line 2, column 10: engine: "), "{error}");
}

#[test]
fn a_reload_into_or_out_of_shadow_enforces_no_limit_of_the_shadowed_file() {
    let open = "[classes.a]\npriority = 'bulk'\n";
    let watched = config(&format!("{open}max_rate = '1/h'\nmin_rate = '1/h'\nburst = 1\nshadow = true"));
    let open = config(&format!("{open}min_rate = '1000000000/s'\nburst = 1000000000"));
    let (live, _controller, clock) = start(&open.to_string());
    let class = live.class("a").unwrap();
    std::thread::scope(|scope| {
        let reloads = scope.spawn(|| {
            for config in [&watched, &open].repeat(2000) {
                live.reload(config.clone()).unwrap();
            }
        });
        while !reloads.is_finished() {
            clock.advance(std::time::Duration::from_millis(1));
            // The open class may be a nanosecond short of a token. The watched one would be an hour short.
            let wait = class.try_admit().err().map(|rejected| rejected.retry_after());
            assert!(wait.is_none_or(|wait| wait.as_secs() == 0), "{wait:?}");
        }
    });
}

#[test]
fn a_named_engine_inherits_shadow_unless_it_has_its_own() {
    let text = "engine.shadow = true\nengines.a = {}\nengines.b.shadow = false\nclasses.x.priority = 'bulk'";
    let (live, _controllers) = LiveConfig::start_manual_all(config(text), ManualClock::new()).unwrap();
    let shadows = || live.engines().map(|(_, engine)| engine.snapshot().shadow).collect::<Vec<_>>();
    assert_eq!(shadows(), [true, false, true]);
    live.reload(config(&text.replace("true", "false").replace("b.shadow = false", "b.shadow = true")))
        .unwrap();
    assert_eq!(shadows(), [false, true, false]);
    live.reload(config(text)).unwrap();
    assert_eq!(shadows(), [true, false, true]);
}

#[test]
fn a_named_engine_inherits_the_clock_and_nothing_that_describes_a_resource() {
    let with = |keys: &str| {
        let engine = "[engine]\nclock = 'standard'\nlaw = 'classic'\nlatency_target = '1s'";
        config(&format!("classes.x.priority = 'bulk'\n{engine}\n[engines.db]\n{keys}"))
    };
    assert_eq!(with(""), with("clock = 'standard'\nlaw = 'default'"));
    assert_ne!(with(""), with("clock = 'default'"));
    assert_ne!(with(""), with("latency_target = '1s'"));
}

#[test]
fn each_engine_has_limits_of_its_own_which_a_reload_changes_key_by_key() {
    let text = format!("engine.max_in_flight = 20\n{}", TWO.replace("shadow = true", "max_rate = '120/min'"));
    assert_eq!(config(&config(&text).to_string()), config(&text));
    let (live, _controllers) = LiveConfig::start_manual_all(config(&text), ManualClock::new()).unwrap();
    let limits = || -> Vec<_> {
        live.engines()
            .map(|(_, engine)| (engine.snapshot().max_in_flight, engine.snapshot().max_rate))
            .collect()
    };
    assert_eq!(limits(), [(None, Some(2.0)), (Some(20), None)]);

    live.engine().set_max_rate(Some(9.0)).unwrap();
    live.reload(config(&text.replace("= 20", "= 8").replace("120/min", "5/s"))).unwrap();
    assert_eq!(limits(), [(None, Some(5.0)), (Some(8), Some(9.0))]);
    live.reload(config(TWO)).unwrap();
    assert_eq!(limits(), [(None, None), (None, Some(9.0))]);
}
