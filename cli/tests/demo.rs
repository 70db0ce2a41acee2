//! `tidegate demo`. These run on real time, so they assert only what holds however slow the machine is.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::extract::Request as HttpRequest;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use clap::Parser;
use serde_json::Value;
use tempfile::TempDir;
use tidegate::Priority::{self, Bulk, Critical};
use tidegate_cli::demo::limiter::Limiter;
use tidegate_cli::demo::plan::{Phase, Plan, Request};
use tidegate_cli::demo::report::{Report, Results};
use tidegate_cli::demo::tally::{Delays, Outcome, Tally};
use tidegate_cli::demo::{LoadArgs, Run};
use tokio_util::sync::CancellationToken;

/// A folder of traces, in which the demo runs.
struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        for (name, text) in files {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        Self(folder)
    }

    fn demo(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tidegate"));
        command.arg("demo").args(arguments.split(' ')).current_dir(self.0.path());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// The milliseconds at which `a.csv` as critical and `b.csv` as bulk arrive, at speed 10.
    fn schedule(&self) -> Vec<(u128, Priority)> {
        #[derive(Parser)]
        struct Flags {
            #[command(flatten)]
            load: LoadArgs,
        }
        let trace =
            |class: &str, name: &str| format!("--trace={class}={}", self.0.path().join(name).display());
        let flags =
            Flags::parse_from(["demo", "--speed=10", &trace("critical", "a.csv"), &trace("bulk", "b.csv")]);
        flags
            .load
            .plan()
            .unwrap()
            .requests()
            .iter()
            .map(|request| (request.at.as_millis(), request.class))
            .collect()
    }
}

/// One worker, and a request at each of these milliseconds.
fn plan(arrivals: impl Iterator<Item = (u64, Priority)>) -> Arc<Plan> {
    let requests: Vec<Request> =
        arrivals.map(|(at, class)| Request { at: Duration::from_millis(at), class }).collect();
    let end = requests.last().unwrap().at + Duration::from_millis(20);
    Arc::new(Plan::new(vec![Phase { name: "trace", start: Duration::ZERO, end, workers: 1 }], requests))
}

async fn run(plan: Arc<Plan>, limiter: Limiter) -> anyhow::Result<Results> {
    Run::start(plan, limiter, CancellationToken::new()).await?.finish().await
}

fn answering(status: StatusCode) -> Limiter {
    Limiter::new("fixed", move |service| {
        service.layer(from_fn(move |_: HttpRequest, _: Next| async move { status }))
    })
}

#[test]
fn the_four_phases_offer_their_stated_load() {
    let plan = Plan::four_phases(20).unwrap();
    let expected = [
        ("healthy", 1000.0, 700.0),
        ("flood", 1000.0, 3000.0),
        ("halved", 500.0, 3000.0),
        ("recovery", 1000.0, 700.0),
    ];
    assert_eq!(plan.phases().len(), expected.len());
    for (phase, (name, capacity, demand)) in plan.phases().iter().zip(expected) {
        let arrivals =
            plan.requests().iter().filter(|request| (phase.start..phase.end).contains(&request.at));
        let rate = arrivals.count() as f64 / (phase.end - phase.start).as_secs_f64();
        assert_eq!((phase.name, phase.capacity()), (name, capacity));
        assert!((rate / demand - 1.0).abs() < 0.05, "{name}: {rate}");
    }
}

#[test]
fn traces_keep_their_distance_unless_they_were_recorded_apart() {
    let critical = ("a.csv", "time\n2024-02-21 15:30:15\n2024-02-21 15:30:05\n");
    let together = Folder::with(&[critical, ("b.csv", "1708529410000\n")]);
    assert_eq!(together.schedule(), [(0, Critical), (500, Bulk), (1000, Critical)]);
    let apart = Folder::with(&[critical, ("b.csv", "7\n12\n")]);
    assert_eq!(apart.schedule(), [(0, Bulk), (0, Critical), (500, Bulk), (1000, Critical)]);
}

#[tokio::test]
async fn the_service_keeps_working_for_callers_who_gave_up() {
    let backlog = (0..1500).map(|at| (at, Bulk));
    let results = run(plan(backlog.chain([(2000, Critical)])), Limiter::none()).await.unwrap();
    let bulk = results.tally.counts(|_, class| class == Bulk);
    assert_eq!((bulk.offered(), bulk.rejected), (1500, 0));
    assert!(bulk.succeeded < 100, "one worker cannot serve {bulk:?} in under two seconds");
    assert_eq!(results.tally.counts(|_, class| class == Critical).timed_out, 1);
}

