//! Cuts a stream of text between records.

use std::io::{self, Read};

use super::stream::{Bytestream, not_text};
use crate::format::{OnMalformed, ReadOptions};

pub struct Chunk {
    pub bytes: Vec<u8>,
    /// How far decoding has got.
    pub at: usize,
    /// Of the first byte, in the file's text.
    pub offset: u64,
    /// Lines before the first byte. They are counted only where an error may need them.
    lines_before: Option<u64>,
}

fn count_lines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

impl Chunk {
    pub fn check_utf8(&self) -> io::Result<()> {
        simdutf8::basic::from_utf8(&self.bytes).map(drop).map_err(|_| not_text(encoding_rs::UTF_8))
    }

    /// Names the place of a byte, for a message.
    pub fn line_of(&self, at: usize) -> String {
        match self.lines_before {
            Some(before) => format!("line {}", before + count_lines(&self.bytes[..at]) + 1),
            None => format!("byte {}", self.offset + at as u64),
        }
    }
}

pub struct Chunker {
    text: Bytestream,
    buffer: Vec<u8>,
    ended: bool,
    /// The last byte taken that is no blank and no semicolon.
    pub last_symbol: u8,
    offset: u64,
    lines: Option<u64>,
    /// Keeps the buffer of a small file small.
    stored_size: u64,
    chunk_size: usize,
    max_record_size: usize,
}

impl Chunker {
    pub fn new(text: Bytestream, stored_size: u64, options: &ReadOptions) -> Self {
        Self {
            text,
            buffer: Vec::new(),
            ended: false,
            last_symbol: 0,
            offset: 0,
            lines: (options.on_malformed == OnMalformed::Fail).then_some(0),
            stored_size,
            chunk_size: options.chunk_size.min(options.max_record_size),
            max_record_size: options.max_record_size,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.ended && self.buffer.is_empty()
    }

    /// At least the next `size` bytes, and whether they are all that is left.
    pub fn peek(&mut self, size: usize) -> io::Result<(&[u8], bool)> {
        let mut filled = self.buffer.len();
        while filled < size && !self.ended {
            if filled == self.buffer.len() {
                let likely = usize::try_from(self.stored_size).unwrap_or(size).saturating_add(1).max(4 * filled);
                self.buffer.resize(size.min(likely), 0);
            }
            match self.text.read(&mut self.buffer[filled..]) {
                Ok(0) => self.ended = true,
                Ok(read) => filled += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        self.buffer.truncate(filled);
        Ok((&self.buffer, self.ended))
    }

    /// The next size to try when `size` bytes held no whole record.
    pub fn larger(&self, size: usize) -> io::Result<usize> {
        if size > self.max_record_size {
            let limit = self.max_record_size;
            return Err(io::Error::other(format!(
                "a record after byte {} is over {limit} bytes (maxRecordSize)",
                self.offset
            )));
        }
        // Past the limit by enough to see that a record of just that size has ended.
        Ok((2 * size).min(self.max_record_size + 16))
    }

    /// The first `size` bytes of those that were peeked at.
    pub fn take(&mut self, size: usize) -> Chunk {
        let mut rest = Vec::with_capacity(if self.ended { 0 } else { self.chunk_size });
        rest.extend_from_slice(&self.buffer[size..]);
        self.buffer.truncate(size);
        let chunk = Chunk {
            bytes: std::mem::replace(&mut self.buffer, rest),
            at: 0,
            offset: self.offset,
            lines_before: self.lines,
        };
        let mut symbols = chunk.bytes.iter().rev().filter(|byte| !byte.is_ascii_whitespace() && **byte != b';');
        self.last_symbol = symbols.next().copied().unwrap_or(self.last_symbol);
        self.offset += size as u64;
        self.lines = self.lines.map(|lines| lines + count_lines(&chunk.bytes));
        chunk
    }

    /// The next chunk. `last_boundary` finds where one may end.
    pub fn next(&mut self, last_boundary: impl Fn(&[u8]) -> Option<usize>) -> io::Result<Option<Chunk>> {
        let mut size = self.chunk_size;
        loop {
            let (bytes, ended) = self.peek(size)?;
            let available = bytes.len().min(size);
            let is_last = ended && available == bytes.len();
            match if is_last { Some(available) } else { last_boundary(&bytes[..available]).filter(|end| *end > 0) } {
                Some(0) => return Ok(None),
                Some(end) => return Ok(Some(self.take(end))),
                None => size = self.larger(available)?,
            }
        }
    }
}
