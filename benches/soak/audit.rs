//! The soak's own books, which the engine's must match.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use tidegate::{Class, OwnedPermit, Permit, Rejected, Waiting};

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
    AdmittedFromQueue,
    RefusedFromQueue,
    HungUp,
    StoodAside,
    FilledStatedPlaces,
    ThreadEnded,
    ClassBalanced,
    Cut,
    StallSeen,
}

impl Event {
    pub const ALL: [Self; 15] = [
        Self::Admitted,
        Self::Rejected,
        Self::EndedOnAnotherThread,
        Self::EndedInPanic,
        Self::EndedAtThreadExit,
        Self::Waited,
        Self::AdmittedFromQueue,
        Self::RefusedFromQueue,
        Self::HungUp,
        Self::StoodAside,
        Self::FilledStatedPlaces,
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

/// The `max_in_flight` of the one engine that states it for good.
pub const STATED_PLACES: u32 = 8;

/// That engine's permits, each counted after its grant and no longer before its end.
static STATED_IN_FLIGHT: AtomicU64 = AtomicU64::new(0);

/// A class, and what callers saw it do. Whoever lets go of it last compares the two.
pub struct Audited {
    pub class: Class,
    /// Whether it is held to [`STATED_PLACES`].
    pub is_capped: bool,
    ended: [AtomicU64; 4],
    rejected: AtomicU64,
    /// Each of these callers may have been refused just before it left.
    hung_up: AtomicU64,
}

impl Audited {
    pub fn new(class: Class, is_capped: bool) -> Arc<Self> {
        let (ended, rejected, hung_up) = Default::default();
        Arc::new(Self { class, is_capped, ended, rejected, hung_up })
    }

    pub fn hang_up(&self, waiting: Waiting) {
        drop(waiting);
        self.hung_up.fetch_add(1, Relaxed);
        Event::HungUp.note(1);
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
        if self.is_capped {
            let (in_flight, most) = (STATED_IN_FLIGHT.fetch_add(1, Relaxed) + 1, u64::from(STATED_PLACES));
            require(in_flight <= most, || {
                format!("{in_flight} permits are out, under a max_in_flight of {most}")
            });
            Event::FilledStatedPlaces.note((in_flight == most).into());
        }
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
            && (rejected..=rejected + *self.hung_up.get_mut()).contains(&counts.rejected.total())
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
    /// As a streamed response does, or one whose peer is slow.
    pub fn stand_aside(&mut self, has_chunk: bool) {
        self.permit.iter_mut().for_each(if has_chunk {
            OwnedPermit::first_chunk
        } else {
            OwnedPermit::stand_aside
        });
        Event::StoodAside.note(1);
    }

    pub fn end(mut self, end: End) {
        self.end_once(end);
    }

    fn end_once(&mut self, end: End) {
        let Some(permit) = self.permit.take() else { return };
        STATED_IN_FLIGHT.fetch_sub(self.books.is_capped.into(), Relaxed);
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
