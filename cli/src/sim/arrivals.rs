//! The arrivals of all classes, merged in order of time. They depend on the seed and on no limiter.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use anyhow::Result;
use rand::distr::weighted::WeightedIndex;
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;

use super::scenario::values::{Nanos, nanos};
use super::setup::Setup;
use super::traffic::curve::Curve;
use super::traffic::{Random, Request};

/// Arrivals drawn at once. In a loop of their own the processor overlaps their arithmetic.
const BATCH: usize = 256;

enum Times<'a> {
    Poisson(Curve),
    Recorded(Box<dyn Iterator<Item = (Nanos, f64)> + 'a>),
}

struct Source<'a> {
    group: usize,
    times: Times<'a>,
    /// Picks one of the group's classes, if it has several.
    members: Option<WeightedIndex<f64>>,
    random: Random,
    next_cost: f64,
}

impl Source<'_> {
    #[inline]
    fn advance(&mut self, setup: &Setup<'_>) -> Option<Nanos> {
        let time = match &mut self.times {
            Times::Poisson(curve) => curve.advance(self.random.sample(Exp1)).map(nanos),
            Times::Recorded(rows) => rows.next().map(|(time, cost)| {
                self.next_cost = cost;
                time
            }),
        };
        time.filter(|time| *time < setup.duration)
    }
}

pub struct Arrivals<'a> {
    setup: &'a Setup<'a>,
    sources: Vec<Source<'a>>,
    /// The next time of each source that has one.
    upcoming: BinaryHeap<Reverse<(Nanos, usize)>>,
    /// The next arrivals, last first. Empty only at the end.
    batch: Vec<Request>,
}

impl<'a> Arrivals<'a> {
    pub fn new(setup: &'a Setup<'a>, seeds: &mut Random) -> Result<Self> {
        let mut arrivals =
            Self { setup, sources: Vec::new(), upcoming: BinaryHeap::new(), batch: Vec::new() };
        for (index, group) in setup.groups.iter().enumerate() {
            let skew = group.traffic.skew.map_or(0.0, |skew| skew.0);
            let weights = (1..=group.classes.len()).map(|rank| (rank as f64).powf(-skew));
            let members = (group.classes.len() > 1).then(|| WeightedIndex::new(weights)).transpose()?;
            let recorded = group.replay.as_ref().map(|replay| Times::Recorded(Box::new(replay.arrivals())));
            for times in group.curves.iter().cloned().map(Times::Poisson).chain(recorded) {
                let random = Random::from_rng(seeds);
                let mut source =
                    Source { group: index, times, members: members.clone(), random, next_cost: 1.0 };
                if let Some(time) = source.advance(setup) {
                    arrivals.upcoming.push(Reverse((time, arrivals.sources.len())));
                    arrivals.sources.push(source);
                }
            }
        }
        arrivals.refill();
        Ok(arrivals)
    }

    #[inline]
    pub fn next_time(&self) -> Nanos {
        self.batch.last().map_or(Nanos::MAX, |next| next.arrived)
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Request> {
        let request = self.batch.pop();
        if self.batch.is_empty() {
            self.refill();
        }
        request
    }

    fn refill(&mut self) {
        while self.batch.len() < BATCH
            && let Some(request) = self.draw()
        {
            self.batch.push(request);
        }
        self.batch.reverse();
    }

    #[inline]
    fn draw(&mut self) -> Option<Request> {
        let mut next = self.upcoming.peek_mut()?;
        let Reverse((arrived, index)) = *next;
        let source = &mut self.sources[index];
        let group = &self.setup.groups[source.group];
        let member = source.members.as_ref().map_or(0, |members| source.random.sample(members));
        let request = Request {
            arrived,
            cost: group.cost * source.next_cost,
            group: source.group as u32,
            class: (group.classes.start + member) as u32,
            key: group.traffic.keys.map_or(0, |keys| source.random.random_range(0..keys.0 as u32)),
            replica: self.setup.pick_replica(&mut source.random),
            retries_made: 0,
        };
        match source.advance(self.setup) {
            Some(time) => next.0.0 = time.max(arrived),
            None => drop(PeekMut::pop(next)),
        }
        Some(request)
    }
}
