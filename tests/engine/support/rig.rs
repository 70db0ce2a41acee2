//! An engine on a manual clock.

use std::time::Duration;

use tidegate::{Class, ClassBuilder, Controller, Engine, EngineBuilder, Law, ManualClock, Priority};

use super::{drain, ms, secs};

/// The classic law's latency target in every test.
pub const TARGET: Duration = ms(50);

pub struct Rig {
    pub clock: ManualClock,
    pub engine: Engine,
    pub controller: Controller,
    until_tick: Duration,
}

impl Rig {
    pub fn new(builder: EngineBuilder) -> Self {
        let clock = ManualClock::new();
        let (engine, controller) = builder.clock(clock.clone()).build_manual().unwrap();
        Self { until_tick: engine.signal().tick, clock, engine, controller }
    }

    pub fn adaptive() -> Self {
        Self::new(Engine::builder())
    }

    pub fn classic() -> Self {
        Self::with_law(Law::classic())
    }

    pub fn with_law(law: Law) -> Self {
        Self::new(Engine::builder().law(law).latency_target(TARGET))
    }

    pub fn both_laws() -> [Self; 2] {
        [Self::classic(), Self::adaptive()]
    }

    /// A class named after its priority.
    pub fn class(&self, priority: Priority) -> Class {
        self.builder(priority).build().unwrap()
    }

    pub fn builder(&self, priority: Priority) -> ClassBuilder<'_> {
        self.engine.class_builder(priority.as_str(), priority)
    }

    /// A plain rate limiter.
    pub fn fixed(&self, rate: f64, burst: impl Into<Option<u32>>) -> Class {
        let builder = self.engine.class_builder("fixed", Priority::Normal).min_rate(rate).max_rate(rate);
        burst.into().into_iter().fold(builder, ClassBuilder::burst).build().unwrap()
    }

    /// A plain rate limiter whose bucket is empty.
    pub fn drained(&self, rate: f64, burst: impl Into<Option<u32>>) -> Class {
        let class = self.fixed(rate, burst);
        drain(&class);
        class
    }

    /// Lets time pass, with the ticks that fall in it.
    pub fn pass(&mut self, mut time: Duration) {
        while time >= self.until_tick {
            time -= self.until_tick;
            self.finish_tick();
        }
        self.clock.advance(time);
        self.until_tick -= time;
    }

    /// Goes on to the next tick, and runs it.
    pub fn finish_tick(&mut self) {
        self.clock.advance(self.until_tick);
        self.until_tick = self.controller.tick();
    }

    /// Takes all that `class` admits after each of a thousand steps through `time`.
    pub fn flood(&mut self, class: &Class, time: Duration) -> u64 {
        let step = |_| {
            self.pass(time / 1000);
            drain(class)
        };
        (0..1000).map(step).sum()
    }

    /// A class for making the signal, which never refuses.
    pub fn probe(&self) -> Class {
        let build =
            || self.engine.class_builder("probe", Priority::Critical).min_rate(4e4).max_rate(4e4).build();
        self.engine.find_class("probe").unwrap_or_else(|| build().unwrap())
    }

    /// Ends a tick in which requests that began together took these times, the shortest first.
    pub fn tick_with(&mut self, latencies: &[Duration]) {
        let (probe, start) = (self.probe(), self.clock.now());
        let permits: Vec<_> = latencies.iter().map(|_| probe.try_admit().unwrap()).collect();
        for (permit, &latency) in permits.into_iter().zip(latencies) {
            self.pass(start + latency - self.clock.now());
            permit.success();
        }
        self.finish_tick();
    }

    pub fn clear_tick(&mut self) {
        self.tick_with(&[ms(10)]);
    }

    pub fn slow_tick(&mut self) {
        self.tick_with(&[2 * TARGET]);
    }

    /// Ends a tick with this many outcomes of each kind.
    pub fn tick_with_errors(&mut self, overloads: u32, successes: u32) {
        let probe = self.probe();
        (0..overloads).for_each(|_| probe.try_admit().unwrap().overload());
        (0..successes).for_each(|_| probe.try_admit().unwrap().success());
        self.finish_tick();
    }

    /// Shows the default law a healthy resource: four requests at a time, of 10 ms each.
    pub fn warm_up(&mut self, class: &Class) {
        let end = self.clock.now() + secs(5);
        while self.clock.now() < end {
            let permits: Vec<_> = (0..4).filter_map(|_| class.try_admit().ok()).collect();
            self.pass(ms(10));
            permits.into_iter().for_each(|permit| permit.success());
        }
    }
}
