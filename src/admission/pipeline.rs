//! The one pipeline that every request goes through: the controls, the waiters, the rate and the places.

use super::ask::{Answer, Ask, Grant, Refusal, Turn};
use super::concurrency::{Access, Tier};
use super::fairness::Standing;
use super::rate::Allowance;
use super::shard::{Count, Full};
use super::state::ClassState;
use crate::sync::Relaxed;
use crate::time::{Nanos, Timestamp};
use crate::{Priority, Reason, Rejected};

type Acquired = Result<Grant, Refusal>;

impl ClassState {
    /// Takes the tokens and the places for `ask`, or neither. A refusal is not counted yet.
    #[inline(always)]
    pub(super) fn acquire(&self, ask: Ask, turn: Turn, key: Standing, now: Timestamp) -> Acquired {
        let is_behind = matches!(turn, Turn::Try | Turn::Arrival) && self.line.len() > 0;
        let held_by = is_behind.then(|| self.line.held_by());
        if ask.is_reservation() || held_by == Some(None) || !self.is_unthrottled(now) || self.rate.has_floor()
        {
            return self.acquire_in_full(ask, turn, key, now);
        }
        self.refill(now);
        if let Some(Some(full)) = held_by {
            return Err(self.refusal(full));
        }
        let places = self.take_places(1, self.tier(false, turn, key), self.shards.mine());
        places.map(|places| Grant { places, ..Grant::default() }).map_err(|full| self.refusal(full))
    }

    /// Whether nothing but the engine's limit could refuse the class.
    #[inline]
    pub(super) fn is_unthrottled(&self, now: Timestamp) -> bool {
        let is_stopped = self.controls.closed.load(Relaxed) || self.controls.pause_left(now).is_some();
        !is_stopped && !self.own_limit.is_set() && !self.shared.quota.is_set() && self.rate.is_free()
    }

    #[inline(never)]
    fn acquire_in_full(&self, ask: Ask, turn: Turn, key: Standing, now: Timestamp) -> Acquired {
        let allowance = self.allowance(now, ask.cost())?.for_key(key, ask.cost());
        if matches!(turn, Turn::Try | Turn::Arrival) {
            self.yield_to_waiters(ask, now)?;
        }

        // A look at the places comes first, so that a hopeless request writes nothing.
        let (tier, quota) = (self.tier(allowance.is_users, turn, key), &self.shared.quota);
        let room = match self.room(tier, ask.places()) {
            Err(full) if !self.floor_passes(full) => return Err(self.refusal(full)),
            room => room,
        };
        let most = ask.tokens(room.unwrap_or(1));
        let tokens = self.rate.take(&allowance, ask.cost(), most, &self.shared.time);
        let offered = tokens.map_err(|passes_in| match room {
            Ok(_) => Refusal::by_rate(passes_in),
            Err(full) => Refusal { passes_in, ..self.refusal(full) },
        })?;
        let tokens = quota.take((ask.cost(), offered), tier.priority, key, now);
        self.rate.give_back(offered - tokens.unwrap_or(0), now);
        let tokens =
            tokens.map_err(|passes_in| Refusal { passes_in, ..Refusal::by_limit(Full::Quota, passes_in) })?;

        let wanted = if let Ask::UpTo(_) = ask { tokens } else { 1 };
        let local = self.shards.mine().filter(|_| !ask.is_reservation());
        let places = self.take_places(wanted, tier, local).or_else(|full| {
            self.pay_from_floor(full, tokens, now)?;
            let exempt = Tier { access: Access::Exempt, ..tier };
            self.take_places(wanted, exempt, local).map_err(|full| self.refusal(full))
        });
        if room.is_ok_and(|room| room < ask.places()) && !self.own_limit.is_set() {
            // A reservation that is cut short shows that the limit is in the way, as a wait does.
            self.count(self.shards.mine(), Count::Held(Full::Shared), 1);
        }

        let paid = if allowance.is_free && !quota.is_set() { 0 } else { tokens };
        let unused = places.as_ref().map_or(paid, |places| paid.min(wanted - places));
        self.refund(unused, now);
        Ok(self.enlarge(ask, Grant { paid: paid - unused, ..Grant::default() }, places?))
    }

