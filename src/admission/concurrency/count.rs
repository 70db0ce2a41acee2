//! A count of places in flight, and the most important priority that waits for one, in one word.
//!
//! The write that moves the count also reads who waits. So either a waiter's second try sees the room that an
//! ending permit made, or that permit sees the waiter; and no arrival slips in between the two.

use crate::Priority;
use crate::sync::{AcqRel, Acquire, AtomicI64};

/// No limit, with room to add a count to it.
pub(crate) const UNLIMITED: i64 = i64::MAX / 8;

const ONE: i64 = 4;

/// How important the first waiter is. A greater one is more important.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Urgency(pub(super) i64);

impl Urgency {
    pub(crate) const NOBODY: Self = Self(0);
    pub(crate) const HIGHEST: Self = Self(ONE - 1);

    pub(crate) fn of(priority: Priority) -> Self {
        Self(Self::HIGHEST.0 - priority as i64)
    }
}

/// What a request needs of a count.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ceiling {
    /// The count must be below this.
    pub(crate) places: i64,
    /// It may go ahead of waiters up to this urgency.
    pub(crate) passes: Urgency,
}

impl Ceiling {
    pub(crate) fn for_anyone(places: i64) -> Self {
        Self { places, passes: Urgency::HIGHEST }
    }
}

/// One reading of the word.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Seen(i64);

impl Seen {
    pub(crate) fn places(self) -> i64 {
        self.0 >> ONE.ilog2()
    }

    fn urgency(self) -> Urgency {
        Urgency(self.0 & (ONE - 1))
    }

    pub(crate) fn is_awaited(self) -> bool {
        self.urgency() != Urgency::NOBODY
    }

    pub(crate) fn room(self, ceiling: Ceiling) -> i64 {
        if self.urgency() > ceiling.passes { 0 } else { ceiling.places - self.places() }
    }
}

/// Each call that writes gives the word as it was before.
#[derive(Debug, Default)]
pub(crate) struct PlaceCount(AtomicI64);

impl PlaceCount {
    pub(crate) fn load(&self) -> Seen {
        Seen(self.0.load(Acquire))
    }

    pub(crate) fn add(&self, places: i64) -> Seen {
        Seen(self.0.fetch_add(places * ONE, AcqRel))
    }

    /// Adds as many as fit, up to `most`, and gives their number too. `None` if none fits.
    #[inline(always)]
    pub(crate) fn add_up_to(&self, most: i64, ceiling: Ceiling) -> Option<(i64, Seen)> {
        let fitting = |word: i64| Seen(word).room(ceiling).min(most);
        let next = |word: i64| (Seen(word).room(ceiling) > 0).then(|| word + fitting(word) * ONE);
        self.0.fetch_update(AcqRel, Acquire, next).ok().map(|word| (fitting(word), Seen(word)))
    }

    /// Returns whether that changed anything. One caller at a time.
    pub(crate) fn set_urgency(&self, urgency: Urgency) -> bool {
        let change = urgency.0 - self.load().urgency().0;
        if change != 0 {
            self.0.fetch_add(change, AcqRel);
        }
        change != 0
    }
}
