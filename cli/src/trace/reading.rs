//! Cells that can be read in two ways, and what the rest of the file says about them.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Convention {
    DayFirst,
    MonthFirst,
    DecimalPoint,
    DecimalComma,
}

impl Convention {
    fn is_date_order(self) -> bool {
        matches!(self, Self::DayFirst | Self::MonthFirst)
    }

    pub fn how_to_settle(self) -> &'static str {
        if self.is_date_order() {
            "the date is ambiguous: it may be day first or month first, and no other row tells. Write dates as \
             2024-02-01, or name the column \"time (dd/mm/yyyy)\" or \"time (mm/dd/yyyy)\""
        } else {
            "the number is ambiguous: a mark before three digits may separate thousands or decimals, and no \
             other row tells. Write it as 1234 or as 1.2340"
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Reading {
    Plain(f64),
    /// Readable under one convention only, which is therefore the file's.
    Shows(Convention, f64),
    /// The first value under the convention, the second under its opposite.
    Either(Convention, f64, f64),
}

impl Reading {
    pub fn map(self, convert: impl Fn(f64) -> f64) -> Self {
        match self {
            Self::Plain(value) => Self::Plain(convert(value)),
            Self::Shows(convention, value) => Self::Shows(convention, convert(value)),
            Self::Either(convention, first, second) => {
                Self::Either(convention, convert(first), convert(second))
            }
        }
    }

    /// For checks that both readings pass or fail alike.
    pub fn any_value(self) -> f64 {
        match self {
            Self::Plain(value) | Self::Shows(_, value) | Self::Either(_, value, _) => value,
        }
    }
}

/// What the header and the rows so far have shown.
pub struct Conventions {
    date_order: Option<Convention>,
    decimal_mark: Option<Convention>,
}

impl Conventions {
    pub fn new(date_order: Option<Convention>) -> Self {
        Self { date_order, decimal_mark: None }
    }

    pub fn has_decimal_comma(&self) -> bool {
        self.decimal_mark == Some(Convention::DecimalComma)
    }

    pub fn learn(&mut self, reading: Reading) -> Result<Reading, String> {
        if let Reading::Shows(shown, _) = reading {
            if !shown.is_date_order() {
                self.decimal_mark.get_or_insert(shown);
            } else if *self.date_order.get_or_insert(shown) != shown {
                return Err("day and month are not in the order of the rows or header above it".into());
            }
        }
        Ok(reading)
    }

    /// The value, or the convention that is still in doubt.
    pub fn settle(&self, reading: Reading) -> Result<f64, Convention> {
        let Reading::Either(convention, first, second) = reading else {
            return Ok(reading.any_value());
        };
        let known = if convention.is_date_order() { self.date_order } else { self.decimal_mark };
        known.map(|known| if known == convention { first } else { second }).ok_or(convention)
    }
}
