//! The one pipeline that every request goes through.
//!
//! [`acquire`](ClassCore::acquire) asks each rule's owner in turn: the controls, the waiters, the rate and
//! the concurrency limit. [`refuse`](ClassCore::refuse) counts a refusal, or applies shadow mode to it. A
//! grant is then started or released, and started work is completed.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use super::ask::{Answer, Ask, Grant, Refusal, Turn};
use super::concurrency::{Access, Awaited, ConcurrencyLimit, OwnLimit, Place, Places, Tier};
use super::controls::Controls;
use super::fairness::{Fairness, Lane, Standing};
use super::gate::{Desk, Gate, LineSummary, Member, Request, Wakeups};
use super::rate::{Allowance, RateLimiter};
use super::settings::Settings;
use super::shard::{ClassShard, ClassShards, Count, Counts, Full, Local, Sample, SharedCounters};
use super::shared::Shared;
use super::work::{Timing, Work};
use crate::sync::{Acquire, AtomicBool, AtomicU32, Counted, Relaxed, Release, fence};
use crate::time::{Nanos, Reading, Timestamp};
use crate::{Outcome, Priority, Reason, Rejected};

/// In each tick, a busy thread times this many requests of a class before it samples them. So a rare class
/// is timed in full.
pub(super) const ALWAYS_TIMED: u8 = 4;

/// Who a class is, within its engine.
#[derive(Debug)]
pub(crate) struct Identity {
    pub(crate) name: Arc<str>,
    /// Tells this class from an earlier one of the same name.
    pub(crate) id: u64,
    /// Its place in the registry and in each thread's table.
    pub(crate) slot: u32,
}

/// What a leased request reads comes first, and fits one cache line.
#[derive(Debug)]
#[repr(C, align(64))]
pub(crate) struct Parts {
    shards: ClassShards,
    shared: Arc<Shared>,
    /// Leases hold only while this stands.
    epoch: AtomicU32,
    own_limit: OwnLimit,
    identity: Identity,
    /// Made for the first keyed request.
    fairness: OnceLock<Box<Fairness>>,
    controls: Controls,
    /// Whether requests that cannot wait may overdraw the limit. The law takes that from a class that floods.
    may_overdraw: AtomicBool,
    line: LineSummary,
    gate: Arc<Gate<ClassCore>>,
    counters: SharedCounters,
    /// Apart, as its wider padding would otherwise be the whole class's.
    rate: Box<RateLimiter>,
}

/// A counted reference to a class.
#[derive(Clone, Debug)]
pub(crate) struct ClassCore(Counted<Parts>);

impl Deref for ClassCore {
    type Target = Parts;