    fn enlarge(&self, ask: Ask, grant: Grant, places: u32) -> Grant {
        if ask.is_reservation() {
            self.add_reserved(places.into());
        }
        Grant { places: grant.places + places, is_reserved: ask.is_reservation(), ..grant }
    }

    pub(super) fn refund(&self, tokens: u32, now: Timestamp) {
        if tokens > 0 {
            self.rate.give_back(tokens, now);
            self.shared.quota.give_back(tokens, now);
        }
    }

    /// Applies the tick's increase, and says what the controls and the rate allow now.
    #[inline]
    pub(super) fn allowance(&self, now: Timestamp, cost: u32) -> Result<Allowance, Rejected> {
        self.refill(now);
        self.controls.check_open()?;
        let allowance = self.rate.allowance(now, cost)?;
        match self.controls.pause_left(now) {
            Some(pause) if !allowance.is_overridden => Err(Rejected::after(Reason::Paused, pause)),
            _ => Ok(allowance),
        }
    }

    /// Also wakes the class for the next tick.
    #[inline]
    pub(super) fn refill(&self, now: Timestamp) {
        if self.rate.refill(&self.shared.growth, now) {
            self.shared.activity.raise(self.identity.slot);
            if self.line.len() == 0 {
                self.rate.relax_burst(now);
            }
        }
    }

    fn yield_to_waiters(&self, ask: Ask, now: Timestamp) -> Result<(), Refusal> {
        // One who has paid for its token takes nothing from those who wait for theirs.
        if self.line.len() == 0 || ask == Ask::Place && self.line.held_by().is_none() {
            return Ok(());
        }
        let wait = self.rate.time_until(self.line.owed() + u64::from(ask.cost()), now);
        Err(match self.line.held_by() {
            Some(full) => Refusal::by_limit(full, wait.max(self.retry_after())),
            None => Refusal::by_rate(wait),
        })
    }

    #[inline]
    pub(super) fn tier(&self, is_users: bool, turn: Turn, standing: Standing) -> Tier {
        let access = match turn {
            _ if is_users => Access::Exempt,
            Turn::Try if standing.is_bystander || self.may_overdraw.load(Relaxed) => Access::Overdraft,
            _ => Access::Plain,
        };
        let is_next = matches!(turn, Turn::Next | Turn::Starved);
        let tier = Tier { priority: self.controls.priority(), access, is_next, standing };
        let is_raised = turn == Turn::Starved && self.shared.limit.is_open(tier);
        if is_raised { Tier { priority: Priority::Critical, ..tier } } else { tier }
    }

    fn refusal(&self, full: Full) -> Refusal {
        Refusal::by_limit(full, self.retry_after())
    }

    fn floor_passes(&self, full: Full) -> bool {
        !full.is_users() && self.rate.has_floor()
    }

    fn pay_from_floor(&self, full: Full, tokens: u32, now: Timestamp) -> Result<(), Refusal> {
        let paid = self.floor_passes(full).then(|| self.rate.take_from_floor(tokens.max(1), now));
        paid.unwrap_or(Err(Nanos::FOREVER)).map_err(|passes_in| Refusal { passes_in, ..self.refusal(full) })
    }

    /// Counts a refusal, which shadow mode turns into a grant.
    pub(super) fn refuse(&self, ask: Ask, rejected: Rejected, in_shadow: bool) -> Answer {
        if rejected.reason() == Reason::Closed || !in_shadow {
            return Err(self.counted(rejected));
        }
        Ok(self.fill(ask, Grant::default()))
    }

    /// For shadow mode: makes a grant up to all that was asked, past every limit.
    pub(super) fn fill(&self, ask: Ask, grant: Grant) -> Grant {
        let missing = ask.places() - grant.places;
        if missing > 0 {
            self.free_places(-i64::from(missing));
        }
        self.enlarge(ask, Grant { shadow_admitted: missing, ..grant }, missing)
    }
}
