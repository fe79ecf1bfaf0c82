//! The files of a checkpoint in memory: 48 bytes each and a slot in a table, with a hash in place of the path.

use std::sync::Arc;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use twox_hash::XxHash3_128;

use super::{FileRecord, FileState};
use crate::discover::SourceFile;

/// Eighty bits of a path's hash. Two of a billion paths share them once in two million such checkpoints.
type Key = (u64, u16);

pub(super) fn key(path: &str) -> Key {
    let hash = XxHash3_128::oneshot(path.as_bytes());
    (hash as u64, (hash >> 64) as u16)
}

#[derive(Debug, Clone, Copy)]
pub struct Known {
    key_low: u64,
    key_high: u16,
    pub state: FileState,
    /// One more than its place in [`Index::traces`]; zero for none.
    trace: u8,
    pub rescued_rows: u32,
    pub rows: u64,
    pub size: u64,
    stamp: u64,
    pub hash: u64,
}

const _: () = assert!(size_of::<Known>() == 48);

impl Known {
    /// Whether `file` is just what was recorded. A path that was cleaned never is: what is there now is new.
    pub fn is_current(&self, file: &SourceFile) -> bool {
        self.size == file.size && self.stamp == file.stamp() && self.state != FileState::Cleaned
    }
}

#[derive(Default)]
pub struct Index {
    /// In blocks, so that growing never holds two copies.
    files: Vec<Vec<Known>>,
    table: HashTable<u32>,
    traces: Vec<Arc<str>>,
}

const BLOCK: usize = 4096;

fn at(files: &[Vec<Known>], slot: u32) -> &Known {
    &files[slot as usize / BLOCK][slot as usize % BLOCK]
}

impl Index {
    pub fn reserve(&mut self, more: usize) {
        self.table.reserve(more, |slot| at(&self.files, *slot).key_low);
    }

    pub fn get(&self, path: &str) -> Option<Known> {
        let (low, high) = key(path);
        let is_it = |slot: &u32| (at(&self.files, *slot).key_low, at(&self.files, *slot).key_high) == (low, high);
        self.table.find(low, is_it).map(|slot| *at(&self.files, *slot))
    }

    pub fn is_current(&self, file: &SourceFile) -> bool {
        self.get(&file.path).is_some_and(|known| known.is_current(file))
    }

    pub fn trace_of(&self, known: &Known) -> Option<Arc<str>> {
        self.traces.get(usize::from(known.trace).checked_sub(1)?).cloned()
    }

    /// Adds a record, in place of any earlier one for its path.
    pub fn insert(&mut self, record: &FileRecord) {
        let (key_low, key_high) = key(&record.file.path);
        let known = Known {
            key_low,
            key_high,
            state: record.state,
            trace: record.trace.as_ref().map_or(0, |trace| self.intern(trace)),
            rescued_rows: record.rescued_rows.try_into().unwrap_or(u32::MAX),
            rows: record.rows,
            size: record.file.size,
            stamp: record.file.stamp(),
            hash: record.hash,
        };
        let (files, next) = (&mut self.files, self.table.len());
        let is_it = |slot: &u32| (at(files, *slot).key_low, at(files, *slot).key_high) == (key_low, key_high);
        match self.table.entry(key_low, is_it, |slot| at(files, *slot).key_low) {
            Entry::Occupied(slot) => files[*slot.get() as usize / BLOCK][*slot.get() as usize % BLOCK] = known,
            Entry::Vacant(slot) => {
                slot.insert(next as u32);
                if next % BLOCK == 0 {
                    files.push(Vec::with_capacity(BLOCK));
                }
                files[next / BLOCK].push(known);
            }
        }
    }

    /// Past 255 kinds of trace, rows count as untraced, which only refuses a swap.
    fn intern(&mut self, trace: &Arc<str>) -> u8 {
        let place = self.traces.iter().position(|known| known == trace).unwrap_or_else(|| {
            self.traces.push(Arc::clone(trace));
            self.traces.len() - 1
        });
        (place + 1).try_into().unwrap_or(0)
    }
}
