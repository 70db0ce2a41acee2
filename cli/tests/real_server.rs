//! Holds the forecast against real servers. It goes by real time, so only `scripts/check-forecast` runs it.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{Path, Request};
use axum::middleware::{Next, from_fn};
use axum::routing::get;
use bytes::Bytes;
use http_body_util::Empty;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;
use serde_json::Value;
use tidegate::http::AdmissionLayer;
use tidegate::{Engine, Priority};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Semaphore, oneshot};

/// Seconds. The last of each five is a busy stretch.
const LOG_LENGTH: f64 = 20.0;
/// Of the capacity.
const QUIET_LOAD: f64 = 0.35;
const BUSY_LOAD: f64 = 1.2;
/// Seconds of the recorded load before the flood, as in the forecast.
const WARM_UP: f64 = 10.0;
const FLOOD: u32 = 5;
const DEADLINE: Duration = Duration::from_secs(1);
/// By which a result may miss the forecast's figure, if it is outside the range.
const POINTS: f64 = 10.0;
const HEADER: &str = "start_time,path,status,duration_ms\n";

#[derive(Clone, Copy)]
struct Service {
    name: &'static str,
    /// Without a pool, handlers compute on the server's one thread.
    pool: Option<usize>,
    mean_seconds: f64,
}

/// When it is sent, in seconds, and the microseconds of work that it asks for.
type Planned = (f64, u64);

impl Service {
    fn traffic(self) -> Vec<Planned> {
        let capacity = self.pool.unwrap_or(1) as f64 / self.mean_seconds;
        let (mut random, mut now) = (Xoshiro256PlusPlus::seed_from_u64(1), 0.0);
        let next = || {
            let load = if now % 5.0 < 4.0 { QUIET_LOAD } else { BUSY_LOAD };
            now += random.sample::<f64, _>(Exp1) / (load * capacity);
            (now < LOG_LENGTH)
                .then(|| (now, (1e6 * self.mean_seconds * random.random_range(0.4..1.6)) as u64))
        };
        std::iter::from_fn(next).collect()
    }

    fn router(self) -> Router {
        let pool = self.pool.map(|size| Arc::new(Semaphore::new(size)));
        let handler = async move |Path(micros): Path<u64>| {
            let (work, started) = (Duration::from_micros(micros), Instant::now());
            if let Some(pool) = pool {
                let _connection = pool.acquire().await;
                tokio::time::sleep(work).await;
            } else {
                while started.elapsed() < work {}
            }
        };
        Router::new().route("/work/{micros}", get(handler))
    }
}

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

fn line(origin: Instant, started: Instant, status: u16) -> String {
    let (at, took) = (started - origin, started.elapsed());
    format!("{:.3},/work,{status},{:.1}\n", at.as_secs_f64(), 1e3 * took.as_secs_f64())
}

/// Sends the plan to a new server over HTTP/1.1. Each request's status, and its line as a proxy would log it.
fn run(router: Router, plan: &[Planned]) -> Vec<(u16, String)> {
    let ((stop, stopped), (bound, address)) = (oneshot::channel::<()>(), oneshot::channel::<SocketAddr>());
    let server = std::thread::spawn(move || {
        runtime().block_on(async {
            let socket = tokio::net::TcpSocket::new_v4().unwrap();
            socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
            bound.send(socket.local_addr().unwrap()).unwrap();
            tokio::spawn(axum::serve(socket.listen(4096).unwrap(), router).into_future());
            _ = stopped.await;
        })
    });
    let answers = runtime().block_on(async {
        let (address, client) =
            (address.await.unwrap(), Client::builder(TokioExecutor::new()).build_http::<Empty<Bytes>>());
        let origin = Instant::now() + Duration::from_millis(200);
        let mut callers = Vec::new();
        for &(at, micros) in plan {
            tokio::time::sleep_until((origin + Duration::from_secs_f64(at)).into()).await;
            let call = client.get(format!("http://{address}/work/{micros}").parse().unwrap());
            callers.push(tokio::spawn(async move {
                let started = Instant::now();
                let answer = tokio::time::timeout(DEADLINE, call).await;
                let status =
                    answer.map_or(499, |answer| answer.expect("a connection failed").status().as_u16());
                (status, line(origin, started, status))
            }));
        }
        let mut answers = Vec::new();
        for caller in callers {
            answers.push(caller.await.unwrap());
        }
        answers
    });
    drop(stop);
    server.join().unwrap();
    answers
}

