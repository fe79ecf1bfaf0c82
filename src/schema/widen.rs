//! Which types hold every value of which others.

use super::Type;

/// The integer types, narrowest first, with the digits of their largest value.
pub(super) const INTEGERS: [(Type, u8, i64); 4] = [
    (Type::TinyInt, 3, i8::MAX as i64),
    (Type::SmallInt, 5, i16::MAX as i64),
    (Type::Int, 10, i32::MAX as i64),
    (Type::BigInt, 19, i64::MAX),
];

fn integer_rank(ty: &Type) -> Option<usize> {
    INTEGERS.iter().position(|(integer, ..)| integer == ty)
}

/// Digits before and after the point, for a type whose values are exact.
pub(super) fn exact_width(ty: &Type) -> Option<(u8, u8)> {
    match ty {
        Type::Decimal { precision, scale } => Some((precision - scale, *scale)),
        _ => integer_rank(ty).map(|rank| (INTEGERS[rank].1, 0)),
    }
}

pub(super) fn fits_double(ty: &Type) -> bool {
    matches!(ty, Type::TinyInt | Type::SmallInt | Type::Int | Type::Float | Type::Double)
}

/// The narrowest scalar type, short of STRING, that holds every value of both.
pub fn common_type(a: &Type, b: &Type) -> Option<Type> {
    if a == b {
        return Some(a.clone());
    }
    if let Some((a, b)) = integer_rank(a).zip(integer_rank(b)) {
        return Some(INTEGERS[a.max(b)].0.clone());
    }
    if let Some((a, b)) = exact_width(a).zip(exact_width(b)) {
        return Type::decimal(a.0.max(b.0), a.1.max(b.1));
    }
    match (a, b) {
        (Type::Date, Type::Timestamp) | (Type::Timestamp, Type::Date) => Some(Type::Timestamp),
        _ => (fits_double(a) && fits_double(b)).then_some(Type::Double),
    }
}
