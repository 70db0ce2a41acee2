//! Direct calls. Every class has an engine with no setting, and its congestion thread is running.

use std::hint::black_box;
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex};

use governor::{Quota, RateLimiter};
use hdrhistogram::Histogram;
use tidegate::{Class, ClassBuilder, Engine, OwnedPermit, Permit, Priority};

use super::timing::{Expect, Workload};

/// One a nanosecond, which is the most that governor can express.
const NEVER_REACHED: Quota = Quota::per_second(NonZeroU32::new(1_000_000_000).unwrap());

/// In tokens a second.
const LIMIT: u32 = 10_000_000;

/// Both sides get what a class has by default: a burst of 50 ms.
const BURSTS_PER_SECOND: u32 = 20;

/// In tokens a second, and about a tenth of what either side's keyed limiter can be asked.
const KEYED_LIMIT: u32 = 1_000_000;

/// How many classes or keys the rows with many have.
const MANY: u32 = 1_000;

pub(super) fn class(settings: impl FnOnce(ClassBuilder<'_>) -> ClassBuilder<'_>) -> Class {
    let engine = Engine::builder().build().expect("no setting");
    settings(engine.class_builder("bench", Priority::Normal)).build().expect("valid settings")
}

/// Whether the call was admitted. The compiler must assume that work ran before `finish`, and that a
/// refusal is read.
#[inline(always)]
fn settle<T, E>(answer: Result<T, E>, finish: impl FnOnce(T)) -> bool {
    match answer {
        Ok(admission) => {
            black_box(());
            finish(admission);
            true
        }
        Err(refusal) => {
            black_box(refusal);
            false
        }
    }
}

/// All threads call on one `limiter`.
fn shared<L: Send + Sync + 'static>(
    expect: Expect,
    limiter: L,
    call: impl Fn(&L, u64) -> bool + Copy + Sync + 'static,
) -> Workload {
    let limiter = Arc::new(limiter);
    Workload::new(expect, move || {
        let limiter = Arc::clone(&limiter);
        move |number| call(&limiter, number)
    })
}

fn on_class(expect: Expect, class: Class) -> Workload {
    shared(expect, class, |class, _| settle(class.try_admit(), Permit::success))
}

fn on_governor(expect: Expect, limiter: governor::DefaultDirectRateLimiter) -> Workload {
    shared(expect, limiter, |limiter, _| settle(limiter.check(), drop))
}

/// `try_admit` and `success`, flat out.
pub(super) fn admit() -> Workload {
    on_class(Expect::AllAdmitted, class(|class| class))
}

pub(super) fn governor_admit() -> Workload {
    on_governor(Expect::AllAdmitted, RateLimiter::direct(NEVER_REACHED))
}

/// One token an hour, and it is spent.
pub(super) fn reject() -> Workload {
    let class = class(|class| class.max_rate(1.0 / 3600.0).burst(1));
    class.try_admit().expect("a bucket starts full").success();
    on_class(Expect::AllRejected, class)
}

pub(super) fn governor_reject() -> Workload {
    let limiter = RateLimiter::direct(Quota::per_hour(NonZeroU32::MIN));
    limiter.check().expect("a bucket starts full");
    on_governor(Expect::AllRejected, limiter)
}

/// A limit in force, and more offered than it allows.
pub(super) fn limited() -> Workload {
    on_class(
        Expect::Rate(LIMIT.into()),
        class(|class| class.max_rate(LIMIT.into()).burst(LIMIT / BURSTS_PER_SECOND)),
    )
}

pub(super) fn governor_limited() -> Workload {
    on_governor(Expect::Rate(LIMIT.into()), RateLimiter::direct(quota(LIMIT)))
}

fn quota(rate: u32) -> Quota {
    let [rate, burst] =
        [rate, rate / BURSTS_PER_SECOND].map(|tokens| NonZeroU32::new(tokens).expect("not zero"));
    Quota::per_second(rate).allow_burst(burst)
}

/// The peer times its work on the same cheap clock as we do, and holds the lock only to record.
pub(super) fn governor_timed() -> Workload {
    const HOUR_IN_NANOS: u64 = 3_600_000_000_000;
    let latencies = Histogram::<u64>::new_with_bounds(1, HOUR_IN_NANOS, 2).expect("valid bounds");
    let parts = (RateLimiter::direct(NEVER_REACHED), quanta::Clock::new(), Mutex::new(latencies));
    shared(Expect::AllAdmitted, parts, |(limiter, clock, latencies), _| {
        settle(limiter.check().map(|()| clock.raw()), |started| {
            let nanos = clock.delta_as_nanos(started, clock.raw());
            latencies.lock().expect("no caller panics").saturating_record(nanos);
        })
    })
}

/// As `admit`, with a permit that a task can own.
pub(super) fn owned() -> Workload {
    shared(Expect::AllAdmitted, class(|class| class), |class, _| {
        settle(class.try_admit_owned(), OwnedPermit::success)
    })
}

/// Scatters calls over the classes or keys, so that two threads do not walk them in step.
#[inline(always)]
fn key_of(call: u64) -> u32 {
    (((call.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) * u64::from(MANY)) >> 32) as u32
}

/// Many classes, each by its handle.
pub(super) fn classes() -> Workload {
    let engine = Engine::builder().build().expect("no setting");
    let class = |key: u32| engine.class(key.to_string(), Priority::Normal).expect("a new name");
    shared(Expect::AllAdmitted, (0..MANY).map(class).collect::<Vec<Class>>(), |classes, call| {
        settle(classes[key_of(call) as usize].try_admit(), Permit::success)
    })
}

pub(super) fn governor_classes() -> Workload {
    let limiters: Vec<_> = (0..MANY).map(|_| RateLimiter::direct(NEVER_REACHED)).collect();
    shared(Expect::AllAdmitted, limiters, |limiters, call| {
        settle(limiters[key_of(call) as usize].check(), drop)
    })
}

/// One class that nothing throttles, asked on behalf of many keys.
pub(super) fn keys() -> Workload {
    on_keys(Expect::AllAdmitted, class(|class| class))
}

pub(super) fn governor_keys() -> Workload {
    on_governor_keys(Expect::AllAdmitted, NEVER_REACHED)
}

/// The same, with more offered than the class's rate allows. The burst is small, as what light keys keep in it
/// comes and goes, and would blur the check of the rate.
pub(super) fn limited_keys() -> Workload {
    on_keys(Expect::Rate(KEYED_LIMIT.into()), class(|class| class.max_rate(KEYED_LIMIT.into()).burst(MANY)))
}

/// Each key has its equal part of the same rate.
pub(super) fn governor_limited_keys() -> Workload {
    on_governor_keys(Expect::Rate(KEYED_LIMIT.into()), quota(KEYED_LIMIT / MANY))
}

fn on_keys(expect: Expect, class: Class) -> Workload {
    shared(expect, class, |class, call| settle(class.try_admit_for(&key_of(call)), Permit::success))
}

fn on_governor_keys(expect: Expect, quota: Quota) -> Workload {
    shared(expect, RateLimiter::keyed(quota), |limiter, call| settle(limiter.check_key(&key_of(call)), drop))
}
