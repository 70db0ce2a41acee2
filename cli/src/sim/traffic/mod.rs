//! The arrivals of all classes, merged in order of time. They depend on the seed and on no limiter.

pub mod curve;
pub mod replay;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use anyhow::Result;
use rand::distr::weighted::WeightedIndex;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;

use self::curve::Curve;
use self::replay::Rows;
use super::scenario::values::{Nanos, nanos};
use super::setup::Setup;

/// Named, where `SmallRng` may change with the platform or the release.
pub type Random = Xoshiro256PlusPlus;

/// Arrivals drawn at once. In a loop of their own the processor overlaps their arithmetic.
const BATCH: usize = 256;

/// What a caller wants done. It may take several attempts.
#[derive(Clone, Copy)]
pub struct Request {
    pub arrived: Nanos,
    /// In service times.
    pub cost: f64,
    /// Index into `Setup::groups`.
    pub group: u32,
    /// Index among the classes of one replica.
    pub class: u32,
    pub replica: u16,
    pub retries_made: u8,
}

enum Times<'a> {
    Poisson(Curve),
    Recorded(Rows<'a>),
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
    fn advance(&mut self, setup: &Setup<'_>) -> Result<Option<Nanos>> {
        let time = match &mut self.times {
            Times::Poisson(curve) => curve.advance(self.random.sample(Exp1)).map(nanos),
            Times::Recorded(rows) => rows.next().transpose()?.map(|(seconds, cost)| {
                self.next_cost = cost;
                setup.trace_clock.simulated(seconds)
            }),
        };
        Ok(time.filter(|time| *time < setup.duration))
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
            let recorded = group.replay.as_ref().map(|replay| replay.open()).transpose()?;
            for times in group.curves.iter().cloned().map(Times::Poisson).chain(recorded.map(Times::Recorded))
            {
                let random = Random::from_rng(seeds);
                let mut source =
                    Source { group: index, times, members: members.clone(), random, next_cost: 1.0 };
                if let Some(time) = source.advance(setup)? {
                    arrivals.upcoming.push(Reverse((time, arrivals.sources.len())));
                    arrivals.sources.push(source);
                }
            }
        }
        arrivals.refill()?;
        Ok(arrivals)
    }

    #[inline]
    pub fn next_time(&self) -> Nanos {
        self.batch.last().map_or(Nanos::MAX, |next| next.arrived)
    }

    #[inline]
    pub fn pop(&mut self) -> Result<Option<Request>> {
        let request = self.batch.pop();
        if self.batch.is_empty() {
            self.refill()?;
        }
        Ok(request)
    }

    fn refill(&mut self) -> Result<()> {
        while self.batch.len() < BATCH
            && let Some(request) = self.draw()?
        {
            self.batch.push(request);
        }
        self.batch.reverse();
        Ok(())
    }

    #[inline]
    fn draw(&mut self) -> Result<Option<Request>> {
        let Some(mut next) = self.upcoming.peek_mut() else { return Ok(None) };
        let Reverse((arrived, index)) = *next;
        let source = &mut self.sources[index];
        let group = &self.setup.groups[source.group];
        let member = source.members.as_ref().map_or(0, |members| source.random.sample(members));
        let request = Request {
            arrived,
            cost: group.cost * source.next_cost,
            group: source.group as u32,
            class: (group.classes.start + member) as u32,
            replica: self.setup.pick_replica(&mut source.random),
            retries_made: 0,
        };
        match source.advance(self.setup)? {
            Some(time) => next.0.0 = time.max(arrived),
            None => drop(PeekMut::pop(next)),
        }
        Ok(Some(request))
    }
}
