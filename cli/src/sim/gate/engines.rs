//! The real engine as a gate: one for each replica, all on one manual clock.

use std::ops::Range;
use std::time::Duration;

use tidegate::{
    Class, Controller, Engine, EngineBuilder, Entry, Error, ManualClock, Outcome, OwnedPermit, Permit,
    Priority, Rejected, Signal, Terms, UntimedWork,
};

use super::waiters::Waiters;
use super::{Decision, Gate};
use crate::sim::scenario::values::Nanos;
use crate::sim::setup::Setup;
use crate::sim::traffic::Request;

pub enum Pass {
    Unguarded,
    Timed(OwnedPermit),
    Untimed(UntimedWork),
}

pub struct Engines<'a> {
    setup: &'a Setup<'a>,
    clock: ManualClock,
    engines: Vec<Engine>,
    controllers: Vec<Controller>,
    /// Replica by replica.
    classes: Vec<Class>,
    /// A plain token bucket knows no classes and no keys, and has no layer to wait in.
    is_bucket: bool,
    waiters: Waiters<Result<OwnedPermit, Rejected>>,
    now: Nanos,
}

impl<'a> Engines<'a> {
    pub fn new(builder: &EngineBuilder, setup: &'a Setup<'a>) -> Result<Self, Error> {
        let mut all = Self::without_classes(builder, setup)?;
        for engine in &all.engines {
            let first = all.classes.len();
            for group in &setup.groups {
                let Some(settings) = group.settings else { continue };
                // An earlier group may have the same classes.
                for class in all.classes.len() - first..group.classes.end {
                    all.classes.push(settings.build(engine, &class.to_string())?);
                }
            }
        }
        Ok(all)
    }

    /// A plain token bucket: one class whose floor is its ceiling.
    pub fn fixed_rate(rate: f64, setup: &'a Setup<'a>) -> Result<Self, Error> {
        let mut all = Self { is_bucket: true, ..Self::without_classes(&Engine::builder(), setup)? };
        for engine in &all.engines {
            let class =
                engine.class_builder("all", Priority::Normal).min_rate(rate).max_rate(rate).build()?;
            all.classes.extend(std::iter::repeat_n(class, setup.classes));
        }
        Ok(all)
    }

    fn without_classes(builder: &EngineBuilder, setup: &'a Setup<'a>) -> Result<Self, Error> {
        let (clock, classes, waiters) = (ManualClock::new(), Vec::new(), Waiters::new());
        let built = (0..setup.replicas).map(|_| builder.clone().clock(clock.clone()).build_manual());
        let (engines, controllers) = built.collect::<Result<_, _>>()?;
        Ok(Self { setup, clock, engines, controllers, classes, is_bucket: false, waiters, now: 0 })
    }

    fn pass(&self, request: &Request, answer: Result<OwnedPermit, Rejected>) -> Option<Pass> {
        let untimed = self.setup.groups[request.group as usize].traffic.untimed;
        answer
            .ok()
            .map(|permit| if untimed { Pass::Untimed(permit.into_untimed()) } else { Pass::Timed(permit) })
    }
}

impl Gate for Engines<'_> {
    type Pass = Pass;

    #[inline]
    fn advance(&mut self, now: Nanos) {
        self.clock.advance(Duration::from_nanos(now - self.now));
        self.now = now;
    }

    #[inline]
    fn ask(&mut self, request: Request) -> Decision<Pass> {
        let group = &self.setup.groups[request.group as usize];
        if group.settings.is_none() {
            return Decision::Now(Some(Pass::Unguarded));
        }
        let class = &self.classes[usize::from(request.replica) * self.setup.classes + request.class as usize];
        let tokens = if group.traffic.charge_cost { (request.cost.round() as u32).max(1) } else { 1 };
        let key = (request.key > 0 && !self.is_bucket)
            .then(|| u64::from(request.group) << u32::BITS | u64::from(request.key));
        let longest = group.traffic.longest_wait;
        let terms = || longest.into_iter().fold(Terms::default(), Terms::longest);
        let answer = match (group.wait, key) {
            (None, _) if !self.is_bucket => match class.enter(key, terms) {
                Entry::Admitted(permit) => Ok(Ok(permit)),
                Entry::Refused(rejected) => Ok(Err(rejected)),
                Entry::Waiting(waiting) => self.waiters.start(request, waiting),
            },
            (None | Some(0), Some(key)) => Ok(class.try_admit_n_for(&key, tokens).map(Permit::into_owned)),
            (None | Some(0), None) => Ok(class.try_admit_n(tokens).map(tidegate::Permit::into_owned)),
            (Some(wait), _) => {
                let (class, timeout) = (class.clone(), Some(Duration::from_nanos(wait)));
                self.waiters.start(request, async move {
                    match key {
                        Some(key) => class.admit_owned_for(&key, timeout).await,
                        None => class.admit_n(tokens, timeout).await.map(tidegate::Permit::into_owned),
                    }
                })
            }
        };
        answer.map_or_else(Decision::Later, |answer| Decision::Now(self.pass(&request, answer)))
    }

    #[inline]
    fn next_decided(&mut self) -> Option<(Request, Option<Pass>)> {
        self.waiters.next_ready().map(|(request, answer)| (request, self.pass(&request, answer)))
    }

    fn waiting(&self) -> usize {
        self.waiters.count()
    }

    fn hang_up(&mut self, ticket: usize) {
        self.waiters.cancel(ticket);
    }

    fn end(&mut self, pass: Pass, outcome: Outcome) {
        match pass {
            Pass::Unguarded => {}
            Pass::Timed(permit) => permit.finish(outcome),
            Pass::Untimed(work) => work.finish(outcome),
        }
    }

    fn tick(&mut self, replica: usize) -> Option<Nanos> {
        Nanos::try_from(self.controllers[replica].tick().as_nanos()).ok()
    }

    fn signal(&self, replica: usize) -> Option<Signal> {
        (!self.is_bucket).then(|| self.engines[replica].signal())
    }

    fn allowed_rate(&self, classes: Range<usize>) -> Option<f64> {
        let replicas = self.classes.chunks(self.setup.classes.max(1));
        let members = replicas.flat_map(|replica| &replica[classes.clone()]);
        let limits = members.map(|class| Some(class.rate()).filter(|rate| rate.is_finite()));
        (!self.is_bucket && !classes.is_empty()).then(|| limits.sum())?
    }
}
