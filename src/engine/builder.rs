//! An engine's settings.

use std::sync::Arc;
use std::time::Duration;

use super::snapshot::Status;
use super::{Controller, Core, Engine, thread};
use crate::admission::{Gate, Shared};
use crate::control::regulator::Regulator;
use crate::sync::Mutex;
use crate::{Clock, Error, Law};

/// An engine's settings, from [`Engine::builder`]. They are checked when it is built.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct EngineBuilder {
    clock: Option<Clock>,
    law: Law,
    latency_target: Option<Duration>,
    tick: Option<Duration>,
    max_in_flight: Option<u32>,
    max_rate: Option<f64>,
    shadow: bool,
}

impl EngineBuilder {
    /// Sets the source of time: a [`Clock`] or a [`ManualClock`](crate::ManualClock).
    pub fn clock(self, clock: impl Into<Clock>) -> Self {
        Self { clock: Some(clock.into()), ..self }
    }

    /// Sets the control law.
    pub fn law(self, law: Law) -> Self {
        Self { law, ..self }
    }

    /// Sets the latency above which the resource is congested, from a microsecond to an hour.
    ///
    /// The classic law needs one. The default law holds the mean latency against it, in place of twice the
    /// baseline that it learns.
    pub fn latency_target(self, target: Duration) -> Self {
        Self { latency_target: Some(target), ..self }
    }

    /// Sets the time from one judgement to the next, from a millisecond to an hour.
    ///
    /// Otherwise it is one second under the classic law. The default law suits it to the latency it sees.
    pub fn tick(self, tick: Duration) -> Self {
        Self { tick: Some(tick), ..self }
    }

    /// Sets the places that all classes share, for a resource whose size you know: "this pool has 20 connections".
    ///
    /// It is never passed. Less important work may use what is spare, and leaves room for what more important work
    /// has lately needed.
    pub fn max_in_flight(self, requests: u32) -> Self {
        Self { max_in_flight: Some(requests), ..self }
    }

    /// Sets the tokens a second that all classes share, for a quota that you know: "this API allows 120 calls a
    /// minute". They share it by priority, as they do [`max_in_flight`](Self::max_in_flight).
    pub fn max_rate(self, per_second: f64) -> Self {
        Self { max_rate: Some(per_second), ..self }
    }

    /// Starts the engine in shadow mode. See [`Class::set_shadow`](crate::Class::set_shadow).
    pub fn shadow(self, shadow: bool) -> Self {
        Self { shadow, ..self }
    }

    /// Builds the engine and starts its congestion thread.
    ///
    /// # Errors
    /// If a setting is out of range, the classic law has no target, or the thread cannot start.
    pub fn build(self) -> Result<Engine, Error> {
        let (engine, controller) = self.build_manual()?;
        thread::spawn(controller)?;
        Ok(engine)
    }

    /// Builds the engine with no thread. Call [`Controller::tick`] in its place.
    ///
    /// # Errors
    /// If a setting is out of range, or the classic law has no target.
    pub fn build_manual(self) -> Result<(Engine, Controller), Error> {
        const TICKS: std::ops::RangeInclusive<Duration> =
            Duration::from_millis(1)..=Duration::from_secs(3600);
        self.law.validate()?;
        self.law.validate_target(self.latency_target)?;
        self.tick.map_or(Ok(()), |tick| Error::unless_within("tick", tick, TICKS))?;

        let (defaults, limits) = self.law.start();
        let shared = Arc::new(Shared::new(self.clock.unwrap_or_default(), defaults, &limits, self.shadow));
        let regulator = Regulator::new(&self.law, self.tick, self.latency_target);
        let status = Status::new(regulator.signal().clone(), shared.time.now());
        let core = Arc::new(Core {
            shared,
            gate: Arc::new(Gate::new()),
            law: self.law,
            registry: Mutex::default(),
            sensors: Mutex::default(),
            status: Mutex::new(status),
        });
        let engine = Engine { core: Arc::clone(&core) };
        engine.set_max_in_flight(self.max_in_flight)?;
        engine.set_max_rate(self.max_rate)?;
        Ok((engine, Controller::new(core, regulator)))
    }
}
