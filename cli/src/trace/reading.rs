//! Cells that can be read in two ways, and what the rest of the file says about them.

use anyhow::{Result, bail};

/// A choice that a file makes once. `true` is day first, or a decimal point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Convention {
    DateOrder,
    DecimalMark,
}

#[derive(Clone, Copy, Debug)]
pub enum Reading {
    Plain(f64),
    /// Readable under one choice only, which is therefore the file's.
    Shows(Convention, bool, f64),
    /// The value if the choice is `true`, and if it is `false`.
    Either(Convention, f64, f64),
}

impl Reading {
    pub fn under(convention: Convention, if_true: Option<f64>, if_false: Option<f64>) -> Option<Self> {
        Some(match (if_true, if_false) {
            (Some(first), Some(second)) if first == second => Self::Plain(first),
            (Some(first), Some(second)) => Self::Either(convention, first, second),
            _ => Self::Shows(convention, if_true.is_some(), if_true.or(if_false)?),
        })
    }

    pub fn map(self, convert: impl Fn(f64) -> f64) -> Self {
        match self {
            Self::Plain(value) => Self::Plain(convert(value)),
            Self::Shows(convention, choice, value) => Self::Shows(convention, choice, convert(value)),
            Self::Either(convention, first, second) => {
                Self::Either(convention, convert(first), convert(second))
            }
        }
    }

    /// For checks that both readings pass or fail alike.
    pub fn any_value(self) -> f64 {
        match self {
            Self::Plain(value) | Self::Shows(_, _, value) | Self::Either(_, value, _) => value,
        }
    }
}

/// What the header and the rows so far have shown, indexed by `Convention`.
pub type Choices = [Option<bool>; 2];

/// A column's values, some of which may wait for a later row to settle them.
#[derive(Default)]
pub struct Values {
    values: Vec<f64>,
    /// The place of each value in doubt, and what it is if the choice is `false`.
    doubts: Vec<(u32, Convention, f64)>,
    first_doubt: u64,
}

impl Values {
    pub fn push(&mut self, reading: Reading, line: u64, choices: &mut Choices) -> Result<()> {
        match reading {
            Reading::Plain(_) => {}
            Reading::Shows(convention, shown, _) => {
                let chosen = *choices[convention as usize].get_or_insert(shown);
                if chosen != shown && convention == Convention::DateOrder {
                    bail!("line {line}: day and month are not in the order of the rows or header above it");
                }
            }
            Reading::Either(convention, _, second) => {
                if self.doubts.is_empty() {
                    self.first_doubt = line;
                }
                self.doubts.push((self.values.len() as u32, convention, second));
            }
        }
        self.values.push(reading.any_value());
        Ok(())
    }

    /// `or_set_order` ends the remedy for an ambiguous date.
    pub fn settle(mut self, choices: Choices, or_set_order: &str) -> Result<Vec<f64>> {
        let line = self.first_doubt;
        for (place, convention, second) in self.doubts {
            match (choices[convention as usize], convention) {
                (Some(true), _) => {}
                (Some(false), _) => self.values[place as usize] = second,
                (None, Convention::DateOrder) => bail!(
                    "line {line}: the date is ambiguous: it may be day first or month first, and no other row \
                     tells. Write dates as 2024-02-01, or name the column \"time (dd/mm/yyyy)\" or \
                     \"time (mm/dd/yyyy)\"{or_set_order}"
                ),
                (None, Convention::DecimalMark) => bail!(
                    "line {line}: the number is ambiguous: a mark before three digits may separate thousands or \
                     decimals, and no other row tells. Write it as 1234 or as 1.2340"
                ),
            }
        }
        Ok(self.values)
    }
}
