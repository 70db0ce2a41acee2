use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};
use tidegate::metrics::Publisher;
use tidegate::{Class, Controller, Engine, Entry, ManualClock, Priority, Terms};

use crate::support::admitted_of;

struct Rig {
    engine: Engine,
    controller: Controller,
    clock: ManualClock,
    publisher: Publisher,
    recorder: PrometheusRecorder,
}

impl Rig {
    fn new(class_labels: usize) -> Self {
        let clock = ManualClock::new();
        let (engine, controller) = Engine::builder().clock(clock.clone()).build_manual().unwrap();
        let publisher = Publisher::new(&engine).class_labels(class_labels);
        Self { engine, controller, clock, publisher, recorder: PrometheusBuilder::new().build_recorder() }
    }

    /// One token a second, and a burst of ten.
    fn class(&self, name: &str, priority: Priority) -> Class {
        self.engine.class_builder(name, priority).min_rate(1.0).max_rate(1.0).burst(10).build().unwrap()
    }

    /// Each series, without the common prefix and with single quotes, and its value.
    fn scrape(&mut self) -> BTreeMap<String, f64> {
        metrics::with_local_recorder(&self.recorder, || self.publisher.publish());
        let mut series = BTreeMap::new();
        for line in self.recorder.handle().render().lines().filter_map(|line| line.strip_prefix("tidegate_"))
        {
            let (name, value) = line.rsplit_once(' ').unwrap();
            assert_eq!(series.insert(name.replace('"', "'"), value.parse().unwrap()), None, "twice: {line}");
        }
        series
    }

    fn admitted(&mut self) -> [f64; 3] {
        let series = self.scrape();
        Priority::ALL.map(|priority| series[&format!("admitted_total{{priority='{priority}'}}")])
    }
}

#[test]
fn classes_add_up_by_priority() {
    let mut rig = Rig::new(0);
    let (a, b) = (rig.class("a", Priority::Bulk), rig.class("b", Priority::Bulk));
    admitted_of(&a, 13);
    b.set_shadow(true);
    b.try_admit().unwrap().overload();
    (0..2).for_each(|_| b.try_admit().unwrap().ignore());
    (0..4).for_each(|_| drop(b.try_admit()));
    let _held: Vec<_> = (0..8).map(|_| b.try_admit().unwrap()).collect();
    a.override_rate(7.0, None).unwrap();

    rig.scrape();
    let series = rig.scrape();
    let expected = [
        ("admitted_total{priority='bulk'}", 25.0),
        ("admitted_total{priority='critical'}", 0.0),
        ("rejected_total{priority='bulk',reason='rate'}", 3.0),
        ("rejected_total{priority='bulk',reason='paused'}", 0.0),
        ("would_reject_total{priority='bulk'}", 5.0),
        ("completed_total{priority='bulk',outcome='success'}", 10.0),
        ("completed_total{priority='bulk',outcome='overload'}", 1.0),
        ("completed_total{priority='bulk',outcome='ignored'}", 2.0),
        ("completed_total{priority='bulk',outcome='cancelled'}", 4.0),
        ("in_flight{priority='bulk'}", 8.0),
        ("rate_per_second{priority='bulk'}", 8.0),
        ("classes{priority='bulk'}", 2.0),
        ("shadowed{priority='bulk'}", 1.0),
        ("overridden{priority='bulk'}", 1.0),
    ];
    for (name, value) in expected {
        assert_eq!(series[name], value, "{name}");
    }
    assert!(!series.keys().any(|name| name.contains("class=")));
}

#[test]
fn counters_stay_exact_as_classes_come_go_and_change_priority() {
    let mut rig = Rig::new(0);
    let class = rig.class("a", Priority::Bulk);
    admitted_of(&class, 2);
    assert_eq!(rig.admitted(), [0.0, 0.0, 2.0]);

    // Its last request, a class that is never seen, and a new class under the old name.
    admitted_of(&class, 1);
    drop(class);
    admitted_of(&rig.class("brief", Priority::Normal), 4);
    let class = rig.class("a", Priority::Bulk);
    admitted_of(&class, 5);
    assert_eq!(rig.admitted(), [0.0, 4.0, 8.0]);

    class.change().priority(Priority::Critical).apply().unwrap();
    admitted_of(&class, 1);
    assert_eq!(rig.admitted(), [1.0, 4.0, 8.0]);

    class.change().priority(Priority::Normal).apply().unwrap();
    admitted_of(&class, 2);
    drop(class);
    assert_eq!(rig.admitted(), [1.0, 6.0, 8.0]);
    assert_eq!(rig.admitted(), [1.0, 6.0, 8.0]);
}

#[test]
fn churn_cannot_push_class_labels_past_the_cap() {
    let mut rig = Rig::new(2);
    for index in 0..20 {
        let class = rig.class(&format!("c{index}"), Priority::Bulk);
        admitted_of(&class, 1);
        assert_eq!(rig.scrape()["unlabelled_classes"], f64::from(index >= 2));
    }
    let series = rig.scrape();
    assert_eq!(series.keys().filter(|name| name.starts_with("class_admitted_total")).count(), 2);
    assert_eq!(series["class_admitted_total{class='c0'}"], 1.0);
    assert_eq!(series["class_rate_per_second{class='c0'}"], 0.0);
    assert_eq!(series["admitted_total{priority='bulk'}"], 20.0);
}

