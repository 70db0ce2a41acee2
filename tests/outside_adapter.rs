//! Compiles the actix-web middleware's source outside the library, where it can reach only the public API.
#![cfg(all(feature = "actix", feature = "config"))]

use std::time::Duration;

use actix_web::{App, test, web};
use tidegate::{Class, Engine, Error, ManualClock, Outcome, Priority, Rejected, config};

#[path = "../src/actix/mod.rs"]
#[allow(dead_code)]
mod actix;
#[path = "../src/adapter/options.rs"]
pub(crate) mod options;

mod adapter {
    pub use tidegate::adapter::*;

    pub(crate) use crate::options;
}

#[tokio::test]
async fn a_middleware_written_on_the_public_api_admits_and_refuses() {
    let (engine, _controller) = Engine::builder().clock(ManualClock::new()).build_manual().unwrap();
    let class = engine.class_builder("all", Priority::Normal).max_rate(1.0).burst(1).build().unwrap();
    let app = App::new()
        .wrap(actix::AdmissionMiddleware::new(class).wait(Duration::ZERO))
        .default_service(web::to(async || "ok"));
    let app = test::init_service(app).await;
    for expected in [200, 503] {
        assert_eq!(
            test::call_service(&app, test::TestRequest::default().to_request()).await.status(),
            expected
        );
    }
}
