//! Whether load is to blame for a symptom. Shedding is the experiment: what stays when the load has fallen
//! was not caused by it, and shedding more would only refuse work for nothing.

/// The load must fall to this share of where the symptom was worst.
const LOAD_FALL: f64 = 0.7;

/// A symptom that keeps this share of its size has stayed.
const STAYED: f64 = 0.8;

/// Trials in a row that must agree. The first may still hold work that began under the higher load.
const TRIALS: u8 = 2;

#[derive(Debug, Default)]
pub(super) struct Blame {
    /// The load and the symptom that later trials are held against.
    worst: Option<(f64, f64)>,
    acquittals: u8,
}

impl Blame {
    pub(super) fn forget(&mut self) {
        *self = Self::default();
    }

    /// Takes one trial that shows the symptom. Returns true when load is cleared of it.
    pub(super) fn acquits(&mut self, load: f64, symptom: f64, noise: f64) -> bool {
        let (worst_load, worst_symptom) = *self.worst.get_or_insert((load, symptom));
        let fell = load < LOAD_FALL * worst_load - noise;
        if fell && symptom >= STAYED * worst_symptom {
            self.acquittals += 1;
        } else {
            self.acquittals = 0;
            if fell || load > worst_load {
                self.worst = Some((load, symptom));
            } else {
                self.worst = Some((worst_load, worst_symptom.max(symptom)));
            }
        }
        let acquitted = self.acquittals >= TRIALS;
        if acquitted {
            self.forget();
        }
        acquitted
    }
}
