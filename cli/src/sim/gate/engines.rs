//! The real engine as a gate: one for each replica, all on one manual clock.

use std::ops::Range;
use std::time::Duration;

use tidegate::{
    Class, Controller, Engine, EngineBuilder, Error, ManualClock, Permit, Priority, Rejected, Signal,
};

use super::waiters::Waiters;
use super::{Decision, Gate};
use crate::sim::scenario::values::Nanos;
use crate::sim::setup::Setup;
use crate::sim::traffic::Request;

/// Owns what permits borrow.
pub struct Engines {
    clock: ManualClock,
    engines: Vec<Engine>,
    controllers: Vec<Controller>,
    /// Replica by replica.
    classes: Vec<Class>,
    /// False when one class of each replica takes all traffic.
    tells_classes_apart: bool,
}

impl Engines {
    pub fn new(builder: &EngineBuilder, setup: &Setup<'_>) -> Result<Self, Error> {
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
    pub fn fixed_rate(rate: f64, setup: &Setup<'_>) -> Result<Self, Error> {
        let mut all =
            Self { tells_classes_apart: false, ..Self::without_classes(&Engine::builder(), setup)? };
        for engine in &all.engines {
            let class =
                engine.class_builder("all", Priority::Normal).min_rate(rate).max_rate(rate).build()?;
            all.classes.extend(std::iter::repeat_n(class, setup.classes));
        }
        Ok(all)
    }

    fn without_classes(builder: &EngineBuilder, setup: &Setup<'_>) -> Result<Self, Error> {
        let clock = ManualClock::new();
        let built = (0..setup.replicas).map(|_| builder.clone().clock(clock.clone()).build_manual());
        let (engines, controllers) = built.collect::<Result<_, _>>()?;
        Ok(Self { clock, engines, controllers, classes: Vec::new(), tells_classes_apart: true })
    }

    pub fn gate<'a>(&'a mut self, setup: &'a Setup<'a>) -> EngineGate<'a> {
        EngineGate {
            setup,
            clock: &self.clock,
            engines: &self.engines,
            controllers: &mut self.controllers,
            classes: self.classes.chunks(setup.classes.max(1)).collect(),
            tells_classes_apart: self.tells_classes_apart,
            waiters: Waiters::new(),
            now: 0,
        }
    }
}

pub struct EngineGate<'a> {
    setup: &'a Setup<'a>,
    clock: &'a ManualClock,
    engines: &'a [Engine],
    controllers: &'a mut [Controller],
    classes: Vec<&'a [Class]>,
    tells_classes_apart: bool,
    waiters: Waiters<'a, Result<Permit<'a>, Rejected>>,
    now: Nanos,
}

impl<'a> Gate for EngineGate<'a> {
    /// `None` for an unguarded request.
    type Pass = Option<Permit<'a>>;

    #[inline]
    fn advance(&mut self, now: Nanos) {
        self.clock.advance(Duration::from_nanos(now - self.now));
        self.now = now;
    }

    #[inline]
    fn ask(&mut self, request: Request) -> Decision<Self::Pass> {
        let group = &self.setup.groups[request.group as usize];
        if group.settings.is_none() {
            return Decision::Admit(None);
        }
        let class = &self.classes[usize::from(request.replica)][request.class as usize];
        let tokens = if group.traffic.charge_cost { (request.cost.round() as u32).max(1) } else { 1 };
        let answer = match group.wait {
            // The fixed rate is a plain token bucket, which knows no keys.
            0 if group.traffic.keys.is_some() && self.tells_classes_apart => {
                Some(class.try_admit_n_for(&(request.group, request.key), tokens))
            }
            0 => Some(class.try_admit_n(tokens)),
            wait => self.waiters.start(request, class.admit_n(tokens, Some(Duration::from_nanos(wait)))),
        };
        match answer {
            Some(Ok(permit)) => Decision::Admit(Some(permit)),
            Some(Err(_)) => Decision::Reject,
            None => Decision::Wait,
        }
    }

    #[inline]
    fn next_decided(&mut self) -> Option<(Request, Option<Self::Pass>)> {
        self.waiters.next_ready().map(|(request, answer)| (request, answer.ok().map(Some)))
    }

    fn sleepers(&self) -> usize {
        self.waiters.count()
    }

    fn end(&mut self, pass: Self::Pass, succeeded: bool) {
        let Some(permit) = pass else { return };
        if succeeded { permit.success() } else { permit.overload() }
    }

    fn tick(&mut self, replica: usize) -> Option<Nanos> {
        Nanos::try_from(self.controllers[replica].tick().as_nanos()).ok()
    }

    fn signal(&self, replica: usize) -> Option<Signal> {
        self.tells_classes_apart.then(|| self.engines[replica].signal())
    }

    fn allowed_rate(&self, classes: Range<usize>) -> Option<f64> {
        let members = self.classes.iter().flat_map(|replica| &replica[classes.clone()]);
        let limits = members.map(|class| Some(class.rate()).filter(|rate| rate.is_finite()));
        (self.tells_classes_apart && !classes.is_empty()).then(|| limits.sum())?
    }
}
