//! The `text` format: a row for each line, or for the whole file.

use std::sync::Arc;

use super::Chunk;
use crate::error::Result;
use crate::format::Rows;

pub const COLUMN: &str = "value";

/// The next line break at or after `from`, or the end of `bytes`.
pub fn line_end(bytes: &[u8], from: usize) -> usize {
    memchr::memchr2(b'\n', b'\r', &bytes[from..]).map_or(bytes.len(), |distance| from + distance)
}

/// The end of the last line break that more text could not lengthen.
pub fn last_line_end(bytes: &[u8]) -> Option<usize> {
    memchr::memrchr2(b'\n', b'\r', bytes.strip_suffix(b"\r").unwrap_or(bytes)).map(|at| at + 1)
}

/// Where the line after the one that ends at `end` starts.
#[inline]
pub fn next_line(bytes: &[u8], end: usize) -> usize {
    bytes.len().min(end + if bytes[end..].starts_with(b"\r\n") { 2 } else { 1 })
}

/// Where the next line starts, if a line ends at `at` or just before it.
pub fn resume_line(bytes: &[u8], at: usize) -> Option<usize> {
    match (at.checked_sub(1).map(|before| bytes[before]), bytes.get(at)) {
        (Some(b'\r'), Some(b'\n')) => Some(at + 1),
        (None | Some(b'\n' | b'\r'), _) | (_, None) => Some(at),
        (_, Some(b'\n' | b'\r')) => Some(next_line(bytes, at)),
        _ => None,
    }
}

pub fn decode(chunk: &mut Chunk, rows: &mut Rows) -> Result<()> {
    let layout = Arc::clone(&rows.layout);
    let (bytes, target) = (&chunk.bytes, rows.fields.names.resolve(COLUMN));
    while chunk.at < bytes.len() && !rows.is_full() {
        let end = if layout.read.whole_text { bytes.len() } else { line_end(bytes, chunk.at) };
        rows.start_record();
        rows.put_text(target, COLUMN, &bytes[chunk.at..end], &layout.read.conventions);
        rows.end_record(chunk.offset + chunk.at as u64, end - chunk.at)?;
        chunk.at = next_line(bytes, end);
    }
    Ok(())
}
