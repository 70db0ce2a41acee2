//! A mock model server. It sends its head at once, queues for a slot in order of arrival, and streams tokens.

use std::convert::Infallible;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::http::StatusCode;
use futures_util::{FutureExt, stream};
use governor::{Quota, RateLimiter};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

pub const SLOTS: u32 = 8;

/// Calls a second. One more gets a 429.
pub const QUOTA: NonZeroU32 = NonZeroU32::new(50).unwrap();

const TIME_PER_TOKEN: Duration = Duration::from_millis(20);

pub struct Model {
    slots: Arc<Semaphore>,
}

impl Model {
    pub fn new() -> Self {
        Self { slots: Arc::new(Semaphore::new(SLOTS as usize)) }
    }

    pub fn app(&self) -> Router {
        let (slots, quota) = (self.slots.clone(), Arc::new(RateLimiter::direct(Quota::per_second(QUOTA))));
        Router::new().fallback(async move |_prompt: String| {
            quota.check().map_err(|_| StatusCode::TOO_MANY_REQUESTS)?;
            let tokens = slots.acquire_owned().map(|slot| {
                stream::unfold((slot, fastrand::u32(2..=22)), async |(slot, left)| {
                    let left = left.checked_sub(1)?;
                    sleep(TIME_PER_TOKEN).await;
                    Some((Ok::<_, Infallible>("token "), (slot, left)))
                })
            });
            Ok::<_, StatusCode>(Body::from_stream(tokens.flatten_stream()))
        })
    }

    /// The mean share of the slots that are busy during the next `span`.
    pub async fn use_of_slots(&self, span: Duration) -> f64 {
        let (end, mut busy, mut seen) = (Instant::now() + span, 0, 0);
        while Instant::now() < end {
            sleep(TIME_PER_TOKEN / 3).await;
            busy += SLOTS - self.slots.available_permits() as u32;
            seen += SLOTS;
        }
        f64::from(busy) / f64::from(seen)
    }
}
