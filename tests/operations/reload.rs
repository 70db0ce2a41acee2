use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tidegate::Priority;

use crate::support::{SMALLEST, admitted_of, class_name, config, start};

const CLASSIC: &str = "[engine]\nlaw = 'classic'\nlatency_target = '50ms'\n";
const EXPORT: &str = "[classes.export]\npriority = 'bulk'\ninitial_rate = '100/s'\n";

fn fixed(rate: u32, burst: u32) -> String {
    format!("[classes.a]\npriority = 'bulk'\nmin_rate = '{rate}/s'\nmax_rate = '{rate}/s'\nburst = {burst}\n")
}

#[test]
fn a_reload_keeps_the_learned_rate() {
    let (live, mut controller, clock) = start(&format!("{CLASSIC}{EXPORT}"));
    let export = live.class("export").unwrap();
    export.try_admit().unwrap().overload();
    clock.advance(Duration::from_secs(1));
    controller.tick();
    assert_eq!(export.rate().round(), 40.0);

    let text = format!("{CLASSIC}{EXPORT}max_rate = '900/s'\n{SMALLEST}");
    live.reload(config(&text.replace("50ms", "70ms").replace("bulk", "normal"))).unwrap();
    let snapshot = live.class("export").unwrap().snapshot();
    assert_eq!(
        (snapshot.rate.round(), snapshot.max_rate, snapshot.priority),
        (40.0, Some(900.0), Priority::Normal)
    );
    assert_eq!(live.engine().signal().latency_target, Some(Duration::from_millis(70)));
}

#[test]
fn a_key_that_is_taken_out_goes_back_to_its_default() {
    let engine = "[engine]\nlatency_target = '1s'\nshadow = true\n";
    let (live, _controller, _clock) = start(&format!("{engine}{}shadow = true", fixed(5, 3)));
    let plain = "[classes.a]\npriority = 'bulk'";
    live.reload(config(plain)).unwrap();
    let (now, fresh) = (live.engine().snapshot(), start(plain).0.engine().snapshot());
    assert_eq!((now.shadow, now.signal.latency_target), (false, None));
    let (class, fresh) = (&now.classes[0], &fresh.classes[0]);
    assert_eq!((class.min_rate, class.max_rate, class.shadow), (fresh.min_rate, None, false));
}

#[test]
fn reloads_mint_no_token() {
    let (live, _controller, _clock) = start(&fixed(10, 10));
    let class = live.class("a").unwrap();
    assert_eq!(admitted_of(&class, 20), 10);
    for round in 0..100 {
        live.reload(config(&fixed(10 + round % 2 * 990, 10 + round % 3))).unwrap();
        assert_eq!(admitted_of(&class, 1), 0, "round {round}");
    }
}

#[test]
fn a_change_that_needs_a_restart_changes_nothing() {
    let (live, _controller, _clock) = start(&format!("{CLASSIC}{EXPORT}"));
    let before = format!("{:?}", live.engine().snapshot());
    let changes = [
        ("law", "[engine]\n".to_owned()),
        ("tick", format!("{CLASSIC}tick = '2s'\n")),
        ("clock", format!("{CLASSIC}clock = 'standard'\n")),
        ("percentile", format!("{CLASSIC}percentile = 99\n")),
        ("smoothing", format!("{CLASSIC}smoothing = 0.5\n")),
        ("hysteresis", format!("{CLASSIC}hysteresis = 0.5\n")),
        ("coefficients", format!("{CLASSIC}coefficients.bulk = {{ increase = 1, decrease = 0.5 }}\n")),
    ];
    for (key, engine) in changes {
        let text = format!("{engine}shadow = true\n{EXPORT}burst = 7\n{SMALLEST}[[rules]]\nclass = 'export'");
        let error = live.reload(config(&text)).unwrap_err().to_string();
        assert!(error.starts_with(&format!("engine.{key}: changing it needs a restart")), "{error}");
        assert_eq!(format!("{:?}", live.engine().snapshot()), before);
        assert_eq!(class_name(&live, "GET", "/").as_deref(), Some("unmatched"));
    }
}

