//! One caller's flood, in a class that is shared by key.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use futures_util::FutureExt;
use http::Request;
use tidegate::Priority;
use tidegate::http::AdmissionLayer;
use tower::ServiceExt;

use crate::support::{AT_ONCE, Rig, http_client, serve};

/// The share of 20 quiet keys' requests that is served from 2 s on. They ask for half of a class's 200 a second,
/// beside a flood of 600 a second with the keys `noisy`.
pub async fn quiet_share(rig: &mut Rig, noisy: &[&str], send: impl AsyncFn(&[&str]) -> bool) -> f64 {
    let mut random = fastrand::Rng::with_seed(7);
    let (mut asked, mut served) = (0.0, 0.0);
    while rig.clock.now() < Duration::from_secs(5) {
        rig.advance(Duration::from_secs(1) / 700);
        if random.u8(..7) > 0 {
            send(noisy).await;
            continue;
        }
        let is_served = send(&[&format!("quiet {}", random.u8(..20))]).await;
        if rig.clock.now() > Duration::from_secs(2) {
            asked += 1.0;
            served += f64::from(is_served);
        }
    }
    served / asked
}

type Keyed = fn(AdmissionLayer) -> AdmissionLayer;

fn app(rig: &Rig, keyed: Keyed) -> Router {
    let class = rig.engine.class_builder("all", Priority::Normal).max_rate(200.0).build().unwrap();
    Router::new().fallback(async || ()).layer(keyed(AdmissionLayer::new(class).wait(AT_ONCE)))
}

fn by_header(layer: AdmissionLayer) -> AdmissionLayer {
    layer.key_header("X-Api-Key").unwrap()
}

#[tokio::test]
async fn quiet_keys_are_served_beside_a_noisy_one_on_a_real_socket() {
    let mut rig = Rig::new();
    let (url, client) = (serve(app(&rig, by_header)).await, http_client());
    let send = async |keys: &[&str]| {
        client.get(&url).header("x-api-key", keys[0]).send().await.unwrap().status() == 200
    };
    let share = quiet_share(&mut rig, &["noisy"], send).await;
    assert!(share >= 0.98, "{share}");
}

#[tokio::test]
async fn a_closure_reads_keys_too_and_requests_without_one_are_one_caller() {
    let by_closure = |layer: AdmissionLayer| layer.key(|request| request.headers.get("x-api-key").cloned());
    let cases: [(Keyed, &[&str], bool); 5] = [
        (by_closure, &["noisy"], true),
        (by_closure, &[], true),
        (by_header, &[], true),
        // A second value must not pass a flood off as a neighbour's.
        (by_header, &["quiet 1", "noisy"], true),
        (|layer| layer, &["noisy"], false),
    ];
    for (keyed, noisy, is_fair) in cases {
        let mut rig = Rig::new();
        let app = app(&rig, keyed);
        let send = async |keys: &[&str]| {
            let request =
                keys.iter().fold(Request::get("/"), |request, key| request.header("x-api-key", *key));
            app.clone()
                .oneshot(request.body(Body::empty()).unwrap())
                .now_or_never()
                .unwrap()
                .unwrap()
                .status()
                == 200
        };
        let share = quiet_share(&mut rig, noisy, send).await;
        assert!(if is_fair { share >= 0.98 } else { share < 0.5 }, "{noisy:?}: {share}");
    }
}

#[test]
fn a_pasted_header_is_refused_without_being_quoted() {
    let layer = AdmissionLayer::new(Rig::new().class("all", Priority::Normal));
    for name in ["", "authorization: Bearer secret", "cl\u{e9}"] {
        let error = layer.clone().key_header(name).unwrap_err();
        assert!(error.setting() == "key_header" && !error.to_string().contains("secret"), "{error}");
    }
}