#[test]
fn different_names_never_share_a_series() {
    let alphabet = ["", "\\", "\"", "\n", "n", "é", "\u{1b}", "\u{fffd}1b;"];
    let pairs = alphabet.iter().flat_map(|a| alphabet.map(|b| format!("{a}{b}")));
    let mut names: Vec<String> = pairs.flat_map(|pair| [format!("x{pair}"), format!("x\\{pair}")]).collect();
    names.sort();
    names.dedup();
    let mut rig = Rig::new(names.len());
    let _classes: Vec<Class> = names.iter().map(|name| rig.class(name, Priority::Bulk)).collect();

    let series = rig.scrape();
    assert_eq!(series.keys().filter(|name| name.starts_with("class_in_flight")).count(), names.len());
    assert!(!series.keys().any(|name| name.contains(char::is_control)));
    for name in names.iter().filter(|name| !name.contains(['\u{1b}', '\u{fffd}'])) {
        let escaped = name.replace('\\', "\\\\").replace('"', "\\'").replace('\n', "\\n");
        assert!(series.contains_key(&format!("class_in_flight{{class='{escaped}'}}")), "{name:?}");
    }
}

#[test]
fn the_age_of_the_last_tick_keeps_rising_without_ticks() {
    let mut rig = Rig::new(0);
    rig.clock.advance(Duration::from_secs(1));
    rig.controller.tick();
    assert_eq!(rig.scrape()["stalled"], 0.0);
    for age in [60.0, 120.0] {
        rig.clock.advance(Duration::from_secs(60));
        let series = rig.scrape();
        assert_eq!(
            [series["last_tick_age_seconds"], series["stalled"], series["ticks_total"]],
            [age, 1.0, 1.0]
        );
    }
}

#[test]
fn latency_is_in_seconds_and_unknown_until_measured() {
    let mut rig = Rig::new(0);
    assert!(rig.scrape()["latency_seconds{percentile='99'}"].is_nan());
    let class = rig.class("a", Priority::Bulk);
    let permits: Vec<_> = (0..10).map(|_| class.try_admit().unwrap()).collect();
    rig.clock.advance(Duration::from_millis(200));
    permits.into_iter().for_each(|permit| permit.success());
    rig.clock.advance(Duration::from_secs(1));
    rig.controller.tick();
    let latency = rig.scrape()["latency_seconds{percentile='99'}"];
    assert!((latency - 0.2).abs() < 0.01, "{latency}");
}

#[test]
fn a_spawned_publisher_follows_its_engine_under_its_own_label() {
    let prometheus = PrometheusBuilder::new().install_recorder().unwrap();
    let rigs = [("db", 3, Rig::new(0)), ("cache", 5, Rig::new(0))];
    for (name, requests, rig) in &rigs {
        Publisher::new(&rig.engine).engine_label(name).spawn(Duration::from_millis(10)).unwrap();
        admitted_of(&rig.class("a", Priority::Bulk), *requests);
        let line = format!("tidegate_admitted_total{{engine=\"{name}\",priority=\"bulk\"}} {requests}\n");
        let deadline = Instant::now() + Duration::from_secs(60);
        while !prometheus.render().contains(&line) {
            assert!(Instant::now() < deadline, "{}", prometheus.render());
            std::thread::sleep(Duration::from_millis(5));
        }
    }
    let error = Publisher::new(&rigs[0].2.engine).spawn(Duration::ZERO).unwrap_err();
    assert!(error.to_string().contains("10ms or more"), "{error}");
    assert_eq!(error.setting(), "interval");
}

#[test]
fn a_recorder_that_is_installed_late_gets_the_totals() {
    let mut rig = Rig::new(1);
    let class = rig.class("a", Priority::Bulk);
    admitted_of(&class, 3);
    rig.controller.tick();
    rig.publisher.publish();
    admitted_of(&class, 2);
    let series = rig.scrape();
    assert_eq!(series["admitted_total{priority='bulk'}"], 5.0);
    assert_eq!((series["class_admitted_total{class='a'}"], series["ticks_total"]), (5.0, 1.0));
    admitted_of(&class, 1);
    assert_eq!(rig.admitted(), [0.0, 0.0, 6.0]);
}