#[test]
fn a_reload_into_a_full_engine_changes_nothing() {
    let (live, _controller, _clock) = start(EXPORT);
    let _all_but_one: Vec<_> = (3..tidegate::Engine::MAX_CLASSES)
        .map(|index| live.engine().class(index.to_string(), Priority::Bulk).unwrap())
        .collect();
    let two_more = format!("{EXPORT}max_rate = '200/s'\n{SMALLEST}[classes.z]\npriority = 'bulk'");
    assert!(live.reload(config(&two_more)).unwrap_err().to_string().starts_with("classes.z"));
    assert!(live.engine().find_class("checkout").is_none());
    assert_eq!(live.class("export").unwrap().snapshot().max_rate, None);
}

#[test]
fn a_removed_class_comes_back_with_its_permits() {
    let (live, _controller, _clock) = start(&format!("{SMALLEST}{EXPORT}shadow = true"));
    let permit = live.class("export").unwrap().try_admit().unwrap().into_owned();
    live.reload(config(SMALLEST)).unwrap();
    assert!(live.class("export").is_none());

    live.reload(config(&format!("{SMALLEST}{}burst = 7", EXPORT.replace("bulk", "normal")))).unwrap();
    let export = live.class("export").unwrap();
    let back = export.snapshot();
    assert_eq!((back.in_flight, back.priority, back.burst, back.shadow), (1, Priority::Normal, 7, false));
    permit.success();
    assert_eq!((export.snapshot().in_flight, export.snapshot().succeeded), (0, 1));
}

#[test]
fn a_removed_class_goes_with_its_last_permit() {
    let (live, _controller, _clock) = start(&format!("{SMALLEST}{EXPORT}"));
    let permit = live.class("export").unwrap().try_admit().unwrap().into_owned();
    live.reload(config(SMALLEST)).unwrap();
    assert!(live.engine().find_class("export").is_some());
    permit.success();
    assert!(live.engine().find_class("export").is_none());
}

#[test]
fn what_was_set_by_hand_outlives_a_reload_that_does_not_touch_it() {
    let (live, _controller, _clock) = start(&format!("{SMALLEST}{EXPORT}"));
    let (checkout, export) = (live.class("checkout").unwrap(), live.class("export").unwrap());
    live.engine().set_shadow(true);
    checkout.change().min_rate(Some(50.0)).apply().unwrap();
    export.change().min_rate(Some(500.0)).apply().unwrap();
    export.override_rate(3.0, None).unwrap();

    // The new ceiling is under the floor that was set by hand: the floor gives way.
    live.reload(config(&format!("{SMALLEST}{EXPORT}max_rate = '200/s'"))).unwrap();
    assert!(live.engine().snapshot().shadow);
    assert_eq!(checkout.snapshot().min_rate, 50.0);
    assert_eq!((export.rate(), export.snapshot().max_rate), (3.0, Some(200.0)));
}

