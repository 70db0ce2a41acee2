use axum::Router;
use axum::body::Body;
use axum::http::{Request, StatusCode};
use futures_util::FutureExt;
use tidegate::config::{Config, LiveConfig};
use tidegate::http::AdmissionLayer;
use tower::ServiceExt;

use crate::support::{SMALLEST, class_name, config, start};

fn with_rule(keys: &str) -> String {
    format!("{SMALLEST}[[rules]]\nclass = 'checkout'\n{keys}\n")
}

fn is_checkout(live: &LiveConfig, method: &str, path: &str) -> bool {
    class_name(live, method, path).as_deref() == Some("checkout")
}

#[test]
fn a_route_matches_whole_segments() {
    let cases: [(&str, &[&str], &[&str]); 6] = [
        ("/", &["/"], &["/a", "//", "*", ""]),
        ("/a", &["/a"], &["/a/", "/ab", "/A", "/a/b", "/"]),
        ("/a/", &["/a/"], &["/a", "/a/b"]),
        ("/a/*", &["/a", "/a/", "/a/b/c"], &["/ab", "/b/a"]),
        ("/a/{id}/b", &["/a/1/b", "/a/%2F/b", "/a/é/b", "/a//b"], &["/a/1/2/b", "/a/1", "/a/1/bc"]),
        ("/*", &["/", "/a/b"], &["*"]),
    ];
    for (route, hits, misses) in cases {
        let (live, _controller, _clock) = start(&with_rule(&format!("route = '{route}'")));
        for path in hits.iter().chain(misses) {
            assert_eq!(is_checkout(&live, "GET", path), hits.contains(path), "{route} on {path}");
        }
    }
}

#[test]
fn a_rule_for_get_also_guards_head() {
    let (live, _controller, _clock) = start(&with_rule("method = 'GET'"));
    assert_eq!(["GET", "HEAD", "POST"].map(|method| is_checkout(&live, method, "/")), [true, true, false]);
}

#[test]
fn of_overlapping_rules_the_first_wins() {
    let text = with_rule("route = '/a/{x}'") + "[[rules]]\nroute = '/{x}/b'\nexempt = true";
    let (live, _controller, _clock) = start(&text);
    assert_eq!(class_name(&live, "GET", "/a/b").as_deref(), Some("checkout"));
    assert_eq!(class_name(&live, "GET", "/c/b"), None);
}

#[tokio::test]
async fn a_layer_follows_a_reload() {
    let (live, _controller, _clock) = start(&with_rule("route = '/a'"));
    live.class("checkout").unwrap().override_rate(0.0, None).unwrap();
    let router = Router::new().fallback(async || "ok").layer(AdmissionLayer::with_classifier(live.clone()));
    let status = async |uri: &str| {
        router.clone().oneshot(Request::get(uri).body(Body::empty()).unwrap()).await.unwrap().status()
    };
    assert_eq!(
        (status("/a?q=1").await, status("/b").await),
        (StatusCode::SERVICE_UNAVAILABLE, StatusCode::OK)
    );
    live.reload(config(&with_rule("route = '/b'"))).unwrap();
    assert_eq!(
        (status("/a?q=1").await, status("/b").await),
        (StatusCode::OK, StatusCode::SERVICE_UNAVAILABLE)
    );
}

#[test]
fn a_rule_matches_the_paths_that_axum_routes_by_the_same_pattern() {
    let segments = ["", "a", "b"];
    let mut paths = vec![String::new()];
    for index in 0..40 {
        paths.extend(segments.map(|segment| format!("{}/{segment}", paths[index])));
    }
    for route in ["/{x}", "/{x}/", "/a/{x}", "/{x}/b", "/a/{x}/b", "/{x}/{y}", "/a/{x}/{y}/b", "/a//b"] {
        let (live, _controller, _clock) = start(&with_rule(&format!("route = '{route}'")));
        let router = Router::new().route(route, axum::routing::get(async || ()));
        for path in &paths[1..] {
            let request = Request::get(format!("http://test{path}")).body(Body::empty()).unwrap();
            let is_routed = router.clone().oneshot(request).now_or_never().unwrap().unwrap().status() == 200;
            assert_eq!(is_checkout(&live, "GET", path), is_routed, "{route} on {path}");
        }
    }
}

const WITH_OPTIONS: &str = "
    classes.all = { priority = 'normal', max_in_flight = 1 }
    rules = [
        { route = '/poll', class = 'all', untimed = true },
        { route = '/export', class = 'all', time_body = true },
        { route = '/patient', class = 'all', wait = '50ms' },
        { route = '/inside', class = 'all', explain = true, key_header = 'X-Api-Key', wait = '0s' },
        { route = '/other', class = 'all', wait = '0s' },
        { class = 'all' },
    ]";

