//! Each limiter, with one budget for the whole service. It is told the workers and the capacity at the start.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Context;
use axum::error_handling::HandleErrorLayer;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{BoxError, Router};
use little_loadshedder::{LoadShedLayer, LoadShedResponse};
use tidegate_cli::demo::limiter::Limiter;
use tidegate_cli::demo::plan::Plan;
use tower::ServiceBuilder;
use tower_governor::GovernorLayer;
use tower_governor::governor::GovernorConfigBuilder;
use tower_governor::key_extractor::GlobalKeyExtractor;
use tower_resilience::adaptive::{AdaptiveLimiterLayer, Aimd, ConcurrencyAlgorithm, Vegas};

use crate::counter;

/// For the limiters that need one. It is tower-resilience's default, and a quarter of the deadline.
const LATENCY_TARGET: Duration = Duration::from_millis(100);

/// A fixed limit leaves room for as many requests to wait as are being served.
const REQUESTS_PER_WORKER: u32 = 2;

/// The weight of one latency in little-loadshedder's average.
const LITTLE_SMOOTHING: f64 = 0.1;

/// tower-resilience's default ceiling of 100, at the default 20 workers.
const ADAPTIVE_CEILING_PER_WORKER: usize = 5;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Choice {
    /// No limiter
    None,
    /// tidegate, with no setting
    Tidegate,
    /// One in-flight counter with a cap for each priority
    Counter,
    /// tower's concurrency limit, with load shed
    Tower,
    /// tower_governor, at the starting capacity
    Governor,
    /// tower-resilience's adaptive limiter, with AIMD
    ResilienceAimd,
    /// tower-resilience's adaptive limiter, with Vegas
    ResilienceVegas,
    /// little-loadshedder
    LittleLoadshedder,
}

impl Choice {
    pub fn build(self, plan: &Plan) -> anyhow::Result<Limiter> {
        let workers = plan.opening().workers;
        let ceiling = ADAPTIVE_CEILING_PER_WORKER * workers.max(20) as usize;
        Ok(match self {
            Self::None => Limiter::none(),
            Self::Tidegate => Limiter::tidegate(plan)?.0,
            Self::Counter => Limiter::new("counter", move |service| counter::guard(service, workers)),
            Self::Tower => concurrency_limit(workers),
            Self::Governor => governor(plan)?,
            Self::ResilienceAimd => adaptive(
                "resilience-aimd",
                Aimd::builder().max_limit(ceiling).latency_threshold(LATENCY_TARGET).build()?,
            ),
            Self::ResilienceVegas => {
                adaptive("resilience-vegas", Vegas::builder().max_limit(ceiling).build()?)
            }
            Self::LittleLoadshedder => little_loadshedder(),
        })
    }
}

/// `Router::layer` would make a limit for each route and method. This keeps one for the whole service.
fn whole<S>(guarded: S) -> Router
where
    S: tower::Service<axum::extract::Request, Response = Response, Error = Infallible>
        + Clone
        + Send
        + Sync
        + 'static,
    S::Future: Send,
{
    Router::new().fallback_service(guarded)
}

async fn unavailable(_: BoxError) -> StatusCode {
    StatusCode::SERVICE_UNAVAILABLE
}

fn concurrency_limit(workers: u32) -> Limiter {
    Limiter::new("tower", move |service| {
        let shed = ServiceBuilder::new().layer(HandleErrorLayer::new(unavailable)).load_shed();
        whole(shed.concurrency_limit((REQUESTS_PER_WORKER * workers) as usize).service(service))
    })
}

fn governor(plan: &Plan) -> anyhow::Result<Limiter> {
    let config = GovernorConfigBuilder::default()
        .key_extractor(GlobalKeyExtractor)
        .period(Duration::from_secs_f64(plan.opening().capacity().recip()))
        .burst_size(REQUESTS_PER_WORKER * plan.opening().workers)
        .finish()
        .context("tower_governor refuses its quota")?;
    Ok(Limiter::new("governor", |service| service.layer(GovernorLayer::new(config))))
}

/// At its limit it only stops being ready, so without load shed the queue would just move in front of it.
fn adaptive(name: &'static str, algorithm: impl ConcurrencyAlgorithm + 'static) -> Limiter {
    Limiter::new(name, |service| {
        let shed = ServiceBuilder::new().layer(HandleErrorLayer::new(unavailable)).load_shed();
        whole(shed.layer(AdaptiveLimiterLayer::new(algorithm)).service(service))
    })
}

fn little_loadshedder() -> Limiter {
    Limiter::new("little-loadshedder", |service| {
        let answer = |response: LoadShedResponse<Response>| match response {
            LoadShedResponse::Inner(response) => response,
            LoadShedResponse::Overload => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        };
        let shed = LoadShedLayer::new(LITTLE_SMOOTHING, LATENCY_TARGET);
        whole(ServiceBuilder::new().map_response(answer).layer(shed).service(service))
    })
}