#[tokio::test]
async fn a_caller_who_gives_up_cancels_the_request_in_the_limiter() {
    let (cancelled, mut cancellations) = tokio::sync::mpsc::unbounded_channel();
    let stop = CancellationToken::new();
    let limiter = Limiter::new("hang", move |service| {
        service.layer(from_fn(move |_: HttpRequest, _: Next| {
            let token = CancellationToken::new();
            cancelled.send(token.clone()).unwrap();
            async move {
                let _cancels_on_drop = token.drop_guard();
                std::future::pending::<StatusCode>().await
            }
        }))
    });
    let run = Run::start(plan((0..600).map(|step| (100 * step, Bulk))), limiter, stop.clone()).await.unwrap();
    cancellations.recv().await.unwrap().cancelled().await;
    assert!(!run.is_finished(), "the request was dropped only with the connection");

    stop.cancel();
    let results = run.finish().await.unwrap();
    let counts = results.tally.counts(|_, _| true);
    assert!((1..600).contains(&counts.timed_out) && counts.offered() == counts.timed_out, "{counts:?}");
    assert!(results.duration < Duration::from_secs(59));
}

#[tokio::test]
async fn the_time_that_a_limiter_holds_a_request_is_its_wait() {
    let holding = Limiter::new("hold", |service| {
        service.layer(from_fn(async |request: HttpRequest, next: Next| {
            tokio::time::sleep(Duration::from_millis(30)).await;
            next.run(request).await
        }))
    });
    let results = run(plan((0..20).map(|step| (50 * step, Bulk))), holding).await.unwrap();
    assert!(results.tally.mean_wait(0, Bulk) >= Some(Duration::from_millis(30)));
}

#[tokio::test]
async fn only_503_and_429_count_as_rejections() {
    let arrivals = || plan((0..10).map(|step| (50 * step, Bulk)));
    for status in [StatusCode::SERVICE_UNAVAILABLE, StatusCode::TOO_MANY_REQUESTS] {
        let counts = run(arrivals(), answering(status)).await.unwrap().tally.counts(|_, _| true);
        assert!(counts.rejected > 0 && counts.succeeded == 0, "{counts:?}");
    }
    let error = run(arrivals(), answering(StatusCode::NOT_FOUND)).await.err().unwrap();
    assert!(format!("{error:#}").contains("404"));
}

#[tokio::test]
async fn a_stall_of_the_generator_counts_against_the_requests_it_delayed() {
    let served = Arc::new(AtomicU64::new(0));
    let stalling = Limiter::new("stall", move |service| {
        service.layer(from_fn(move |_: HttpRequest, _: Next| {
            if served.fetch_add(1, Ordering::Relaxed) == 0 {
                // The test's runtime has one thread, so this stops the generator too.
                std::thread::sleep(Duration::from_millis(900));
            }
            async { StatusCode::OK }
        }))
    });
    let results = run(plan((0..10).map(|step| (50 * step, Bulk))), stalling).await.unwrap();
    assert_eq!(results.tally.counts(|_, _| true).timed_out, 10);
}

fn small_report() -> Report {
    let mut tally = Tally::default();
    let served = Outcome::Succeeded(Duration::from_millis(30));
    for outcome in [served, served, served, Outcome::TimedOut, Outcome::Rejected] {
        tally.record(0, Critical, outcome);
    }
    tally.record(0, Bulk, Outcome::Rejected);
    [0, 8].into_iter().for_each(|wait| tally.record_start(0, Critical, Duration::from_millis(wait)));
    let plan = plan([(0, Bulk), (180, Critical)].into_iter());
    let mut report = Report::new(plan.clone());
    report.add(Results { limiter: "tidegate", tally, duration: plan.duration(), lag: Delays::default() });
    report
}

#[test]
fn the_tables_hold_the_figures() {
    let squeeze = |table: String| table.replace(' ', "");
    let classes = squeeze(small_report().class_table(None));
    assert!(classes.contains("|tidegate|trace|critical|5|3|1|1|30.0|400.0|4.0|\n"), "{classes}");
    assert!(classes.ends_with("|tidegate|trace|bulk|1|0|1|0|-|-|-|"), "{classes}");
    let summary = squeeze(small_report().summary(None));
    for row in
        ["criticalsucceeded,%|tidegate|60.0", "goodput,%ofcapacity|tidegate|30.0", "refused,%|tidegate|33.3"]
    {
        assert!(summary.contains(row), "{summary}");
    }
}

#[test]
fn the_table_fits_a_narrow_terminal_and_keeps_its_figures() {
    for width in [120, 80, 50] {
        let table = small_report().class_table(Some(width));
        assert!(table.lines().all(|line| line.len() <= width), "{table}");
        assert!(["tidegate", "critical", "400.0"].iter().all(|text| table.contains(text)), "{table}");
    }
}

