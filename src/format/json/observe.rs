//! Learns the shape of JSON values, for inference and for new columns.

use super::cursor::{Cursor, Parsed};
use super::framing::{malformed_end, seek_record};
use crate::format::keys::{GapId, Keys};
use crate::format::text::Chunk;
use crate::schema::{MAX_TYPE_DEPTH, Members, Place, Policy, Shape, Typing};
use crate::value::{Conventions, Origin, Spelling};

/// How closely to look, and at what.
#[derive(Clone, Copy)]
pub struct Sight<'a> {
    pub conventions: &'a Conventions,
    pub strings: Spelling,
    /// Values inside this many brackets are only checked: they will be STRING whatever they hold.
    pub depth: usize,
    /// An object's keys past this number are not kept: the schema is refused anyway, unless a hint makes it a map.
    pub max_keys: usize,
    /// The record's place, to which offsets in it are added.
    pub place: Place,
}

impl<'a> Sight<'a> {
    pub fn new(conventions: &'a Conventions, strings: Spelling, policy: &Policy, place: Place) -> Self {
        let flat = policy.typing == Typing::Strings && !policy.hints.has_nested_paths();
        let depth = if flat { 1 } else { MAX_TYPE_DEPTH + 1 };
        Self { conventions, strings, depth, max_keys: policy.max_columns, place }
    }
}

/// The keys met so far at one place in a [`Shape`], with the index of each among its members.
#[derive(Default)]
pub struct Memory {
    keys: Option<Keys<Option<u32>>>,
    members: Vec<Memory>,
    element: Option<Box<Memory>>,
}

/// The shape of a chunk's well-formed records; `None` if it has none.
pub fn observe(chunk: &Chunk, sight: &Sight<'_>) -> Option<Members> {
    // A record that breaks off has left its keys in the shape by then. That is rare, so only then check each first.
    observe_records(chunk, sight, Caution::Trust)
        .or_else(|_| observe_records(chunk, sight, Caution::CheckFirst))
        .ok()?
}

#[derive(PartialEq)]
enum Caution {
    Trust,
    CheckFirst,
}

fn observe_records(chunk: &Chunk, sight: &Sight<'_>, caution: Caution) -> Parsed<Option<Members>> {
    let place = Place { position: chunk.offset, ..sight.place };
    let mut observer = Observer { sight: &Sight { place, ..*sight }, scratch: Vec::new() };
    let (mut members, mut memory) = (None, Memory::default());
    let mut cursor = Cursor { bytes: &chunk.bytes, at: chunk.at };
    while seek_record(&mut cursor) {
        cursor.at = if cursor.peek() == b'{' && (caution == Caution::Trust || { cursor }.skip_value(0).is_ok()) {
            observer.members(cursor.bytes, cursor.at, members.get_or_insert_default(), &mut memory, 0)?
        } else {
            malformed_end(cursor.bytes, cursor.at)
        };
    }
    Ok(members)
}

/// Adds a record of another format, from its well-formed JSON form.
#[cfg(feature = "xml")]
pub fn observe_record(json: &[u8], members: &mut Members, memory: &mut Memory, sight: &Sight<'_>) {
    let _ = Observer { sight, scratch: Vec::new() }.members(json, 0, members, memory, 0);
}

/// Adds one well-formed value of a column.
pub fn observe_value(json: &[u8], shape: &mut Shape, memory: &mut Memory, sight: &Sight<'_>) {
    let _ = Observer { sight, scratch: Vec::new() }.value(&mut Cursor { bytes: json, at: 0 }, shape, memory, 1);
}

struct Observer<'a> {
    sight: &'a Sight<'a>,
    scratch: Vec<u8>,
}

impl Observer<'_> {
    #[inline(never)]
    fn members(
        &mut self,
        bytes: &[u8],
        at: usize,
        members: &mut Members,
        memory: &mut Memory,
        depth: usize,
    ) -> Parsed<usize> {
        let mut cursor = Cursor { bytes, at };
        cursor.open(depth)?;
        let (keys, mut previous) = (memory.keys.get_or_insert_default(), GapId::START);
        loop {
            let place = Place { position: self.sight.place.position + cursor.at as u64, ..self.sight.place };
            let resolve =
                |name: &str| (members.len() <= self.sight.max_keys).then(|| members.index_of(name, place) as u32);
            match cursor.next_member(keys, &mut previous, &mut self.scratch, resolve)? {
                None => return Ok(cursor.at),
                Some(None) => cursor.skip_value(depth + 1)?,
                Some(Some(index)) => {
                    let index = index as usize;
                    if index >= memory.members.len() {
                        memory.members.resize_with(index + 1, Memory::default);
                    }
                    self.value(&mut cursor, members.shape_mut(index), &mut memory.members[index], depth + 1)?;
                }
            }
        }
    }

    #[inline(always)]
    fn value(&mut self, cursor: &mut Cursor<'_>, shape: &mut Shape, memory: &mut Memory, depth: usize) -> Parsed<()> {
        let Sight { conventions, strings, .. } = *self.sight;
        match cursor.token() {
            b'n' => cursor.word(b"null")?,
            _ if depth >= self.sight.depth => {
                shape.scalars.add_text();
                cursor.skip_value(depth)?;
            }
            b'{' => {
                cursor.at =
                    self.members(cursor.bytes, cursor.at, shape.members.get_or_insert_default(), memory, depth)?
            }
            b'[' => cursor.at = self.elements(cursor.bytes, cursor.at, shape, memory, depth)?,
            _ if shape.scalars.is_text() => cursor.skip_value(depth)?,
            b'"' => match cursor.string(&mut self.scratch)? {
                Some(text) => shape.scalars.add(text, strings, Origin::Inferred, conventions),
                None => shape.scalars.add_text(),
            },
            b'0'..=b'9' | b'-'
                if !conventions.calendar.has_patterns()
                    && let Some(number) = cursor.number() =>
            {
                shape.scalars.add_number(number);
            }
            _ => shape.scalars.add(cursor.bare()?, Spelling::Bare, Origin::Inferred, conventions),
        }
        Ok(())
    }

    #[inline(never)]
    fn elements(
        &mut self,
        bytes: &[u8],
        at: usize,
        shape: &mut Shape,
        memory: &mut Memory,
        depth: usize,
    ) -> Parsed<usize> {
        let mut cursor = Cursor { bytes, at };
        let (shape, memory) = (shape.element.get_or_insert_default(), memory.element.get_or_insert_default());
        let mut first = true;
        cursor.open(depth)?;
        while cursor.next_item(std::mem::take(&mut first), b']')? {
            self.value(&mut cursor, shape, memory, depth + 1)?;
        }
        Ok(cursor.at)
    }
}
