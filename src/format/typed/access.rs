//! Reading a file by ranges, as Parquet and ORC need.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::file::reader::{ChunkReader, Length};

pub type ReadRange = dyn Fn(Range<u64>) -> io::Result<Bytes> + Send + Sync;

#[derive(Clone)]
pub struct RandomAccess {
    size: u64,
    read: Arc<ReadRange>,
    /// Whether each read is a request, so that a column is best fetched whole.
    is_remote: bool,
    fetched: Vec<(u64, Bytes)>,
}

impl RandomAccess {
    pub fn new(size: u64, read: Arc<ReadRange>, is_remote: bool) -> Self {
        Self { size, read, is_remote, fetched: Vec::new() }
    }

    pub(super) fn prefetch(&mut self, ranges: impl Iterator<Item = Range<u64>>) -> io::Result<()> {
        const BRIDGED_GAP: u64 = 1 << 20;
        let mut merged: Vec<Range<u64>> = Vec::new();
        for range in ranges.filter(|_| self.is_remote) {
            match merged.last_mut() {
                Some(last) if (last.end..last.end + BRIDGED_GAP).contains(&range.start) => last.end = range.end,
                _ => merged.push(range),
            }
        }
        self.fetched =
            merged.into_iter().map(|range| Ok((range.start, self.range(range)?))).collect::<io::Result<_>>()?;
        Ok(())
    }

    /// What has been fetched from `start` on.
    fn fetched_from(&self, start: u64) -> Option<Bytes> {
        let (offset, bytes) =
            self.fetched.iter().find(|(offset, bytes)| (*offset..offset + bytes.len() as u64).contains(&start))?;
        Some(bytes.slice((start - offset) as usize..))
    }

    fn range(&self, range: Range<u64>) -> io::Result<Bytes> {
        if range.end > self.size || range.start > range.end {
            return Err(io::Error::other("it points past its own end"));
        }
        let length = (range.end - range.start) as usize;
        match self.fetched_from(range.start) {
            Some(bytes) if bytes.len() >= length => Ok(bytes.slice(..length)),
            _ if length == 0 => Ok(Bytes::new()),
            _ => (self.read)(range),
        }
    }

    fn reader(&self, at: u64) -> BufReader<Reader> {
        BufReader::with_capacity(2048, Reader { access: self.clone(), at })
    }
}

pub struct Reader {
    access: RandomAccess,
    at: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let at_hand = self
            .access
            .fetched_from(self.at)
            .map_or(self.access.size.saturating_sub(self.at), |bytes| bytes.len() as u64);
        let bytes = self.access.range(self.at..self.at + at_hand.min(buffer.len() as u64))?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.at += bytes.len() as u64;
        Ok(bytes.len())
    }
}

impl Length for RandomAccess {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for RandomAccess {
    type T = BufReader<Reader>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(self.reader(start))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.range(start..start.saturating_add(length as u64))?)
    }
}

#[cfg(feature = "orc")]
impl orc_rust::reader::ChunkReader for RandomAccess {
    type T = BufReader<Reader>;

    fn len(&self) -> u64 {
        self.size
    }

    fn get_read(&self, start: u64) -> io::Result<Self::T> {
        Ok(self.reader(start))
    }

    fn get_bytes(&self, start: u64, length: u64) -> io::Result<Bytes> {
        self.range(start..start.saturating_add(length))
    }
}
