//! Settings that cannot be used.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

/// A setting that cannot be used. The message says what was given and what would be accepted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    setting: &'static str,
    message: String,
}

/// What kind of [`Error`] it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A value is out of range, or does not fit the other settings.
    InvalidSetting,
    /// A living class or sensor of the engine has that name.
    NameInUse,
    /// The engine has as many classes or sensors as it can.
    LimitReached,
    /// The operating system would not start a thread.
    Thread,
}

/// The longest name of a class or sensor, in bytes.
const MAX_NAME_BYTES: usize = 256;

impl Error {
    /// The kind, for code that must tell a taken name from a bad value.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The setting at fault, named like the method that takes it: `min_rate`, `tick`, `name`.
    pub fn setting(&self) -> &str {
        self.setting
    }

    pub(crate) fn new(setting: &'static str, message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::InvalidSetting, setting, message: message.into() }
    }

    pub(crate) fn of_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// `owner` is "class" or "sensor".
    pub(crate) fn name_in_use(name: &str, owner: &str) -> Self {
        let accepted = format_args!("one that no living {owner} of this engine has");
        Self::invalid("name", name, accepted).of_kind(ErrorKind::NameInUse)
    }

    /// `things` is "classes" or "sensors".
    pub(crate) fn limit_reached(things: &'static str, most: usize) -> Self {
        let message = format!("the engine has {most} {things}, which is the most it can");
        Self::new(things, message).of_kind(ErrorKind::LimitReached)
    }

    pub(crate) fn invalid(
        setting: &'static str,
        given: impl fmt::Debug,
        accepted: impl fmt::Display,
    ) -> Self {
        Self::new(setting, format!("{setting} is {given:?}, but must be {accepted}"))
    }

    /// Fails with [`Error::invalid`] unless `valid`.
    pub(crate) fn unless(
        valid: bool,
        setting: &'static str,
        given: impl fmt::Debug,
        accepted: impl fmt::Display,
    ) -> Result<(), Self> {
        if valid { Ok(()) } else { Err(Self::invalid(setting, given, accepted)) }
    }

    pub(crate) fn unless_positive(setting: &'static str, given: f64) -> Result<(), Self> {
        Self::unless(given.is_finite() && given > 0.0, setting, given, "a finite number above 0")
    }

    pub(crate) fn unless_within(
        setting: &'static str,
        given: Duration,
        range: RangeInclusive<Duration>,
    ) -> Result<(), Self> {
        let accepted = format_args!("from {:?} to {:?}", range.start(), range.end());
        Self::unless(range.contains(&given), setting, given, accepted)
    }

    pub(crate) fn unless_nonzero(setting: &'static str, given: Duration) -> Result<(), Self> {
        Self::unless(!given.is_zero(), setting, given, "longer than zero")
    }

    pub(crate) fn unless_name(name: &str) -> Result<(), Self> {
        let problem = match name.len() {
            0 => "empty".to_owned(),
            1..=MAX_NAME_BYTES => return Ok(()),
            bytes => format!("{bytes} bytes long"),
        };
        Err(Self::new("name", format!("name is {problem}, but must have 1 to {MAX_NAME_BYTES} bytes")))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
