//! Outside signals, for overload that latency cannot see.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::{Core, Engine};
use crate::Error;
use crate::admission::ALL_OPEN;
use crate::control::window::Outside;
use crate::sync::lock;
use crate::time::{Nanos, Timestamp};

/// Critical, normal and bulk work are refused while a level is over this many times its limit.
const SHUT_ABOVE: [f64; 3] = [4.0, 2.0, 1.0];

/// For this many readings after one over the limit, rates grow only once for each reading. Growing on
/// every tick would outrun a slow reporter.
const WARY_READINGS: u8 = 20;

/// A named reading that feeds the shared signal, from [`Engine::sensor`]. Clones share it.
///
/// Each reading counts until it expires, so a reporter that dies cannot hold the gate shut.
///
/// ```
/// # let engine = tidegate::Engine::builder().build()?;
/// let depth = engine.sensor("queue depth", std::time::Duration::from_secs(2))?;
/// depth.level(1200.0, 500.0)?;
/// # Ok::<(), tidegate::Error>(())
/// ```
#[derive(Clone)]
pub struct Sensor {
    name: Arc<str>,
    expiry: Nanos,
    core: Weak<Core>,
}

#[derive(Debug, Default)]
struct Gauge {
    /// The level over its limit. A raised flag is infinite.
    pressure: f64,
    falling: bool,
    read_at: Option<Timestamp>,
    expires_at: Timestamp,
    /// When a reading that was already acted on counts as new again, as the next one is overdue.
    stale_at: Timestamp,
    fresh: bool,
    wary_for: u8,
}

impl Gauge {
    fn record(&mut self, pressure: f64, now: Timestamp, expiry: Nanos) {
        let last = self.read_at.replace(now).filter(|_| now < self.expires_at);
        self.falling = last.is_some() && pressure < self.pressure;
        self.stale_at = last.map_or(now, |last| now + now.since(last) + now.since(last));
        (self.pressure, self.expires_at, self.fresh) = (pressure, now + expiry, true);
        self.wary_for = if pressure > 1.0 { WARY_READINGS } else { self.wary_for.saturating_sub(1) };
    }

    fn open_priorities(&self) -> u8 {
        SHUT_ABOVE.into_iter().filter(|&most| self.pressure <= most).count() as u8
    }
}

/// By name. A sensor is dropped when the map alone holds its name.
#[derive(Debug, Default)]
pub(super) struct Sensors(BTreeMap<Arc<str>, Gauge>);

impl Sensors {
    fn open_priorities(&self, now: Timestamp) -> u8 {
        self.0
            .values()
            .filter(|gauge| now < gauge.expires_at)
            .map(Gauge::open_priorities)
            .min()
            .unwrap_or(ALL_OPEN)
    }

    /// The gravest thing that any sensor says.
    fn judge(&mut self, now: Timestamp) -> Outside {
        self.forget_dropped(now);
        let mut gravest = Outside::Clear;
        for (name, gauge) in self.0.iter_mut().filter(|(_, gauge)| now < gauge.expires_at) {
            let new = std::mem::take(&mut gauge.fresh) || now >= gauge.stale_at;
            let said = match gauge.open_priorities() {
                ALL_OPEN if new || gauge.wary_for == 0 => continue,
                ALL_OPEN => Outside::Awaited(name.to_string()),
                _ if gauge.falling || !new => Outside::Easing(name.to_string()),
                open => Outside::Over(name.to_string(), open),
            };
            gravest = if said.gravity() > gravest.gravity() { said } else { gravest };
        }
        gravest
    }

    /// A dropped sensor's last reading still counts until it expires.
    fn forget_dropped(&mut self, now: Timestamp) {
        self.0.retain(|name, gauge| Arc::strong_count(name) > 1 || now < gauge.expires_at);
    }
}

impl Core {
    pub(super) fn judge_sensors(&self, now: Timestamp) -> Outside {
        let mut sensors = lock(&self.sensors);
        self.apply_sensors(&sensors, now);
        sensors.judge(now)
    }

    /// Shuts priorities out, or lets them back in. Returns whether it let any in.
    fn apply_sensors(&self, sensors: &Sensors, now: Timestamp) -> bool {
        self.law.has_guard() && self.shared.limit.keep_open(sensors.open_priorities(now))
    }
}

impl Engine {
    /// Adds an outside signal, each of whose readings counts for `expiry`.
    ///
    /// # Errors
    /// If the name is empty, over 256 bytes or in use, the expiry is zero, or the engine has
    /// [`Engine::MAX_SENSORS`].
    pub fn sensor(&self, name: impl AsRef<str>, expiry: Duration) -> Result<Sensor, Error> {
        let name = name.as_ref();
        Error::unless_name(name)?;
        Error::unless_nonzero("expiry", expiry)?;
        let now = self.core.shared.time.now();
        let mut sensors = lock(&self.core.sensors);
        sensors.forget_dropped(now);
        let gauges = &mut sensors.0;
        let name = match gauges.get_key_value(name) {
            Some((name, _)) if Arc::strong_count(name) == 1 => Arc::clone(name),
            Some(_) => return Err(Error::name_in_use(name, "sensor")),
            None if gauges.len() < Self::MAX_SENSORS => Arc::from(name),
            None => return Err(Error::limit_reached("sensors", Self::MAX_SENSORS)),
        };
        gauges.entry(Arc::clone(&name)).or_default();
        Ok(Sensor { name, expiry: expiry.into(), core: Arc::downgrade(&self.core) })
    }
}

impl Sensor {
    /// Reports a level against its limit: a queue's depth, memory in use, a consumer's lag.
    ///
    /// Over the limit, rates are cut, or held if the level is already falling. The default law also
    /// refuses bulk work at once, normal work over twice the limit, and critical work over four times it.
    ///
    /// # Errors
    /// If the value is negative or not finite, or the limit is not above zero and finite.
    pub fn level(&self, value: f64, limit: f64) -> Result<(), Error> {
        Error::unless(value.is_finite() && value >= 0.0, "value", value, "a finite number, 0 or more")?;
        Error::unless_positive("limit", limit)?;
        self.report(value / limit);
        Ok(())
    }

    /// Reports whether the resource is blocked. While it is, rates are cut, and the default law refuses
    /// all work but the floors that were set.
    pub fn flag(&self, raised: bool) {
        self.report(if raised { f64::INFINITY } else { 0.0 });
    }

    fn report(&self, pressure: f64) {
        let Some(core) = self.core.upgrade() else { return };
        let now = core.shared.time.now();
        let mut sensors = lock(&core.sensors);
        if let Some(gauge) = sensors.0.get_mut(&self.name) {
            gauge.record(pressure, now, self.expiry);
        }
        let opened = core.apply_sensors(&sensors, now);
        drop(sensors);
        if opened {
            core.gate.sweep(&core.shared, &[]);
        }
    }
}

impl fmt::Debug for Sensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sensor").field("name", &self.name).finish_non_exhaustive()
    }
}
