//! The engine's count of work in flight, and the limits that the law holds it to.
//!
//! While there is room to spare, a busy thread borrows places in a batch. They are recalled as soon as the
//! count, which includes them, reaches the lowest limit. So near any limit the count is exact.

use std::sync::Arc;

use crossbeam_utils::CachePadded;

use super::count::{Ceiling, PlaceCount, UNLIMITED, Urgency};
use super::limits::{Access, Limits, Tier};
use crate::Priority;
use crate::admission::fairness::Standing;
use crate::admission::shard::{Full, LentPlaces, Shards};
use crate::sync::{Acquire, AtomicBool, AtomicI64, AtomicU8, Relaxed, RelaxedCell, Release, SeqCst, fence};

/// The priorities that are open while no sensor is over its limit.
pub(crate) const ALL_OPEN: u8 = Priority::ALL.len() as u8;

/// A loan is this fraction of the room under the lowest limit, so that a recall is rare.
const LOAN_DIVISOR: i64 = 4;

#[derive(Debug, Default)]
pub(crate) struct Totals {
    /// Every place that is granted or lent.
    total: PlaceCount,
    /// Those whose pace a peer sets. The law's limits leave them out.
    pub(crate) aside: AtomicI64,
    /// Those that reservations hold and have not started.
    pub(crate) reserved: AtomicI64,
    /// Work that has left its place, and still runs. Moved with `Release`, for a drain.
    pub(crate) untimed: AtomicI64,
    /// Threads that have a loan.
    borrowers: AtomicI64,
}

#[derive(Debug)]
pub(crate) struct SharedLimit {
    pub(crate) work: CachePadded<Totals>,
    shards: Arc<Shards>,
    /// By priority, the law's limit and its overdraft.
    learned: [[RelaxedCell<i64>; 2]; 3],
    /// The user's figure, and by priority the places that are left free for more important work.
    stated: RelaxedCell<i64>,
    headroom: [RelaxedCell<i64>; 3],
    /// Whether the user has stated a figure for places or for tokens. Then nobody passes a waiter.
    is_scarce: AtomicBool,
    /// How many priorities, from the most important, the sensors leave open.
    open_priorities: AtomicU8,
}

impl SharedLimit {
    pub(crate) fn new(shards: Arc<Shards>) -> Self {
        Self {
            shards,
            work: CachePadded::default(),
            learned: Default::default(),
            stated: RelaxedCell::new(UNLIMITED),
            headroom: Default::default(),
            is_scarce: AtomicBool::new(false),
            open_priorities: AtomicU8::new(ALL_OPEN),
        }
    }

    /// One caller at a time.
    pub(crate) fn set(&self, limits: &Limits, headroom: [u32; 3]) {
        let whole = |limit: f64| (limit.ceil() as i64).clamp(0, UNLIMITED);
        for ([limit, overdraft], limits) in self.learned.iter().zip(&limits.by_priority) {
            limit.update(whole(limits.limit));
            overdraft.update(whole(limits.overdraft.max(limits.limit)));
        }
        self.headroom.iter().zip(headroom).for_each(|(cell, places)| cell.update(places.into()));
        self.recall();
    }

    pub(crate) fn state(&self, max_in_flight: Option<u32>, has_quota: bool) {
        self.stated.set(max_in_flight.map_or(UNLIMITED, i64::from));
        self.is_scarce.store(has_quota || max_in_flight.is_some(), Relaxed);
        self.recall();
    }

    /// Shuts out every priority after the first `open`. Returns whether that lets any back in.
    pub(crate) fn keep_open(&self, open: u8) -> bool {
        let before = self.open_priorities.swap(open, Relaxed);
        if open < before {
            self.recall();
        }
        before < open
    }

    /// Permits that have not ended.
    pub(crate) fn in_flight(&self) -> u64 {
        /// Under a steady stream of admissions no reading is quiet, and the lowest is the nearest.
        const READINGS: usize = 3;
        let mut lowest = i64::MAX;
        for _ in 0..READINGS {
            let total = self.work.total.load().places();
            let spare: i64 = self.shards.places().map(LentPlaces::spare).sum();
            let filled = total - spare - self.work.reserved.load(Relaxed);
            // A loan that came between the two would be subtracted from a total that lacks it.
            if self.work.total.load().places() == total {
                return filled.max(0) as u64;
            }
            lowest = lowest.min(filled.max(0));
        }
        lowest as u64
    }

    /// All that a drain must wait for: permits, reservations and untimed work.
    pub(crate) fn unfinished(&self) -> u64 {
        self.recall();
        // As a write, this reading comes before or after each grant. A later one sees what preceded it.
        let total = self.work.total.add(0).places();
        (total + self.work.untimed.load(Acquire)).max(0) as u64
    }

    /// Returns whether that changed anything. One caller at a time.
    pub(crate) fn set_urgency(&self, urgency: Urgency) -> bool {
        let has_changed = self.work.total.set_urgency(urgency);
        if has_changed && urgency != Urgency::NOBODY {
            // A place that ends on a loan would stay with its thread.
            fence(SeqCst);
            self.recall_if_lent();
        }
        has_changed
    }