#[test]
fn the_law_s_state_and_the_time_under_each_cause_are_published() {
    let mut rig = Rig::new(0);
    let blocked = rig.engine.sensor("blocked", Duration::from_secs(60)).unwrap();
    blocked.flag(true);
    for _ in 0..11 {
        rig.controller.tick();
        rig.clock.advance(Duration::from_millis(300));
        rig.scrape();
    }
    let series = rig.scrape();
    assert_eq!(series["cause_seconds_total{cause='sensor'}"], 3.0);
    assert_eq!(series["cause_seconds_total{cause='clear'}"], 0.0);
    let signal = rig.engine.signal();
    let is_set = |(name, value): &(&String, &f64)| name.starts_with("mode{") && **value == 1.0;
    let modes: Vec<&String> = series.iter().filter(is_set).map(|(name, _)| name).collect();
    assert_eq!(modes, [&format!("mode{{mode='{}'}}", signal.mode.unwrap())]);
    assert_eq!(series["concurrency_limit{priority='bulk'}"], signal.concurrency_limits[2].unwrap() as f64);
    assert_eq!(series["patience_seconds"], signal.patience.unwrap().as_secs_f64());
    assert!(series["capacity"].is_nan());
}

#[test]
fn engines_with_no_label_or_the_same_one_are_told_apart() {
    for (label, expected) in [(None, ["", "engine='2',"]), (Some("db"), ["engine='db',", "engine='db-2',"])] {
        let (mut first, second) = (Rig::new(0), Rig::new(0));
        let publisher = |engine| match label {
            Some(label) => Publisher::new(engine).engine_label(label),
            None => Publisher::new(engine),
        };
        first.publisher = publisher(&first.engine);
        let mut other = publisher(&second.engine);
        let classes = [&first, &second, &second]
            .map(|rig| rig.engine.find_class("a").unwrap_or_else(|| rig.class("a", Priority::Bulk)));
        let _held = classes.each_ref().map(|class| class.try_admit().unwrap());
        first.scrape();
        metrics::with_local_recorder(&first.recorder, || other.publish());
        let series = first.scrape();
        let in_flight = |label| series.get(&format!("in_flight{{{label}priority='bulk'}}")).copied();
        assert_eq!(expected.map(in_flight), [Some(1.0), Some(2.0)]);
    }
}

#[test]
fn several_publishers_of_one_engine_count_once() {
    let mut rig = Rig::new(0);
    let class = rig.class("a", Priority::Bulk);
    for total in [2.0, 4.0, 6.0] {
        admitted_of(&class, 2);
        metrics::with_local_recorder(&rig.recorder, || Publisher::new(&rig.engine).publish());
        assert_eq!(rig.admitted(), [0.0, 0.0, total]);
    }
}

#[test]
fn an_engine_that_replaces_another_counts_on_in_its_series() {
    let mut rig = Rig::new(0);
    admitted_of(&rig.class("a", Priority::Bulk), 5);
    assert_eq!(rig.admitted(), [0.0, 0.0, 5.0]);
    Rig { engine: rig.engine, controller: rig.controller, publisher: rig.publisher, .. } = Rig::new(0);
    admitted_of(&rig.class("a", Priority::Bulk), 2);
    assert_eq!(rig.admitted(), [0.0, 0.0, 7.0]);
}

#[test]
fn a_new_recorder_in_the_place_of_an_old_one_gets_the_totals() {
    let mut rig = Rig::new(0);
    admitted_of(&rig.class("a", Priority::Bulk), 5);
    rig.scrape();
    (rig.recorder, rig.publisher) = (PrometheusBuilder::new().build_recorder(), Publisher::new(&rig.engine));
    assert_eq!(rig.admitted(), [0.0, 0.0, 5.0]);
}

#[test]
fn the_engine_s_limits_are_infinite_until_they_are_set() {
    let mut rig = Rig::new(0);
    let limits = |series: BTreeMap<String, f64>| {
        [series["engine_max_in_flight"], series["engine_max_rate_per_second"]]
    };
    assert_eq!(limits(rig.scrape()), [f64::INFINITY; 2]);
    rig.engine.set_max_in_flight(Some(20)).unwrap();
    rig.engine.set_max_rate(Some(2.5)).unwrap();
    assert_eq!(limits(rig.scrape()), [20.0, 2.5]);
}

#[test]
fn waits_are_published_by_priority_and_outlive_their_class() {
    let mut rig = Rig::new(0);
    let class = rig.engine.class_builder("a", Priority::Normal).max_in_flight(1).build().unwrap();
    let enter = || class.enter(None, || Terms::default().longest(Duration::from_secs(1)));
    let held = class.try_admit().unwrap();
    let Entry::Waiting(mut waiting) = enter() else { panic!("the class is full") };
    assert!((&mut waiting).now_or_never().is_none());
    assert_eq!(rig.scrape()["waiters{priority='normal'}"], 1.0);

    rig.clock.advance(Duration::from_millis(5));
    held.success();
    let held = waiting.now_or_never().expect("it was handed the place").unwrap();
    class.set_shadow(true);
    assert!(matches!(enter(), Entry::Admitted(_)));
    drop((held, class));

    let series = rig.scrape();
    let names = ["waiters", "waited_total", "waited_seconds", "would_wait_total"];
    let of = |priority: &str| names.map(|name| series[&format!("{name}{{priority='{priority}'}}")]);
    assert_eq!((of("normal"), of("bulk")), ([0.0, 1.0, 0.005, 1.0], [0.0; 4]));
}
