//! Numbers with either decimal mark, and with or without thousands separators.

use super::reading::{Convention, Reading};

/// Marks that separate thousands and never decimals.
const GROUP_MARKS: [char; 7] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '\u{2019}', '_'];

/// A finite number. Unless `dot_may_group`, `1.234` is taken to have a decimal point.
pub fn read(text: &str, dot_may_group: bool) -> Option<Reading> {
    match (with_decimal_mark(text, '.', ','), with_decimal_mark(text, ',', '.')) {
        (Some(point), Some(_)) if text.contains('.') && !dot_may_group => Some(Reading::Plain(point)),
        (point, comma) => Reading::under(Convention::DecimalMark, point, comma),
    }
}

fn with_decimal_mark(text: &str, decimal: char, group: char) -> Option<f64> {
    let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
    let is_mark = |c: char| c == group || GROUP_MARKS.contains(&c);
    let value: f64 = if whole.contains(is_mark) {
        let mut groups = whole.trim_start_matches(['-', '+']).split(is_mark);
        let leading = groups.next()?;
        let well_grouped = (1..=3).contains(&leading.len())
            && !leading.starts_with('0')
            && groups.all(|digits| digits.len() == 3 && is_digits(digits));
        well_grouped.then(|| format!("{}.{fraction}", whole.replace(is_mark, "")))?.parse().ok()?
    } else if decimal == '.' || whole.len() == text.len() {
        text.parse().ok()?
    } else {
        format!("{whole}.{fraction}").parse().ok()?
    };
    value.is_finite().then_some(value)
}

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
