//! Decimal literals, and their exact conversions.

use super::Origin;

/// The most digits that a Delta DECIMAL holds.
pub const MAX_PRECISION: u8 = 38;
/// A double tells every integer up to here from its neighbours.
const MAX_SAFE_INTEGER: u64 = 1 << 53;
/// The most digits that a program prints for a double.
const DOUBLE_DIGITS: usize = 17;
/// Up to here, the digits fit an `i64`.
const SHORT_DIGITS: usize = 18;
const POWERS_OF_TEN: [f64; SHORT_DIGITS + 1] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18];

/// A literal: a sign, digits, perhaps a fraction, perhaps an exponent.
#[derive(Debug, Clone, Copy)]
pub struct Number<'a> {
    text: &'a [u8],
    /// The digits as one integer. Only right when [`Self::is_short`].
    mantissa: u64,
    whole_digits: usize,
    fraction_digits: usize,
    exponent: Option<i32>,
}

/// A literal without the zeros at either end: `digits` × 10^-`scale`.
struct Trimmed {
    count: usize,
    digits: Option<i128>,
    scale: i64,
}

/// Adds the run of digits at `at` to `mantissa`, and returns where the run ends.
#[inline(always)]
fn take_digits(bytes: &[u8], mut at: usize, mantissa: &mut u64) -> usize {
    const STEP: [u64; 9] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    // Eight bytes at a time, because a branch on each digit mispredicts once a number.
    while let Some(word) = bytes.get(at..).and_then(|rest| rest.first_chunk::<8>()) {
        let values = u64::from_le_bytes(*word) ^ 0x3030_3030_3030_3030;
        let not_digits = (values.wrapping_add(0x7676_7676_7676_7676) | values) & 0x8080_8080_8080_8080;
        let count = not_digits.trailing_zeros() as usize / 8;
        if count == 0 {
            return at;
        }
        let ones = values << (64 - 8 * count);
        let tens = (ones.wrapping_mul(10) + (ones >> 8)) & 0x00ff_00ff_00ff_00ff;
        let thousands = (tens.wrapping_mul(100) + (tens >> 16)) & 0x0000_ffff_0000_ffff;
        let all = (thousands.wrapping_mul(10_000) + (thousands >> 32)) & 0xffff_ffff;
        *mantissa = mantissa.wrapping_mul(STEP[count]).wrapping_add(all);
        at += count;
        if count < 8 {
            return at;
        }
    }
    while let Some(digit) = bytes.get(at).filter(|byte| byte.is_ascii_digit()) {
        *mantissa = mantissa.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
        at += 1;
    }
    at
}

/// The exponent that starts at `at`, after its `e`, and where it ends.
#[cold]
fn take_exponent(bytes: &[u8], at: usize) -> Option<(i32, usize)> {
    let sign = bytes.get(at).copied();
    let start = at + usize::from(matches!(sign, Some(b'-' | b'+')));
    let digits = bytes.get(start..)?.iter().take_while(|byte| byte.is_ascii_digit());
    let size = digits.clone().fold(0i32, |size, digit| size.saturating_mul(10).saturating_add(i32::from(digit - b'0')));
    let end = start + digits.count();
    (end > start).then_some((if sign == Some(b'-') { -size } else { size }, end))
}

impl<'a> Number<'a> {
    /// The literal that `bytes` start with. What follows it is the caller's to check.
    #[inline(always)]
    pub fn scan(bytes: &'a [u8], decimal_mark: u8) -> Option<Self> {
        let start = usize::from(matches!(bytes.first()?, b'-' | b'+'));
        let mut mantissa = 0;
        let mut end = take_digits(bytes, start, &mut mantissa);
        let whole_digits = end - start;
        let mut fraction_digits = 0;
        if bytes.get(end) == Some(&decimal_mark) {
            let fraction = end + 1;
            end = take_digits(bytes, fraction, &mut mantissa);
            fraction_digits = end - fraction;
            if fraction_digits == 0 {
                return None;
            }
        } else if whole_digits == 0 {
            return None;
        }
        let mut exponent = None;
        if bytes.get(end).is_some_and(|byte| byte | 0x20 == b'e') {
            let (value, after) = take_exponent(bytes, end + 1)?;
            (exponent, end) = (Some(value), after);
        }
        Some(Self { text: &bytes[..end], mantissa, whole_digits, fraction_digits, exponent })
    }

