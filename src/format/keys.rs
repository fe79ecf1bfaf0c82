//! Finds what a JSON key stands for, mostly without parsing it.
//!
//! Records tend to repeat their keys in order. So each key remembers the bytes that lay between its value and the
//! next value, such as `, "name": `, and one comparison of a block confirms that they lie there again.

use std::hash::BuildHasher;

use hashbrown::HashTable;

use super::block::Block;

/// Keys past this number are resolved each time, so that runaway keys take no memory.
const MAX_KEYS: usize = 50_000;

/// A known key, or the start of an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KeyId(u32);

impl KeyId {
    pub const START: Self = Self(0);
    /// A key that is not remembered, and so predicts nothing.
    pub const UNKNOWN: Self = Self(1);
}

/// The bytes up to a value, and the key among them.
#[derive(Clone, Copy)]
struct Guess<T> {
    gap: Block,
    /// A bit for each byte of `gap` that need not match.
    ignored: u32,
    len: u32,
    key: KeyId,
    meaning: T,
}

pub struct Keys<T> {
    /// By [`KeyId`]. Two guesses cover an optional key.
    guesses: Vec<[Guess<T>; 2]>,
    names: Vec<Box<[u8]>>,
    table: HashTable<(KeyId, T)>,
    hasher: foldhash::fast::RandomState,
}

impl<T: Copy + Default> Default for Keys<T> {
    fn default() -> Self {
        Self {
            guesses: vec![[Self::no_guess(); 2]; 2],
            names: vec![Box::default(); 2],
            table: HashTable::new(),
            hasher: Default::default(),
        }
    }
}

impl<T: Copy + Default> Keys<T> {
    fn no_guess() -> Guess<T> {
        // 0xff is in no UTF-8 text.
        Guess { gap: Block::at(&[0xff], 0), ignored: 0, len: 0, key: KeyId::UNKNOWN, meaning: T::default() }
    }

    /// If `ahead` starts as it did after `previous` before: the key, its meaning, and the distance to its value.
    #[inline(always)]
    pub fn guess(&self, previous: KeyId, ahead: Block) -> Option<(KeyId, T, usize)> {
        let mut guesses = self.guesses[previous.0 as usize].iter();
        let right = guesses.find(|guess| ahead.same_as(guess.gap) | guess.ignored == u32::MAX)?;
        Some((right.key, right.meaning, right.len as usize))
    }

    /// Remembers that the first `len` bytes of `gap` led from the value of `previous` to that of `key`.
    #[inline(always)]
    pub fn learn(&mut self, previous: KeyId, gap: Block, len: usize, key: KeyId, meaning: T) {
        if len <= Block::LEN && previous != KeyId::UNKNOWN && key != KeyId::UNKNOWN {
            let guesses = &mut self.guesses[previous.0 as usize];
            guesses[1] = guesses[0];
            guesses[0] = Guess { gap, ignored: (u64::MAX << len) as u32, len: len as u32, key, meaning };
        }
    }

    #[inline(always)]
    pub fn find(&self, name: &[u8]) -> Option<(KeyId, T)> {
        self.table.find(self.hasher.hash_one(name), |(key, _)| *self.names[key.0 as usize] == *name).copied()
    }

    pub fn add(&mut self, name: &[u8], meaning: T) -> KeyId {
        if self.names.len() >= MAX_KEYS {
            return KeyId::UNKNOWN;
        }
        let key = KeyId(self.names.len() as u32);
        self.names.push(name.into());
        self.guesses.push([Self::no_guess(); 2]);
        let hash = |(key, _): &(KeyId, T)| self.hasher.hash_one(&*self.names[key.0 as usize]);
        self.table.insert_unique(self.hasher.hash_one(name), (key, meaning), hash);
        key
    }
}
