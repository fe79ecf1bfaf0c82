//! The columns of a record or a struct, and which of them a name means.

use std::collections::HashMap;
use std::ops::Range;

use arrow::array::ArrayRef;

use super::builder::Builder;
use super::notes::{NodeId, Nodes};
use crate::error::Result;
use crate::format::keys::Keys;
use crate::schema::{Column, ColumnPath, fold};

/// What a name in a file means.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Target {
    Own(u32),
    /// A column's name in another letter case.
    Variant(u32),
    #[default]
    Unknown,
}

pub struct Member {
    pub builder: Builder,
    /// The last object that had this key. A second value from the same object is a repeat.
    pub seen_in: u64,
}

pub struct Fields {
    pub members: Vec<Member>,
    pub names: Names,
    pub keys: Keys<Target>,
    /// Counts objects, to give each a number for [`Member::seen_in`].
    pub objects: u64,
    pub node: NodeId,
}

/// Column names under their folded forms.
pub struct Names(HashMap<String, (u32, String)>);

impl Names {
    pub fn resolve(&self, name: &str) -> Target {
        match self.0.get(&fold(name)) {
            Some((index, own)) if own == name => Target::Own(*index),
            Some((index, _)) => Target::Variant(*index),
            None => Target::Unknown,
        }
    }
}

impl Fields {
    pub(super) fn new(columns: &[Column], path: &ColumnPath, node: NodeId, nodes: &mut Nodes) -> Self {
        let member = |column: &Column| Member {
            builder: Builder::new(&column.ty, column.origin, path.field(&column.name), nodes),
            seen_in: 0,
        };
        let names = columns.iter().zip(0..).map(|(column, index)| (fold(&column.name), (index, column.name.clone())));
        Self {
            members: columns.iter().map(member).collect(),
            names: Names(names.collect()),
            keys: Keys::default(),
            objects: 0,
            node,
        }
    }

    pub fn clear(&mut self, rows: Range<usize>) {
        self.members.iter_mut().for_each(|member| member.builder.clear(rows.clone()));
    }

    pub fn take(&mut self, rows: usize) -> Result<Vec<ArrayRef>> {
        self.members.iter_mut().map(|member| member.builder.take(rows)).collect()
    }

    pub fn memory(&self) -> usize {
        self.members.iter().map(|member| member.builder.memory()).sum()
    }
}
