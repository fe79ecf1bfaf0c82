//! The JSON object that holds what one record could not put in its columns.

use std::hash::BuildHasher;

use hashbrown::HashMap;

use crate::schema::write_json_string;

pub const FILE_PATH_KEY: &str = "_file_path";
pub const CORRUPT_RECORD_KEY: &str = "_corrupt_record";

/// An object being decoded: its column, and its number among that column's objects.
pub type Scope = (u32, u64);

#[derive(Default)]
pub struct Rescue {
    /// Members, each followed by a comma.
    text: Vec<u8>,
    /// How often each key has been written, by the hash of its scope and its name.
    uses: HashMap<u64, u32>,
    hasher: foldhash::quality::RandomState,
    key: Vec<u8>,
}

impl Rescue {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.text.len()
    }

    pub fn truncate(&mut self, len: usize) {
        self.text.truncate(len);
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.uses.clear();
    }

    /// Sets `self.key` to `key`, a JSON string with its quotes. JSON parsers keep one value of a repeated key, so a
    /// repeat becomes `key#2`, and so does a record's own `_file_path` or `_corrupt_record`.
    fn make_distinct(&mut self, scope: Scope, key: &[u8]) {
        let name = &key[1..key.len() - 1];
        let reserved = scope.0 == 0 && (name == FILE_PATH_KEY.as_bytes() || name == CORRUPT_RECORD_KEY.as_bytes());
        let mut uses = u32::from(reserved);
        self.key.clear();
        self.key.extend_from_slice(key);
        loop {
            let decoded = self.key.contains(&b'\\').then(|| serde_json::from_slice::<String>(&self.key).ok()).flatten();
            let name = decoded.as_ref().map_or(&self.key[1..self.key.len() - 1], |name| name.as_bytes());
            let count = self.uses.entry(self.hasher.hash_one((scope, name))).or_insert(std::mem::take(&mut uses));
            *count += 1;
            if *count == 1 {
                return self.key.push(b':');
            }
            self.key.pop();
            self.key.extend_from_slice(format!("#{count}\"").as_bytes());
        }
    }

    /// Adds a member. `write_value` writes its JSON.
    pub fn member(&mut self, scope: Scope, key: &[u8], write_value: impl FnOnce(&mut Vec<u8>)) {
        self.make_distinct(scope, key);
        self.text.extend_from_slice(&self.key);
        write_value(&mut self.text);
        self.text.push(b',');
    }

    /// Puts the members from `start` on into an object under `key`.
    pub fn nest(&mut self, start: usize, scope: Scope, key: &[u8]) {
        self.make_distinct(scope, key);
        self.key.push(b'{');
        self.text.splice(start..start, self.key.iter().copied());
        self.text.pop();
        self.text.extend_from_slice(b"},");
    }

    pub fn corrupt_record(&mut self, text: &str) {
        self.clear();
        write_json_string(CORRUPT_RECORD_KEY, &mut self.text);
        self.text.push(b':');
        write_json_string(text, &mut self.text);
        self.text.push(b',');
    }

    /// Writes the finished object. `last_member` is the file's path.
    pub fn write(&self, last_member: &[u8], out: &mut Vec<u8>) {
        out.push(b'{');
        out.extend_from_slice(&self.text);
        out.extend_from_slice(last_member);
        out.push(b'}');
    }
}
