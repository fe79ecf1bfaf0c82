//! The names of checkpoint objects, which alone give the chain.

use std::collections::HashMap;
use std::ops::Range;

/// Commits are folded in blocks of this many, those blocks likewise, and so on.
const FAN_IN: i64 = 16;
const RANDOM_BITS: u32 = 31;

/// Names a commit of a stream, and is the version of its `txn`: a count of commits, then random bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntryId(pub i64);

impl EntryId {
    pub fn sequence(self) -> i64 {
        self.0 >> RANDOM_BITS
    }
}

/// An object that holds the commits after `parent`, up to `id`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Link {
    pub id: EntryId,
    pub parent: Option<EntryId>,
}

impl Link {
    /// A fresh entry above `head`. A full refresh has no `parent`, whatever the head.
    pub fn fresh(head: Option<EntryId>, parent: Option<EntryId>) -> Self {
        let sequence = head.map_or(0, EntryId::sequence) + 1;
        // Rivals with one parent cannot share an id, as they would share a name. The last bit parts the others.
        let random = i64::from(rand::random::<u32>() >> (33 - RANDOM_BITS)) << 1 | i64::from(parent.is_none());
        Self { id: EntryId(sequence << RANDOM_BITS | random), parent }
    }

    /// Whether it builds on a commit later than `head`.
    pub fn follows_more_than(self, head: Option<EntryId>) -> bool {
        let is_root = self.id.0 & 1 == 1;
        !is_root && self.id.sequence() > head.map_or(0, EntryId::sequence) + 1
    }

    pub fn name(self) -> String {
        format!("{:020}-{:020}.parquet", self.id.0, self.parent.map_or(0, |parent| parent.0))
    }

    pub fn parse(name: &str) -> Option<Self> {
        let (id, parent) = name.strip_suffix(".parquet")?.split_once('-')?;
        let (id, parent) = (id.parse().ok()?, parent.parse().ok()?);
        (id > parent).then_some(Self { id: EntryId(id), parent: (parent > 0).then_some(EntryId(parent)) })
    }
}

/// The fewest of `objects` that lead from `head` back to the start, newest first; `None` if one is missing.
pub fn chain(objects: &[Link], head: EntryId) -> Option<Vec<Link>> {
    let mut widest = HashMap::new();
    for link in objects {
        let parent = widest.entry(link.id).or_insert(link.parent);
        *parent = link.parent.min(*parent);
    }
    let (mut links, mut next) = (Vec::new(), Some(head));
    while let Some(id) = next {
        next = *widest.get(&id)?;
        links.push(Link { id, parent: next });
    }
    Some(links)
}

/// The links of a chain that are due to be folded into one. Blocks go by sequence number, so whatever two rivals
/// fold either nests or does not touch, and neither deletes what the other's chain needs.
pub fn foldable(chain: &[Link]) -> Option<Range<usize>> {
    let head = chain.first()?.id.sequence();
    let sizes = std::iter::successors(Some(FAN_IN), |size| Some(size * FAN_IN)).take_while(|size| *size <= head);
    sizes.collect::<Vec<_>>().into_iter().rev().find_map(|size| {
        let block = |link: &Link| (link.id.sequence() - 1) / size;
        let start =
            chain.windows(2).position(|pair| block(&pair[0]) == block(&pair[1]) && block(&pair[0]) < head / size)?;
        Some(start..start + chain[start..].iter().take_while(|link| block(link) == block(&chain[start])).count())
    })
}
