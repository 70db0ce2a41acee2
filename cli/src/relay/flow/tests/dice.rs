//! What can be wrong: with an event, and by chance.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// The first byte of an event's body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nature {
    Good,
    Notice,
    TooLarge,
    LongHeaderName,
    /// Of ordinary size, and yet RabbitMQ closes the channel over it.
    ClosesChannel,
    /// As with an exchange that routes by headers.
    Unroutable,
}

impl Nature {
    pub const BAD: [Self; 4] = [Self::TooLarge, Self::LongHeaderName, Self::ClosesChannel, Self::Unroutable];
}

pub struct Dice {
    random: RefCell<Xoshiro256PlusPlus>,
    pub is_stormy: Cell<bool>,
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self { random: RefCell::new(Xoshiro256PlusPlus::seed_from_u64(seed)), is_stormy: Cell::new(false) }
    }

    /// Never, unless it is stormy.
    pub fn mishap(&self, chance: f64) -> bool {
        self.is_stormy.get() && self.random.borrow_mut().random_bool(chance)
    }

    pub fn number(&self, range: Range<usize>) -> usize {
        self.random.borrow_mut().random_range(range)
    }

    pub fn millis(&self, range: Range<usize>) -> Duration {
        Duration::from_millis(self.number(range) as u64)
    }
}
