//! Where time comes from.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::{Duration, Instant, UNIX_EPOCH};

use crate::sync::unmodelled::AtomicU64;
use crate::sync::{AcqRel, Acquire, Relaxed, RelaxedCell};
use crate::time::{Nanos, Reading, Timestamp};

/// An engine's source of time.
///
/// The default reads the processor's counter, which is the cheapest. A [`ManualClock`] converts into one.
#[derive(Clone, Debug)]
pub struct Clock(Source);

/// The fraction bits of a counter's scale: exact to a nanosecond in four seconds.
const SCALE_BITS: u32 = 32;

#[derive(Clone, Debug)]
#[repr(u8)]
enum Source {
    /// With the nanoseconds of one count. `quanta`'s own scaling shifts by a variable, which is slower.
    Counter(quanta::Clock, u64),
    Standard(Instant),
    Manual(ManualClock),
}

impl Default for Clock {
    /// The first call in a process calibrates the counter, which may take 200 ms.
    fn default() -> Self {
        let counter = quanta::Clock::new();
        let scale = counter.delta_as_nanos(0, 1 << SCALE_BITS);
        Self(Source::Counter(counter, scale))
    }
}

impl Clock {
    /// The operating system's monotonic clock, for machines whose cores disagree about the time.
    pub fn standard() -> Self {
        Self(Source::Standard(Instant::now()))
    }

    #[inline(always)]
    fn read(&self) -> Reading {
        Reading::new(match &self.0 {
            Source::Counter(counter, scale) => {
                ((u128::from(counter.raw()) * u128::from(*scale)) >> SCALE_BITS) as u64
            }
            Source::Standard(origin) => nanos_since(origin),
            Source::Manual(manual) => manual.0.now.load(Acquire),
        })
    }
}

/// Apart, so that every caller's code for the default clock stays short.
#[cold]
fn nanos_since(origin: &Instant) -> u64 {
    Nanos::from(origin.elapsed()).get()
}

/// An engine's clock, and how far it has stepped back for good.
#[derive(Debug)]
pub(crate) struct Timeline {
    clock: Clock,
    lost: RelaxedCell<Nanos>,
}

impl Timeline {
    pub(crate) fn new(clock: Clock) -> Self {
        Self { clock, lost: RelaxedCell::new(Nanos::ZERO) }
    }

    #[inline]
    pub(crate) fn read(&self) -> Reading {
        self.clock.read()
    }

    #[inline]
    pub(crate) fn at(&self, reading: Reading) -> Timestamp {
        reading.to_timestamp(self.lost.get())
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.at(self.read())
    }

    /// One caller at a time.
    pub(crate) fn make_up_for(&self, lost: Nanos) {
        self.lost.set(self.lost.get() + lost);
    }

    /// A time that replicas on other machines agree on, as far as their system clocks do.
    pub(crate) fn time_of_day(&self) -> Duration {
        self.manual().map_or_else(|| UNIX_EPOCH.elapsed().unwrap_or_default(), ManualClock::now)
    }

    pub(crate) fn manual(&self) -> Option<&ManualClock> {
        match &self.clock.0 {
            Source::Manual(manual) => Some(manual),
            _ => None,
        }
    }

    /// `None` on a real clock, which wakes nobody.
    pub(crate) fn alarm(&self, at: Timestamp, waker: &Waker) -> Option<Alarm> {
        Some(self.manual()?.alarm(at.to_reading(self.lost.get()), waker))
    }
}

impl From<ManualClock> for Clock {
    fn from(clock: ManualClock) -> Self {
        Self(Source::Manual(clock))
    }
}

/// A clock that moves only when told to, for tests and simulations. Clones share one time.
///
/// ```
/// use std::time::Duration;
///
/// let clock = tidegate::ManualClock::new();
/// clock.advance(Duration::from_millis(250));
/// assert_eq!(clock.now(), Duration::from_millis(250));
/// ```
#[derive(Clone, Debug)]
pub struct ManualClock(Arc<Manual>);

#[derive(Debug)]
struct Manual {
    now: AtomicU64,
    /// How many alarms are set, so that `advance` takes no lock when there are none.
    alarms_set: AtomicU64,
    next_alarm: AtomicU64,
    alarms: Mutex<BTreeMap<(Reading, u64), Waker>>,
}

/// Leaves a new clock 36 years to step back.
const MANUAL_ORIGIN: u64 = 1 << 60;

impl ManualClock {
    /// A clock that stands at zero.
    pub fn new() -> Self {
        Self(Arc::new(Manual {
            now: AtomicU64::new(MANUAL_ORIGIN),
            alarms_set: AtomicU64::new(0),
            next_alarm: AtomicU64::new(0),
            alarms: Mutex::default(),
        }))
    }

    /// How far the clock is past its start.
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.0.now.load(Acquire).saturating_sub(MANUAL_ORIGIN))
    }

    /// Moves time forward, and wakes the waiters that are due. The clock stops after 500 years.
    pub fn advance(&self, step: Duration) {
        let now = self.shift(|now| now.saturating_add(Nanos::from(step).get()));
        if self.0.alarms_set.load(Relaxed) > 0 {
            self.ring(Reading::new(now));
        }
    }

    /// Moves time back, as a faulty clock would.
    pub fn rewind(&self, step: Duration) {
        self.shift(|now| now.saturating_sub(Nanos::from(step).get()));
    }

    fn shift(&self, to: impl Fn(u64) -> u64) -> u64 {
        let (Ok(before) | Err(before)) = self.0.now.fetch_update(AcqRel, Acquire, |now| Some(to(now)));
        to(before)
    }

    fn alarms(&self) -> MutexGuard<'_, BTreeMap<(Reading, u64), Waker>> {
        self.0.alarms.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ring(&self, now: Reading) {
        let mut due = Vec::new();
        let mut alarms = self.alarms();
        while let Some(alarm) = alarms.first_entry().filter(|alarm| alarm.key().0 <= now) {
            due.push(alarm.remove());
        }
        drop(alarms);
        due.into_iter().for_each(Waker::wake);
    }

    /// Wakes `waker` once the clock reaches `at`, unless the alarm is dropped first.
    fn alarm(&self, at: Reading, waker: &Waker) -> Alarm {
        let key = (at, self.0.next_alarm.fetch_add(1, Relaxed));
        self.0.alarms_set.fetch_add(1, Relaxed);
        self.alarms().insert(key, waker.clone());
        // A write to the time orders this against `advance`: one of the two sees the other.
        self.advance(Duration::ZERO);
        Alarm { clock: self.clone(), key }
    }
}

impl Default for ManualClock {
    fn default() -> Self {
        Self::new()
    }
}

#[derive(Debug)]
pub(crate) struct Alarm {
    clock: ManualClock,
    key: (Reading, u64),
}

impl Drop for Alarm {
    fn drop(&mut self) {
        // A waker may own the task that holds other alarms, so it is dropped outside the lock.
        let _waker = self.clock.alarms().remove(&self.key);
        self.clock.0.alarms_set.fetch_sub(1, Relaxed);
    }
}
