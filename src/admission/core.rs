//! The one pipeline that every request goes through.
//!
//! [`acquire`](ClassCore::acquire) asks each rule's owner in turn: the controls, the waiters, the rate and
//! the concurrency limit. [`refuse`](ClassCore::refuse) counts a refusal, or applies shadow mode to it. A
//! grant is then started or released, and started work is completed.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use super::ask::{Answer, Ask, Grant, Refusal};
use super::concurrency::{Awaited, ConcurrencyLimit, Full, OwnLimit, Place, Places, Tier};
use super::controls::Controls;
use super::fairness::{Fairness, Standing};
use super::rate::{Allowance, RateLimiter};
use super::settings::Settings;
use super::shard::{ClassShard, ClassShards, Count, Counts, Local, Sample, SharedCounters};
use super::shared::Shared;
use super::wait::{Attempt, Line, Served, Turns, WaitQueue, Wakeups};
use super::work::{Timing, Work};
use crate::sync::{Acquire, AtomicU32, Counted, Release, fence};
use crate::time::{Nanos, Reading, Timestamp};
use crate::{Outcome, Reason, Rejected};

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
    queue: WaitQueue,
    turns: Arc<Turns<ClassCore>>,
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

/// Whose turn a request comes on.
#[derive(Clone, Copy)]
pub(super) enum Turn {
    /// It comes after any waiters.
    New,
    /// The same, on behalf of a key.
    Keyed(Standing),
    /// It is the first waiter, and its timer was this late.
    First(Nanos),
}

