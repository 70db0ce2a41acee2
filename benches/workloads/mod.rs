//! The rows that the table and the criterion benchmarks both time: each a piece of work, done by tidegate and by a peer.

mod ours;
mod peers;
mod post;
mod timing;
mod work;

use tidegate::config::{Config, LiveConfig};
use tidegate::{Engine, EngineBuilder};

use self::ours::Start;
pub use self::work::Workload;

/// One piece of work, and the peer that it is held against.
pub struct Row {
    /// For criterion's reports, and to pick the row on the command line.
    pub id: &'static str,
    pub peer_name: &'static str,
    ours: fn(&mut dyn Start) -> Workload,
    peer: fn() -> Workload,
    /// The most that our time may be of the peer's: on one thread, and on two that share the limiter.
    pub bounds: &'static [f64],
}

impl Row {
    const fn new(
        id: &'static str,
        ours: fn(&mut dyn Start) -> Workload,
        (peer_name, peer): (&'static str, fn() -> Workload),
        bounds: &'static [f64],
    ) -> Self {
        Self { id, peer_name, ours, peer, bounds }
    }

    /// Ours and the peer's, each with its name.
    pub fn sides(&self) -> [(&'static str, Workload); 2] {
        [("tidegate", (self.ours)(&mut Running)), (self.peer_name, (self.peer)())]
    }
}

/// Each side's setup says what is timed.
///
/// Most bounds only keep a row from getting slower: they are the measured ratio, with room for its spread from run to
/// run and from host to host. Those of `flood` and `await` are goals.
pub const ROWS: [Row; 10] = [
    Row::new("post", ours::post, ("ConcurrencyLimit", peers::post), &[1.9, 1.5]),
    Row::new("post-rules", ours::post_by_rules, ("ConcurrencyLimit", peers::post), &[2.0, 1.7]),
    Row::new("flood", ours::flood, ("tower_governor", peers::flood), &[1.0, 1.0]),
    Row::new("await", ours::await_with_room, ("Semaphore", peers::await_with_room), &[0.6, 0.3]),
    Row::new("hand-off", ours::hand_off, ("Semaphore", peers::hand_off), &[3.2, 2.5]),
    Row::new("try", ours::try_admit, ("governor", peers::check), &[0.6, 0.1]),
    Row::new("refusal", ours::refusal, ("governor", peers::refusal), &[1.45, 1.3]),
    Row::new("classes", ours::classes, ("1,000 governors", peers::classes), &[1.0, 0.6]),
    Row::new("owned", ours::owned, ("governor", peers::check), &[1.4, 0.3]),
    Row::new("paced", ours::paced, ("governor + histogram", peers::paced), &[1.9]),
];

/// Engines as users start them: on the real clock, with the congestion thread.
struct Running;

impl Start for Running {
    fn engine(&mut self, builder: EngineBuilder) -> Engine {
        builder.build().expect("valid settings")
    }

    fn config(&mut self, config: Config) -> LiveConfig {
        LiveConfig::start(config).expect("a thread can start")
    }
}
