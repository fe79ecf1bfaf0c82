//! Describes, for the evolution policy, what records could not put in their columns.

use std::ops::Range;

use hashbrown::HashMap;

use crate::error::excerpt;
use crate::format::json;
use crate::schema::{ColumnPath, Drift, Finding, Observed, Place, Scalars, Shape, Type, fold};
use crate::value::{Conventions, Origin, Spelling};

/// A column at any depth. The record itself is 0.
pub type NodeId = u32;

pub struct Node {
    pub path: ColumnPath,
    /// Only for a scalar.
    ty: Option<Type>,
    origin: Origin,
}

#[derive(Default)]
pub struct Nodes(pub Vec<Node>);

impl Nodes {
    pub fn add(&mut self, path: &ColumnPath, ty: &Type, origin: Origin) -> NodeId {
        self.0.push(Node { path: path.clone(), ty: (!ty.is_nested()).then(|| ty.clone()), origin });
        (self.0.len() - 1) as NodeId
    }
}

/// Why a value has no place.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Cause {
    /// The node, a struct, lacks the key that is at this range of [`Notes::text`].
    UnknownKey(Range<usize>),
    /// The node's type does not hold it.
    Mismatch,
    /// The node has its value already, or has all of it that it can hold.
    Surplus,
}

/// One such value, until its record turns out to be well formed.
pub struct Note {
    pub node: NodeId,
    pub cause: Cause,
    /// Its JSON, in [`Notes::text`].
    pub value: Range<usize>,
    /// Whether that is a cell or a folder's name, made into a string.
    pub is_untyped: bool,
}

#[derive(Default)]
pub struct Notes {
    pub pending: Vec<Note>,
    pub text: Vec<u8>,
}

impl Notes {
    pub fn keep(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Range<usize> {
        let start = self.text.len();
        write(&mut self.text);
        start..self.text.len()
    }

    pub fn clear(&mut self) {
        self.pending.clear();
        self.text.clear();
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Topic {
    NewColumn(String),
    Mismatch,
    Surplus,
    Malformed,
}

struct Tally {
    finding: Finding,
    /// So that a row counts once, however many of its elements are alike.
    last: Option<Place>,
    observer: json::Memory,
    /// What the files declare about a new column, which outranks what its values suggest.
    declared: Option<Shape>,
}

/// The findings of one decoder.
pub struct Findings {
    tallies: HashMap<(NodeId, Topic), Tally>,
    /// New columns past this number are not described: the schema is refused anyway.
    limit: usize,
}

impl Findings {
    pub fn new(limit: usize) -> Self {
        Self { tallies: HashMap::new(), limit }
    }

    pub fn has_new_columns(&self) -> bool {
        self.tallies.keys().any(|(_, topic)| matches!(topic, Topic::NewColumn(_)))
    }

    fn tally(
        &mut self,
        key: (NodeId, Topic),
        (place, ordinal): (Place, usize),
        value: &[u8],
        start: impl FnOnce() -> (ColumnPath, Observed),
    ) -> &mut Tally {
        let tally = self.tallies.entry(key).or_insert_with(|| {
            let (path, observed) = start();
            let finding = Finding { path, observed, rows: 0, first: place, ordinal, example: excerpt(value) };
            Tally { finding, last: None, observer: json::Memory::default(), declared: None }
        });
        if place < tally.finding.first {
            (tally.finding.first, tally.finding.ordinal, tally.finding.example) = (place, ordinal, excerpt(value));
        }
        tally.finding.rows += u64::from(tally.last.replace(place) != Some(place));
        tally
    }

    pub fn malformed(&mut self, text: &[u8], place: Place) {
        self.tally((0, Topic::Malformed), (place, 0), text, || (ColumnPath::default(), Observed::Malformed));
    }

    pub fn add(&mut self, note: &Note, notes: &Notes, node: &Node, at: (Place, usize), sight: &json::Sight<'_>) {
        let (value, place) = (&notes.text[note.value.clone()], at.0);
        match &note.cause {
            Cause::UnknownKey(name) => {
                let name = String::from_utf8_lossy(&notes.text[name.clone()]);
                let key = (note.node, Topic::NewColumn(fold(&name)));
                if self.tallies.len() > 2 * self.limit && !self.tallies.contains_key(&key) {
                    return;
                }
                let tally =
                    self.tally(key, at, value, || (node.path.field(&name), Observed::NewColumn(Shape::default())));
                if let Observed::NewColumn(shape) = &mut tally.finding.observed {
                    let strings = if note.is_untyped { Spelling::Untyped } else { sight.strings };
                    json::observe_value(value, shape, &mut tally.observer, &json::Sight { place, strings, ..*sight });
                }
            }
            Cause::Mismatch => {
                let start =
                    || (node.path.clone(), Observed::Mismatch { widenable: Scalars::default(), needs_string: false });
                let tally = self.tally((note.node, Topic::Mismatch), at, value, start);
                if let Observed::Mismatch { widenable, needs_string } = &mut tally.finding.observed {
                    match node.wider_for(value, sight.conventions) {
                        Some(alone) => widenable.merge(&alone),
                        None => *needs_string = true,
                    }
                }
            }
            Cause::Surplus => {
                self.tally((note.node, Topic::Surplus), at, value, || (node.path.clone(), Observed::Surplus));
            }
        }
    }

    /// Notes the types that a file declares for the new columns.
    pub fn declare(&mut self, declared_type: impl Fn(&ColumnPath) -> Option<Type>) {
        for tally in self.tallies.values_mut() {
            if matches!(tally.finding.observed, Observed::NewColumn(_))
                && let Some(ty) = declared_type(&tally.finding.path)
            {
                tally.declared.get_or_insert_default().merge(Shape::declared(&ty, tally.finding.first));
            }
        }
    }

    pub fn drain_into(&mut self, drift: &mut Drift) {
        for (_, Tally { finding, declared, .. }) in self.tallies.drain() {
            drift.add(Finding { observed: declared.map_or(finding.observed, Observed::NewColumn), ..finding });
        }
    }
}

impl Node {
    /// The summary of one JSON value, if a wider type short of STRING holds it.
    fn wider_for(&self, value: &[u8], conventions: &Conventions) -> Option<Scalars> {
        let (text, spelling) = match value {
            [b'"', text @ .., b'"'] => (text, Spelling::Untyped),
            bare => (bare, Spelling::Bare),
        };
        let mut alone = Scalars::default();
        alone.add(text, spelling, self.origin, conventions);
        alone.widen(self.ty.as_ref()?).map(|_| alone)
    }
}