#[test]
fn json_is_the_table_alone_and_accounts_for_every_request() {
    let folder =
        Folder::with(&[("a.csv", "Checkout\n\nTime;Size\n0,5;1\n1,5;1\n3;1\n"), ("b.csv", "1\n2\n")]);
    let output = folder
        .demo("--trace Critical=a.csv --trace bulk=b.csv --speed 10 --workers 11 --json")
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let rows: Vec<serde_json::Map<String, Value>> = serde_json::from_slice(&output.stdout).unwrap();
    let expected =
        [("none", "critical", 3), ("none", "bulk", 2), ("tidegate", "critical", 3), ("tidegate", "bulk", 2)];
    assert_eq!(rows.len(), expected.len());
    for (row, (limiter, class, offered)) in rows.iter().zip(expected) {
        let mut keys: Vec<&str> = row.keys().map(String::as_str).collect();
        keys.sort_unstable();
        assert_eq!(
            keys.join(" "),
            "class limiter mean_wait_ms offered p50_ms p99_ms phase rejected succeeded timed_out"
        );
        assert!(row["limiter"] == limiter && row["class"] == class && row["offered"] == offered, "{row:?}");
        assert!(row["p50_ms"].as_f64().unwrap() >= 20.0, "{row:?}");
    }
}

#[test]
fn a_pipe_gets_plain_lines_and_then_the_tables() {
    let output = Folder::with(&[("a.csv", "0\n1.5\n")]).demo("--trace normal=a.csv").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(text.lines().any(|line| line.starts_with("tidegate") && line.contains(", waiting ")), "{text}");
    assert!(!text.contains("10000000000"), "a class that nothing holds back shows no limit: {text}");
    assert!(text.contains("| timed out |") && text.contains("goodput") && !text.contains('\x1b'), "{text}");
}

#[test]
fn metrics_are_served_and_a_closed_pipe_ends_the_demo_quietly() {
    let folder = Folder::with(&[]);
    let mut demo = folder.demo("--workers 2 --metrics 0").spawn().unwrap();
    let output = demo.stdout.take().unwrap();
    let note = BufReader::new(demo.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let address = note.strip_prefix("Metrics: http://").unwrap().strip_suffix("/metrics").unwrap();
    assert!(address.starts_with("127.0.0.1:"), "{note}");

    let mut scrape = TcpStream::connect(address).unwrap();
    scrape.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    let mut page = String::new();
    scrape.read_to_string(&mut page).unwrap();

    drop(output);
    let ended = demo.wait_with_output().unwrap();
    assert!(page.contains("# TYPE tidegate_"), "{page}");
    assert!(ended.status.success() && !String::from_utf8_lossy(&ended.stderr).contains("error"), "{ended:?}");
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let dense: String = (0..20_001).map(|step| format!("{step}\n")).collect();
    let folder =
        Folder::with(&[("bad.csv", "time\n1\n\nsoon\n"), ("long.csv", "0\n200000\n"), ("dense.csv", &dense)]);
    for (arguments, cause) in [
        ("--trace bulk=bad.csv", "bad.csv: line 4"),
        ("--trace bulk=absent.csv", "cannot open absent.csv"),
        ("--trace long.csv", "critical=checkout.csv"),
        ("--trace urgent=long.csv", "bulk"),
        ("--trace bulk=long.csv", "raise --speed to 3"),
        ("--trace bulk=dense.csv --speed 1e6", "lower --speed"),
        ("--trace bulk=long.csv --speed -1", "above 0"),
        ("--trace bulk=long.csv --speed NaN", "above 0"),
        ("--speed 2", "--trace"),
        ("--workers 0", "1..=200"),
        ("--workers 1", "cannot be halved"),
    ] {
        let output = folder.demo(arguments).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && message.contains(cause), "{arguments}: {message}");
        assert!(output.stdout.is_empty());
    }
}

#[tokio::test]
async fn a_computing_service_has_its_workers_capacity_and_holds_up_no_caller() {
    // 100 requests of 20 ms, of which at most 20 fit in the deadline.
    let plan = Arc::into_inner(plan((0..100).map(|_| (0, Bulk)))).unwrap().computing(true);
    let (caller, threads) = (std::thread::current().id(), Arc::new(std::sync::Mutex::new(Vec::new())));
    let seen = threads.clone();
    let watching = Limiter::new("watching", move |service| {
        service.layer(from_fn(move |request: HttpRequest, next: Next| {
            seen.lock().unwrap().push(std::thread::current().id());
            next.run(request)
        }))
    });
    let bulk = run(Arc::new(plan), watching).await.unwrap().tally.counts(|_, _| true);
    assert!(bulk.succeeded <= 20 && bulk.succeeded + bulk.timed_out == 100, "{bulk:?}");
    assert!(!threads.lock().unwrap().contains(&caller));
}
