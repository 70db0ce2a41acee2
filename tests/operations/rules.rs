use axum::Router;
use axum::body::Body;
use axum::http::{Request, StatusCode};
use tidegate::http::AdmissionLayer;
use tower::ServiceExt;

use crate::support::{SMALLEST, class_name, config, start};

fn with_rule(keys: &str) -> String {
    format!("{SMALLEST}[[rules]]\nclass = 'checkout'\n{keys}\n")
}

#[test]
fn a_route_matches_whole_segments() {
    let cases: [(&str, &[&str], &[&str]); 6] = [
        ("/", &["/"], &["/a", "//", "*", ""]),
        ("/a", &["/a"], &["/a/", "/ab", "/A", "/a/b", "/"]),
        ("/a/", &["/a/"], &["/a", "/a/b"]),
        ("/a/*", &["/a", "/a/", "/a/b/c"], &["/ab", "/b/a"]),
        ("/a/{id}/b", &["/a/1/b", "/a/%2F/b", "/a/é/b"], &["/a//b", "/a/1/2/b", "/a/1", "/a/1/bc"]),
        ("/*", &["/", "/a/b"], &["*"]),
    ];
    for (route, hits, misses) in cases {
        let (live, _controller, _clock) = start(&with_rule(&format!("route = '{route}'")));
        for path in hits.iter().chain(misses) {
            assert_eq!(live.class_for("GET", path).is_some(), hits.contains(path), "{route} on {path}");
        }
    }
}

#[test]
fn a_rule_for_get_also_guards_head() {
    let (live, _controller, _clock) = start(&with_rule("method = 'GET'"));
    assert_eq!(
        ["GET", "HEAD", "POST"].map(|method| live.class_for(method, "/").is_some()),
        [true, true, false]
    );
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
