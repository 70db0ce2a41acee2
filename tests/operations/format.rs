use std::time::Duration;

use tidegate::config::{Config, LiveConfig, from_toml};
use tidegate::{ManualClock, Priority};

use crate::support::{SMALLEST, class_name, config, start};

const VERSION_1: &str = include_str!("fixtures/version_1.toml");

#[test]
fn a_version_1_file_keeps_its_settings() {
    let (live, _controller, _clock) = start(VERSION_1);
    let snapshot = live.engine().snapshot();
    assert_eq!(snapshot.signal.latency_target, Some(Duration::from_millis(50)));
    assert_eq!(snapshot.signal.tick, Duration::from_millis(500));
    let [browse, checkout, export] = &snapshot.classes[..] else { panic!("{snapshot:?}") };
    assert_eq!(
        (browse.name.as_str(), browse.priority, browse.shadow),
        ("browse pages", Priority::Normal, true)
    );
    assert_eq!((checkout.priority, checkout.rate, checkout.shadow), (Priority::Critical, 200.0, false));
    assert_eq!((export.rate, export.min_rate, export.max_rate, export.burst), (50.0, 0.5, Some(500.0), 10));
}

#[test]
fn a_version_1_file_keeps_its_rules() {
    let (live, _controller, _clock) = start(VERSION_1);
    let requests = [
        ("GET", "/health", None),
        ("POST", "/carts/7/checkout", Some("checkout")),
        ("GET", "/carts/7/checkout", Some("browse pages")),
        ("POST", "/shop.v1.Orders/Create", Some("checkout")),
        ("POST", "/shop.v1.Orders/List", Some("export")),
        ("POST", "/shop.v1.OrdersAdmin/List", Some("browse pages")),
        ("PUT", "/export/a/b", Some("export")),
        ("DELETE", "/export/a/b", Some("browse pages")),
        ("GET", "/archive/2020/1", Some("export")),
    ];
    for (method, path, class) in requests {
        assert_eq!(class_name(&live, method, path).as_deref(), class, "{method} {path}");
    }
}

#[test]
fn a_version_1_file_keeps_its_coefficients() {
    let (live, mut controller, clock) = start(VERSION_1);
    live.class("checkout").unwrap().try_admit().unwrap().overload();
    clock.advance(Duration::from_millis(500));
    controller.tick();
    let rates = ["checkout", "browse pages", "export"].map(|name| live.class(name).unwrap().rate().round());
    assert_eq!(rates, [180.0, 70.0, 25.0]);
}

#[test]
fn the_printed_config_reads_back_the_same() {
    let awkward = r#"classes."a \"b\"\n\\ é\u001b[2J\u009b".priority = "bulk""#;
    for text in [VERSION_1, SMALLEST, awkward, include_str!("../../examples/axum_config.toml")] {
        let printed = config(text).to_string();
        assert_eq!(config(&printed), config(text), "{printed}");
        assert!(!printed.contains(|c: char| c.is_control() && c != '\n'), "{printed}");
    }
}

#[test]
fn each_file_in_the_docs_is_valid() {
    let pages = ["config", "adopting"].map(|page| format!("{}/docs/{page}.md", env!("CARGO_MANIFEST_DIR")));
    // A published crate has no docs folder.
    for page in pages.iter().filter_map(|page| std::fs::read_to_string(page).ok()) {
        let blocks: Vec<&str> =
            page.split("```toml").skip(1).filter_map(|rest| rest.split("```").next()).collect();
        assert!(!blocks.is_empty());
        blocks.into_iter().for_each(|block| drop(config(block)));
    }
}

#[test]
fn a_bom_crlf_or_capitals_change_nothing() {
    let plain = VERSION_1.replace("\r\n", "\n");
    let windows = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
    let capitals = plain.replace("\"classic\"", "\"Classic\"").replace("\"bulk\"", "\"BULK\"");
    let unversioned = plain.replace("version = 1\n", "");
    for text in [windows, capitals, unversioned] {
        assert_eq!(config(&text), config(VERSION_1));
    }
}

#[derive(Debug, serde::Deserialize)]
struct App {
    admission: Config,
}

#[test]
fn it_nests_in_an_applications_config_in_any_format() {
    let toml: App = from_toml("port = 1\n[admission.classes.checkout]\npriority = 'critical'").unwrap();
    assert_eq!(toml.admission, config(SMALLEST));
    let json = r#"{"admission": {"classes": {"checkout": {"priority": "critical"}}}}"#;
    assert_eq!(serde_json::from_str::<App>(json).unwrap().admission, config(SMALLEST));

    #[derive(serde::Deserialize)]
    struct Flat {
        #[serde(flatten)]
        admission: Config,
    }
    assert_eq!(from_toml::<Flat>(VERSION_1).unwrap().admission, config(VERSION_1));
}

#[test]
fn a_nested_config_is_checked_as_strictly() {
    let error =
        from_toml::<App>("port = 1\n[admission.classes.a]\npriority = 'bulk'\nburst = 0").unwrap_err();
    assert_eq!(error.line(), Some(4));
    assert!(error.to_string().contains("admission.classes.a.burst: "), "{error}");
    let json = r#"{"admission": {"classes": {"a": {"priority": "bulk", "burst": 0}}}}"#;
    assert!(serde_json::from_str::<App>(json).unwrap_err().to_string().contains("classes.a.burst: "));
}

#[test]
fn a_version_1_file_keeps_its_engines_and_the_options_of_its_rules() {
    let file = config(include_str!("fixtures/version_1_engines.toml"));
    let printed = file.to_string();
    for line in
        ["untimed = true", "explain = true", "wait = \"50ms\"", "wait = \"0s\"", "key_header = \"x-api-key\""]
    {
        assert!(printed.lines().any(|printed| printed == line), "{line} is not in:\n{printed}");
    }
    assert_eq!(config(&printed), file);

    let (live, _controllers) = LiveConfig::start_manual_all(file, ManualClock::new()).unwrap();
    let [database, _, payments] =
        &live.engines().map(|(_, engine)| engine.snapshot()).collect::<Vec<_>>()[..]
    else {
        panic!("{printed}")
    };
    assert_eq!((database.shadow, database.classes[1].max_in_flight), (false, Some(2)));
    assert_eq!((payments.shadow, payments.signal.tick), (true, Duration::from_secs(2)));
    let classes = ["/events", "/export/a", "/pay", "/products/7"].map(|path| class_name(&live, "GET", path));
    assert_eq!(classes.map(Option::unwrap), ["cached", "export", "pay", "browse"]);
}
