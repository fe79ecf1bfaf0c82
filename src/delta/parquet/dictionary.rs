//! The dictionary of one column chunk, which gives up as soon as the values look distinct.

use std::hash::BuildHasher;

/// Values are looked up in runs of this many, between checks on whether to go on.
pub const TRIAL: usize = 2048;
/// Fewer repeats than this in the first run mean more distinct values than the dictionary may hold.
const FEWEST_REPEATS: usize = 32;
const MAX_ENTRIES: usize = 1 << 16;
const MAX_BYTES: usize = 1 << 20;

const EMPTY: u32 = u32::MAX;

/// `K` is a value, or the start of one, in a form that compares in one step.
#[derive(Default)]
pub struct Dictionary<K> {
    /// A key, its hash and its index; with linear probing, and at most half full. A general table's lookup is a call.
    slots: Vec<(K, u32, u32)>,
    len: usize,
    hasher: foldhash::fast::RandomState,
    /// The entries as `PLAIN` has them.
    pub page: Vec<u8>,
    /// Where each entry of a string column ends in `page`.
    ends: Vec<u32>,
    looked_up: usize,
}

impl<K: Copy + Default + Eq> Dictionary<K> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn memory(&self) -> usize {
        self.page.len() + size_of_val(&self.slots[..])
    }

    #[inline(always)]
    fn find(&self, key: K, hash: u32, is_it: impl Fn(u32) -> bool) -> Option<u32> {
        let mut slot = hash as usize;
        loop {
            let (known, _, index) = *self.slots.get(slot & self.slots.len().wrapping_sub(1))?;
            if index == EMPTY {
                return None;
            }
            if known == key && is_it(index) {
                return Some(index);
            }
            slot += 1;
        }
    }

    fn insert(&mut self, key: K, hash: u32) -> u32 {
        let place = |slots: &mut [(K, u32, u32)], entry: (K, u32, u32)| {
            let mut slot = entry.1 as usize & (slots.len() - 1);
            while slots[slot].2 != EMPTY {
                slot = (slot + 1) & (slots.len() - 1);
            }
            slots[slot] = entry;
        };
        // A small table is kept emptier, as each collision is a branch that the processor gets wrong.
        if self.len * if self.len < 512 { 8 } else { 2 } >= self.slots.len() {
            let larger = vec![(K::default(), 0, EMPTY); (2 * self.slots.len()).max(16)];
            let entries = std::mem::replace(&mut self.slots, larger).into_iter().filter(|entry| entry.2 != EMPTY);
            entries.for_each(|entry| place(&mut self.slots, entry));
        }
        place(&mut self.slots, (key, hash, self.len as u32));
        self.len += 1;
        self.len as u32 - 1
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
        let hash = (self.hasher.hash_one(value) >> 24) as u32;
        self.find(value, hash, |_| true).unwrap_or_else(|| self.add(hash, value, size))
    }

    #[inline(never)]
    fn add(&mut self, hash: u32, value: i64, size: usize) -> u32 {
        self.page.extend_from_slice(&value.to_le_bytes()[..size]);
        self.insert(value, hash)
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

impl Dictionary<Head> {
    pub fn entries(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len() as u32).map(|index| entry(&self.page, &self.ends, index))
    }

    #[inline(always)]
    pub fn index_of(&mut self, head: Head, text: &[u8]) -> u32 {
        let is_short = text.len() <= HEAD_BYTES;
        let hash =
            (if is_short { self.hasher.hash_one((head[0], head[1])) } else { self.hasher.hash_one(text) } >> 24) as u32;
        let is_it = |index| is_short || entry(&self.page, &self.ends, index) == text;
        self.find(head, hash, is_it).unwrap_or_else(|| self.add(hash, head, text))
    }

    #[inline(never)]
    fn add(&mut self, hash: u32, head: Head, text: &[u8]) -> u32 {
        self.page.extend_from_slice(&(text.len() as u32).to_le_bytes());
        self.page.extend_from_slice(text);
        self.ends.push(self.page.len() as u32);
        self.insert(head, hash)
    }
}
