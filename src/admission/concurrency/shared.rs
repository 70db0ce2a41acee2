//! The engine's count of work in flight, and the limits that the law holds it to.
//!
//! While there is room to spare, a busy thread borrows places in a batch. They are recalled as soon as the
//! count, which includes them, reaches the lowest limit. So near any limit the count is exact.

use crossbeam_utils::CachePadded;

use super::count::{Ceiling, PlaceCount, Urgency};
use super::limits::{Access, Limits, Tier};
use crate::Priority;
use crate::admission::fairness::Standing;
use crate::admission::shard::{LentPlaces, Shards};
use crate::sync::{Acquire, AtomicBool, AtomicI64, AtomicU8, Relaxed, RelaxedCell, Release, SeqCst, fence};

/// No limit, with room to add a count to it.
pub(super) const UNLIMITED: i64 = i64::MAX / 8;

/// The priorities that are open while no sensor is over its limit.
pub(crate) const ALL_OPEN: u8 = Priority::ALL.len() as u8;

/// A loan is at most this fraction of the room under the lowest limit, so that a recall is rare.
const LOAN_DIVISOR: i64 = 4;

#[derive(Debug, Default)]
struct Work {
    /// Every place that is granted or lent.
    total: PlaceCount,
    /// Those whose pace a peer sets. The law's limits leave them out.
    aside: AtomicI64,
    /// Those that reservations hold and have not started.
    reserved: AtomicI64,
    /// Work that has left its place, and still runs.
    untimed: AtomicI64,
    /// Threads that have a loan.
    borrowers: AtomicI64,
}

#[derive(Debug)]
pub(crate) struct SharedLimit {
    work: CachePadded<Work>,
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
    pub(crate) fn new(limits: &Limits, shards: &Shards) -> Self {
        let limit = Self {
            work: CachePadded::default(),
            learned: Default::default(),
            stated: RelaxedCell::new(UNLIMITED),
            headroom: Default::default(),
            is_scarce: AtomicBool::new(false),
            open_priorities: AtomicU8::new(ALL_OPEN),
        };
        limit.set(limits, [0; 3], shards);
        limit
    }

    /// One caller at a time.
    pub(crate) fn set(&self, limits: &Limits, headroom: [u32; 3], shards: &Shards) {
        let whole = |limit: f64| (limit.ceil() as i64).clamp(0, UNLIMITED);
        for ([limit, overdraft], limits) in self.learned.iter().zip(&limits.by_priority) {
            limit.update(whole(limits.limit));
            overdraft.update(whole(limits.overdraft.max(limits.limit)));
        }
        self.headroom.iter().zip(headroom).for_each(|(cell, places)| cell.update(places.into()));
        self.recall(shards);
    }

    pub(crate) fn state(&self, max_in_flight: Option<u32>, has_quota: bool, shards: &Shards) {
        self.stated.set(max_in_flight.map_or(UNLIMITED, i64::from));
        self.is_scarce.store(has_quota || max_in_flight.is_some(), Relaxed);
        self.recall(shards);
    }

    /// Shuts out every priority after the first `open`. Returns whether that lets any back in.
    pub(crate) fn keep_open(&self, open: u8, shards: &Shards) -> bool {
        let before = self.open_priorities.swap(open, Relaxed);
        if open < before {
            self.recall(shards);
        }
        before < open
    }

