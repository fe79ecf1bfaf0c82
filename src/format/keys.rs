//! Finds what a JSON key stands for, mostly without parsing it.
//!
//! The bytes between one value and the next, such as `, "name": `, are a gap. Records tend to repeat their keys in
//! order, so each gap remembers the one that followed it, and one comparison of a block confirms that it follows
//! again. Failing that, the gap is looked up by its bytes. Only a new or a long one is parsed.

use hashbrown::HashMap;

use super::block::Block;

/// Keys and gaps past this number are resolved each time, so that runaway keys take no memory.
const MAX_KEYS: usize = 30_000;
const MAX_PROBES: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct GapId(u16);

impl GapId {
    /// One that is not remembered. It matches nothing.
    pub const UNKNOWN: Self = Self(0);
    /// Stands before an object's first gap.
    pub const START: Self = Self(1);
}

#[derive(Clone, Copy)]
struct Gap<T> {
    bytes: Block,
    /// A bit for each of `bytes` that is past the gap.
    ignored: u32,
    len: u8,
    /// Whether it opens its object, and so has no comma.
    is_first: bool,
    next: GapId,
    meaning: T,
}

impl<T> Gap<T> {
    #[inline(always)]
    fn starts(&self, ahead: Block) -> bool {
        ahead.same_as(self.bytes) | self.ignored == u32::MAX
    }
}

pub struct Keys<T> {
    gaps: Vec<Gap<T>>,
    /// Gaps by their hash, with linear probing; at most an eighth full.
    slots: Vec<GapId>,
    names: HashMap<Box<[u8]>, T>,
}

impl<T: Copy + Default> Default for Keys<T> {
    fn default() -> Self {
        // 0xff is in no UTF-8 text.
        let none = Gap {
            bytes: Block::at(&[0xff], 0),
            ignored: 0,
            len: 0,
            is_first: false,
            next: GapId::UNKNOWN,
            meaning: T::default(),
        };
        Self { gaps: vec![none; 2], slots: vec![GapId::UNKNOWN; 64], names: HashMap::new() }
    }
}

/// Of the bytes before the first colon.
#[inline(always)]
fn hash(gap: Block) -> usize {
    const ODD: [u64; 4] = [0x9e37_79b9_7f4a_7c15, 0xc2b2_ae3d_27d4_eb4f, 0xd6e8_feb8_6659_fd93, 0xff51_afd7_ed55_8ccd];
    let key = gap.first(gap.any_of([b':']).trailing_zeros() as usize).bytes();
    let words = key.as_chunks::<8>().0.iter().map(|word| u64::from_le_bytes(*word));
    let sum = words.zip(ODD).fold(0u64, |sum, (word, odd)| sum.wrapping_add(word.wrapping_mul(odd)));
    ((sum ^ sum >> 32).wrapping_mul(ODD[0]) >> 40) as usize
}

impl<T: Copy + Default> Keys<T> {
    /// If `ahead` starts with a known gap: its meaning and its length. `previous` moves on to it.
    #[inline(always)]
    pub fn recognise(&mut self, previous: &mut GapId, ahead: Block) -> Option<(T, usize)> {
        let mut id = self.gaps[usize::from(previous.0)].next;
        if !self.gaps[usize::from(id.0)].starts(ahead) {
            if ahead.any_of([b'}']) & 1 == 1 {
                return None;
            }
            let (home, mut probes) = (hash(ahead), 0);
            loop {
                id = self.slots[(home + probes) & (self.slots.len() - 1)];
                let gap = &self.gaps[usize::from(id.0)];
                if gap.starts(ahead) & (gap.is_first == (*previous == GapId::START)) {
                    break;
                }
                probes += 1;
                if id == GapId::UNKNOWN || probes == MAX_PROBES {
                    return None;
                }
            }
            self.gaps[usize::from(previous.0)].next = id;
        }
        *previous = id;
        let gap = &self.gaps[usize::from(id.0)];
        Some((gap.meaning, gap.len.into()))
    }

    /// The meaning of a key that had to be parsed.
    pub fn meaning(&mut self, name: &[u8], resolve: impl FnOnce(&str) -> T) -> T {
        if let Some(meaning) = self.names.get(name) {
            return *meaning;
        }
        let meaning = resolve(&String::from_utf8_lossy(name));
        if self.names.len() < MAX_KEYS {
            self.names.insert(name.into(), meaning);
        }
        meaning
    }

    /// Remembers the first `len` bytes of `ahead` as the gap after `previous`.
    pub fn learn(&mut self, previous: GapId, ahead: Block, len: usize, meaning: T) -> GapId {
        if len > Block::LEN || self.gaps.len() >= MAX_KEYS {
            return GapId::UNKNOWN;
        }
        let (id, is_first) = (GapId(self.gaps.len() as u16), previous == GapId::START);
        self.gaps.push(Gap {
            bytes: ahead,
            ignored: (u64::MAX << len) as u32,
            len: len as u8,
            is_first,
            next: GapId::UNKNOWN,
            meaning,
        });
        self.gaps[usize::from(previous.0)].next = id;
        let mut unplaced = id.0..id.0 + 1;
        if 8 * self.gaps.len() > self.slots.len() {
            self.slots = vec![GapId::UNKNOWN; 4 * self.slots.len()];
            unplaced.start = GapId::START.0 + 1;
        }
        for id in unplaced {
            let mask = self.slots.len() - 1;
            let mut places = (hash(self.gaps[usize::from(id)].bytes)..).take(MAX_PROBES).map(|slot| slot & mask);
            if let Some(free) = places.find(|slot| self.slots[*slot] == GapId::UNKNOWN) {
                self.slots[free] = GapId(id);
            }
        }
        id
    }
}
