//! What a test varies, and the verdicts that it collects.

use std::fmt;
use std::ops::Range;
use std::sync::LazyLock;

use tidegate::Priority;

pub static IS_TRACED: LazyLock<bool> = LazyLock::new(|| std::env::var_os("TRACE").is_some());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    /// Cannot wait, and reports a timeout as an overload.
    Trying,
    /// Waits as the layers do, and drops its place in the queue or its permit when it gives up.
    Waiting,
    /// Waits for as long as it takes.
    #[cfg(feature = "tokio")]
    Backlog,
}

impl Caller {
    pub const ALL: &[Self] = &[
        Self::Trying,
        Self::Waiting,
        #[cfg(feature = "tokio")]
        Self::Backlog,
    ];
}

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub seed: u64,
    /// Of every flow, unless the test says otherwise.
    pub caller: Caller,
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}, seed {}", self.caller, self.seed)
    }
}

/// Each seed with both kinds of caller that have a deadline.
pub fn seeded(seeds: Range<u64>) -> impl Iterator<Item = Case> {
    [Caller::Trying, Caller::Waiting]
        .into_iter()
        .flat_map(move |caller| seeds.clone().map(move |seed| Case { seed, caller }))
}

pub fn cases() -> impl Iterator<Item = Case> {
    seeded(0..3)
}

/// Each priority with two seeds.
pub fn cases_and_priorities() -> impl Iterator<Item = (Case, Priority)> {
    seeded(0..6).zip(Priority::ALL.into_iter().cycle())
}

/// Fails the test when it is dropped, with every check that did not hold.
#[derive(Default)]
pub struct Checks {
    made: usize,
    known_misses: usize,
    failures: Vec<String>,
}

impl Checks {
    /// For a bar that the law does not reach in every case. No further case may miss it.
    pub fn with_known_misses(known_misses: usize) -> Self {
        Self { made: 0, known_misses, failures: Vec::new() }
    }

    pub fn that(&mut self, holds: bool, figures: String) {
        if *IS_TRACED {
            println!("{}: {figures}", if holds { "held" } else { "MISSED" });
        }
        self.made += 1;
        self.failures.extend((!holds).then_some(figures));
    }
}

impl Drop for Checks {
    fn drop(&mut self) {
        let Self { made, known_misses, failures } = self;
        assert!(
            std::thread::panicking() || *made > 0 && failures.len() <= *known_misses,
            "{} of {made} checks failed:\n  {}",
            failures.len(),
            failures.join("\n  ")
        );
    }
}
