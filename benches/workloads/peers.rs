//! The peer's side of each row, in its cheapest form.

use std::num::NonZeroU32;
use std::sync::{Arc, Mutex};

use axum::body::Body;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use hdrhistogram::Histogram;
use tokio::sync::Semaphore;
use tower::Layer;
use tower::limit::ConcurrencyLimit;
use tower_governor::GovernorLayer;
use tower_governor::governor::GovernorConfigBuilder;
use tower_governor::key_extractor::GlobalKeyExtractor;

use super::post::{Payload, handler, through};
use super::work::{MANY, NewCaller, PLACES, Workload, drive, scattered, settle, sharing};

/// One a nanosecond, which is the most that governor can express.
const NEVER_REACHED: Quota = Quota::per_second(NonZeroU32::new(1_000_000_000).unwrap());

/// More places than any row has threads.
const ROOM: usize = 1_000;

pub fn post() -> Workload {
    Workload::Admitted(through(ConcurrencyLimit::new(handler::<_, Payload>(), ROOM)))
}

/// One key for all requests, with one token an hour, and it is spent.
pub fn flood() -> Workload {
    let mut config = GovernorConfigBuilder::default().key_extractor(GlobalKeyExtractor);
    let config = config.per_second(3600).burst_size(1).finish().expect("not zero");
    config.limiter().check_key(&()).expect("a bucket starts full");
    Workload::Refused(through(GovernorLayer::<_, _, Body>::new(config).layer(handler::<_, Body>())))
}

pub fn await_with_room() -> Workload {
    Workload::Admitted(sharing(Semaphore::new(ROOM), |places, _| {
        drive(async { settle(places.acquire().await, drop) })
    }))
}

pub fn hand_off() -> Workload {
    let places = Arc::new(Semaphore::new(PLACES as usize));
    Workload::Tasks(Box::new(move |rounds| {
        let places = Arc::clone(&places);
        Box::pin(async move {
            for round in 0..rounds {
                let Ok(permit) = places.acquire().await else { return round };
                tokio::task::yield_now().await;
                drop(permit);
            }
            rounds
        })
    }))
}

fn checking(limiter: DefaultDirectRateLimiter) -> NewCaller {
    sharing(limiter, |limiter, _| settle(limiter.check(), drop))
}

pub fn check() -> Workload {
    Workload::Admitted(checking(RateLimiter::direct(NEVER_REACHED)))
}

pub fn refusal() -> Workload {
    let limiter = RateLimiter::direct(Quota::per_hour(NonZeroU32::MIN));
    limiter.check().expect("a bucket starts full");
    Workload::Refused(checking(limiter))
}

pub fn classes() -> Workload {
    let limiters: Vec<_> = (0..MANY).map(|_| RateLimiter::direct(NEVER_REACHED)).collect();
    Workload::Admitted(sharing(limiters, |limiters, call| settle(limiters[scattered(call)].check(), drop)))
}

/// At ordinary rates we time every request, so the peer times its own: on the same cheap clock, and with the lock held
/// only to record.
pub fn paced() -> Workload {
    const HOUR_IN_NANOS: u64 = 3_600_000_000_000;
    let latencies = Histogram::<u64>::new_with_bounds(1, HOUR_IN_NANOS, 2).expect("valid bounds");
    let parts = (RateLimiter::direct(NEVER_REACHED), quanta::Clock::new(), Mutex::new(latencies));
    Workload::Paced(sharing(parts, |(limiter, clock, latencies), _| {
        settle(limiter.check().map(|()| clock.raw()), |started| {
            let nanos = clock.delta_as_nanos(started, clock.raw());
            latencies.lock().expect("no caller panics").saturating_record(nanos);
        })
    }))
}
