//! The dictionary of one column chunk, which gives up as soon as the values look distinct.

use std::hash::BuildHasher;

use hashbrown::HashTable;

/// Values are looked up in runs of this many, between checks on whether to go on.
pub const TRIAL: usize = 2048;
/// Fewer repeats than this in the first run mean more distinct values than the dictionary may hold.
const FEWEST_REPEATS: usize = 32;
const MAX_ENTRIES: usize = 1 << 16;
const MAX_BYTES: usize = 1 << 20;

/// `K` is a value, or the start of one, in a form that compares in one step.
#[derive(Default)]
pub struct Dictionary<K> {
    table: HashTable<(K, u32)>,
    hasher: foldhash::fast::RandomState,
    /// The entries as `PLAIN` has them.
    pub page: Vec<u8>,
    /// Where each entry of a string column ends in `page`.
    ends: Vec<u32>,
    looked_up: usize,
}

impl<K> Dictionary<K> {
    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn memory(&self) -> usize {
        self.page.len() + self.table.capacity() * (size_of::<(K, u32)>() + 1)
    }

    /// Whether to go on, now that `count` more values have been looked up.
    pub fn pays_after(&mut self, count: usize) -> bool {
        self.looked_up += count;
        let repeats = self.looked_up - self.len();
        let is_distinct = repeats * TRIAL < FEWEST_REPEATS * self.looked_up.min(TRIAL) && self.looked_up >= 64;
        !is_distinct && self.len() <= MAX_ENTRIES && self.page.len() <= MAX_BYTES
    }
}

impl Dictionary<i64> {
    /// `size` is the bytes that a value takes in a page.
    #[inline(always)]
    pub fn index_of(&mut self, value: i64, size: usize) -> u32 {
        let hash = self.hasher.hash_one(value);
        match self.table.find(hash, |(known, _)| *known == value) {
            Some((_, index)) => *index,
            None => self.add(hash, value, size),
        }
    }

    #[inline(never)]
    fn add(&mut self, hash: u64, value: i64, size: usize) -> u32 {
        let index = self.len() as u32;
        self.table.insert_unique(hash, (value, index), |(known, _)| self.hasher.hash_one(known));
        self.page.extend_from_slice(&value.to_le_bytes()[..size]);
        index
    }
}

/// The first 15 bytes of a string and then its length, up to 16: all of a short one, and in the order of strings.
pub type Head = [u64; 2];

const HEAD_BYTES: usize = 15;

/// `bytes` must go on for 16 from `start`.
#[inline(always)]
pub fn head(bytes: &[u8], start: usize, length: usize) -> Head {
    let first = bytes[start..].first_chunk().map_or(0, |first| u128::from_be_bytes(*first));
    let head = first & !(u128::MAX >> (8 * length.min(HEAD_BYTES))) | length.min(HEAD_BYTES + 1) as u128;
    [(head >> 64) as u64, head as u64]
}

fn entry<'a>(page: &'a [u8], ends: &[u32], index: u32) -> &'a [u8] {
    let start = index.checked_sub(1).map_or(0, |before| ends[before as usize]);
    &page[start as usize + 4..ends[index as usize] as usize]
}

#[inline(always)]
fn hash_text<'a>(hasher: &foldhash::fast::RandomState, head: Head, text: impl FnOnce() -> &'a [u8]) -> u64 {
    if head[1] as u8 as usize > HEAD_BYTES { hasher.hash_one(text()) } else { hasher.hash_one((head[0], head[1])) }
}

impl Dictionary<Head> {
    pub fn entries(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len() as u32).map(|index| entry(&self.page, &self.ends, index))
    }

    #[inline(always)]
    pub fn index_of(&mut self, head: Head, text: &[u8]) -> u32 {
        let hash = hash_text(&self.hasher, head, || text);
        let is_it = |(known, index): &(Head, u32)| {
            *known == head && (text.len() <= HEAD_BYTES || entry(&self.page, &self.ends, *index) == text)
        };
        match self.table.find(hash, is_it) {
            Some((_, index)) => *index,
            None => self.add(hash, head, text),
        }
    }

    #[inline(never)]
    fn add(&mut self, hash: u64, head: Head, text: &[u8]) -> u32 {
        let index = self.len() as u32;
        self.page.extend_from_slice(&(text.len() as u32).to_le_bytes());
        self.page.extend_from_slice(text);
        self.ends.push(self.page.len() as u32);
        self.table.insert_unique(hash, (head, index), |(known, index)| {
            hash_text(&self.hasher, *known, || entry(&self.page, &self.ends, *index))
        });
        index
    }
}