    #[inline]
    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl ClassCore {
    pub(crate) fn new(
        identity: Identity,
        shared: Arc<Shared>,
        gate: Arc<Gate<Self>>,
        settings: Settings,
        initial_rate: Option<f64>,
        shadow: bool,
    ) -> Self {
        let (defaults, stamp) = (shared.defaults(), shared.growth().load().0);
        let rate = initial_rate.unwrap_or(defaults.initial_rate);
        Self(Counted::new(Parts {
            shards: shared.shards().for_new_class(identity.slot),
            epoch: AtomicU32::new(1),
            identity,
            own_limit: OwnLimit::new(settings.max_in_flight),
            fairness: OnceLock::new(),
            controls: Controls::new(settings, shadow),
            may_overdraw: AtomicBool::new(true),
            line: LineSummary::default(),
            gate,
            counters: SharedCounters::default(),
            rate: Box::new(RateLimiter::new(&settings, defaults, rate, stamp, shared.time().now())),
            shared,
        }))
    }

    // The pipeline.

    /// Takes the tokens and the places for `ask`, or neither.
    #[inline]
    pub(super) fn acquire(
        &self,
        ask: Ask,
        turn: Turn,
        standing: Standing,
        local: Option<Local<'_>>,
        now: Timestamp,
    ) -> Result<Grant, Refusal> {
        let allowance = self.allowance(now, ask.cost())?.for_key(standing, ask.cost());
        if matches!(turn, Turn::Try | Turn::Arrival) {
            self.yield_to_waiters(ask, now)?;
        }

        // A look at the concurrency limit comes first, so that a hopeless request writes nothing.
        let (tier, concurrency) = (self.tier(&allowance, turn), self.concurrency().for_key(standing));
        let room = match concurrency.room(tier, ask.places()) {
            Err(full) if !self.floor_passes(full) => return Err(self.refusal(full)),
            room => room,
        };
        let most = ask.tokens(room.unwrap_or(1));
        let tokens = self.rate.take(&allowance, ask.cost(), most, self.shared.time());
        let mut tokens = tokens.map_err(|passes_in| match room {
            Ok(_) => Refusal::by_rate(passes_in),
            Err(full) => Refusal { passes_in, ..self.refusal(full) },
        })?;
        let has_quota = self.shared.quota().is_set();
        if has_quota {
            tokens = self.pay_quota((ask.cost(), tokens), tier.priority, standing, now)?;
        }

        let wanted = if let Ask::UpTo(_) = ask { tokens } else { 1 };
        let take_places = |tier: Tier| match ask {
            Ask::Permit(_) => concurrency.try_acquire(tier, local).map(Places::from),
            _ => concurrency.try_reserve(wanted, tier),
        };
        let places = take_places(tier).or_else(|full| {
            self.pay_from_floor(full, tokens, now)?;
            take_places(Tier { access: Access::Exempt, ..tier }).map_err(|full| self.refusal(full))
        });
        if room.is_ok_and(|room| room < ask.places()) && !concurrency.has_own_limit() {
            // A reservation that is cut short shows that the limit is in the way, as a wait does.
            self.count(local, Count::Held(Full::Shared), 1);
        }

        let paid = if allowance.is_free() && !has_quota { 0 } else { tokens };
        let unused = places.as_ref().map_or(paid, |places| paid.min(wanted - places.len()));
        if unused > 0 {
            self.refund(unused, now);
        }
        Ok(Grant { places: places?, paid: paid - unused, ..Grant::default() })
    }

    /// Pays the engine for tokens that the class has given, and hands back those that it cannot.
    fn pay_quota(
        &self,
        tokens: (u32, u32),
        priority: Priority,
        key: Standing,
        now: Timestamp,
    ) -> Result<u32, Refusal> {
        let taken = self.shared.quota().take(tokens, priority, key, now);
        self.rate.give_back(tokens.1 - taken.unwrap_or(0), now);
        taken.map_err(|passes_in| Refusal { passes_in, ..Refusal::by_limit(Full::Quota, passes_in) })
    }

    fn refund(&self, tokens: u32, now: Timestamp) {
        self.rate.give_back(tokens, now);
        self.shared.quota().give_back(tokens, now);
    }

    /// Applies the tick's increase, and says what the controls and the rate allow now.
    #[inline]
    pub(super) fn allowance(&self, now: Timestamp, cost: u32) -> Result<Allowance, Rejected> {
        self.refill(now);
        self.controls.check_open()?;
        let allowance = self.rate.allowance(now, cost)?;
        match self.controls.pause_left(now) {
            Some(pause) if !allowance.is_overridden() => Err(Rejected::after(Reason::Paused, pause)),
            _ => Ok(allowance),
        }
    }

    /// Also wakes the class for the next tick.
    #[inline]
    pub(super) fn refill(&self, now: Timestamp) {
        if self.rate.refill(self.shared.growth(), now) {
            self.shared.activity().raise(self.identity.slot);
            if self.line.len() == 0 {
                self.rate.relax_burst(now);
            }
        }
    }

    #[inline]
    fn yield_to_waiters(&self, ask: Ask, now: Timestamp) -> Result<(), Refusal> {
        // One who has paid for its token takes nothing from those who wait for theirs.
        if self.line.len() == 0 || ask.is_paid_for() && self.line.held_by().is_none() {
            return Ok(());
        }
        let wait = self.rate.time_until(self.line.owed() + u64::from(ask.cost()), now);
        Err(match self.line.held_by() {
            Some(full) => Refusal::by_limit(full, wait.max(self.retry_after())),
            None => Refusal::by_rate(wait),
        })
    }

    #[inline]
    pub(super) fn tier(&self, allowance: &Allowance, turn: Turn) -> Tier {
        let access = match turn {
            _ if allowance.is_users() => Access::Exempt,
            Turn::Try if self.may_overdraw() => Access::Overdraft,
            _ => Access::Plain,
        };
        let own = Tier { priority: self.controls.priority(), access, is_next: turn == Turn::Next };
        match turn {
            Turn::Starved if self.shared.limit().is_open(own) => {
                Tier { priority: Priority::Critical, is_next: true, ..own }
            }
            _ => own,
        }
    }

    pub(super) fn may_overdraw(&self) -> bool {
        self.may_overdraw.load(Relaxed)
    }

    pub(super) fn set_may_overdraw(&self, may: bool) {
        self.may_overdraw.store(may, Relaxed);
        self.revoke_leases();
    }

    pub(super) fn retry_after(&self) -> Nanos {
        self.gate.retry_after(self.controls.priority())
    }

    fn refusal(&self, full: Full) -> Refusal {
        Refusal::by_limit(full, self.retry_after())
    }

    #[inline]
    fn floor_passes(&self, full: Full) -> bool {
        !full.is_users() && self.rate.has_floor()
    }

    #[cold]
    fn pay_from_floor(&self, full: Full, tokens: u32, now: Timestamp) -> Result<(), Refusal> {
        let paid = if self.floor_passes(full) {
            self.rate.take_from_floor(tokens.max(1), now)
        } else {
            Err(Nanos::FOREVER)
        };
        paid.map_err(|passes_in| Refusal { passes_in, ..self.refusal(full) })
    }

    /// Runs `attempt` on the pipeline, and makes its result final.
    #[inline]
    pub(super) fn answer(&self, ask: Ask, attempt: impl FnMut() -> Result<Grant, Refusal>) -> Answer {
        let result = self.attempt_until_sure(attempt);
        self.unless_closed(
            result.or_else(|(refusal, in_shadow)| self.refuse(ask, refusal.rejected, in_shadow))?,
        )
    }

    /// The same for a caller who can wait. `Err` if it should, and then no refusal is counted.
    #[inline]
    pub(super) fn answer_unless_waiting(
        &self,
        ask: Ask,
        attempt: impl FnMut() -> Result<Grant, Refusal>,
    ) -> Result<Answer, Refusal> {
        let answer = match self.attempt_until_sure(attempt) {
            Ok(grant) => Ok(grant),
            Err((refusal, false)) if refusal.is_worth_waiting() => return Err(refusal),
            // In a flood the wait would be in vain.
            Err((refusal, true)) if refusal.rejected.reason() == Reason::InFlight && self.may_overdraw() => {
                self.count(None, Count::WouldWait, 1);
                Ok(Grant { shadow_admitted: 0, ..self.fill(ask, Grant::default()) })
            }
            Err((refusal, in_shadow)) => self.refuse(ask, refusal.rejected, in_shadow),
        };
        Ok(answer.and_then(|grant| self.unless_closed(grant)))
    }

    /// A refusal comes with whether it was made in shadow mode.
    #[inline]
    fn attempt_until_sure(
        &self,
        mut attempt: impl FnMut() -> Result<Grant, Refusal>,
    ) -> Result<Grant, (Refusal, bool)> {
        loop {
            let epoch = self.epoch();
            let refusal = match attempt() {
                Ok(grant) => return Ok(grant),
                Err(refusal) => refusal,
            };
            // A change may have lifted the limit and then ended shadow mode. That limit was never to be enforced.
            let in_shadow = self.in_shadow();
            if in_shadow || self.epoch() == epoch {
                refusal.full.inspect(|&full| self.count(self.local(), Count::Held(full), 1));
                return Err((refusal, in_shadow));
            }
        }
    }

    /// Counts a refusal, which shadow mode turns into a grant.
    pub(super) fn refuse(&self, ask: Ask, rejected: Rejected, in_shadow: bool) -> Answer {
        let local = self.local_or_new();
        if rejected.reason() == Reason::Closed || !in_shadow {
            self.count(local, Count::Rejected(rejected.reason()), 1);
            return Err(rejected);
        }
        // A reservation counts its own as it starts them.
        if !ask.is_reservation() {
            self.count(local, Count::WouldReject, 1);
        }
        Ok(self.fill(ask, Grant::default()))
    }

    /// In shadow mode, makes a grant up to all that was asked.
    fn fill_in_shadow(&self, ask: Ask, grant: Grant) -> Grant {
        if self.in_shadow() { self.fill(ask, grant) } else { grant }
    }

    fn fill(&self, ask: Ask, mut grant: Grant) -> Grant {
        let missing = ask.places() - grant.places.len();
        if missing > 0 {
            self.concurrency().force(&mut grant.places, missing, ask.is_reservation());
            grant.shadow_admitted = if ask.is_reservation() { missing } else { 0 };
        }
        grant
    }

    /// The pipeline for a caller who is not in the queue. Neither result is final: a refusal is not counted
    /// yet, and a grant may have raced a close.
    pub(super) fn try_acquire(&self, ask: Ask, turn: Turn) -> Result<Grant, Refusal> {
        let grant =
            self.acquire(ask, turn, Standing::NEUTRAL, self.local_or_new(), self.shared.time().now())?;
        Ok(self.fill_in_shadow(ask, grant))
    }

    /// A close may have come while the places were taken. Then its drain may not have seen them.
    #[inline]
    pub(super) fn unless_closed(&self, grant: Grant) -> Answer {
        let Err(closed) = self.controls.check_open() else { return Ok(grant) };
        self.release(grant);
        self.count(None, Count::Rejected(Reason::Closed), 1);
        Err(closed)
    }

    /// Starts the clock of one granted request, so that the time it waited is no latency.
    pub(super) fn start(&self, grant: &mut Grant, cost: u32) -> Option<Work> {
        let handed_at = grant.handed_at.filter(|_| !grant.places.is_reserved());
        let (local, reading) = (self.local_or_new(), handed_at.unwrap_or_else(|| self.shared.time().read()));
        if (1..=grant.shadow_admitted).contains(&grant.places.len()) {
            grant.shadow_admitted -= 1;
            self.count(local, Count::WouldReject, 1);
        } else {
            grant.paid = grant.paid.saturating_sub(cost);
        }
        // The congestion thread may have stopped watching a class whose grant lay unused.
        self.refill(self.shared.time().at(reading));
        Some(self.start_timed(self.concurrency().start(&mut grant.places)?, cost, local, reading))
    }

    #[inline]
    pub(super) fn start_timed(
        &self,
        place: Place,
        cost: u32,
        local: Option<Local<'_>>,
        reading: Reading,
    ) -> Work {
        self.count_admission(local, cost);
        let is_rare = local.is_some_and(|local| local.lease().is_rare(ALWAYS_TIMED));
        if let Some(local) = local {
            local.lease().note_timed();
            local.sampler().observe(1, reading);
        }
        Work::new(place, Timing::new(reading, 1, is_rare))
    }

    /// Takes back what was granted and never started.
    pub(super) fn release(&self, grant: Grant) {
        let places = grant.places.len();
        let awaited = self.concurrency().release_unused(grant.places);
        if grant.paid > 0 {
            self.refund(grant.paid, self.shared.time().now());
            self.announce_change();
        }
        self.pass_room_on(awaited, places, None);
    }

    /// Ends started work. Only the case of an untimed request on the thread that it `began_on` is compiled into
    /// the caller.
    #[inline(always)]
    pub(super) fn complete(&self, work: Work, outcome: Outcome, began_on: Option<Local<'_>>) {
        let ((mut place, timing), local) = (work.into_parts(), began_on.and_then(Local::if_mine));
        if timing.is_plain()
            && let Some(local) = local
        {
            match self.concurrency().keep_lent(place, local) {
                Ok(()) => return self.count(Some(local), Count::Ended(outcome), 1),
                Err(not_kept) => place = not_kept,
            }
        }
        self.complete_in_full(place, timing, outcome, local);
    }

    #[inline(never)]
    fn complete_in_full(&self, place: Place, timing: Timing, outcome: Outcome, local: Option<Local<'_>>) {
        let local = local.or_else(|| self.local_or_new());
        let reading = self.record(timing, outcome, local);
        if timing.is_aside() {
            self.shared.limit().end_aside();
            self.count(local, Count::AsideEnded, 1);
        }
        self.count(local, Count::Ended(outcome), 1);
        self.pass_room_on(self.concurrency().release(place, local), 1, reading);
        self.vacate(timing.lane());
    }

    /// Gives back a key's place. It comes after the hand-off, so that of two keys that would hold none, the other
    /// goes first.
    #[inline]
    pub(super) fn vacate(&self, lane: Lane) {
        if lane != Lane::NONE {
            self.fairness().inspect(|fairness| fairness.vacate(lane));
        }
    }

    /// Takes the latency of timed work, and gives the clock's reading.
    #[inline]
    pub(super) fn record(
        &self,
        timing: Timing,
        outcome: Outcome,
        local: Option<Local<'_>>,
    ) -> Option<Reading> {
        let reading = (timing.weight() > 0).then(|| self.shared.time().read())?;
        // A clock that stepped back measured nothing.
        let nanos = reading.since(timing.started())?.get().min(i64::MAX as u64) as i64 as f32;
        let sample = Sample { nanos, slot: self.shards.slot(), weight: timing.weight(), outcome };
        self.shared.shards().record(local, sample, timing.is_rare());
        Some(reading)
    }

    /// Takes work out of the law's limit, and stops its clock.
    pub(super) fn set_aside(&self, work: &mut Work) {
        if !work.timing().is_aside() {
            work.set_aside();
            self.count(None, Count::Aside, 1);
            self.pass_room_on(Awaited { own: false, shared: self.shared.limit().step_aside() }, 0, None);
        }
    }

    #[inline]
    pub(super) fn epoch(&self) -> u32 {
        self.epoch.load(Acquire)
    }

    /// Sends every thread back to the pipeline, where it also sees whatever was changed before this call.
    pub(crate) fn revoke_leases(&self) {
        self.epoch.fetch_add(1, Release);
    }

    // Waiters.

    /// Makes a change take hold at once, for callers and waiters alike.
    pub(crate) fn announce_change(&self) -> Wakeups {
        self.revoke_leases();
        self.serve_waiters()
    }

    /// Refuses all work from now on, and releases every waiter.
    pub(crate) fn close(&self) -> Wakeups {
        self.controls.close();
        let mut wakeups = self.announce_change();
        self.controls.take_watchers().for_each(|waker| wakeups.push(waker));
        wakeups
    }

    pub(crate) fn serve_waiters(&self) -> Wakeups {
        let mut desk = self.desk(self.shared.time().read());
        desk.serve(Some(self.identity.slot));
        desk.into_wakeups()
    }

    /// After a tick: sheds what has waited too long, and hands out the room that the tick has made.
    pub(crate) fn sweep(waiting: &[&Self]) -> Wakeups {
        let Some(first) = waiting.first() else { return Wakeups::default() };
        let mut desk = first.desk(first.shared.time().read());
        waiting.iter().for_each(|class| desk.sweep(class));
        waiting.iter().for_each(|class| desk.serve(Some(class.identity.slot)));
        desk.into_wakeups()
    }

    #[inline]
    pub(super) fn desk(&self, reading: Reading) -> Desk<'_, Self> {
        Desk::open(&self.gate, &self.shared, reading)
    }