    pub(crate) fn is_open(&self, tier: Tier) -> bool {
        (tier.priority as u8) < self.open_priorities.load(Relaxed) || tier.access == Access::Exempt
    }

    fn stated_for(&self, tier: Tier) -> i64 {
        tier.standing.under((self.stated.get() - self.headroom[tier.priority.index()].get()).max(1))
    }

    /// Why a request of this tier has found no room.
    #[cold]
    fn full(&self, tier: Tier) -> Full {
        match self.work.total.load().places() {
            _ if !self.is_open(tier) => Full::Shut,
            places if places >= self.stated_for(tier) => Full::Stated,
            _ => Full::Shared,
        }
    }

    /// What a request of this tier needs of the count.
    #[inline(always)]
    fn ceiling(&self, tier: Tier) -> Ceiling {
        let aside = self.work.aside.load(Relaxed);
        let learned = self.learned[tier.priority.index()].get(tier.access as usize);
        let learned = learned.map_or(UNLIMITED, |limit| tier.standing.under(limit.get()) + aside);
        let passes = match tier.access {
            _ if tier.is_next => Urgency::HIGHEST,
            Access::Overdraft if !self.is_scarce.load(Relaxed) => Urgency::of(tier.priority),
            Access::Exempt if !self.is_scarce.load(Relaxed) => Urgency::HIGHEST,
            _ => Urgency(Urgency::of(tier.priority).0 - 1),
        };
        Ceiling {
            places: if self.is_open(tier) { learned.min(self.stated_for(tier)) } else { -UNLIMITED },
            passes,
        }
    }

    /// What the least important arrival needs. Nothing is lent under a stated figure, which must never be passed.
    fn lowest_ceiling(&self) -> Ceiling {
        let (priority, access) = (Priority::Bulk, Access::Plain);
        let tier = Tier { priority, access, is_next: false, standing: Standing::NEUTRAL };
        if self.is_scarce.load(Relaxed) { Ceiling::for_anyone(0) } else { self.ceiling(tier) }
    }

    /// How many more places a request of this tier could have. Lent places never keep that below `wanted`.
    pub(crate) fn room(&self, tier: Tier, wanted: i64) -> Result<i64, Full> {
        let room = || self.work.total.load().room(self.ceiling(tier));
        let room = Some(room()).filter(|&room| room >= wanted || !self.recall_if_lent()).unwrap_or_else(room);
        if room > 0 { Ok(room) } else { Err(self.full(tier)) }
    }

    /// Takes up to `most` places.
    #[inline(always)]
    pub(crate) fn take(&self, most: i64, tier: Tier) -> Result<i64, Full> {
        let ceiling = self.ceiling(tier);
        let Some((taken, before)) = self.work.total.add_up_to(most, ceiling) else {
            self.recall_if_lent();
            return self
                .work
                .total
                .add_up_to(most, ceiling)
                .map(|(taken, _)| taken)
                .ok_or_else(|| self.full(tier));
        };
        if self.is_lent() && before.room(self.lowest_ceiling()) < taken {
            self.recall();
        }
        Ok(taken)
    }

    /// Returns whether somebody waits for them.
    pub(crate) fn give_back(&self, places: i64) -> bool {
        self.work.total.add(-places).is_awaited()
    }

    /// Lends a thread up to `batch` places, if it has run out and every limit has room to spare. It may also keep the one
    /// that it has just filled. That is all it gets under the small limit that very quick calls have.
    #[inline(never)]
    pub(crate) fn lend(&self, to: &LentPlaces, batch: u32) {
        if to.spare() > 0 {
            return;
        }
        let ceiling = self.lowest_ceiling();
        let wanted = (self.work.total.load().room(ceiling) / LOAN_DIVISOR).clamp(0, batch.into());
        let Some((places, _)) = self.work.total.add_up_to(wanted, ceiling) else { return };
        if to.accept(places, 2 * places + 1) {
            self.work.borrowers.fetch_add(1, Relaxed);
        }
        // A recall that raced this loan may have missed it. Then its reason shows here.
        fence(SeqCst);
        if self.work.total.load().room(self.lowest_ceiling()) <= 0 {
            self.recall();
        }
    }

    fn is_lent(&self) -> bool {
        self.work.borrowers.load(Acquire) != 0
    }

    fn recall_if_lent(&self) -> bool {
        let is_lent = self.is_lent();
        if is_lent {
            self.recall();
        }
        is_lent
    }

    /// Ends every loan, which makes the count exact.
    #[cold]
    fn recall(&self) {
        fence(SeqCst);
        for places in self.shards.places() {
            let had_loan = places.end_loan();
            let spare = places.take_spare();
            if spare != 0 {
                self.work.total.add(-spare);
            }
            if had_loan {
                self.work.borrowers.fetch_sub(1, Release);
            }
        }
    }
}
