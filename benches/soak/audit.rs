//! The soak's own books, which the engine's must match.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use tidegate::{Class, OwnedPermit, Permit, Rejected};

/// Enough to see a pattern.
const MOST_FAULTS: usize = 20;

static FAULTS: Mutex<Vec<String>> = Mutex::new(Vec::new());
static EVENTS: [AtomicU64; Event::ALL.len()] = [const { AtomicU64::new(0) }; Event::ALL.len()];

pub fn require(holds: bool, fault: impl FnOnce() -> String) {
    if !holds {
        let mut faults = FAULTS.lock().expect("no panic under this lock");
        let has_room = faults.len() < MOST_FAULTS;
        faults.extend(has_room.then(fault));
    }
}

pub fn faults() -> Vec<String> {
    FAULTS.lock().expect("no panic under this lock").clone()
}

/// What a run must have had, to count.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    Admitted,
    Rejected,
    EndedOnAnotherThread,
    EndedInPanic,
    EndedAtThreadExit,
    Waited,
    ThreadEnded,
    ClassBalanced,
    Cut,
    StallSeen,
}

impl Event {
    pub const ALL: [Self; 10] = [
        Self::Admitted,
        Self::Rejected,
        Self::EndedOnAnotherThread,
        Self::EndedInPanic,
        Self::EndedAtThreadExit,
        Self::Waited,
        Self::ThreadEnded,
        Self::ClassBalanced,
        Self::Cut,
        Self::StallSeen,
    ];

    pub fn note(self, times: u64) {
        EVENTS[self as usize].fetch_add(times, Relaxed);
    }

    pub fn count(self) -> u64 {
        EVENTS[self as usize].load(Relaxed)
    }
}

#[derive(Clone, Copy)]
pub enum End {
    Success,
    Overload,
    Ignore,
    Cancel,
}

/// A class, and what callers saw it do. Whoever lets go of it last compares the two.
pub struct Audited {
    pub class: Class,
    ended: [AtomicU64; 4],
    rejected: AtomicU64,
}

impl Audited {
    pub fn new(class: Class) -> Arc<Self> {
        Arc::new(Self { class, ended: Default::default(), rejected: AtomicU64::new(0) })
    }

    /// Books a refusal.
    pub fn granted<T>(&self, answer: Result<T, Rejected>) -> Option<T> {
        answer.inspect_err(|_| _ = self.rejected.fetch_add(1, Relaxed)).ok()
    }

    /// Books once at the end, as a shared write for each call would keep the thread from taking leases.
    pub fn call_flat_out(&self, calls: u64) {
        let succeeded =
            (0..calls).filter(|_| self.class.try_admit().map(Permit::success).is_ok()).count() as u64;
        self.ended[End::Success as usize].fetch_add(succeeded, Relaxed);
        self.rejected.fetch_add(calls - succeeded, Relaxed);
    }

    pub fn work(self: &Arc<Self>, permit: OwnedPermit) -> Work {
        Work { permit: Some(permit), books: Arc::clone(self) }
    }
}

impl Drop for Audited {
    fn drop(&mut self) {
        let (ended, rejected) =
            (self.ended.each_mut().map(|count| *count.get_mut()), *self.rejected.get_mut());
        let counts = self.class.snapshot();
        let balanced = [counts.succeeded, counts.overloaded, counts.ignored, counts.cancelled] == ended
            && counts.admitted == ended.iter().sum::<u64>()
            && counts.rejected.total() == rejected
            && (counts.in_flight, counts.waiters) == (0, 0);
        require(balanced, || format!("callers saw {ended:?} end and {rejected} refused, not {counts:?}"));
        Event::Admitted.note(counts.admitted);
        Event::Rejected.note(rejected);
        Event::ClassBalanced.note(balanced.into());
    }
}

/// A permit that books its own end, however it comes.
pub struct Work {
    permit: Option<OwnedPermit>,
    books: Arc<Audited>,
}

impl Work {
    pub fn end(mut self, end: End) {
        self.end_once(end);
    }

    fn end_once(&mut self, end: End) {
        let Some(permit) = self.permit.take() else { return };
        match end {
            End::Success => permit.success(),
            End::Overload => permit.overload(),
            End::Ignore => permit.ignore(),
            End::Cancel => drop(permit),
        }
        self.books.ended[end as usize].fetch_add(1, Relaxed);
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.end_once(End::Cancel);
    }
}
