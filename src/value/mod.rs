//! Whether one value fits one type. Inference, decoding and widening all ask here, for every format.

mod number;
mod pattern;
mod time;

pub use number::{MAX_PRECISION, Number};
pub use pattern::Pattern;
pub use time::{Calendar, Instant, Zone};

use serde::{Deserialize, Serialize};

/// Who picked a column's type. A person who picks one also accepts its rounding.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    #[default]
    Inferred,
    Chosen,
}

/// What the file says about a scalar besides its text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    /// A JSON number, `true`, `false`, `NaN` or `Infinity`.
    Bare,
    /// A JSON string: its writer meant text, so inference never makes it a number.
    Quoted,
    /// A CSV cell, XML text or a folder name, which could be anything.
    Untyped,
}

/// How a source writes numbers, dates and times.
#[derive(Debug, Clone)]
pub struct Conventions {
    pub decimal_mark: u8,
    pub digits: Digits,
    pub calendar: Calendar,
}

impl Default for Conventions {
    fn default() -> Self {
        Self { decimal_mark: b'.', digits: Digits::Written, calendar: Calendar::default() }
    }
}

impl Conventions {
    /// `text` as a number. Leading zeros and `+` mark codes and phone numbers, so they need a chosen type.
    #[inline(always)]
    pub fn number<'a>(&self, text: &'a [u8], spelling: Spelling, origin: Origin) -> Option<Number<'a>> {
        let mark = if spelling == Spelling::Bare { b'.' } else { self.decimal_mark };
        let number = Number::scan(text, mark)?;
        (number.len() == text.len() && (origin == Origin::Chosen || !number.is_padded())).then_some(number)
    }
}

pub fn boolean(text: &[u8]) -> Option<bool> {
    match text.len() {
        4 if text.eq_ignore_ascii_case(b"true") => Some(true),
        5 if text.eq_ignore_ascii_case(b"false") => Some(false),
        _ => None,
    }
}

pub fn non_finite(text: &[u8]) -> Option<f64> {
    match text {
        b"NaN" | b"nan" => Some(f64::NAN),
        b"Infinity" | b"+Infinity" | b"Inf" | b"+Inf" | b"inf" => Some(f64::INFINITY),
        b"-Infinity" | b"-Inf" | b"-inf" => Some(f64::NEG_INFINITY),
        _ => None,
    }
}

/// What the digits of a number stand for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Digits {
    /// Themselves, as in a text file.
    #[default]
    Written,
    /// The double that they were printed from.
    OfDouble,
}

/// A double as a float, if the float has the same value, or prints the digits that were written.
pub fn narrow_to_float(double: f64, digits: Digits) -> Option<f32> {
    let float = double as f32;
    let prints_alike = || digits == Digits::Written && float.to_string().parse() == Ok(double);
    (double.is_nan() || f64::from(float) == double || prints_alike()).then_some(float)
}
