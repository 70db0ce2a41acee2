//! The work that the criterion benchmarks and the table both time: each row, done by tidegate and by a peer.

mod calls;
#[cfg(feature = "tower")]
mod layers;
mod timing;

pub use timing::Workload;

/// Every row is timed on each of these numbers of threads, which share one limiter.
pub const THREADS: [usize; 2] = [1, 2];

/// One piece of work, and the peer that it is held against.
pub struct Row {
    /// For criterion's reports, and to pick the row on the command line.
    pub id: &'static str,
    pub peer_name: &'static str,
    pub ours: fn() -> Workload,
    pub peer: fn() -> Workload,
}

/// Each side's setup, in `calls` and `layers`, says what is timed.
pub const ROWS: &[Row] = &[
    Row { id: "admit", peer_name: "governor", ours: calls::admit, peer: calls::governor_admit },
    Row { id: "reject", peer_name: "governor", ours: calls::reject, peer: calls::governor_reject },
    Row { id: "limited", peer_name: "governor", ours: calls::limited, peer: calls::governor_limited },
    Row { id: "owned", peer_name: "governor", ours: calls::owned, peer: calls::governor_admit },
    Row { id: "classes", peer_name: "1,000 governors", ours: calls::classes, peer: calls::governor_classes },
    Row { id: "keys", peer_name: "governor, keyed", ours: calls::keys, peer: calls::governor_keys },
    Row {
        id: "keys-limited",
        peer_name: "governor, keyed",
        ours: calls::limited_keys,
        peer: calls::governor_limited_keys,
    },
    #[cfg(feature = "tower")]
    Row { id: "layer", peer_name: "tower_governor", ours: layers::admission, peer: layers::governor },
    #[cfg(feature = "tower")]
    Row { id: "no-layer", peer_name: "tower_governor", ours: layers::bare, peer: layers::governor },
];

/// One class with no setting, asked at a steady rate. At ordinary rates every request is timed, so the peer
/// times its own.
#[allow(dead_code, reason = "criterion has no paced rows")]
pub const PACED: Row =
    Row { id: "paced", peer_name: "governor + histogram", ours: calls::admit, peer: calls::governor_timed };
