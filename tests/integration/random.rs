//! Seeded JSON records, and the ways of writing them down.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Map, Value, json};

pub struct Random(pub StdRng);

const KEYS: [&str; 9] =
    ["a", "b", "c", "d e", "f.g", "é", "q\"", "a_key_that_is_longer_than_one_block_of_bytes", "_file"];
const TEXTS: [&str; 14] = [
    "",
    "plain",
    "12",
    "0042",
    "2.5",
    "true",
    "2026-01-02",
    "2026-01-02T03:04:05Z",
    "2026-01-02T03:04:05.123456789Z",
    "tab\t\"quote\" \\ back",
    "}\n{",
    "],[ 😀 né",
    "a text that runs on for well over thirty-two bytes, and then some more, past sixty-four",
    "\u{0}\u{1f}",
];

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(StdRng::seed_from_u64(seed))
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0.random_range(0..limit)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.0).unwrap()
    }

    pub fn text(&mut self) -> &'static str {
        self.pick(&TEXTS)
    }

    /// Mostly the kind of value that `habit` stands for, so that columns get types, and sometimes any kind.
    fn value(&mut self, habit: usize, depth: usize, drift: f64) -> Value {
        let kind = if self.0.random_bool(drift) { self.below(10) } else { habit % 10 };
        match kind {
            _ if self.below(12) == 0 => Value::Null,
            0 => json!(self.0.random_bool(0.5)),
            1 => json!(self.0.random_range(-200..200)),
            2 => json!(self.0.random::<i64>() >> self.below(64)),
            3 => json!(f64::from(self.0.random_range(-99_999..99_999)) / 100.0),
            4 => json!(self.0.random::<u64>()),
            5 => json!(self.pick(&TEXTS[6..8])),
            6 | 7 if depth < 4 => (0..self.below(4)).map(|_| self.value(habit / 3 + 1, depth + 1, drift)).collect(),
            8 if depth < 4 => self.object(habit / 10 + 3, depth + 1, drift).into(),
            _ => json!(self.text()),
        }
    }

    pub fn object(&mut self, habit: usize, depth: usize, drift: f64) -> Map<String, Value> {
        let keys = if drift > 0.0 { KEYS.len() } else { KEYS.len() - 3 };
        let chosen: Vec<_> = (0..self.below(keys + 2)).map(|_| self.below(keys)).collect();
        chosen.into_iter().map(|key| (KEYS[key].to_owned(), self.value(habit * 7 + key * 13, depth, drift))).collect()
    }

    /// Records with an `id` each, from `first` on.
    pub fn records(&mut self, first: usize, count: usize, habit: usize, drift: f64) -> Vec<Value> {
        let with_id = |id| self.object(habit, 0, drift).into_iter().chain([("id".to_owned(), json!(id))]).collect();
        (first..first + count).map(with_id).collect()
    }

    pub fn frame(&mut self, records: &[Value]) -> String {
        let each = |write: fn(&Value) -> serde_json::Result<String>| {
            records.iter().map(|record| write(record).unwrap()).collect::<Vec<_>>()
        };
        match self.below(7) {
            0 => each(serde_json::to_string).join("\n"),
            1 => format!("\u{feff}{}\r\n", each(serde_json::to_string).join("\r\n\r\n")),
            2 => each(serde_json::to_string).concat(),
            3 => each(serde_json::to_string_pretty).join("\n"),
            4 => serde_json::to_string(records).unwrap(),
            5 => each(serde_json::to_string).join("\n").replace('é', "\\u00e9").replace('😀', "\\ud83d\\ude00"),
            _ => serde_json::to_string_pretty(records).unwrap(),
        }
    }

    /// Damages a text in a few places, with bytes that mean something to its parser.
    pub fn mutate(&mut self, text: &str, pieces: &[&str], edits: usize) -> String {
        let mut letters: Vec<char> = text.chars().collect();
        for _ in 0..edits {
            let at = self.below(letters.len() + 1);
            let end = letters.len().min(at + self.pick(&[0, 0, 1, 1, 2, 9]));
            letters.splice(at..end, if self.below(4) == 0 { "" } else { self.pick(pieces) }.chars());
        }
        letters.into_iter().collect()
    }
}
