//! The work in flight at which throughput stops rising.
//!
//! Capacity says roughly where that is, but only as well as the baselines are known. So while greedy
//! classes press against the guard, it swings a little below and above its place, and moves towards the
//! side that did better. Nothing is refused for the sake of it: the refusals were due anyway.

/// How far the guard swings to either side.
const SWING: f64 = 0.1;

/// Each side is measured on this many samples, and for this many times the lag, at least.
const SAMPLES: f64 = 100.0;
const LAGS: f64 = 2.0;

/// A side counts if the guard was refusing work for this share of it.
const PRESSED: f64 = 0.5;

/// More work in flight pays while 1 % of it brings this many % of throughput.
const WORTHWHILE: f64 = 0.18;

/// An overload takes away from throughput what this many successes add.
const OVERLOAD_COST: f64 = 2.0;

/// The most that one comparison moves the guard, as a share of it.
const STEP: f64 = 0.1;

/// The guard's place over the capacity: at first, at least and at most. A replica gains throughput at the
/// others' cost, so its swings always ask for more, and only the upper bound stops it.
const FIRST_GAIN: f64 = 1.05;
const LEAST_GAIN: f64 = 0.75;
const MOST_GAIN: f64 = 1.35;

/// The bound while less gets done than in health: the baselines are too low, or another replica is greedier.
const MOST_GAIN_WHEN_BEHIND: f64 = 2.0;

/// What one side of the swing got done.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Yield {
    pub(super) length: f64,
    pub(super) samples: f64,
    /// Seconds of work served, at the baselines.
    pub(super) work: f64,
    pub(super) ended: f64,
    pub(super) overloaded: f64,
    /// The seconds in which the guard refused a greedy class.
    pub(super) pressed: f64,
    /// Whether the guard is under what the other classes have in flight, so that its swings change nothing.
    pub(super) starved: bool,
}

impl Yield {
    fn score(&self) -> f64 {
        (self.work / self.length).ln() - OVERLOAD_COST * self.overloaded / self.ended
    }
}

#[derive(Debug)]
pub(super) struct Knee {
    gain: f64,
    /// Seconds since the guard swung.
    age: f64,
    side: Yield,
    /// The low side's result, while the high side is being measured.
    low: Option<f64>,
}

impl Default for Knee {
    fn default() -> Self {
        Self { gain: FIRST_GAIN, age: 0.0, side: Yield::default(), low: None }
    }
}

impl Knee {
    pub(super) fn gain(&self) -> f64 {
        self.gain
    }

    pub(super) fn swing(&self) -> f64 {
        if self.low.is_some() { 1.0 + SWING } else { 1.0 - SWING }
    }

    /// Drops the comparison under way.
    pub(super) fn restart(&mut self) {
        *self = Self { gain: self.gain, ..Self::default() };
    }

    /// Keeps the guard where it is when the baselines, and so the capacity, are multiplied by `factor`.
    pub(super) fn rescale(&mut self, factor: f64) {
        self.gain = (self.gain / factor).min(FIRST_GAIN).max(self.gain.min(FIRST_GAIN));
        self.restart();
    }

    /// Takes one window. `lag` is how long a change of load takes to show, in seconds.
    pub(super) fn observe(&mut self, window: Yield, lag: f64, behind: bool) {
        let settled = self.age >= lag;
        self.age += window.length;
        if !settled {
            return;
        }
        let side = &mut self.side;
        side.length += window.length;
        side.samples += window.samples;
        side.work += window.work;
        side.ended += window.ended;
        side.overloaded += window.overloaded;
        side.pressed += window.pressed;
        if side.samples < SAMPLES || side.length < LAGS * lag || side.work == 0.0 {
            return;
        }
        let side = std::mem::take(side);
        self.age = 0.0;
        match self.low.take() {
            // The guard had no say in that result.
            _ if side.pressed < PRESSED * side.length => {
                self.gain = self.gain.max(FIRST_GAIN.min(self.gain * (1.0 + WORTHWHILE * STEP)));
            }
            None => self.low = Some(side.score()),
            Some(low) => {
                let elasticity = (side.score() - low) / (2.0 * SWING);
                let elasticity = if window.starved { 1.0 } else { elasticity };
                let step = STEP * (elasticity - WORTHWHILE).clamp(-1.0, 1.0);
                let most = if behind {
                    MOST_GAIN_WHEN_BEHIND
                } else {
                    MOST_GAIN.max(self.gain * (1.0 - STEP / 2.0))
                };
                self.gain = (self.gain * step.exp()).clamp(LEAST_GAIN, most);
            }
        }
    }
}