    /// The length of the literal's text.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.text.len()
    }

    #[inline(always)]
    fn is_negative(&self) -> bool {
        self.text[0] == b'-'
    }

    /// Whether it starts with `+` or a needless zero.
    #[inline(always)]
    pub fn is_padded(&self) -> bool {
        let first = self.text[usize::from(self.is_negative())];
        (first == b'+') | ((first == b'0') & (self.whole_digits > 1))
    }

    #[inline(always)]
    pub fn is_json(&self) -> bool {
        self.whole_digits > 0 && !self.is_padded()
    }

    /// Whether it is written with no fraction and no exponent.
    #[inline(always)]
    pub fn is_integer_literal(&self) -> bool {
        self.fraction_digits == 0 && self.exponent.is_none()
    }

    #[inline(always)]
    fn is_short(&self) -> bool {
        self.whole_digits + self.fraction_digits <= SHORT_DIGITS && self.exponent.is_none()
    }

    #[inline(always)]
    fn signed_mantissa(&self) -> i64 {
        if self.is_negative() { -(self.mantissa as i64) } else { self.mantissa as i64 }
    }

    #[inline(never)]
    fn trimmed(self) -> Trimmed {
        let all = self.text.iter().filter(|byte| byte.is_ascii_digit()).take(self.whole_digits + self.fraction_digits);
        let (mut count, mut zeros, mut digits) = (0, 0, Some(0i128));
        for digit in all.skip_while(|digit| **digit == b'0') {
            if *digit == b'0' {
                zeros += 1;
                continue;
            }
            let step = u32::try_from(zeros + 1).ok().and_then(|places| 10i128.checked_pow(places));
            digits =
                digits.zip(step).and_then(|(sum, step)| sum.checked_mul(step)?.checked_add(i128::from(digit - b'0')));
            count += zeros + 1;
            zeros = 0;
        }
        let scale = self.fraction_digits as i64 - zeros as i64 - i64::from(self.exponent.unwrap_or(0));
        let digits = digits.map(|digits| if self.is_negative() { -digits } else { digits });
        Trimmed { count, digits, scale: if count == 0 { 0 } else { scale } }
    }

    /// Whether a DECIMAL with this many digits before and after the point plainly holds it.
    #[inline(always)]
    pub fn is_within(&self, whole: u8, scale: u8) -> bool {
        self.exponent.is_none() && self.whole_digits <= whole.into() && self.fraction_digits <= scale.into()
    }

    /// The fewest digits before and after the point that hold it, up to 255 each.
    pub fn width(&self) -> (u8, u8) {
        let Trimmed { count, scale, .. } = self.trimmed();
        ((count as i64 - scale).clamp(0, 255) as u8, scale.clamp(0, 255) as u8)
    }

    #[inline(always)]
    pub fn to_integer(self) -> Option<i64> {
        if self.is_short() && self.fraction_digits == 0 {
            return Some(self.signed_mantissa());
        }
        self.to_decimal(MAX_PRECISION, 0)?.try_into().ok()
    }

    /// The unscaled value in a DECIMAL, if no digit is lost.
    #[inline]
    pub fn to_decimal(self, precision: u8, scale: u8) -> Option<i128> {
        if self.is_short() && self.is_within(precision - scale, scale) {
            return Some(
                i128::from(self.signed_mantissa()) * 10i128.pow(u32::from(scale) - self.fraction_digits as u32),
            );
        }
        let trimmed = self.trimmed();
        let shift = u32::try_from(i64::from(scale) - trimmed.scale).ok()?;
        if trimmed.count > 0 && trimmed.count + shift as usize > precision.into() {
            return None;
        }
        trimmed.digits?.checked_mul(10i128.checked_pow(shift)?)
    }

    /// The nearest double. Under an inferred type, only if the literal could have been printed from it.
    #[inline(always)]
    pub fn to_double(self, origin: Origin) -> Option<f64> {
        if self.is_short() && self.mantissa <= MAX_SAFE_INTEGER {
            // Both operands are exact, so the division rounds once, and rightly.
            let size = self.mantissa as i64 as f64 / POWERS_OF_TEN[self.fraction_digits];
            return Some(if self.is_negative() { -size } else { size });
        }
        self.to_long_double(origin)
    }

    #[inline(never)]
    fn to_long_double(self, origin: Origin) -> Option<f64> {
        let double: f64 = fast_float2::parse(self.text).ok().or_else(|| {
            let with_point = self.text.iter().map(|byte| if *byte == b',' { b'.' } else { *byte });
            fast_float2::parse(with_point.collect::<Vec<_>>()).ok()
        })?;
        let safe = MAX_SAFE_INTEGER as f64;
        if self.is_short() && self.mantissa < 10u64.pow(DOUBLE_DIGITS as u32) && double.abs() < safe {
            return Some(double);
        }
        let count = self.trimmed().count;
        let in_range = double.is_finite() && (double != 0.0 || count == 0);
        let unsafe_integer = self.exponent.is_none()
            && double.abs() >= safe
            && self.to_integer().is_none_or(|integer| integer.unsigned_abs() > MAX_SAFE_INTEGER);
        (in_range && (origin == Origin::Chosen || (count <= DOUBLE_DIGITS && !unsafe_integer))).then_some(double)
    }
}