    /// Permits that have not ended.
    pub(crate) fn in_flight(&self, shards: &Shards) -> u64 {
        /// Under a steady stream of admissions no reading is quiet, and the lowest is the nearest.
        const READINGS: usize = 3;
        let mut lowest = i64::MAX;
        for _ in 0..READINGS {
            let total = self.work.total.load().places();
            let spare: i64 = shards.places().map(LentPlaces::spare).sum();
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
    pub(crate) fn unfinished(&self, shards: &Shards) -> u64 {
        self.recall(shards);
        // As a write, this reading comes before or after each grant. A later one sees what preceded it.
        let total = self.work.total.add(0).places();
        (total + self.work.untimed.load(Acquire)).max(0) as u64
    }

    /// Returns whether that changed anything. One caller at a time.
    #[inline]
    pub(crate) fn set_urgency(&self, urgency: Urgency, shards: &Shards) -> bool {
        let has_changed = self.work.total.set_urgency(urgency);
        if has_changed && urgency != Urgency::NOBODY {
            // A place that ends on a loan would stay with its thread.
            fence(SeqCst);
            self.recall_if_lent(shards);
        }
        has_changed
    }

    #[inline]
    pub(crate) fn is_open(&self, tier: Tier) -> bool {
        (tier.priority as u8) < self.open_priorities.load(Relaxed) || tier.access == Access::Exempt
    }

    #[inline(always)]
    fn stated_for(&self, priority: Priority) -> i64 {
        (self.stated.get() - self.headroom[priority.index()].get()).max(1)
    }

    /// Whether it is the user's figure that the count has reached, and not the law's.
    pub(super) fn is_at_stated(&self, priority: Priority, standing: Standing) -> bool {
        self.work.total.load().places() >= standing.under(self.stated_for(priority))
    }

    /// What a request of this tier and standing needs of the count.
    #[inline(always)]
    pub(super) fn ceiling(&self, tier: Tier, standing: Standing) -> Ceiling {
        let learned = self.learned[tier.priority.index()].get(tier.access as usize);
        let learned =
            learned.map_or(UNLIMITED, |limit| standing.under(limit.get()) + self.work.aside.load(Relaxed));
        let own = Urgency::of(tier.priority);
        let passes = match tier.access {
            _ if tier.is_next => Urgency::HIGHEST,
            Access::Overdraft if !self.is_scarce.load(Relaxed) => own,
            Access::Exempt if !self.is_scarce.load(Relaxed) => Urgency::HIGHEST,
            _ => own.less_one(),
        };
        Ceiling { places: learned.min(standing.under(self.stated_for(tier.priority))), passes }
    }

    /// What the least important arrival needs. Nothing is lent under a stated figure, which must never be passed.
    #[inline]
    fn lowest_ceiling(&self) -> Ceiling {
        let tier = Tier { priority: Priority::Bulk, access: Access::Plain, is_next: false };
        let may_lend = self.is_open(tier) && !self.is_scarce.load(Relaxed);
        if may_lend { self.ceiling(tier, Standing::NEUTRAL) } else { Ceiling::for_anyone(0) }
    }

    /// How many more places fit under `ceiling`. Lent places never keep it below `wanted`.
    #[inline]
    pub(super) fn room(&self, ceiling: Ceiling, wanted: i64, shards: &Shards) -> i64 {
        let room = || self.work.total.load().room(ceiling);
        match room() {
            less if less < wanted && self.recall_if_lent(shards) => room(),
            room => room,
        }
    }

    /// Takes up to `most` places. `None` if none fits under `ceiling`.
    #[inline(always)]
    pub(super) fn take(&self, most: i64, ceiling: Ceiling, shards: &Shards) -> Option<i64> {
        let Some((taken, before)) = self.work.total.add_up_to(most, ceiling) else {
            return self.take_after_recall(most, ceiling, shards);
        };
        if self.is_lent() && before.room(self.lowest_ceiling()) < taken {
            self.recall(shards);
        }
        Some(taken)
    }

    #[cold]
    fn take_after_recall(&self, most: i64, ceiling: Ceiling, shards: &Shards) -> Option<i64> {
        self.recall_if_lent(shards);
        self.work.total.add_up_to(most, ceiling).map(|(taken, _)| taken)
    }

    /// Returns whether somebody waits for them.
    #[inline]
    pub(super) fn give_back(&self, places: i64) -> bool {
        self.work.total.add(-places).is_awaited()
    }

    /// Lends a thread up to `batch` places, if it has run out and every limit is far off.
    #[inline(never)]
    pub(super) fn lend(&self, to: &LentPlaces, batch: u32, shards: &Shards) {
        if to.spare() > 0 {
            return;
        }
        let ceiling = self.lowest_ceiling();
        let wanted = (self.work.total.load().room(ceiling) / LOAN_DIVISOR).min(batch.into());
        if wanted < 1 {
            return;
        }
        let Some((places, _)) = self.work.total.add_up_to(wanted, ceiling) else { return };
        if to.accept(places, 2 * places) {
            self.work.borrowers.fetch_add(1, Relaxed);
        }
        // A recall that raced this loan may have missed it. Then its reason shows here.
        fence(SeqCst);
        if self.work.total.load().room(self.lowest_ceiling()) <= 0 {
            self.recall(shards);
        }
    }

    #[inline]
    fn is_lent(&self) -> bool {
        self.work.borrowers.load(Acquire) != 0
    }

    #[inline]
    fn recall_if_lent(&self, shards: &Shards) -> bool {
        let is_lent = self.is_lent();
        if is_lent {
            self.recall(shards);
        }
        is_lent
    }

    /// Ends every loan, which makes the count exact.
    #[cold]
    fn recall(&self, shards: &Shards) {
        fence(SeqCst);
        for places in shards.places() {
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

    /// Returns whether somebody waits for the room that this makes.
    pub(crate) fn step_aside(&self) -> bool {
        self.work.aside.fetch_add(1, Relaxed);
        self.give_back(0)
    }

    pub(crate) fn end_aside(&self) {
        self.work.aside.fetch_sub(1, Relaxed);
    }

    pub(super) fn add_reserved(&self, places: i64) {
        self.work.reserved.fetch_add(places, Relaxed);
    }

    pub(crate) fn add_untimed(&self, requests: i64) {
        self.work.untimed.fetch_add(requests, Release);
    }
}
