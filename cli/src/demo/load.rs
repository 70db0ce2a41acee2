//! The open-loop load generator: requests leave on schedule, whatever became of earlier ones.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, bail};
use axum::extract::{Request as HttpRequest, State};
use axum::middleware::{map_request, map_request_with_state};
use hyper::StatusCode;
use tidegate::Engine;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use super::backend;
use super::connection::Connection;
use super::limiter::{Limiter, class_of};
use super::plan::{DEADLINE, Plan, Request};
use super::report::Results;
use super::tally::{Delays, Outcome, Tally};

/// Time to connect before the first request is due.
const LEAD_IN: Duration = Duration::from_millis(100);

/// The plan being put through one limiter, against a service of its own.
pub struct Run {
    pub(super) limiter: &'static str,
    pub(super) engine: Option<Engine>,
    pub(super) progress: Arc<Progress>,
    sender: JoinHandle<anyhow::Result<Results>>,
}

pub(super) struct Progress {
    pub plan: Arc<Plan>,
    pub origin: Instant,
    tally: Mutex<Tally>,
}

impl Progress {
    pub fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Run {
    /// After `stop` no request is sent, and those under way get their time.
    pub async fn start(plan: Arc<Plan>, limiter: Limiter, stop: CancellationToken) -> anyhow::Result<Self> {
        let origin = Instant::now() + LEAD_IN;
        let progress = Arc::new(Progress { plan: plan.clone(), origin, tally: Mutex::default() });
        let service =
            backend::router(plan.clone(), origin).layer(map_request_with_state(progress.clone(), note_wait));
        let service = (limiter.guard)(service).layer(map_request(async |mut request: HttpRequest| {
            request.extensions_mut().insert(Instant::now());
            request
        }));
        let connection = Connection::to(service, plan.computes()).await?;
        let sender = tokio::spawn(send_all(limiter.name, progress.clone(), connection, stop));
        Ok(Self { limiter: limiter.name, engine: limiter.engine, progress, sender })
    }

    pub fn is_finished(&self) -> bool {
        self.sender.is_finished()
    }

    pub async fn finish(self) -> anyhow::Result<Results> {
        self.sender.await?.with_context(|| format!("a request failed with the limiter `{}`", self.limiter))
    }
}

/// Behind the limiter. The request holds the time at which it reached the limiter.
async fn note_wait(State(progress): State<Arc<Progress>>, request: HttpRequest) -> HttpRequest {
    if let Some((came, class)) = request.extensions().get::<Instant>().zip(class_of(request.uri())) {
        progress.tally().record_start(
            progress.plan.phase_index(*came - progress.origin),
            class,
            came.elapsed(),
        );
    }
    request
}

async fn send_all(
    limiter: &'static str,
    progress: Arc<Progress>,
    connection: Connection,
    stop: CancellationToken,
) -> anyhow::Result<Results> {
    let mut callers = JoinSet::new();
    let mut lag = Delays::default();
    let mut duration = progress.plan.duration();
    for &request in progress.plan.requests() {
        let due = progress.origin + request.at;
        if due > Instant::now() {
            stop.run_until_cancelled(sleep_until(due)).await;
        }
        if stop.is_cancelled() {
            duration = request.at.min(progress.origin.elapsed());
            break;
        }
        lag.record(due.elapsed());
        callers.spawn(call(progress.clone(), connection.clone(), request));
        while let Some(ended) = callers.try_join_next() {
            ended??;
        }
    }
    while let Some(ended) = callers.join_next().await {
        ended??;
    }
    Ok(Results { limiter, tally: progress.tally().clone(), duration, lag })
}

/// Latency and deadline count from the scheduled arrival, so a generator that falls behind hides nothing.
async fn call(progress: Arc<Progress>, mut connection: Connection, request: Request) -> anyhow::Result<()> {
    let due = progress.origin + request.at;
    let status = timeout_at(due + DEADLINE, connection.get(request.class)).await.ok().transpose()?;
    let latency = due.elapsed();
    let outcome = match status {
        Some(StatusCode::OK) if latency <= DEADLINE => Outcome::Succeeded(latency),
        Some(StatusCode::OK) | None => Outcome::TimedOut,
        Some(StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS) => Outcome::Rejected,
        Some(other) => bail!("the service answered {other}"),
    };
    progress.tally().record(progress.plan.phase_index(request.at), request.class, outcome);
    Ok(())
}
