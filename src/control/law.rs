//! The user's choice of control law.

use std::time::Duration;

use crate::admission::settings::Coefficients;
use crate::{Error, Priority};

/// How latency and errors move the rates.
///
/// The default tunes itself: it learns what healthy latency is and how much work the resource can do.
/// [`Law::classic`] applies the table of [`Priority`] literally.
///
/// ```
/// use std::time::Duration;
/// use tidegate::{Engine, Law, Priority};
///
/// let law = Law::classic().percentile(90.0).smoothing(0.3).coefficients(Priority::Bulk, 2.0, 0.5);
/// let engine = Engine::builder().law(law).latency_target(Duration::from_millis(50)).build()?;
/// # Ok::<(), tidegate::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Law {
    pub(super) classic: bool,
    pub(super) percentile: Option<f64>,
    pub(super) smoothing: Option<f64>,
    pub(super) hysteresis: Option<f64>,
    pub(super) coefficients: [Coefficients; 3],
}

impl Default for Law {
    fn default() -> Self {
        let coefficients = Coefficients::TABLE;
        Self { classic: false, percentile: None, smoothing: None, hysteresis: None, coefficients }
    }
}

impl Law {
    /// The table, literally. It needs a latency target, and ticks once a second unless told otherwise.
    ///
    /// A tick is congested when its median latency is over the target, or over 10 % of its outcomes are
    /// overloads. Then every class's rate is multiplied by its decrease. After a clear tick, a class that
    /// is asked for a token gains its increase, once. A tick with no outcome changes nothing.
    pub fn classic() -> Self {
        Self { classic: true, ..Self::default() }
    }

    /// Classic law only: the percentile that is held against the target, above 0 and up to 100.
    pub fn percentile(self, percentile: f64) -> Self {
        Self { percentile: Some(percentile), ..self }
    }

    /// Classic law only: judges a moving average of the latency, in which the newest tick has this weight,
    /// above 0 and up to 1.
    pub fn smoothing(self, weight: f64) -> Self {
        Self { smoothing: Some(weight), ..self }
    }

    /// Classic law only: congestion lasts until latency is down to this share of the target, above 0 and
    /// up to 1.
    pub fn hysteresis(self, share_of_target: f64) -> Self {
        Self { hysteresis: Some(share_of_target), ..self }
    }

    /// Replaces one row of the table. The increase is above 0, and the decrease between 0 and 1.
    ///
    /// Under the classic law the increase is in tokens a second, for each tick. The default law scales it
    /// to the resource's capacity, so there only its size relative to the table's matters.
    pub fn coefficients(mut self, priority: Priority, increase: f64, decrease: f64) -> Self {
        self.coefficients[priority.index()] = Coefficients { increase, decrease };
        self
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        let options = [
            ("percentile", self.percentile, 100.0),
            ("smoothing", self.smoothing, 1.0),
            ("hysteresis", self.hysteresis, 1.0),
        ];
        for (setting, value, most) in options {
            let Some(value) = value else { continue };
            let is_within = value > 0.0 && value <= most;
            Error::unless(is_within, setting, value, format_args!("above 0 and at most {most}"))?;
            Error::unless(self.classic, setting, value, "unset, or used with the classic law")?;
        }
        self.coefficients.into_iter().try_for_each(Coefficients::validate)
    }

    pub(crate) fn validate_target(&self, target: Option<Duration>) -> Result<(), Error> {
        let allowed = Duration::from_micros(1)..=Duration::from_secs(3600);
        let unset = "latency_target is not set, but the classic law needs one, such as 50ms";
        match target {
            Some(target) => Error::unless_within("latency_target", target, allowed),
            None if self.classic => Err(Error::new("latency_target", unset)),
            None => Ok(()),
        }
    }

    pub(crate) fn has_guard(&self) -> bool {
        !self.classic
    }
}
