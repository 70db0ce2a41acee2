//! The actix-web middleware, on a real server with several workers.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use actix_web::dev::Service;
use actix_web::http::StatusCode;
use actix_web::{App, HttpRequest, HttpResponse, HttpServer, test, web};
use futures_util::future::join_all;
use futures_util::stream;
use tidegate::actix::AdmissionMiddleware;
use tidegate::config::LiveConfig;
use tidegate::http::current_priority;
use tidegate::{ManualClock, Outcome, Priority};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::connections::{connect, exchange};
use crate::keys::quiet_share;
use crate::support::{AT_ONCE, IGNORED, LONG, OVERLOADED, Rig, SUCCEEDED, endings, http_client, until};

/// Serves until the test's runtime ends, and returns the base URL.
pub fn serve(middleware: AdmissionMiddleware, work: impl Fn() + Clone + Send + 'static) -> String {
    let app = move || {
        let work = work.clone();
        App::new().wrap(middleware.clone()).default_service(web::to(move |_: web::Bytes| {
            work();
            async { "" }
        }))
    };
    let server = HttpServer::new(app).workers(3).disable_signals().bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.addrs()[0]);
    tokio::spawn(server.run());
    url
}

#[tokio::test]
async fn three_workers_share_one_budget() {
    let rig = Rig::new();
    let threads = Arc::new(Mutex::new(std::collections::HashSet::new()));
    let seen = threads.clone();
    let middleware =
        AdmissionMiddleware::new(rig.fixed("all", Priority::Normal, 1.0, 20)).explain(true).wait(AT_ONCE);
    let url = serve(middleware, move || _ = seen.lock().unwrap().insert(std::thread::current().id()));
    let mut statuses = Vec::new();
    for _ in 0..50 {
        let response = http_client().get(&url).send().await.unwrap();
        if response.status() == 503 {
            assert_eq!(response.headers()["tidegate-reason"], "rate");
            assert!(response.headers().contains_key("retry-after"));
        }
        statuses.push(response.status().as_u16());
    }
    assert_eq!(statuses, [vec![200; 20], vec![503; 30]].concat());
    assert_eq!(threads.lock().unwrap().len(), 3);
}

#[tokio::test]
async fn requests_that_queue_behind_computing_handlers_are_in_flight() {
    let rig = Rig::new();
    let class = rig.fixed("all", Priority::Normal, 1.0, 10_000);
    let most = Arc::new(AtomicU64::new(0));
    let (clock, seen) = (rig.clock.clone(), most.clone());
    let url = serve(AdmissionMiddleware::new(class.clone()), move || {
        // The real time lets requests pile up, and the manual time shows the handler to be costly.
        std::thread::sleep(Duration::from_millis(5));
        clock.advance(Duration::from_millis(5));
        seen.fetch_max(class.snapshot().in_flight, Relaxed);
    });
    join_all((0..60).map(async |_| {
        let mut socket = connect(&url).await;
        for _ in 0..5 {
            assert!(exchange(&mut socket, "accept: */*", b"").await.starts_with("HTTP/1.1 200"));
        }
    }))
    .await;
    // Without the yield, each of the three workers would show one.
    assert!(most.load(Relaxed) >= 10, "{most:?}");
}

#[tokio::test]
async fn a_rejected_post_gets_its_answer_and_is_told_if_its_connection_ends() {
    let rig = Rig::new();
    let class = rig.class("all", Priority::Normal);
    class.close();
    let url = serve(AdmissionMiddleware::new(class), || ());
    let mut socket = connect(&url).await;
    for length in [10, 1_000_000].repeat(20) {
        let head = exchange(&mut socket, &format!("content-length: {length}"), &vec![b'x'; length]).await;
        assert!(head.starts_with("HTTP/1.1 503"), "{head}");
        if head.contains("connection: close") {
            socket = connect(&url).await;
        }
    }
}

#[tokio::test]
async fn quiet_keys_are_served_beside_a_noisy_one() {
    let mut rig = Rig::new();
    let class = rig.engine.class_builder("all", Priority::Normal).max_rate(200.0).build().unwrap();
    let url = serve(AdmissionMiddleware::new(class).key_header("x-api-key").unwrap().wait(AT_ONCE), || ());
    let client = http_client();
    let send = async |keys: &[&str]| {
        client.get(&url).header("x-api-key", keys[0]).send().await.unwrap().status() == 200
    };
    let share = quiet_share(&mut rig, &["noisy"], send).await;
    assert!(share >= 0.98, "{share}");
}

#[tokio::test]
async fn a_refused_post_that_is_sent_slowly_gets_its_answer() {
    let rig = Rig::new();
    let class = rig.class("all", Priority::Normal);
    class.close();
    let mut socket = connect(&serve(AdmissionMiddleware::new(class), || ())).await;
    socket.write_all(b"POST / HTTP/1.1\r\nhost: test\r\ncontent-length: 200000\r\n\r\n").await.unwrap();
    for _ in 0..20 {
        tokio::time::sleep(Duration::from_millis(100)).await;
        socket.write_all(&[b'x'; 10_000]).await.unwrap();
    }
    let mut status = [0; 12];
    socket.read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 503");
}

