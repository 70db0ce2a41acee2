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
use super::traffic::replay::Row;
use super::traffic::{Random, Request};

enum Times<'a> {
    Poisson(Curve),
    Recorded(Box<dyn Iterator<Item = (Nanos, Row)> + 'a>),
}

struct Source<'a> {
    group: usize,
    times: Times<'a>,
    /// Picks one of the group's classes, if it has several.
    members: Option<WeightedIndex<f64>>,
    random: Random,
    next: Row,
}

impl Source<'_> {
    #[inline]
    fn advance(&mut self, setup: &Setup<'_>) -> Option<Nanos> {
        let time = match &mut self.times {
            Times::Poisson(curve) => curve.advance(self.random.sample(Exp1)).map(nanos),
            Times::Recorded(rows) => rows.next().map(|(time, row)| {
                self.next = row;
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
}

impl<'a> Arrivals<'a> {
    pub fn new(setup: &'a Setup<'a>, seeds: &mut Random) -> Result<Self> {
        let mut arrivals = Self { setup, sources: Vec::new(), upcoming: BinaryHeap::new() };
        for (index, group) in setup.groups.iter().enumerate() {
            let skew = group.traffic.skew.map_or(0.0, |skew| skew.0);
            let weights = (1..=group.classes.len()).map(|rank| (rank as f64).powf(-skew));
            let members = (group.classes.len() > 1).then(|| WeightedIndex::new(weights)).transpose()?;
            let recorded = group.replay.as_ref().map(|replay| Times::Recorded(Box::new(replay.arrivals())));
            for times in group.curves.iter().cloned().map(Times::Poisson).chain(recorded) {
                let random = Random::from_rng(seeds);
                let mut source = Source {
                    group: index,
                    times,
                    members: members.clone(),
                    random,
                    next: Row { seconds: 0.0, cost: 1.0, key: 0 },
                };
                if let Some(time) = source.advance(setup) {
                    arrivals.upcoming.push(Reverse((time, arrivals.sources.len())));
                    arrivals.sources.push(source);
                }
            }
        }
        Ok(arrivals)
    }

    #[inline]
    pub fn next_time(&self) -> Nanos {
        self.upcoming.peek().map_or(Nanos::MAX, |next| next.0.0)
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Request> {
        let mut next = self.upcoming.peek_mut()?;
        let Reverse((arrived, index)) = *next;
        let source = &mut self.sources[index];
        let group = &self.setup.groups[source.group];
        let member = source.members.as_ref().map_or(0, |members| source.random.sample(members));
        let request = Request {
            arrived,
            cost: group.cost * f64::from(source.next.cost),
            group: source.group as u32,
            class: (group.classes.start + member) as u32,
            key: group
                .traffic
                .keys
                .map_or(source.next.key, |keys| 1 + source.random.random_range(0..keys.0 as u32)),
            call: 0,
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
