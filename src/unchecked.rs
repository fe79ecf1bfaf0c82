//! The crate's only `unsafe` code.
#![allow(unsafe_code)]

use arrow::array::StringArray;
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow::error::ArrowError;

/// [`StringArray::try_new`], but with vector instructions for the check of the text. The standard library's check
/// goes byte by byte once it has met an accent. Anything in doubt takes the portable path, and gets its error.
pub fn string_array(
    offsets: OffsetBuffer<i32>,
    bytes: Buffer,
    nulls: Option<NullBuffer>,
) -> Result<StringArray, ArrowError> {
    let sizes_agree = offsets.last().is_some_and(|end| *end as usize <= bytes.len())
        && nulls.as_ref().is_none_or(|nulls| nulls.len() + 1 == offsets.len());
    let whole_characters = |text: &str| offsets.iter().all(|offset| text.is_char_boundary(*offset as usize));
    if sizes_agree && (bytes.is_ascii() || simdutf8::basic::from_utf8(&bytes).is_ok_and(whole_characters)) {
        // SAFETY: these are the conditions of `try_new`. An `OffsetBuffer` is never empty, negative or falling.
        return Ok(unsafe { StringArray::new_unchecked(offsets, bytes, nulls) });
    }
    StringArray::try_new(offsets, bytes, nulls)
}
