//! Tells a slow caller, or an idle stream, from a slow service.
//!
//! While a request waits for its caller, to send more or to read more, nothing polls it. So a task looks in on it,
//! and has its permit stand aside once the caller sets the pace. A shorter wait is taken out of the latency.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::runtime::Handle;

use crate::{Class, Outcome, OwnedPermit, UntimedWork};

/// A caller sets the pace once it has taken this long in all, and most of the request's life. It allows a
/// round trip across a continent.
const SLOW_PEER: Duration = Duration::from_millis(100);

/// A stream that has given nothing for this long is waiting for events, and not for the service.
const IDLE_STREAM: Duration = Duration::from_secs(30);

/// The time between two looks grows by this step, so that long streams cost few of them.
const LOOK_STEP: Duration = Duration::from_millis(25);
const LONGEST_LOOK_STEPS: u32 = 10;

/// What the engine is still owed about one request. Dropping it cancels the permit.
#[derive(Debug, Default)]
pub(super) enum Account {
    /// Nothing: the request has no class, or has ended.
    #[default]
    Settled,
    Held(OwnedPermit),
    Untimed(UntimedWork),
}

impl Account {
    pub fn class(&self) -> Option<&Class> {
        match self {
            Self::Settled => None,
            Self::Held(permit) => Some(permit.class()),
            Self::Untimed(work) => Some(work.class()),
        }
    }

    #[inline(always)]
    pub fn finish(&mut self, outcome: Outcome) {
        match mem::take(self) {
            Self::Settled => {}
            Self::Held(permit) => permit.finish(outcome),
            Self::Untimed(work) => work.finish(outcome),
        }
    }
}

/// What a request's future, its two bodies and the task that looks in share. No other request takes the lock.
#[derive(Debug, Default)]
pub(super) struct Watch {
    state: Mutex<Watched>,
    is_used: AtomicBool,
}

#[derive(Debug, Default)]
pub(super) struct Watched {
    pub account: Account,
    pub awaits_sender: bool,
    pub awaits_reader: bool,
    /// The request's body was dropped while it was awaited, as when a timeout ends a handler.
    pub gave_up: bool,
    pub is_aside: bool,
    /// The response streams, and its latency ends with its first chunk.
    pub is_stream: bool,
    started: Duration,
    now: Duration,
    waited: Duration,
    has_watcher: bool,
}

impl Watch {
    /// Whether no body holds the watch, and none has had to wait.
    #[inline]
    pub fn is_as_new(self: &Arc<Self>) -> bool {
        let is_alone = Arc::strong_count(self) == 1;
        // Pairs with the release in the drop of the body's `Arc`, which may have been on another thread.
        fence(Ordering::Acquire);
        is_alone && !self.is_used.load(Ordering::Relaxed)
    }

    /// Brings the state up to date, changes it, and sees that it is looked in on if it needs that.
    #[inline(never)]
    pub fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut Watched) -> T) -> T {
        self.is_used.store(true, Ordering::Relaxed);
        let mut watched = self.lock();
        let output = change(&mut watched);
        if (watched.awaits_peer() || watched.is_stream)
            && watched.is_timed()
            && !mem::replace(&mut watched.has_watcher, true)
        {
            drop(watched);
            if let Ok(runtime) = Handle::try_current() {
                runtime.spawn(Arc::clone(self).look_in());
            }
        }
        output
    }

    #[inline(never)]
    pub fn cancel(&self) {
        let _account = mem::take(&mut self.lock().account);
    }

    fn lock(&self) -> MutexGuard<'_, Watched> {
        let mut watched = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        watched.catch_up();
        watched
    }

    async fn look_in(self: Arc<Self>) {
        let mut steps = 0;
        while self.lock().is_timed() {
            steps = LONGEST_LOOK_STEPS.min(steps + 1);
            tokio::time::sleep(LOOK_STEP * steps).await;
        }
    }
}

impl Watched {
    pub fn open(&mut self, account: Account) {
        self.now = account.class().map_or(Duration::ZERO, Class::now);
        (self.account, self.started) = (account, self.now);
    }

    pub fn is_timed(&self) -> bool {
        matches!(self.account, Account::Held(_)) && !self.is_aside
    }

    /// Takes the latency. The permit stands aside from then on.
    pub fn first_chunk(&mut self) {
        self.set_aside(OwnedPermit::first_chunk);
    }

    pub fn stand_aside(&mut self) {
        self.set_aside(OwnedPermit::stand_aside);
    }

    fn set_aside(&mut self, how: fn(&mut OwnedPermit)) {
        if let Account::Held(permit) = &mut self.account
            && !mem::replace(&mut self.is_aside, true)
        {
            how(permit);
        }
    }

    fn awaits_peer(&self) -> bool {
        self.awaits_sender || self.awaits_reader
    }

    /// Takes the peer's time since the last look out of the latency, and stands aside if that is due.
    fn catch_up(&mut self) {
        let awaits_peer = self.awaits_peer();
        let (Account::Held(permit), false) = (&mut self.account, self.is_aside) else { return };
        let now = permit.class().now();
        let (passed, age) = (now.saturating_sub(self.now), now.saturating_sub(self.started));
        self.now = now;
        if awaits_peer {
            permit.exclude(passed);
            self.waited += passed;
        }
        if self.waited > SLOW_PEER.max(age / 2) || (self.is_stream && age > IDLE_STREAM) {
            self.stand_aside();
        }
    }
}

/// Tells a [`Call`](super::Call) when its request's body is waiting for the sender. It does not keep the call alive.
#[derive(Debug, Default)]
pub struct Peer {
    pub(super) watch: Option<Arc<Watch>>,
    pub(super) is_waiting: bool,
}

impl Peer {
    /// Says whether it is the sender's turn. That time is no latency, and after 100 ms of it, if that is most of
    /// the call's life, the call [stands aside](OwnedPermit::stand_aside).
    ///
    /// The first wait starts a task on the current tokio runtime, which needs its timer enabled. Without a
    /// runtime, a wait is judged only when it ends.
    #[inline]
    pub fn set_waiting(&mut self, waiting: bool) {
        if mem::replace(&mut self.is_waiting, waiting) != waiting
            && let Some(watch) = &self.watch
        {
            watch.update(|watched| watched.awaits_sender = waiting);
        }
    }
}

impl Drop for Peer {
    #[inline]
    fn drop(&mut self) {
        if self.is_waiting
            && let Some(watch) = &self.watch
        {
            watch.update(|watched| (watched.awaits_sender, watched.gave_up) = (false, true));
        }
    }
}
