//! Buffers that are written by row number, so that a row without a value costs nothing.

use std::ops::Range;

use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer, ScalarBuffer};

use crate::error::{Result, error};

/// A value for each row; zero where none was set.
#[derive(Default)]
pub struct Slots<T> {
    values: Vec<T>,
    /// The size of the last batch, which the next is likely to have.
    expected: usize,
}

impl<T: Copy + Default> Slots<T> {
    #[inline(always)]
    pub fn slot(&mut self, row: usize) -> &mut T {
        if row >= self.values.len() {
            self.grow(row);
        }
        &mut self.values[row]
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self, row: usize) {
        self.values.resize((2 * row + 16).max(self.expected), T::default());
    }

    /// The slots of `rows` that exist.
    pub fn range(&mut self, rows: Range<usize>) -> &mut [T] {
        let len = self.values.len();
        &mut self.values[rows.start.min(len)..rows.end.min(len)]
    }

    pub fn take(&mut self, rows: usize) -> Vec<T> {
        self.expected = rows + 1;
        let mut values = std::mem::take(&mut self.values);
        values.resize(rows, T::default());
        values
    }

    pub fn memory(&self) -> usize {
        self.values.capacity() * size_of::<T>()
    }
}

#[derive(Default)]
pub struct Bits(Slots<u64>);

impl Bits {
    #[inline(always)]
    pub fn set(&mut self, row: usize, value: bool) {
        *self.0.slot(row / 64) |= u64::from(value) << (row % 64);
    }

    pub fn clear(&mut self, rows: Range<usize>) {
        for row in rows {
            if let Some(word) = self.0.values.get_mut(row / 64) {
                *word &= !(1 << (row % 64));
            }
        }
    }

    pub fn is_untouched(&self) -> bool {
        self.0.values.is_empty()
    }

    pub fn take(&mut self, rows: usize) -> BooleanBuffer {
        let words: Vec<u64> = self.0.take(rows.div_ceil(64)).into_iter().map(u64::to_le).collect();
        BooleanBuffer::new(words.into(), 0, rows)
    }

    pub fn take_validity(&mut self, rows: usize) -> Option<NullBuffer> {
        Some(NullBuffer::new(self.take(rows))).filter(|nulls| nulls.null_count() > 0)
    }
}

/// How many bytes or elements each row has.
#[derive(Default)]
pub struct Lengths {
    /// One slot late, so that summing them in place gives Arrow's offsets.
    slots: Slots<i32>,
    pub total: usize,
}

impl Lengths {
    /// Gives `row` everything up to `total`.
    #[inline(always)]
    pub fn close(&mut self, row: usize, total: usize) {
        *self.slots.slot(row + 1) = (total - self.total) as i32;
        self.total = total;
    }

    /// Forgets the last `rows`, and returns what they had.
    pub fn clear(&mut self, rows: Range<usize>) -> Range<usize> {
        let end = self.total;
        for length in self.slots.range(rows.start + 1..rows.end + 1) {
            self.total -= std::mem::take(length) as usize;
        }
        self.total..end
    }

    pub fn take(&mut self, rows: usize) -> Result<OffsetBuffer<i32>> {
        i32::try_from(std::mem::take(&mut self.total))
            .map_err(|_| error!(Mismatch, "One batch of a column is over 2 GB"))?;
        let (mut offsets, mut end) = (self.slots.take(rows + 1), 0);
        for offset in &mut offsets {
            end += *offset;
            *offset = end;
        }
        Ok(OffsetBuffer::new(ScalarBuffer::from(offsets)))
    }

    pub fn memory(&self) -> usize {
        self.slots.memory()
    }
}

/// Bytes for each row. A value is appended to `bytes`, and then closed.
#[derive(Default)]
pub struct Texts {
    pub bytes: Vec<u8>,
    lengths: Lengths,
}

impl Texts {
    #[inline(always)]
    pub fn close(&mut self, row: usize) {
        self.lengths.close(row, self.bytes.len());
    }

    /// Drops what was appended and not closed.
    pub fn abandon(&mut self) {
        self.bytes.truncate(self.lengths.total);
    }

    pub fn clear(&mut self, rows: Range<usize>) {
        self.lengths.clear(rows);
        self.abandon();
    }

    pub fn take(&mut self, rows: usize) -> Result<(OffsetBuffer<i32>, Vec<u8>)> {
        let next = Vec::with_capacity((self.bytes.len() + self.bytes.len() / 8).min(4 << 20));
        Ok((self.lengths.take(rows)?, std::mem::replace(&mut self.bytes, next)))
    }

    pub fn memory(&self) -> usize {
        self.bytes.capacity() + self.lengths.memory()
    }
}
