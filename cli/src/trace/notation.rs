//! How a file writes its numbers and dates. A cell may leave that open, for another row to settle.

use regex::regex;

/// Between two ways of writing, of which a file keeps to one.
#[derive(Clone, Copy, Default)]
pub struct Choice {
    pub made: Option<bool>,
    matters: bool,
}

impl Choice {
    /// A cell's value, given both of its readings. A cell that has only one makes the choice.
    pub fn pick(&mut self, if_true: Option<f64>, if_false: Option<f64>) -> Option<f64> {
        if if_true.is_some() != if_false.is_some() {
            self.made.get_or_insert(if_true.is_some());
        }
        self.matters |= if_true != if_false;
        if self.made == Some(false) { if_false } else { if_true }
    }

    /// Whether a value that `pick` gave may yet prove wrong.
    pub fn is_open(self) -> bool {
        self.matters && self.made.is_none()
    }
}

#[derive(Clone, Copy, Default)]
pub struct Notation {
    pub day_first: Choice,
    pub decimal_point: Choice,
    /// Spreadsheets that separate with semicolons are those that write 1.234 for 1234.
    pub has_semicolons: bool,
}

impl Notation {
    /// A finite number, with either decimal mark, and with or without thousands separators.
    pub fn number(&mut self, text: &str) -> Option<f64> {
        let (point, comma) = (with_decimal_mark(text, '.'), with_decimal_mark(text, ','));
        let dot_may_group = self.has_semicolons || self.decimal_point.made == Some(false);
        if point.is_some() && comma.is_some() && text.contains('.') && !dot_may_group {
            return point;
        }
        self.decimal_point.pick(point, comma).or(point).or(comma)
    }
}

fn with_decimal_mark(text: &str, mark: char) -> Option<f64> {
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
    let is_grouped = regex!(r"^[-+]?[1-9][0-9]{0,2}([.,\s'’_][0-9]{3})+$").is_match(whole);
    let value: f64 = match mark {
        _ if is_grouped => {
            [&regex!("[^-0-9]").replace_all(whole, ""), ".", fraction].concat().parse().ok()?
        }
        ',' if text.contains('.') => return None,
        ',' => text.replace(',', ".").parse().ok()?,
        _ => text.parse().ok()?,
    };
    value.is_finite().then_some(value)
}
