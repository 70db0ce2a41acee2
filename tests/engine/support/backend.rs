//! A resource behind the engine: workers with one queue, and callers who arrive at random.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;
use std::time::Duration;

use tidegate::{Class, OwnedPermit};

use super::{Rig, secs};

/// Callers give up after this long, and report an overload. Their work stays in the queue.
const PATIENCE: Duration = secs(1);

/// What became of the requests that one class was offered in one run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub offered: u32,
    pub admitted: u32,
    pub succeeded: u32,
    total_latency: Duration,
}

impl Tally {
    pub fn admitted_share(&self) -> f64 {
        f64::from(self.admitted) / f64::from(self.offered)
    }

    pub fn success_share(&self) -> f64 {
        f64::from(self.succeeded) / f64::from(self.offered)
    }

    pub fn mean_latency(&self) -> Duration {
        self.total_latency / self.admitted
    }
}

pub struct Backend {
    pub rig: Rig,
    /// A request takes this long on a worker, give or take a fifth.
    service: Duration,
    /// When each worker is next free.
    workers: BinaryHeap<Reverse<Duration>>,
    /// By the time at which each ends, with whether it succeeds.
    in_flight: BTreeMap<(Duration, u64), (OwnedPermit, bool)>,
    requests: u64,
    random: fastrand::Rng,
}

impl Backend {
    pub fn new(rig: Rig, workers: usize, service: Duration) -> Self {
        Self {
            rig,
            service,
            workers: vec![Reverse(Duration::ZERO); workers].into(),
            in_flight: BTreeMap::new(),
            requests: 0,
            random: fastrand::Rng::with_seed(1),
        }
    }

    /// Offers each class its number of requests a second, for `time`.
    pub fn run<const N: usize>(&mut self, load: [(&Class, f64); N], time: Duration) -> [Tally; N] {
        self.run_keyed(load.map(|(class, rate)| (class, rate, 0..0)), time)
    }

    /// The same, with each request on behalf of a random key of its range. An empty range means no key.
    pub fn run_keyed<const N: usize>(
        &mut self,
        load: [(&Class, f64, Range<u64>); N],
        time: Duration,
    ) -> [Tally; N] {
        let mut tallies = [Tally::default(); N];
        let start = self.rig.clock.now();
        let mut arrivals = load.each_ref().map(|(_, rate, _)| start + self.gap(*rate));
        loop {
            let next = (0..N).min_by_key(|&index| arrivals[index]).unwrap();
            self.go_to(arrivals[next].min(start + time));
            if arrivals[next] >= start + time {
                return tallies;
            }
            let key =
                Some(load[next].2.clone()).filter(|keys| !keys.is_empty()).map(|keys| self.random.u64(keys));
            self.offer(load[next].0, key, &mut tallies[next]);
            arrivals[next] += self.gap(load[next].1);
        }
    }

    fn gap(&mut self, rate: f64) -> Duration {
        Duration::from_secs_f64(-(1.0 - self.random.f64()).ln() / rate)
    }

    fn go_to(&mut self, time: Duration) {
        while let Some(first) = self.in_flight.first_entry().filter(|first| first.key().0 <= time) {
            self.rig.pass(first.key().0 - self.rig.clock.now());
            match first.remove() {
                (permit, true) => permit.success(),
                (permit, false) => permit.overload(),
            }
        }
        self.rig.pass(time - self.rig.clock.now());
    }

    fn offer(&mut self, class: &Class, key: Option<u64>, tally: &mut Tally) {
        tally.offered += 1;
        let Ok(permit) = key.map_or_else(|| class.try_admit(), |key| class.try_admit_for(&key)) else {
            return;
        };
        let now = self.rig.clock.now();
        let mut worker = self.workers.peek_mut().unwrap();
        worker.0 = worker.0.max(now) + self.service.mul_f64(0.8 + 0.4 * self.random.f64());
        let (latency, succeeds) = ((worker.0 - now).min(PATIENCE), worker.0 - now <= PATIENCE);
        tally.admitted += 1;
        tally.succeeded += u32::from(succeeds);
        tally.total_latency += latency;
        self.requests += 1;
        self.in_flight.insert((now + latency, self.requests), (permit.into_owned(), succeeds));
    }
}