    #[inline]
    pub(super) fn pass_room_on(&self, awaited: Awaited, places: u32, reading: Option<Reading>) {
        if awaited.shared || awaited.own {
            self.hand_on(places, awaited.own, reading);
        }
    }

    #[inline(never)]
    fn hand_on(&self, places: u32, is_own_awaited: bool, reading: Option<Reading>) {
        self.desk(reading.unwrap_or_else(|| self.shared.time().read())).hand_on(self, places, is_own_awaited);
    }

    // Counts, and the owners.

    #[inline]
    pub(super) fn count_admission(&self, local: Option<Local<'_>>, cost: u32) {
        self.count(local, Count::Admitted, 1);
        if cost > 1 {
            self.count(local, Count::ExtraTokens, u64::from(cost - 1));
        }
    }

    #[inline(always)]
    pub(super) fn count(&self, local: Option<Local<'_>>, count: Count, amount: u64) {
        if !local.is_some_and(|local| local.class().counters().add(count, amount)) {
            self.counters.add(count, amount);
        }
    }

    pub(crate) fn counts(&self) -> Counts {
        self.counters.sum(|| self.shards.iter().map(ClassShard::counters))
    }

    #[inline(always)]
    pub(super) fn local(&self) -> Option<Local<'_>> {
        self.shards.mine()
    }

    #[inline]
    pub(super) fn local_or_new(&self) -> Option<Local<'_>> {
        self.local().or_else(|| self.shards.make_mine(self.shared.shards()))
    }

    #[inline]
    pub(super) fn in_shadow(&self) -> bool {
        self.controls.in_shadow() || self.shared.in_shadow()
    }

    /// Whether this is the class's only reference: no handle or permit of it is left.
    pub(crate) fn is_only_reference(&self) -> bool {
        let is_only = Counted::strong_count(&self.0) == 1;
        // Pairs with the release in the last handle's drop, so that its final counts are seen.
        fence(Acquire);
        is_only
    }

    pub(super) fn fairness(&self) -> Option<&Fairness> {
        self.fairness.get().map(|fairness| &**fairness)
    }

    #[inline]
    pub(super) fn fairness_or_new(&self) -> &Fairness {
        let time = self.shared.time();
        self.fairness.get_or_init(|| Box::new(Fairness::new(time.now(), time.manual().is_some())))
    }

    #[inline]
    pub(crate) fn identity(&self) -> &Identity {
        &self.identity
    }

    #[inline]
    pub(super) fn shards(&self) -> &ClassShards {
        &self.shards
    }

    #[inline]
    pub(super) fn shared(&self) -> &Shared {
        &self.shared
    }

    #[inline]
    pub(super) fn controls(&self) -> &Controls {
        &self.controls
    }

    #[inline]
    pub(super) fn rate(&self) -> &RateLimiter {
        &self.rate
    }

    #[inline]
    pub(super) fn line(&self) -> &LineSummary {
        &self.line
    }

    #[inline]
    pub(super) fn gate(&self) -> &Gate<Self> {
        &self.gate
    }

    #[inline]
    pub(super) fn concurrency(&self) -> ConcurrencyLimit<'_> {
        ConcurrencyLimit::new(self.shared.limit(), &self.own_limit, self.shared.shards(), &self.shards)
    }
}

