//! What a run consists of: the workers over time, and every request's arrival.

use std::time::Duration;

use anyhow::ensure;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::{Distribution, Exp1};
use tidegate::Priority;

/// How long a worker is busy with one request.
pub const SERVICE_TIME: Duration = Duration::from_millis(20);

/// How long after its scheduled arrival a caller gives up.
pub const DEADLINE: Duration = Duration::from_millis(400);

/// Their flood is 30,000 requests a second, which keeps most of a core busy.
pub const MAX_WORKERS: u32 = 200;

/// Critical, normal and bulk demand, as shares of the starting capacity.
const HEALTHY_DEMAND: [f64; 3] = [0.25, 0.2, 0.25];

/// With capacity halved, critical requests still fit and normal ones no longer do.
const FLOOD_DEMAND: [f64; 3] = [0.25, 0.5, 2.25];

/// Fixed, so that every run and every limiter gets the same arrivals.
const SEED: u64 = 1;

pub struct Phase {
    pub name: &'static str,
    pub start: Duration,
    pub end: Duration,
    pub workers: u32,
}

impl Phase {
    /// Requests a second.
    pub fn capacity(&self) -> f64 {
        capacity(self.workers)
    }

    /// How long a request computes, if the service is one thread.
    pub fn compute_time(&self) -> Duration {
        SERVICE_TIME / self.workers
    }
}

fn capacity(workers: u32) -> f64 {
    f64::from(workers) / SERVICE_TIME.as_secs_f64()
}

#[derive(Clone, Copy)]
pub struct Request {
    /// Since the start of the run.
    pub at: Duration,
    pub class: Priority,
}

pub struct Plan {
    phases: Vec<Phase>,
    requests: Vec<Request>,
    classes: Vec<Priority>,
    computes: bool,
}

impl Plan {
    /// The phases follow one another from time zero. There is at least one, and each has a worker.
    pub fn new(phases: Vec<Phase>, mut requests: Vec<Request>) -> Self {
        requests.sort_by_key(|request| request.at);
        let is_sent = |class: &Priority| requests.iter().any(|request| request.class == *class);
        Self {
            classes: Priority::ALL.into_iter().filter(is_sent).collect(),
            phases,
            requests,
            computes: false,
        }
    }

    /// Makes the service one thread that computes, with the same capacity as its workers would have.
    pub fn computing(self, computes: bool) -> Self {
        Self { computes, ..self }
    }

    pub fn computes(&self) -> bool {
        self.computes
    }

    /// Healthy, a flood, the flood with half the workers, and recovery, all with Poisson arrivals.
    pub fn four_phases(workers: u32) -> anyhow::Result<Self> {
        ensure!(workers >= 2, "one worker cannot be halved: give --workers 2 or more, or a --trace");
        let capacity = capacity(workers);
        let mut random = Xoshiro256PlusPlus::seed_from_u64(SEED);
        let (mut phases, mut requests, mut start) = (Vec::new(), Vec::new(), Duration::ZERO);
        for (name, seconds, workers, demand) in [
            ("healthy", 6, workers, HEALTHY_DEMAND),
            ("flood", 8, workers, FLOOD_DEMAND),
            ("halved", 8, workers.div_ceil(2), FLOOD_DEMAND),
            ("recovery", 6, workers, HEALTHY_DEMAND),
        ] {
            let end = start + Duration::from_secs(seconds);
            for (class, share) in Priority::ALL.into_iter().zip(demand) {
                let next = |at: &Duration| {
                    let gap: f64 = Exp1.sample(&mut random);
                    Some(*at + Duration::from_secs_f64(gap / (share * capacity)))
                };
                let arrivals = std::iter::successors(Some(start), next).skip(1).take_while(|&at| at < end);
                requests.extend(arrivals.map(|at| Request { at, class }));
            }
            phases.push(Phase { name, start, end, workers });
            start = end;
        }
        Ok(Self::new(phases, requests))
    }

    pub fn phases(&self) -> &[Phase] {
        &self.phases
    }

    /// In order of arrival.
    pub fn requests(&self) -> &[Request] {
        &self.requests
    }

    /// Those that have requests, most important first.
    pub fn classes(&self) -> &[Priority] {
        &self.classes
    }

    /// The first phase, whose workers and capacity a hand-tuned limiter is told.
    pub fn opening(&self) -> &Phase {
        &self.phases[0]
    }

    pub fn duration(&self) -> Duration {
        self.phases[self.phases.len() - 1].end
    }

    /// The last phase goes on past its end.
    pub fn phase_index(&self, at: Duration) -> usize {
        self.phases.partition_point(|phase| phase.end <= at).min(self.phases.len() - 1)
    }
}
