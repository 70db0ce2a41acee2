//! Tells a slow caller from a slow service.
//!
//! While a request waits for its caller, to send more or to read more, nothing polls it. So a task looks in
//! on it, and ends its permit once the caller sets the pace. A shorter wait is taken out of the latency.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use tokio::runtime::Handle;

use super::account::Account;
use crate::Class;

/// A caller sets the pace once it has taken this long in all, and most of the request's life. It allows a
/// round trip across a continent.
const PATIENCE: Duration = Duration::from_millis(100);

const TIME_BETWEEN_LOOKS: Duration = Duration::from_millis(25);

/// An account that a request's future and its bodies share. No other request ever takes the lock.
#[derive(Debug)]
pub(super) struct SharedAccount(Mutex<Watched>);

#[derive(Debug)]
pub(super) struct Watched {
    pub account: Account,
    started: Duration,
    waited: Duration,
    waiting_since: Option<Duration>,
    has_watcher: bool,
    /// A body was dropped while it was awaited, as when a timeout ends a handler.
    gave_up: bool,
}

impl SharedAccount {
    pub fn new(account: Account) -> Arc<Self> {
        let started = account.class().map_or(Duration::ZERO, Class::now);
        let (waited, waiting_since) = (Duration::ZERO, None);
        let watched = Watched { account, started, waited, waiting_since, has_watcher: false, gave_up: false };
        Arc::new(Self(Mutex::new(watched)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Watched> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Watched {
    pub fn was_left_waiting(&self) -> bool {
        self.waiting_since.is_some() || self.gave_up
    }

    /// Takes the wait so far out of the latency, and stops the timing if the caller sets the pace.
    pub fn book_wait(&mut self) {
        let (Some(since), Account::Timed(permit)) = (self.waiting_since, &mut self.account) else { return };
        let now = permit.class().now();
        let wait = now.saturating_sub(since);
        permit.exclude(wait);
        self.waiting_since = Some(now);
        self.waited += wait;
        if self.waited > PATIENCE.max(now.saturating_sub(self.started) / 2) {
            self.account.stop_timing();
        }
    }
}

impl Drop for Watched {
    /// A cancelled permit that has lived long counts as slow, which a slow caller must not bring about.
    fn drop(&mut self) {
        self.book_wait();
    }
}

/// Tells a [`Call`](super::Call) when it is waiting for its caller. It does not keep the call alive.
///
/// A request's body waits while it is pending. A response's body waits from each chunk until the next poll.
#[derive(Debug, Default)]
pub struct Peer {
    account: Weak<SharedAccount>,
    is_waiting: bool,
}

impl Peer {
    pub(super) fn of(account: &Arc<SharedAccount>) -> Self {
        Self { account: Arc::downgrade(account), is_waiting: false }
    }

    /// Says whether it is the caller's turn. That time is no latency, and after 100 ms of it, if that is most of
    /// the call's life, the call stops being timed and in flight.
    ///
    /// The first wait starts a task on the current tokio runtime, which needs its timer enabled. Without a
    /// runtime, a wait is judged only when it ends.
    #[inline]
    pub fn set_waiting(&mut self, waiting: bool) {
        if self.is_waiting != waiting {
            self.change_turn(waiting);
        }
    }

    fn change_turn(&mut self, waiting: bool) {
        self.is_waiting = waiting;
        let Some(account) = self.account.upgrade() else { return };
        let mut watched = account.lock();
        watched.book_wait();
        watched.waiting_since = watched.account.class().filter(|_| waiting).map(Class::now);
        if waiting && watched.account.is_timed() && !watched.has_watcher {
            watched.has_watcher = true;
            drop(watched);
            if let Ok(runtime) = Handle::try_current() {
                runtime.spawn(watch(self.account.clone()));
            }
        }
    }

    /// The caller has shown that it sets the pace: the call stops being timed and in flight.
    pub fn stop_timing(&mut self) {
        if let Some(account) = self.account.upgrade() {
            account.lock().account.stop_timing();
        }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        if self.is_waiting
            && let Some(account) = self.account.upgrade()
        {
            let mut watched = account.lock();
            watched.book_wait();
            (watched.waiting_since, watched.gave_up) = (None, true);
        }
    }
}

async fn watch(account: Weak<SharedAccount>) {
    loop {
        tokio::time::sleep(TIME_BETWEEN_LOOKS).await;
        let Some(account) = account.upgrade() else { return };
        let mut watched = account.lock();
        watched.book_wait();
        if !watched.account.is_timed() {
            return;
        }
    }
}