#[test]
fn a_reload_takes_a_service_from_shadow_to_enforcing() {
    let limits = fixed(1, 2);
    for shadowed in [format!("engine.shadow = true\n{limits}"), format!("{limits}shadow = true")] {
        let (live, _controller, _clock) = start(&shadowed);
        let class = live.class("a").unwrap();
        assert_eq!((admitted_of(&class, 5), class.snapshot().would_reject), (5, 3));
        live.reload(config(&limits)).unwrap();
        assert_eq!(admitted_of(&class, 5), 0);
        live.reload(config(&shadowed)).unwrap();
        assert_eq!(admitted_of(&class, 5), 5);
    }
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_change_and_a_refusal_are_logged_once_each() {
    let log = Log::default();
    let writer = log.clone();
    // Global, because with a scoped one another test's thread may mark an event as unwanted for all.
    tracing_subscriber::fmt().with_thread_names(true).with_writer(move || writer.clone()).init();
    let reloads = || {
        let (live, _controller, _clock) = start(SMALLEST);
        live.reload(config(SMALLEST)).unwrap();
        live.reload(config(EXPORT)).unwrap();
        live.reload_file("no-such-file.toml").unwrap_err();
        assert!(live.class("export").is_some());
    };
    std::thread::Builder::new().name("under-watch".into()).spawn(reloads).unwrap().join().unwrap();

    let text = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    let lines: Vec<&str> = text.lines().filter(|line| line.contains("under-watch")).collect();
    let [changed, refused] = lines[..] else { panic!("{lines:?}") };
    assert!(
        changed.contains("config reloaded classes_added=1 classes_removed=1 classes_changed=0"),
        "{changed}"
    );
    assert!(refused.contains("WARN") && refused.contains("no-such-file.toml: cannot be read"), "{refused}");
}

#[test]
fn a_reload_of_one_key_keeps_the_others_that_were_set_in_code() {
    for key in ["burst = 7", "min_rate = '5/s'", "coefficients = { increase = 1, decrease = 0.5 }"] {
        let (live, _controller, _clock) = start(EXPORT);
        let export = live.class("export").unwrap();
        export
            .change()
            .max_rate(Some(50.0))
            .max_in_flight(Some(3))
            .priority(Priority::Normal)
            .apply()
            .unwrap();
        for text in [format!("{EXPORT}{key}"), EXPORT.to_owned()] {
            live.reload(config(&text)).unwrap();
            let now = export.snapshot();
            assert_eq!(
                (now.max_rate, now.max_in_flight, now.priority),
                (Some(50.0), Some(3), Priority::Normal)
            );
        }
    }
}

#[test]
fn a_floor_from_the_file_stops_at_a_ceiling_that_was_set_in_code() {
    let (live, _controller, _clock) = start(EXPORT);
    let export = live.class("export").unwrap();
    export.change().max_rate(Some(50.0)).apply().unwrap();
    live.reload(config(&format!("{EXPORT}min_rate = '80/s'"))).unwrap();
    assert_eq!((export.snapshot().min_rate, export.snapshot().max_rate), (50.0, Some(50.0)));
}

#[test]
fn a_class_from_code_keeps_what_the_file_does_not_name() {
    let (live, _controller, _clock) = start(SMALLEST);
    let builder = live.engine().class_builder("export", Priority::Normal);
    let export = builder.max_rate(50.0).shadow(true).build().unwrap();
    live.reload(config(&format!("{EXPORT}burst = 7"))).unwrap();
    let now = export.snapshot();
    assert_eq!((now.priority, now.burst, now.max_rate, now.shadow), (Priority::Bulk, 7, Some(50.0), true));
}

#[test]
fn a_reload_waits_for_a_file_that_is_being_written() {
    let whole = format!("{EXPORT}shadow = true\n[[rules]]\nroute = '/export'\nclass = 'export'\n");
    let (live, _controller, _clock) = start(&whole);
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"));
    let path = folder.join(format!("half-written-{}.toml", std::process::id()));
    let mut file = std::fs::File::create(&path).unwrap();
    file.write_all(EXPORT.as_bytes()).unwrap();
    std::thread::scope(|scope| {
        let reload = scope.spawn(|| live.reload_file(&path));
        for line in whole[EXPORT.len()..].split_inclusive('\n').chain([SMALLEST]) {
            std::thread::sleep(Duration::from_millis(20));
            file.write_all(line.as_bytes()).unwrap();
        }
        reload.join().unwrap().unwrap();
    });
    std::fs::remove_file(path).unwrap();
    assert!(live.class("export").unwrap().snapshot().shadow && live.class("checkout").is_some());
    assert_eq!(class_name(&live, "GET", "/export").as_deref(), Some("export"));
}