impl ClassCore {
    pub(crate) fn new(
        identity: Identity,
        shared: Arc<Shared>,
        turns: Arc<Turns<Self>>,
        settings: Settings,
        initial_rate: Option<f64>,
        shadow: bool,
    ) -> Self {
        let (defaults, stamp) = (shared.defaults(), shared.growth().load().stamp());
        let rate = initial_rate.unwrap_or(defaults.initial_rate);
        Self(Counted::new(Parts {
            shards: shared.shards().for_new_class(identity.slot),
            epoch: AtomicU32::new(1),
            identity,
            own_limit: OwnLimit::new(settings.max_in_flight),
            fairness: OnceLock::new(),
            controls: Controls::new(settings, shadow),
            queue: WaitQueue::default(),
            turns,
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
        local: Option<Local<'_>>,
        now: Timestamp,
    ) -> Result<Grant, Refusal> {
        let (mut allowance, mut concurrency) = (self.allowance(now, ask.cost())?, self.concurrency());
        match turn {
            Turn::New => self.yield_to_waiters(ask, now)?,
            Turn::Keyed(standing) => {
                self.yield_to_waiters(ask, now)?;
                (allowance, concurrency) =
                    (allowance.for_key(standing, ask.cost()), concurrency.for_key(standing));
            }
            Turn::First(grace) => allowance = allowance.with_grace(grace),
        }

        // A look at the concurrency limit comes first, so that a hopeless request writes nothing.
        let tier = self.tier(&allowance);
        let room = match concurrency.room(tier, ask.places()) {
            Err(full) if !self.floor_passes(full) => return Err(self.refusal(full)),
            room => room,
        };
        let tokens =
            self.rate.take(&allowance, ask.cost(), ask.tokens(room.unwrap_or(1)), self.shared.time());
        let tokens = tokens.map_err(|passes_in| match room {
            Ok(_) => Refusal::by_rate(passes_in),
            Err(full) => Refusal { passes_in, ..self.refusal(full) },
        })?;

        let wanted = if let Ask::UpTo(_) = ask { tokens } else { 1 };
        let take_places = |tier: Tier| match ask {
            Ask::Permit(_) => concurrency.try_acquire(tier, local).map(Places::from),
            _ => concurrency.try_reserve(wanted, tier),
        };
        let places = take_places(tier).or_else(|full| {
            self.pay_from_floor(full, tokens, now)?;
            take_places(Tier::EXEMPT).map_err(|full| self.refusal(full))
        });

        let paid = if allowance.is_free() { 0 } else { tokens };
        let unused = places.as_ref().map_or(paid, |places| paid.min(wanted - places.len()));
        if unused > 0 {
            self.rate.give_back(unused, now);
        }
        Ok(Grant { places: places?, paid: paid - unused, shadow_admitted: 0 })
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
        if self.rate.refill(self.shared.growth(), self.controls.priority(), now) {
            self.shared.activity().raise(self.identity.slot);
            if self.queue.len() == 0 {
                self.rate.relax_burst(now);
            }
        }
    }

    #[inline]
    fn yield_to_waiters(&self, ask: Ask, now: Timestamp) -> Result<(), Refusal> {
        // One who has paid for its token takes nothing from those who wait for theirs.
        if self.queue.len() == 0 || ask.is_paid_for() && self.queue.held_by().is_none() {
            return Ok(());
        }
        let wait = self.rate.time_until(self.queue.owed() + u64::from(ask.cost()), now);
        Err(match self.queue.held_by() {
            Some(full) => Refusal::by_limit(full, wait.max(self.concurrency().retry_after())),
            None => Refusal::by_rate(wait),
        })
    }

    #[inline]
    pub(super) fn tier(&self, allowance: &Allowance) -> Tier {
        if allowance.is_users() { Tier::EXEMPT } else { self.laws_tier() }
    }

    #[inline]
    fn laws_tier(&self) -> Tier {
        Tier::new(self.controls.priority(), self.rate.is_backlogged())
    }

    fn refusal(&self, full: Full) -> Refusal {
        Refusal::by_limit(full, self.concurrency().retry_after())
    }

    #[inline]
    fn floor_passes(&self, full: Full) -> bool {
        full != Full::MaxInFlight && self.rate.has_floor()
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
        self.conclude(ask, self.attempt_until_sure(attempt))
    }

    /// The same for a caller who can wait. `None` if it should, and then nothing is counted.
    pub(super) fn answer_unless_waiting(
        &self,
        ask: Ask,
        attempt: impl FnMut() -> Result<Grant, Refusal>,
    ) -> Option<Answer> {
        match self.attempt_until_sure(attempt) {
            Err((refusal, false)) if refusal.is_worth_waiting() => None,
            result => Some(self.conclude(ask, result)),
        }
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
                return Err((refusal, in_shadow));
            }
        }
    }

    #[inline]
    fn conclude(&self, ask: Ask, result: Result<Grant, (Refusal, bool)>) -> Answer {
        self.unless_closed(
            result.or_else(|(refusal, in_shadow)| self.refuse_or_admit(ask, refusal, in_shadow))?,
        )
    }

    /// Counts a refusal, which shadow mode turns into a grant.
    pub(super) fn refuse(&self, ask: Ask, refusal: Refusal) -> Answer {
        self.refuse_or_admit(ask, refusal, self.in_shadow())
    }

    fn refuse_or_admit(&self, ask: Ask, refusal: Refusal, in_shadow: bool) -> Answer {
        let (local, reason) = (self.local_or_new(), refusal.rejected.reason());
        if reason != Reason::Closed && in_shadow {
            // A reservation counts its own as it starts them.
            if !ask.is_reservation() {
                self.count(local, Count::WouldReject, 1);
            }
            return Ok(self.fill(ask, Grant::default()));
        }
        self.count(local, Count::Rejected(reason), 1);
        match refusal.full {
            Some(Full::Shared) => self.count(local, Count::BySharedLimit, 1),
            Some(Full::Alone) => self.count(local, Count::ByAloneLimit, 1),
            Some(Full::MaxInFlight) => self.count(local, Count::ByMaxInFlight, 1),
            Some(Full::Shut) | None => {}
        }
        Err(refusal.rejected)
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
    pub(super) fn try_acquire(&self, ask: Ask) -> Result<Grant, Refusal> {
        let grant = self.acquire(ask, Turn::New, self.local_or_new(), self.shared.time().now())?;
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
        let (local, reading) = (self.local_or_new(), self.shared.time().read());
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
        let awaited = self.concurrency().release_unused(grant.places);
        if grant.paid > 0 {
            self.rate.give_back(grant.paid, self.shared.time().now());
            self.announce_change();
        }
        self.pass_room_on(awaited);
    }

    /// Ends started work. Only the case of an untimed request on the thread that it `began_on` is compiled into
    /// the caller.
    #[inline(always)]
    pub(super) fn complete(&self, work: Work, outcome: Outcome, began_on: Option<Local<'_>>) {
        let ((mut place, timing), local) = (work.into_parts(), began_on.and_then(Local::if_mine));
        if !timing.is_timed()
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
        self.record(timing, outcome, local);
        self.count(local, Count::Ended(outcome), 1);
        self.pass_room_on(self.concurrency().release(place, local));
    }

    #[inline]
    pub(super) fn record(&self, timing: Timing, outcome: Outcome, local: Option<Local<'_>>) {
        // A clock that stepped back measured nothing.
        if timing.is_timed()
            && let Some(latency) = self.shared.time().read().since(timing.started())
        {
            let nanos = latency.get().min(i64::MAX as u64) as i64 as f32;
            let sample = Sample { nanos, slot: self.shards.slot(), weight: timing.weight(), outcome };
            self.shared.shards().record(local, sample, timing.is_rare());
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
        self.queue.with(|line| line.release_watchers(&mut wakeups));
        wakeups
    }

    pub(crate) fn serve_waiters(&self) -> Wakeups {
        self.with_waiters(|_| None, |_, _| ()).1
    }

    /// Under the queue's lock, runs `before`, serves the waiters, and runs `after`. The ticket that `before`
    /// gives is of a caller who needs no waking.
    pub(super) fn with_waiters<T>(
        &self,
        before: impl FnOnce(&mut Line) -> Option<u64>,
        after: impl FnOnce(&mut Line, Option<u64>) -> T,
    ) -> (T, Wakeups) {
        let mut wakeups = Wakeups::default();
        let (result, changed_tier) = self.queue.with(|line| {
            let waited_in = line.waits_in();
            let awake = before(line);
            let served = self.serve(line, awake, &mut wakeups);
            (after(line, awake), served.waits_in != waited_in)
        });
        if changed_tier {
            self.turns.update(self.identity.slot, || {
                Some((self.queue.with(|line| line.waits_in())?, self.clone()))
            });
            wakeups.append(Self::serve_by_turns(&self.turns, &self.shared));
        }
        (result, wakeups)
    }

    fn serve(&self, line: &mut Line, awake: Option<u64>, wakeups: &mut Wakeups) -> Served {
        let now = self.shared.time().now();
        self.own_limit.set_awaited(false);
        line.serve(now, awake, wakeups, |ask, grace| {
            let acquire = || self.acquire(ask, Turn::First(grace), None, now);
            let answer = acquire().or_else(|refusal| {
                // Ending permits look for waiters from here on. One may have ended just before.
                let is_own = matches!(refusal.full, Some(Full::Alone | Full::MaxInFlight));
                if is_own && self.own_limit.set_awaited(true) { acquire() } else { Err(refusal) }
            });
            let in_shadow = self.in_shadow();
            match answer {
                Ok(grant) => Attempt::Answered(Ok(self.fill_in_shadow(ask, grant))),
                Err(refusal) if refusal.is_worth_waiting() && !in_shadow => {
                    let override_ends =
                        self.rate.overriding(now).map_or(Timestamp::NEVER, |(_, until)| until);
                    let passes_in = refusal.passes_in.min(override_ends.wait_from(now));
                    Attempt::Held(Refusal { passes_in, ..refusal }, self.laws_tier())
                }
                Err(refusal) => Attempt::Answered(self.refuse_or_admit(ask, refusal, in_shadow)),
            }
        })
    }

    /// Serves the waiters of all classes that need room under the engine's limit.
    pub(crate) fn serve_by_turns(turns: &Turns<Self>, shared: &Shared) -> Wakeups {
        let mut wakeups = Wakeups::default();
        turns.serve(shared.limit(), |class| class.queue.with(|line| class.serve(line, None, &mut wakeups)));
        wakeups
    }

    #[inline]
    pub(super) fn pass_room_on(&self, awaited: Awaited) {
        if awaited.shared || awaited.own {
            self.serve_awaiting(awaited);
        }
    }

    /// The engine's turns come first, as they may hold more important waiters than this class's.
    #[cold]
    fn serve_awaiting(&self, awaited: Awaited) {
        let mut wakeups = Wakeups::default();
        if awaited.shared {
            wakeups.append(Self::serve_by_turns(&self.turns, &self.shared));
        }
        if awaited.own {
            wakeups.append(self.serve_waiters());
        }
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
    pub(super) fn queue(&self) -> &WaitQueue {
        &self.queue
    }

    #[inline]
    pub(super) fn concurrency(&self) -> ConcurrencyLimit<'_> {
        ConcurrencyLimit::new(self.shared.limit(), &self.own_limit, self.shared.shards(), &self.shards)
    }
}
