//! A request's first try: it is granted, refused, or held so that it may wait. Shadow mode is applied here.

use super::ask::{Answer, Ask, Grant, Refusal, Turn};
use super::core::ClassCore;
use super::fairness::{KeyHash, Standing};
use super::shard::Count;
use crate::sync::Relaxed;
use crate::time::{Reading, Timestamp};
use crate::{Reason, Rejected};

/// In each tick, a busy thread times this many requests of a class before it samples them. So a rare class
/// is timed in full.
const ALWAYS_TIMED: u8 = 4;

/// A request that has found no room, and may wait for some. Nothing is counted for it yet.
#[derive(Clone, Copy, Debug)]
pub(super) struct Held {
    pub(super) ask: Ask,
    pub(super) key: Option<KeyHash>,
    pub(super) standing: Standing,
    pub(super) refusal: Refusal,
    pub(super) since: Timestamp,
}

impl ClassCore {
    /// The answer for a caller who cannot wait.
    pub(super) fn try_now(&self, ask: Ask, key: Option<KeyHash>, at: Reading) -> Answer {
        self.arrive(ask, key, Turn::Try, at).unwrap_or_else(|held| Err(held.refusal.rejected))
    }

    /// The answer, if it needs no wait. On [`Turn::Try`] it never does.
    pub(super) fn arrive(
        &self,
        ask: Ask,
        key: Option<KeyHash>,
        turn: Turn,
        at: Reading,
    ) -> Result<Answer, Held> {
        let (local, now) = (self.local_or_new(), self.shared.time.at(at));
        let standing = key.map_or(Standing::NEUTRAL, |key| self.fairness_or_new().standing(key));
        let share = if turn == Turn::Try { standing } else { standing.when_waiting() };
        let lease = local.map(|local| &local.class.lease);
        let answer = loop {
            // The epoch comes first, so a lease is never of a later one than the rules that it was granted on.
            let epoch = self.epoch();
            let tries = lease.map_or(0, |lease| lease.renew(epoch));
            let (result, in_shadow) = (self.acquire(ask, turn, share, now), self.in_shadow());
            let refusal = match result {
                Ok(grant) if in_shadow && grant.places < ask.places() => break Ok(self.fill(ask, grant)),
                Ok(grant) => {
                    let is_timed = |gap: u32| gap > 1 && tries < ALWAYS_TIMED;
                    let local = local.filter(|local| grant.paid == 0 && !is_timed(local.shard.sampler.gap()));
                    let may_lease = self.controls.allows_leases && self.line.len() == 0;
                    if let Some(local) = local.filter(|_| may_lease && self.is_unthrottled(now)) {
                        let tier = self.tier(self.rate.is_fixed(), Turn::Try, Standing::NEUTRAL);
                        local.class.lease.grant(tier.pack());
                    }
                    break Ok(grant);
                }
                // A change may have lifted the limit and then ended shadow mode. It was never to be enforced.
                Err(_) if !in_shadow && self.epoch() != epoch => continue,
                Err(refusal) => refusal,
            };
            let (reason, wait) = (refusal.rejected.reason(), refusal.rejected.wait());
            let is_keyed_lack = key.is_some() && matches!(reason, Reason::Rate | Reason::InFlight);
            if is_keyed_lack {
                self.fairness_or_new().note_lack_of_room();
            }
            if turn == Turn::Arrival && !in_shadow && refusal.is_worth_waiting() {
                return Err(Held { ask, key, standing, refusal, since: now });
            }
            refusal.full.inspect(|&full| self.count(local, Count::Held(full), 1));
            // In a flood the wait would be in vain.
            if turn == Turn::Arrival && reason == Reason::InFlight && self.may_overdraw.load(Relaxed) {
                self.count(None, Count::WouldWait, 1);
                break Ok(Grant { shadow_admitted: 0, ..self.fill(ask, Grant::default()) });
            }
            let is_plain = key.is_none() && ask == Ask::Permit(1) && !in_shadow && self.line.len() == 0;
            if is_plain
                && reason == Reason::Rate
                && refusal.full.is_none()
                && self.rate.overriding(now).is_none()
            {
                lease.inspect(|lease| lease.refuse(at, wait));
            }
            let is_unfair = is_keyed_lack && standing.is_heavy();
            let rejected = if is_unfair { Rejected::after(Reason::Fairness, wait) } else { refusal.rejected };
            break self.refuse(ask, rejected, in_shadow);
        };
        Ok(answer.and_then(|grant| {
            // A close may have come while the places were taken. Then its drain may not have seen them.
            if let Err(closed) = self.controls.check_open() {
                self.release(grant);
                return Err(self.counted(closed));
            }
            let lane = key.map(|key| self.fairness_or_new().charge(key, ask.cost())).unwrap_or_default();
            Ok(Grant { lane, taken_at: Some(at), ..grant })
        }))
    }
}
