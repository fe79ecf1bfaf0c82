//! Where a value goes when it has no column: into the rescue object, and into a note for the policy.

use super::notes::{Cause, NodeId, Note, Notes};
use super::rescue::Rescue;

pub struct Sink {
    pub rescue: Rescue,
    pub(super) notes: Notes,
    /// Without notes, rescuing is a copy and no more.
    pub(super) takes_notes: bool,
    pub(super) rescue_column: Option<String>,
    pub case_sensitive: bool,
}

impl Sink {
    #[inline(always)]
    pub(super) fn is_clean(&self) -> bool {
        self.rescue.len() == 0
    }

    pub(super) fn clear(&mut self) {
        self.rescue.clear();
        self.notes.clear();
    }

    /// Notes a value that the column `node` did not take. `json` writes it.
    pub fn note(&mut self, node: NodeId, cause: Cause, json: impl FnOnce(&mut Vec<u8>)) {
        if self.takes_notes {
            let value = self.notes.keep(json);
            self.notes.pending.push(Note { node, cause, value, is_untyped: false });
        }
    }

    /// Notes a key that the struct `parent` lacks. `name` is `None` if it is not Unicode text.
    pub fn note_unknown(&mut self, parent: NodeId, name: Option<&str>, json: impl FnOnce(&mut Vec<u8>)) {
        if !self.takes_notes {
            return;
        }
        let is_ours = |name: &str| {
            parent == 0 && self.rescue_column.as_ref().is_some_and(|ours| ours.to_lowercase() == name.to_lowercase())
        };
        let cause = match name.filter(|name| !name.is_empty() && !is_ours(name)) {
            Some(name) => Cause::UnknownKey(self.notes.keep(|text| text.extend_from_slice(name.as_bytes()))),
            None => Cause::Surplus,
        };
        self.note(parent, cause, json);
    }
}