impl Member for ClassCore {
    fn slot(&self) -> u32 {
        self.identity.slot
    }

    fn priority(&self) -> Priority {
        self.controls.priority()
    }

    fn line(&self) -> &LineSummary {
        &self.line
    }

    fn places(&self) -> u32 {
        self.concurrency().held()
    }

    fn places_in(&self, lane: Lane) -> u32 {
        self.fairness().map_or(0, |fairness| fairness.places(lane))
    }

    fn attempt(&self, request: &Request, turn: Turn, now: Timestamp) -> Result<Answer, Refusal> {
        let acquire = || self.acquire(request.ask, turn, Standing::NEUTRAL, self.local(), now);
        let result = acquire().or_else(|refusal| {
            // Ending permits look for waiters from here on. One may have ended just before.
            let is_own = refusal.full.is_some_and(Full::is_own);
            if self.own_limit.set_awaited(is_own) && is_own { acquire() } else { Err(refusal) }
        });
        let in_shadow = self.in_shadow();
        let answer = match result {
            Ok(grant) => Ok(self.fill_in_shadow(request.ask, grant)),
            Err(refusal) if refusal.is_worth_waiting() && !in_shadow => {
                let override_ends = self.rate.overriding(now).map_or(Timestamp::NEVER, |(_, until)| until);
                return Err(Refusal {
                    passes_in: refusal.passes_in.min(override_ends.wait_from(now)),
                    ..refusal
                });
            }
            Err(refusal) => self.refuse(request.ask, refusal.rejected, in_shadow),
        };
        if let (Ok(_), Some((key, fairness))) = (&answer, request.key.zip(self.fairness())) {
            fairness.charge(key, request.ask.cost());
        }
        Ok(answer)
    }

    fn count_refusal(&self, reason: Reason) {
        self.count(self.local(), Count::Rejected(reason), 1);
    }

    fn count_under_lock(&self, count: Count, amount: u64) {
        self.counters.add_under_lock(count, amount);
    }

    fn note_line(&self, is_open: bool) {
        if is_open {
            // A thread with a lease would pass the line.
            self.revoke_leases();
        } else {
            self.own_limit.set_awaited(false);
        }
    }
}
