use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use bytes::Bytes;
use http_body::Frame;
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tidegate::{Cause, Class, Controller, Engine, EngineBuilder, Law, ManualClock, Priority};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

/// An engine on a clock that only the test moves.
pub struct Rig {
    pub clock: ManualClock,
    pub engine: Engine,
    controller: Controller,
    next_tick: Duration,
}

impl Rig {
    pub fn new() -> Self {
        Self::from(Engine::builder())
    }

    /// Under the classic law, one overload in a few outcomes cuts the rate at the next tick.
    pub fn classic() -> Self {
        Self::from(Engine::builder().law(Law::classic()).latency_target(Duration::from_millis(50)))
    }

    pub fn from(builder: EngineBuilder) -> Self {
        let clock = ManualClock::new();
        let (engine, controller) = builder.clock(clock.clone()).build_manual().unwrap();
        Self { clock, engine, controller, next_tick: Duration::ZERO }
    }

    pub fn fixed(&self, name: &str, priority: Priority, per_second: f64, burst: u32) -> Class {
        let class = self.engine.class_builder(name, priority);
        class.min_rate(per_second).max_rate(per_second).burst(burst).build().unwrap()
    }

    /// A class with no setting, under the learned limit.
    pub fn class(&self, name: &str, priority: Priority) -> Class {
        self.engine.class(name, priority).unwrap()
    }

    pub fn capped(&self, name: &str, priority: Priority, max_in_flight: u32) -> Class {
        self.engine.class_builder(name, priority).max_in_flight(max_in_flight).build().unwrap()
    }

    /// Moves the clock, and ticks if a tick is due.
    pub fn advance(&mut self, by: Duration) {
        self.clock.advance(by);
        if self.clock.now() >= self.next_tick {
            self.next_tick = self.clock.now() + self.controller.tick();
        }
    }

    /// Whether the next tick finds too many overloads. One that comes after its permit shows nowhere else.
    pub fn hears_overload(&mut self) -> bool {
        self.advance(Duration::from_secs(1));
        self.engine.signal().cause == Cause::Errors
    }
}

/// How a class's permits ended: succeeded, overloaded, ignored, cancelled.
pub fn endings(class: &Class) -> [u64; 4] {
    let counts = class.snapshot();
    [counts.succeeded, counts.overloaded, counts.ignored, counts.cancelled]
}

pub const SUCCEEDED: [u64; 4] = [1, 0, 0, 0];
pub const OVERLOADED: [u64; 4] = [0, 1, 0, 0];
pub const IGNORED: [u64; 4] = [0, 0, 1, 0];
pub const CANCELLED: [u64; 4] = [0, 0, 0, 1];

/// No wait: a test that sets it is about refusals.
pub const AT_ONCE: Duration = Duration::ZERO;

/// A wait that no test outlasts.
pub const LONG: Duration = Duration::from_secs(60);

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// How many of the class's requests wait or have been refused.
pub fn held_back(class: &Class) -> u64 {
    let counts = class.snapshot();
    counts.waiters + counts.rejected.total()
}

/// Fails instead of hanging. What it waits for needs no move of the manual clock.
pub async fn soon<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(30), future).await.unwrap_or_else(|_| panic!("never: {what}"))
}

/// One HTTP/2 connection.
pub async fn connect_http2(url: &str) -> SendRequest<axum::body::Body> {
    let socket = TcpStream::connect(url.trim_start_matches("http://")).await.unwrap();
    socket.set_nodelay(true).unwrap();
    let (sender, connection) = handshake(TokioExecutor::new(), TokioIo::new(socket)).await.unwrap();
    tokio::spawn(connection);
    sender
}

pub async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// Serves until the test's runtime ends, and returns the base URL.
pub async fn serve(app: Router) -> String {
    let (listener, address) = listen().await;
    let listener = axum::serve::ListenerExt::tap_io(listener, |socket| _ = socket.set_nodelay(true));
    tokio::spawn(axum::serve(listener, app).into_future());
    format!("http://{address}")
}

pub fn http_client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

/// Waits for something that crosses a socket. The time limit only turns a hang into a failure.
pub async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let waiting = async {
        while !holds() {
            tokio::task::yield_now().await;
        }
    };
    soon(what, waiting).await;
}

/// A body that yields what the test sends, and ends when the sender is dropped.
pub fn piped_body() -> (mpsc::UnboundedSender<Frame<Bytes>>, axum::body::Body) {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let frames = futures_util::stream::poll_fn(move |cx| {
        receiver.poll_recv(cx).map(|frame| frame.map(Ok::<_, Infallible>))
    });
    (sender, axum::body::Body::new(http_body_util::StreamBody::new(frames)))
}
