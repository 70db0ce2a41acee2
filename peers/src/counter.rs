//! The hand-tuned limiter: one count of requests in flight, with a cap for each priority.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use tidegate::Priority;
use tidegate_cli::demo::limiter::class_of;

pub fn guard(service: Router, workers: u32) -> Router {
    service.layer(from_fn_with_state(Arc::new(Counter { workers, in_flight: AtomicU32::new(0) }), admit))
}

async fn admit(State(counter): State<Arc<Counter>>, request: Request, next: Next) -> Response {
    match counter.try_enter(class_of(request.uri()).unwrap_or(Priority::Bulk)) {
        Some(_slot) => next.run(request).await,
        None => StatusCode::SERVICE_UNAVAILABLE.into_response(),
    }
}

struct Counter {
    workers: u32,
    in_flight: AtomicU32,
}

impl Counter {
    fn try_enter(&self, priority: Priority) -> Option<Slot<'_>> {
        let cap = match priority {
            Priority::Critical => 4 * self.workers,
            Priority::Normal => 2 * self.workers,
            Priority::Bulk => self.workers,
        };
        let enter = |in_flight: u32| (in_flight < cap).then_some(in_flight + 1);
        self.in_flight.fetch_update(Ordering::Relaxed, Ordering::Relaxed, enter).ok().map(|_| Slot(self))
    }
}

/// Freed on drop, so also when the caller hangs up.
struct Slot<'a>(&'a Counter);

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.0.in_flight.fetch_sub(1, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_priority_fills_the_shared_count_up_to_its_cap() {
        let counter = Counter { workers: 3, in_flight: AtomicU32::new(0) };
        let fill = |priority: Priority| -> Vec<Slot> {
            std::iter::from_fn(|| counter.try_enter(priority)).collect()
        };
        let held = [Priority::Bulk, Priority::Normal, Priority::Critical].map(fill);
        assert_eq!(held.each_ref().map(Vec::len), [3, 3, 6]);
        drop(held);
        assert_eq!(fill(Priority::Critical).len(), 12);
    }
}
