//! What happened between two snapshots, while classes come, go and change priority.

use std::array;
use std::collections::HashMap;

use crate::admission::{self, Count};
use crate::{ClassSnapshot, Outcome, Priority, Reason, Snapshot};

/// The counts that come before the one for each reason to refuse.
const FIXED: [Count; 9] = [
    Count::Admitted,
    Count::WouldReject,
    Count::WouldWait,
    Count::Waited,
    Count::WaitMicros,
    Count::Ended(Outcome::Success),
    Count::Ended(Outcome::Overload),
    Count::Ended(Outcome::Ignored),
    Count::Ended(Outcome::Cancelled),
];

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts(pub [u64; FIXED.len() + Reason::ALL.len()]);

impl Counts {
    fn of(class: &ClassSnapshot) -> Self {
        let fixed = [
            class.admitted,
            class.would_reject,
            class.would_wait,
            class.waited,
            class.wait_time.as_micros() as u64,
            class.succeeded,
            class.overloaded,
            class.ignored,
            class.cancelled,
        ];
        Self::new(fixed, |reason| class.rejected.get(reason))
    }

    fn of_retired(counts: &admission::Counts) -> Self {
        Self::new(FIXED.map(|count| counts[count]), |reason| counts[Count::Rejected(reason)])
    }

    fn new(fixed: [u64; FIXED.len()], rejected: impl Fn(Reason) -> u64) -> Self {
        Self(array::from_fn(|kind| match kind.checked_sub(FIXED.len()) {
            None => fixed[kind],
            Some(reason) => rejected(Reason::ALL[reason]),
        }))
    }

    pub fn plus(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }

    fn minus(self, other: Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }

    fn zip(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self(array::from_fn(|kind| combine(self.0[kind], other.0[kind])))
    }
}

/// The counts that have been published.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    /// By class id: a name may pass to a new class, which counts from zero again.
    live: HashMap<u64, (Priority, Counts)>,
    retired: [Counts; 3],
}

/// The counts that have not.
pub(super) struct News {
    /// In the order of the snapshot's classes.
    pub of_classes: Vec<Counts>,
    /// The last acts of classes that are gone, in the order of `Priority::ALL`.
    pub of_retired: [Counts; 3],
}

impl Ledger {
    pub fn advance(&mut self, snapshot: &Snapshot) -> News {
        let mut gone = std::mem::replace(&mut self.live, HashMap::with_capacity(snapshot.classes.len()));
        let mut of_classes = Vec::with_capacity(snapshot.classes.len());
        for class in &snapshot.classes {
            let (_, before) = gone.remove(&class.id).unwrap_or((class.priority, Counts::default()));
            let news = Counts::of(class).minus(before);
            self.live.insert(class.id, (class.priority, before.plus(news)));
            of_classes.push(news);
        }

        let mut published = [Counts::default(); 3];
        for (priority, counts) in gone.into_values() {
            published[priority.index()] = published[priority.index()].plus(counts);
        }
        let retired: [Counts; 3] = snapshot.retired.each_ref().map(Counts::of_retired);
        let added: [Counts; 3] = array::from_fn(|index| retired[index].minus(self.retired[index]));
        self.retired = retired;

        // A class may have retired under another priority than it was last seen with. Sharing out the
        // total keeps its earlier counts from being published twice.
        let total = |counts: [Counts; 3]| counts.into_iter().fold(Counts::default(), Counts::plus);
        let mut unpublished = total(added).minus(total(published));
        let of_retired = array::from_fn(|index| {
            let share = added[index].minus(published[index]).zip(unpublished, u64::min);
            unpublished = unpublished.minus(share);
            share
        });
        News { of_classes, of_retired }
    }
}
