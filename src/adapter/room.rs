//! Bounds what an engine's waiting requests take from their neighbours: memory, and streams of HTTP/2.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};

use crate::{Class, Priority};

/// The bytes of the bodies that have been read ahead.
pub(super) static BODY_BYTES: Room = Room::new(64 << 20);

/// Half of the 200 streams that hyper allows a connection. A layer cannot tell one connection from another, so
/// it must reckon with all waiters sharing one.
pub(super) static STREAMS: Room = Room::new(100);

/// An amount that each engine's waiters share. When it runs out, the oldest of the least important lose theirs.
pub(super) struct Room {
    size: usize,
    /// An engine is listed only while it has a share.
    engines: Mutex<BTreeMap<usize, Shares>>,
}

/// The first in this order is the first to lose its share.
type Rank = (Reverse<Priority>, u64);

#[derive(Default)]
struct Shares {
    total: usize,
    by_rank: BTreeMap<Rank, (usize, Waker)>,
}

impl Room {
    const fn new(size: usize) -> Self {
        Self { size, engines: Mutex::new(BTreeMap::new()) }
    }

    /// An empty share. No two waiters have the same `ticket`, and an older one has a lower one.
    pub fn share(&'static self, class: &Class, ticket: u64) -> Share {
        Share { room: self, engine: class.engine_id(), rank: (Reverse(class.priority()), ticket), amount: 0 }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<usize, Shares>> {
        self.engines.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Shares {
    fn remove(&mut self, rank: Rank) -> Option<Waker> {
        let (amount, waker) = self.by_rank.remove(&rank)?;
        self.total -= amount;
        Some(waker)
    }
}

pub(super) struct Share {
    room: &'static Room,
    engine: usize,
    rank: Rank,
    amount: usize,
}

impl Share {
    /// Grows the share to `amount`. It is ready once the share is lost, for which `waker` is woken.
    pub fn poll_lost(&mut self, amount: usize, waker: &Waker) -> Poll<()> {
        if amount == 0 {
            return Poll::Pending;
        }
        let mut engines = self.room.lock();
        let shares = engines.entry(self.engine).or_default();
        if shares.remove(self.rank).is_none() && self.amount > 0 {
            return Poll::Ready(());
        }
        self.amount = amount;
        shares.total += amount;
        shares.by_rank.insert(self.rank, (amount, waker.clone()));
        let mut losers = Vec::new();
        while shares.total > self.room.size
            && let Some(&first) = shares.by_rank.keys().next()
        {
            losers.extend(shares.remove(first));
        }
        drop(engines);
        losers.into_iter().for_each(Waker::wake);
        Poll::Pending
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if self.amount > 0 {
            let mut engines = self.room.lock();
            let shares = engines.entry(self.engine).or_default();
            // Dropped after the lock, as a waker's last drop may drop another waiter.
            let _waker = shares.remove(self.rank);
            if shares.total == 0 {
                engines.remove(&self.engine);
            }
            drop(engines);
        }
    }
}
