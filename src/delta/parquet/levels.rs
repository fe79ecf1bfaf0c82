//! Takes nested arrays apart into leaf columns, with Parquet's definition and repetition levels.

use std::borrow::Cow;
use std::slice::IterMut;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field};

use super::column::Column;
use super::packing;
use crate::error::{Result, error};

/// In place of a definition level: the slot has a value so far.
const PRESENT: u8 = u8::MAX;

/// A slot for each value of an array, and for each NULL or empty list above it.
#[derive(Clone)]
pub struct Slots<'a> {
    count: usize,
    /// `None` while every slot is present.
    definitions: Option<Cow<'a, [u8]>>,
    /// `None` outside all lists.
    repetitions: Option<Cow<'a, [u8]>>,
    /// The levels that a present slot has reached.
    defined: u8,
    lists: u8,
}

impl Slots<'_> {
    pub fn rows(count: usize) -> Self {
        Self { count, definitions: None, repetitions: None, defined: 0, lists: 0 }
    }

    /// Hands the leaves of `array`, which has a value for each present slot, to the next `columns`.
    pub fn shred(&self, field: &Field, array: &ArrayRef, columns: &mut IterMut<'_, Column>) -> Result<()> {
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        if !field.data_type().is_nested() {
            let column = columns.next().ok_or_else(|| error!(Engine, "a batch has more columns than its file"))?;
            column.levels.append(self, nulls);
            return column.append(array);
        }
        let slots = self.past(field, nulls);
        let valid = nulls
            .map(|nulls| arrow::compute::filter(array, &BooleanArray::new(nulls.inner().clone(), None)))
            .transpose()?;
        let array = valid.as_ref().unwrap_or(array);
        let (element, offsets, values) = match field.data_type() {
            DataType::Struct(fields) => {
                return fields
                    .iter()
                    .zip(array.as_struct().columns())
                    .try_for_each(|(field, array)| slots.shred(field, array, columns));
            }
            DataType::Map(entry, _) => (entry, array.as_map().value_offsets(), array.as_map().entries() as &dyn Array),
            DataType::List(element) => {
                (element, array.as_list::<i32>().value_offsets(), array.as_list::<i32>().values().as_ref())
            }
            other => return Err(error!(Engine, "{other} is not a Delta type")),
        };
        let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        slots.inside_lists(offsets).shred(element, &values.slice(first, last - first), columns)
    }

    /// The slots once `field` has been passed, where those that are NULL in it end.
    fn past(&self, field: &Field, nulls: Option<&NullBuffer>) -> Slots<'_> {
        let definitions = match nulls {
            None => self.definitions.as_deref().map(Cow::Borrowed),
            Some(nulls) => {
                let mut levels = Vec::with_capacity(self.count);
                self.write_definitions(Some(nulls), PRESENT, &mut levels);
                Some(levels.into())
            }
        };
        let repetitions = self.repetitions.as_deref().map(Cow::Borrowed);
        Slots {
            count: self.count,
            definitions,
            repetitions,
            defined: self.defined + u8::from(field.is_nullable()),
            lists: self.lists,
        }
    }

    /// Each slot's level: its own if it has ended, the present one if it is NULL in `nulls`, and else `valid`.
    fn write_definitions(&self, nulls: Option<&NullBuffer>, valid: u8, out: &mut Vec<u8>) {
        let level = |is_valid| if is_valid { valid } else { self.defined };
        match (&self.definitions, nulls) {
            (None, None) => out.resize(out.len() + self.count, valid),
            (None, Some(nulls)) => out.extend(nulls.iter().map(level)),
            (Some(levels), None) => out.extend(levels.iter().map(|own| valid.min(*own))),
            (Some(levels), Some(nulls)) => {
                let mut validity = nulls.iter();
                out.extend(
                    levels.iter().map(|own| if *own == PRESENT { level(validity.next() == Some(true)) } else { *own }),
                );
            }
        }
    }

    /// The slots of the elements, given a list for each present slot.
    fn inside_lists(&self, offsets: &[i32]) -> Slots<'static> {
        let lengths = || offsets.windows(2).map(|pair| (pair[1] - pair[0]) as usize);
        let count = self.count + lengths().map(|length| length.saturating_sub(1)).sum::<usize>();
        let (mut definitions, mut repetitions) = (vec![PRESENT; count], vec![self.lists + 1; count]);
        let (mut lengths, mut at) = (lengths(), 0);
        for slot in 0..self.count {
            let own = self.definitions.as_ref().map_or(PRESENT, |levels| levels[slot]);
            let length = if own == PRESENT { lengths.next().unwrap_or(0) } else { 0 };
            definitions[at] = if length > 0 { PRESENT } else { own.min(self.defined) };
            repetitions[at] = self.repetitions.as_ref().map_or(0, |levels| levels[slot]);
            at += length.max(1);
        }
        Slots {
            count,
            definitions: Some(definitions.into()),
            repetitions: Some(repetitions.into()),
            defined: self.defined + 1,
            lists: self.lists + 1,
        }
    }
}

/// The levels of one leaf's open page.
pub struct Levels {
    pub count: usize,
    most_defined: u8,
    most_repeated: u8,
    /// For a nullable column outside all structs and lists, whose levels are its validity bits.
    validity: BooleanBufferBuilder,
    definitions: Vec<u8>,
    repetitions: Vec<u8>,
}

impl Levels {
    pub fn new(most_defined: u8, most_repeated: u8) -> Self {
        Self {
            count: 0,
            most_defined,
            most_repeated,
            validity: BooleanBufferBuilder::new(0),
            definitions: Vec::new(),
            repetitions: Vec::new(),
        }
    }

    pub fn memory(&self) -> usize {
        self.validity.len() / 8 + self.definitions.len() + self.repetitions.len()
    }

    fn append(&mut self, slots: &Slots<'_>, nulls: Option<&NullBuffer>) {
        self.count += slots.count;
        self.repetitions.extend_from_slice(slots.repetitions.as_deref().unwrap_or_default());
        match (self.most_defined, slots.defined, nulls) {
            (0, ..) => {}
            (1, 0, Some(nulls)) => self.validity.append_buffer(nulls.inner()),
            (1, 0, None) => self.validity.append_n(slots.count, true),
            _ => slots.write_definitions(nulls, self.most_defined, &mut self.definitions),
        }
    }

    /// Writes them as a version 1 data page starts, and forgets them.
    pub fn drain_into(&mut self, page: &mut Vec<u8>) {
        let mut section = |write: &dyn Fn(&mut Vec<u8>)| {
            let start = page.len() + 4;
            page.resize(start, 0);
            write(page);
            let length = (page.len() - start) as u32;
            page[start - 4..start].copy_from_slice(&length.to_le_bytes());
        };
        if self.most_repeated > 0 {
            section(&|page| packing::runs(&self.repetitions, packing::width_of(self.most_repeated.into()), page));
        }
        if !self.validity.is_empty() {
            section(&|page| packing::bit_runs(self.validity.as_slice(), self.count, page));
        } else if self.most_defined > 0 {
            section(&|page| packing::runs(&self.definitions, packing::width_of(self.most_defined.into()), page));
        }
        self.count = 0;
        self.validity.truncate(0);
        self.definitions.clear();
        self.repetitions.clear();
    }
}