/// The log of a proxy in front, and the server's own, which cannot see the queue in its runtime.
fn healthy_logs(service: Service) -> [(&'static str, String); 2] {
    let (origin, own) = (Instant::now(), Arc::new(Mutex::new(HEADER.to_owned())));
    let log = own.clone();
    let logger = from_fn(move |request: Request, next: Next| {
        let log = log.clone();
        async move {
            let started = Instant::now();
            let response = next.run(request).await;
            log.lock().unwrap().push_str(&line(origin, started, response.status().as_u16()));
            response
        }
    });
    let answers = run(service.router().layer(logger), &service.traffic());
    let is_healthy = answers.iter().all(|(status, _)| *status == 200);
    assert!(is_healthy, "requests timed out at the healthy load: the machine is too busy for this check");
    let proxys = answers.into_iter().fold(HEADER.to_owned(), |log, (_, line)| log + &line);
    [("a proxy's", proxys), ("its own", own.lock().unwrap().clone())]
}

/// In percent.
fn served_in_a_flood(service: Service, is_guarded: bool) -> f64 {
    let (traffic, warm_up) = (service.traffic(), if is_guarded { WARM_UP } else { 0.0 });
    let mut plan: Vec<Planned> = traffic.iter().copied().filter(|(at, _)| *at < warm_up).collect();
    let uncounted = plan.len();
    for lap in 0..FLOOD {
        let faster = |at: f64| warm_up + (f64::from(lap) * LOG_LENGTH + at) / f64::from(FLOOD);
        plan.extend(traffic.iter().map(|&(at, micros)| (faster(at), micros)));
    }
    let engine = Engine::builder().build().unwrap();
    let layer = AdmissionLayer::new(engine.class("work", Priority::Normal).unwrap());
    let answers = run(if is_guarded { service.router().layer(layer) } else { service.router() }, &plan);
    let counted = &answers[uncounted..];
    100.0 * counted.iter().filter(|(status, _)| *status == 200).count() as f64 / counted.len() as f64
}

fn forecast(log: &str) -> Value {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, log).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_tidegate"));
    let output = command.args(["sim", "--json", "--deadline=1s", "--log"]).arg(file.path()).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

#[test]
#[ignore = "takes 140 s on an idle machine: run scripts/check-forecast"]
fn the_share_served_at_five_times_the_load_is_as_forecast() {
    let mut misses = 0;
    println!(
        "\n| Service | Log | Workers | Limiter | Forecast, % | Range, % | Real, % | |\n|---|---|---|---|--:|--:|--:|---|"
    );
    for service in [
        Service { name: "a pool of 8 that sleeps", pool: Some(8), mean_seconds: 0.04 },
        Service { name: "one thread that computes", pool: None, mean_seconds: 0.01 },
    ] {
        let logs = healthy_logs(service);
        let real = [false, true].map(|is_guarded| served_in_a_flood(service, is_guarded));
        for (writer, log) in logs {
            let answer = forecast(&log);
            let case =
                answer["cases"].as_array().unwrap().iter().find(|case| case["load"] == f64::from(FLOOD));
            let workers =
                format!("{} of {}", answer["assumed"]["workers"], answer["assumed"]["workers_range"]);
            for (run, real) in case.unwrap()["runs"].as_array().unwrap().iter().zip(real) {
                let figure = |pointer: &str| run["total"].pointer(pointer).and_then(Value::as_f64).unwrap();
                let likeliest = 100.0 * figure("/succeeded") / figure("/offered");
                let [low, high] = ["/succeeded_range_percent/0", "/succeeded_range_percent/1"].map(figure);
                let holds = (real - likeliest).abs() <= POINTS || (low..=high).contains(&real);
                misses += u32::from(!holds);
                let (name, limiter) = (service.name, run["limiter"].as_str().unwrap());
                let verdict = if holds { "holds" } else { "MISSED" };
                println!(
                    "| {name} | {writer} | {workers} | {limiter} | {likeliest:.1} | {low:.1} to {high:.1} | {real:.1} | {verdict} |"
                );
            }
        }
    }
    assert_eq!(misses, 0);
}
