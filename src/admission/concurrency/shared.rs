//! The engine's count of work in flight, and the limits that the law holds it to.
//!
//! While there is room to spare, a busy thread borrows places in a batch. They are recalled as soon as the
//! count, which includes them, reaches the lowest limit. So near any limit the count is exact.

use crossbeam_utils::CachePadded;

use super::count::{AWAITED, PlaceCount};
use super::limits::{Limits, Tier};
use crate::Priority;
use crate::admission::fairness::Standing;
use crate::admission::shard::{LentPlaces, Shards};
use crate::sync::{Acquire, AtomicI64, AtomicU8, Relaxed, RelaxedCell, Release, SeqCst, fence};
use crate::time::Nanos;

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
    /// Those of classes that are limited alone.
    alone: AtomicI64,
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
    by_tier: [RelaxedCell<i64>; Tier::COUNT],
    lowest: RelaxedCell<i64>,
    /// How many priorities, from the most important, the sensors leave open.
    open_priorities: AtomicU8,
    retry_after: RelaxedCell<Nanos>,
}

impl SharedLimit {
    pub(crate) fn new(limits: Limits, shards: &Shards) -> Self {
        let limit = Self {
            work: CachePadded::default(),
            by_tier: Default::default(),
            lowest: RelaxedCell::default(),
            open_priorities: AtomicU8::new(ALL_OPEN),
            retry_after: RelaxedCell::default(),
        };
        limit.set(limits, shards);
        limit
    }

    /// One caller at a time.
    pub(crate) fn set(&self, limits: Limits, shards: &Shards) {
        let whole = |limit: f64| (limit.ceil() as i64).clamp(0, UNLIMITED);
        let values =
            limits.app_limited.into_iter().zip(limits.backlogged).flat_map(<[f64; 2]>::from).map(whole);
        self.by_tier.iter().zip(values.clone()).for_each(|(word, limit)| word.update(limit));
        self.lowest.update(values.min().unwrap_or(0));
        self.retry_after.update(limits.retry_after);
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

    pub(crate) fn set_awaited(&self, awaited: bool) {
        self.work.total.set_flag(AWAITED, awaited);
    }

    pub(super) fn retry_after(&self) -> Nanos {
        self.retry_after.get()
    }

    #[inline]
    pub(super) fn is_open(&self, tier: Tier) -> bool {
        tier.is_within(self.open_priorities.load(Relaxed))
    }

    /// What the total must stay under for a request of this tier and standing.
    #[inline(always)]
    pub(super) fn ceiling(&self, tier: Tier, standing: Standing) -> i64 {
        let Some(limit) = self.by_tier.get(usize::from(tier.index())) else { return UNLIMITED };
        let limit = limit.get();
        // Light keys leave half of the room that only critical work has.
        let most = || if tier.is_within(1) { UNLIMITED } else { (self.by_tier[0].get() - limit) / 2 };
        standing.around(limit, most) + self.work.alone.load(Relaxed)
    }

    #[inline]
    fn lowest_ceiling(&self) -> i64 {
        let is_shut = self.open_priorities.load(Relaxed) < ALL_OPEN;
        if is_shut { 0 } else { self.lowest.get() + self.work.alone.load(Relaxed) }
    }

    /// How many more places fit under `ceiling`. Lent places never keep it below `wanted`.
    #[inline]
    pub(super) fn room(&self, ceiling: i64, wanted: i64, shards: &Shards) -> i64 {
        let room = || ceiling - self.work.total.load().places();
        match room() {
            less if less < wanted && self.recall_if_lent(shards) => room(),
            room => room,
        }
    }

    /// Takes up to `most` places. `None` if none fits under `ceiling`.
    #[inline(always)]
    pub(super) fn take(&self, most: i64, ceiling: i64, shards: &Shards) -> Option<i64> {
        let Some((taken, before)) = self.work.total.add_up_to(most, ceiling) else {
            return self.take_after_recall(most, ceiling, shards);
        };
        if self.is_lent() && before.places() + taken > self.lowest_ceiling() {
            self.recall(shards);
        }
        Some(taken)
    }

    #[cold]
    fn take_after_recall(&self, most: i64, ceiling: i64, shards: &Shards) -> Option<i64> {
        self.recall_if_lent(shards);
        self.work.total.add_up_to(most, ceiling).map(|(taken, _)| taken)
    }

    /// Returns whether somebody waits for them.
    #[inline]
    pub(super) fn give_back(&self, places: i64) -> bool {
        self.work.total.add(-places).has(AWAITED)
    }

    /// Lends a thread up to `batch` places, if it has run out and every limit is far off.
    #[inline(never)]
    pub(super) fn lend(&self, to: &LentPlaces, batch: u32, shards: &Shards) {
        if to.spare() > 0 {
            return;
        }
        let (seen, ceiling) = (self.work.total.load(), self.lowest_ceiling());
        let wanted = ((ceiling - seen.places()) / LOAN_DIVISOR).min(batch.into());
        if wanted < 1 || seen.has(AWAITED) {
            return;
        }
        let Some((places, _)) = self.work.total.add_up_to(wanted, ceiling) else { return };
        if to.accept(places, 2 * places) {
            self.work.borrowers.fetch_add(1, Relaxed);
        }
        // A recall that raced this loan may have missed it. Then its reason shows here.
        fence(SeqCst);
        let seen = self.work.total.load();
        if seen.places() >= self.lowest_ceiling() || seen.has(AWAITED) {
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

    pub(super) fn add_alone(&self, places: i64) {
        self.work.alone.fetch_add(places, Relaxed);
    }

    pub(super) fn add_reserved(&self, places: i64) {
        self.work.reserved.fetch_add(places, Relaxed);
    }

    pub(crate) fn add_untimed(&self, requests: i64) {
        self.work.untimed.fetch_add(requests, Release);
    }
}