#[tokio::test]
async fn thousands_of_posts_wait_and_reach_their_handler_whole() {
    let rig = Rig::new();
    let class = rig.capped("all", Priority::Normal, 1);
    let middleware = AdmissionMiddleware::new(class.clone()).wait(LONG);
    let echo =
        move || App::new().wrap(middleware.clone()).default_service(web::to(async |body: web::Bytes| body));
    let server = HttpServer::new(echo).workers(2).disable_signals().bind("127.0.0.1:0").unwrap();
    let (url, client) = (format!("http://{}", server.addrs()[0]), http_client());
    tokio::spawn(server.run());
    let running = class.try_admit().unwrap();
    let callers = join_all((0..20).map(async |caller| {
        for number in 0..100 {
            let body = format!("{caller}:{number},").repeat(number * 40);
            assert_eq!(
                client.post(&url).body(body.clone()).send().await.unwrap().text().await.unwrap(),
                body
            );
        }
    }));
    let release = async {
        until("all wait", || class.snapshot().waiters == 20).await;
        running.ignore();
    };
    tokio::join!(callers, release);
}

#[tokio::test]
async fn a_streamed_response_holds_its_place_until_it_ends() {
    let rig = Rig::new();
    let class = rig.capped("all", Priority::Normal, 1);
    let rows = async || {
        HttpResponse::Ok()
            .streaming(stream::iter(["a", "b"].map(|row| Ok::<_, actix_web::Error>(row.into()))))
    };
    let app =
        App::new().default_service(web::to(rows)).wrap(AdmissionMiddleware::new(class.clone()).wait(LONG));
    let app = test::init_service(app).await;
    let first = test::call_service(&app, test::TestRequest::default().to_request()).await;
    let mut second = Box::pin(app.call(test::TestRequest::default().to_request()));
    assert!(futures_util::poll!(&mut second).is_pending());
    assert_eq!(test::read_body(first).await, "ab");
    assert_eq!(test::read_body(second.await.unwrap()).await, "ab");
    assert_eq!(endings(&class), [2, 0, 0, 0]);
}

#[tokio::test]
async fn the_outcome_is_the_status_or_what_the_handler_states() {
    let cases = [
        ("/200", SUCCEEDED),
        ("/504", OVERLOADED),
        ("/404", IGNORED),
        ("/429", IGNORED),
        ("/200?hit", IGNORED),
        ("/401", IGNORED),
    ];
    for (path, expected) in cases {
        let rig = Rig::new();
        let class = rig.class("all", Priority::Bulk);
        let handler = async |request: HttpRequest| {
            assert_eq!(current_priority(), Some(Priority::Bulk));
            let mut response = HttpResponse::new(request.path()[1..].parse().unwrap());
            if request.query_string() == "hit" {
                response.extensions_mut().insert(Outcome::Ignored);
            }
            response
        };
        let app = App::new().default_service(web::to(handler)).wrap_fn(|request, inner| {
            let response = inner.call(request);
            async {
                let response = response.await?;
                let is_refused = response.status() == StatusCode::UNAUTHORIZED;
                if is_refused { Err(actix_web::error::ErrorUnauthorized("")) } else { Ok(response) }
            }
        });
        let app = test::init_service(app.wrap(AdmissionMiddleware::new(class.clone()))).await;
        let _ = app.call(test::TestRequest::with_uri(path).to_request()).await;
        assert_eq!(endings(&class), expected, "{path}");
    }
}

#[tokio::test]
async fn a_config_files_rules_see_the_path_that_actix_routes_by() {
    let text = "classes.export.priority = 'bulk'\n[[rules]]\nroute = '/export/caf%C3%A9'\nclass = 'export'";
    let (live, _controllers) =
        LiveConfig::start_manual_all(text.parse().unwrap(), ManualClock::new()).unwrap();
    let class = live.class("export").unwrap();
    let rows = async || {
        HttpResponse::Ok().streaming(stream::iter([Ok::<_, actix_web::Error>(web::Bytes::from("rows"))]))
    };
    let app = App::new().route("/export/{table}", web::to(rows)).wrap(AdmissionMiddleware::with_config(live));
    let app = test::init_service(app).await;
    for (path, in_flight) in [("/export/caf%C3%A9", 1), ("/%65xport/caf%c3%a9", 1), ("/export/other", 0)] {
        let response = test::call_service(&app, test::TestRequest::with_uri(path).to_request()).await;
        assert_eq!(class.snapshot().in_flight, in_flight, "{path}");
        assert_eq!(test::read_body(response).await, "rows");
    }
    assert_eq!(endings(&class), [2, 0, 0, 0]);
}