#[tokio::test]
async fn a_rules_options_reach_the_layer_and_print_as_they_were_read() {
    assert_eq!(config(&config(WITH_OPTIONS).to_string()), config(WITH_OPTIONS));
    let (live, _controller, _clock) = start(WITH_OPTIONS);
    let class = live.class("all").unwrap();
    let router = Router::new().fallback(async || "rows").layer(AdmissionLayer::with_classifier(live));
    let get = |path| router.clone().oneshot(Request::get(path).body(Body::empty()).unwrap());

    let at_once = |path| get(path).now_or_never().expect("it does not wait").unwrap();
    let (poll, export) = (at_once("/poll"), at_once("/export"));
    assert!(poll.status() == 200 && export.status() == 200);
    assert_eq!(at_once("/inside").headers()["tidegate-class"], "all");
    let plain = at_once("/other");
    assert!(plain.status() == 503 && !plain.headers().contains_key("tidegate-class"));

    let (mut patient, mut by_default) = (get("/patient"), get("/with-no-wait-key"));
    assert!((&mut patient).now_or_never().is_none() && (&mut by_default).now_or_never().is_none());
    assert_eq!(class.snapshot().waiters, 2);
    drop((by_default, export));
    assert_eq!(patient.now_or_never().expect("it was handed the place").unwrap().status(), 200);
}

#[tokio::test]
async fn a_rule_can_name_the_header_that_holds_the_key() {
    let text = format!(
        "{SMALLEST}max_rate = '100/s'\n[[rules]]\nclass = 'checkout'\nkey_header = 'X-Api-Key'\nwait = '0s'"
    );
    let (live, mut controller, clock) = start(&text);
    let router = Router::new().fallback(async || ()).layer(AdmissionLayer::with_classifier(live));
    let mut next_tick = clock.now();
    for number in 0..2000 {
        clock.advance(std::time::Duration::from_micros(2500));
        if clock.now() >= next_tick {
            next_tick = clock.now() + controller.tick();
        }
        let key = if number % 21 == 0 { "quiet" } else { "noisy" };
        let request = Request::get("/").header("x-api-key", key).body(Body::empty()).unwrap();
        let status = router.clone().oneshot(request).await.unwrap().status();
        assert!(status == 200 || key == "noisy" || number < 800, "request {number}");
    }
}

#[test]
fn requests_that_match_no_rule_are_normal_work() {
    let health = "[[rules]]\nroute = '/health'\nexempt = true\n";
    for text in [SMALLEST.to_owned(), with_rule("route = '/checkout'"), with_rule("method = 'PUT'") + health]
    {
        let (live, _controller, _clock) = start(&text);
        let class = live.class_for("GET", "/other").expect("it is guarded");
        assert_eq!((class.name(), class.priority()), ("unmatched", tidegate::Priority::Normal));
        assert_eq!(live.class_for("GET", "/health").is_none(), text.contains("exempt"));
    }
}

#[test]
fn a_file_can_exempt_or_limit_the_requests_that_match_no_rule() {
    let text = with_rule("route = '/checkout'");
    let (live, _controller, _clock) = start(&format!("{text}[[rules]]\nexempt = true"));
    assert!(live.class_for("GET", "/other").is_none() && live.class("unmatched").is_none());
    live.reload(config(&format!("{text}[classes.unmatched]\npriority = 'bulk'"))).unwrap();
    assert_eq!(live.class_for("GET", "/other").unwrap().priority(), tidegate::Priority::Bulk);
}

#[test]
fn a_rule_is_refused_exactly_when_an_earlier_one_matches_all_of_its_paths() {
    let grow = |stems: &[String], parts: &[&str]| -> Vec<String> {
        stems.iter().flat_map(|stem| parts.iter().map(move |part| format!("{stem}/{part}"))).collect()
    };
    let up_to = |depth: usize, parts: &[&str]| {
        let levels = std::iter::successors(Some(vec![String::new()]), |stems| Some(grow(stems, parts)));
        levels.take(depth + 1).flatten().collect::<Vec<_>>()
    };
    let stems = up_to(2, &["a", "b", "{x}"]);
    let routes = [&stems[1..], &grow(&stems, &["*", ""])].concat();
    let paths = up_to(4, &["a", "b", "c", ""]);
    let exempting = |route: &str| format!("[[rules]]\nroute = '{route}'\nexempt = true\n");
    let matched = |route: &String| -> Vec<bool> {
        let text = format!("{SMALLEST}{}[[rules]]\nclass = 'checkout'", exempting(route));
        let (live, _controller, _clock) = start(&text);
        paths[1..].iter().map(|path| live.class_for("GET", path).is_none()).collect()
    };
    let matches: Vec<_> = routes.iter().map(matched).collect();
    for (first, first_matches) in routes.iter().zip(&matches) {
        for (second, second_matches) in routes.iter().zip(&matches) {
            let is_hidden = second_matches.iter().zip(first_matches).all(|(second, first)| first >= second);
            let text = format!("{SMALLEST}{}{}", exempting(first), exempting(second));
            assert_eq!(text.parse::<Config>().is_err(), is_hidden, "{first}, {second}");
        }
    }
}

#[test]
fn picking_a_class_allocates_nothing() {
    let (live, _controller, _clock) = start(WITH_OPTIONS);
    let pick = || ["/poll", "/inside", "/other"].map(|path| live.class_for("GET", path).is_some());
    pick();
    assert_eq!(allocation_counter::measure(|| assert_eq!(pick(), [true; 3])).count_total, 0);
}
