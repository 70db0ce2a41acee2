//! Whether a downstream asks for a pause as a whole, or just one of its replicas does.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use crate::Class;

/// This many answers in a row are the whole downstream's word, whatever came before them.
const IN_A_ROW: u32 = 8;

/// Classes come and go, so the record starts afresh at this size.
const MOST_CLASSES: usize = 4096;

/// The latest answers to each class.
#[derive(Debug, Default)]
pub(super) struct Pauses(Mutex<HashMap<usize, Answers>>);

#[derive(Debug, Default)]
struct Answers {
    /// A bit for each, the newest lowest. It is set if the answer asked for a pause.
    asked: u64,
    count: u32,
}

impl Pauses {
    /// Records one answer, and gives whether the class is to pause for it.
    pub fn record(&self, class: &Class, asks: bool) -> bool {
        let mut classes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if classes.len() > MOST_CLASSES {
            classes.clear();
        }
        // By address, as the classes of two engines may have one name.
        let answers = classes.entry(class.name().as_ptr().addr()).or_default();
        answers.asked = answers.asked << 1 | u64::from(asks);
        answers.count = u64::BITS.min(answers.count + 1);
        // Three in five, rounded so that one of the first two is enough.
        let are_most = 5 * answers.asked.count_ones() + 1 >= 3 * answers.count;
        asks && (are_most || answers.asked.trailing_ones() >= IN_A_ROW)
    }
}
