//! Three kinds of callers, each at a steady rate whatever the answers are.

use std::time::Duration;

use axum::body::Body;
use axum::http::Request;
use futures_util::future::join_all;
use http_body_util::BodyExt;
use tokio::time::{sleep, timeout};

pub const RUN: Duration = Duration::from_secs(10);

struct Callers {
    name: &'static str,
    path: &'static str,
    tenant: &'static str,
    per_second: u32,
    /// How long one waits for the first token before it hangs up.
    timeout: Duration,
}

const CALLERS: [Callers; 3] = [
    Callers {
        name: "chat",
        path: "/chat",
        tenant: "quiet",
        per_second: 8,
        timeout: Duration::from_millis(500),
    },
    Callers {
        name: "a quiet tenant's batch",
        path: "/batch",
        tenant: "quiet",
        per_second: 3,
        timeout: Duration::from_secs(3),
    },
    Callers {
        name: "a noisy tenant's batch",
        path: "/batch",
        tenant: "noisy",
        per_second: 80,
        timeout: Duration::from_secs(3),
    },
];

/// Gives a line for each kind of caller.
pub async fn run(url: String) -> String {
    let client = crate::client();
    let ask = async |callers: &Callers| {
        let request = Request::post(format!("{url}{}", callers.path)).header("x-tenant", callers.tenant);
        let begun = async {
            let response = client.request(request.body(Body::from("a prompt")).ok()?).await.ok()?;
            let mut tokens = response.status().is_success().then_some(response.into_body())?;
            tokens.frame().await?.ok()?;
            Some(tokens)
        };
        timeout(callers.timeout, begun).await.ok()??.collect().await.ok()
    };
    let report = async |callers: &Callers| {
        let count = callers.per_second * RUN.as_secs() as u32;
        let calls = (0..count).map(async |number| {
            sleep(RUN * number / count).await;
            u32::from(ask(callers).await.is_some())
        });
        let served: u32 = join_all(calls).await.into_iter().sum();
        format!("  {:>3} % of {} was served ({served} of {count})\n", 100 * served / count, callers.name)
    };
    join_all(CALLERS.iter().map(report)).await.concat()
}
