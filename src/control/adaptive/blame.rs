//! Whether load is to blame for a symptom. Shedding is the experiment: what stays when the load has fallen
//! was not caused by it, and shedding more would only refuse work for nothing.

/// The load must fall to this share of where it was.
const LOAD_FALL: f64 = 0.7;

/// Trials in a row that must agree. The first may still hold work that began under the higher load.
const TRIALS: u8 = 2;

/// How far the reference follows one trial up, and down. Taking the highest would take noise for a fall.
const RISE: f64 = 0.1;
const DECAY: f64 = 0.01;
const ONSET: f64 = 0.7;

#[derive(Debug, Default)]
pub(super) struct Blame {
    /// The load and the symptom that later trials are held against.
    before: Option<(f64, f64)>,
    acquittals: u8,
}

impl Blame {
    pub(super) fn forget(&mut self) {
        *self = Self::default();
    }

    /// Takes one trial that shows the symptom. Returns true when load is cleared of it.
    pub(super) fn acquits(&mut self, load: f64, symptom: f64) -> bool {
        let (old_load, old_symptom) = *self.before.get_or_insert((load, symptom));
        let fell = load < LOAD_FALL * old_load;
        // A queue's delay falls in step with the load. This is halfway between that and not at all.
        let stayed = symptom / old_symptom > (load / old_load).sqrt();
        self.acquittals = if fell && stayed { self.acquittals + 1 } else { 0 };
        let gain = match fell {
            true if stayed => 0.0,
            true => 1.0,
            false if load > old_load => RISE,
            false => DECAY,
        };
        // A symptom trails the load, so at the onset it has not yet reached its size.
        let symptom_gain = if !fell && symptom > old_symptom { ONSET } else { gain };
        self.before =
            Some((old_load + gain * (load - old_load), old_symptom + symptom_gain * (symptom - old_symptom)));
        let acquitted = self.acquittals >= TRIALS;
        if acquitted {
            self.forget();
        }
        acquitted
    }
}
