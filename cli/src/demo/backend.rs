//! The service under load: a pool of workers behind one unbounded first-in, first-out queue, or one thread
//! that computes.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use tokio::time::{Instant, sleep_until};

use super::plan::{Plan, SERVICE_TIME};

/// Serves `GET /{class}`, with the plan's phases counted from `origin`.
pub fn router(plan: Arc<Plan>, origin: Instant) -> Router {
    if plan.computes() {
        return Router::new().route("/{class}", get(async move || compute(&plan, origin)));
    }
    let pool = Arc::new(Mutex::new(Pool::new(plan)));
    let handler = move || async move {
        let done = pool.lock().unwrap_or_else(PoisonError::into_inner).book(origin.elapsed());
        sleep_until(origin + done).await;
    };
    Router::new().route("/{class}", get(handler))
}

/// Keeps the thread busy without awaiting. It goes by the clock, so that the capacity is the same on any machine.
fn compute(plan: &Plan, origin: Instant) {
    let started = std::time::Instant::now();
    let time = plan.phases()[plan.phase_index(origin.elapsed())].compute_time();
    while started.elapsed() < time {
        std::hint::spin_loop();
    }
}

/// Each request books its worker's time on arrival. So a late timer delays one reply but costs no
/// capacity, and a caller who gives up gives none back.
struct Pool {
    plan: Arc<Plan>,
    busy_until: Vec<Duration>,
}

impl Pool {
    fn new(plan: Arc<Plan>) -> Self {
        let workers = plan.phases().iter().map(|phase| phase.workers).max().unwrap_or(0);
        Self { plan, busy_until: vec![Duration::ZERO; workers as usize] }
    }

    /// When a request that arrives now will be done.
    fn book(&mut self, now: Duration) -> Duration {
        let (start, worker) = (0..self.busy_until.len())
            .filter_map(|worker| Some((self.next_on_duty(worker, now.max(self.busy_until[worker]))?, worker)))
            .min()
            .expect("the last phase has a worker, and never ends");
        self.busy_until[worker] = start + SERVICE_TIME;
        start + SERVICE_TIME
    }

    fn next_on_duty(&self, worker: usize, from: Duration) -> Option<Duration> {
        let phases = &self.plan.phases()[self.plan.phase_index(from)..];
        phases.iter().find(|phase| worker < phase.workers as usize).map(|phase| phase.start.max(from))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_saturated_pool_completes_exactly_its_stated_capacity_in_every_phase() {
        let plan = Arc::new(Plan::four_phases(5).unwrap());
        let mut pool = Pool::new(plan.clone());
        let done: Vec<Duration> = (0..10_000).map(|_| pool.book(Duration::ZERO)).collect();
        let completed =
            |start: Duration, end: Duration| done.iter().filter(|&&at| start < at && at <= end).count();
        let counts: Vec<usize> =
            plan.phases().iter().map(|phase| completed(phase.start, phase.end)).collect();
        assert_eq!(counts, [6 * 250, 8 * 250, 8 * 150, 6 * 250]);
        assert!(done.is_sorted());
    }

    #[test]
    fn an_idle_worker_saves_up_no_time() {
        let mut pool = Pool::new(Arc::new(Plan::four_phases(2).unwrap()));
        let done = [1000, 1000, 1000].map(|millis| pool.book(Duration::from_millis(millis)).as_millis());
        assert_eq!(done, [1020, 1020, 1040]);
    }
}
