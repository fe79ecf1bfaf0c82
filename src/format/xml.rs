//! XML: each `rowTag` element becomes a JSON object of untyped strings, which the JSON code then decodes.

use std::io::BufReader;
use std::ops::Range;

use indexmap::IndexMap;
use quick_xml::events::{BytesStart, Event};

use super::json::{self, Memory, Sight};
use super::piece::unreadable;
use super::text::Bytestream;
use super::{ReadOptions, Rows, XmlOptions};
use crate::error::{Result, fail};
use crate::schema::{Members, Place, write_json_string};
use crate::value::Spelling;

/// Two JSON brackets can stand for one element, and the JSON must stay within its own limit.
const MAX_DEPTH: usize = 200;

/// An element that is still open.
struct Element {
    name: String,
    /// The JSON of each attribute and child, under its name.
    members: IndexMap<String, Vec<Vec<u8>>>,
    text: String,
}

impl Element {
    fn into_json(mut self, value_tag: &str, is_row: bool) -> Vec<u8> {
        let mut json = Vec::new();
        match (self.text.trim_ascii(), self.members.is_empty() && !is_row) {
            ("", true) => return b"null".to_vec(),
            ("", false) => {}
            (text, is_scalar) => {
                write_json_string(text, &mut json);
                if is_scalar {
                    return json;
                }
                self.members.entry(value_tag.to_owned()).or_default().push(std::mem::take(&mut json));
            }
        }
        json.push(b'{');
        for (name, values) in &self.members {
            if json.len() > 1 {
                json.push(b',');
            }
            write_json_string(name, &mut json);
            json.push(b':');
            match values.as_slice() {
                [only] => json.extend_from_slice(only),
                several => json.extend([b"[", &several.join(&b',')[..], b"]"].concat()),
            }
        }
        json.push(b'}');
        json
    }
}

pub struct Reader {
    events: quick_xml::Reader<BufReader<std::io::Take<Bytestream>>>,
    options: XmlOptions,
    row_tag: String,
    chunk_size: usize,
    max_record_size: u64,
    /// Open elements above the rows.
    outer_depth: usize,
    has_rows: bool,
    /// An element inside the root that is no row, to suggest if no row is found.
    other_tag: Option<String>,
}

pub struct Records {
    json: Vec<u8>,
    /// Each record's place in `json`, and in its file.
    records: std::collections::VecDeque<(Range<usize>, u64)>,
}

fn utf8(bytes: &[u8]) -> Result<&str> {
    match std::str::from_utf8(bytes) {
        Ok(text) => Ok(text),
        Err(_) => fail!(BadFiles, "it is not UTF-8 text. Set encoding to what it is, such as 'windows-1252'"),
    }
}

impl Reader {
    pub fn new(text: Bytestream, options: &ReadOptions) -> Result<Self> {
        let Some(row_tag) = options.xml.row_tag.clone() else {
            fail!(Invalid, "XML needs the option rowTag: the name of the element that is one row.")
        };
        let max_record_size = options.max_record_size as u64;
        let mut events = quick_xml::Reader::from_reader(BufReader::new(std::io::Read::take(text, max_record_size)));
        events.config_mut().expand_empty_elements = true;
        let (chunk_size, options) = (options.chunk_size, options.xml.clone());
        Ok(Self {
            events,
            options,
            row_tag,
            chunk_size,
            max_record_size,
            outer_depth: 0,
            has_rows: false,
            other_tag: None,
        })
    }

    fn element(&self, start: &BytesStart<'_>) -> Result<Element> {
        let mut members = IndexMap::new();
        for attribute in start.attributes() {
            let (attribute, mut json) = (attribute.map_err(unreadable)?, Vec::new());
            write_json_string(&quick_xml::escape::unescape(utf8(&attribute.value)?).map_err(unreadable)?, &mut json);
            members.insert(format!("{}{}", self.options.attribute_prefix, utf8(attribute.key.as_ref())?), vec![json]);
        }
        Ok(Element { name: utf8(start.name().as_ref())?.to_owned(), members, text: String::new() })
    }

    pub fn next(&mut self) -> Result<Option<Records>> {
        let mut chunk = Records { json: Vec::new(), records: Default::default() };
        let (mut open, mut buffer, mut position) = (Vec::<Element>::new(), Vec::new(), 0);
        while chunk.json.len() < self.chunk_size {
            buffer.clear();
            if open.is_empty() {
                position = self.events.buffer_position();
                self.events.get_mut().get_mut().set_limit(self.max_record_size);
            }
            let event = self.events.read_event_into(&mut buffer);
            if self.events.get_ref().get_ref().limit() == 0 && matches!(event, Err(_) | Ok(Event::Eof)) {
                fail!(
                    BadFiles,
                    "a record after byte {position} is over {} bytes (maxRecordSize)",
                    self.max_record_size
                );
            }
            let event =
                event.map_err(|cause| unreadable(cause).at(format_args!("byte {}", self.events.error_position())))?;
            match (event, open.last_mut()) {
                (Event::Start(start), None)
                    if ![start.name().as_ref(), start.local_name().as_ref()].contains(&self.row_tag.as_bytes()) =>
                {
                    if self.outer_depth > 0 && self.other_tag.is_none() {
                        self.other_tag = Some(utf8(start.name().as_ref())?.to_owned());
                    }
                    self.outer_depth += 1;
                }
                (Event::Start(start), _) => {
                    if open.len() >= MAX_DEPTH {
                        fail!(BadFiles, "the record at byte {position} is nested more than {MAX_DEPTH} deep");
                    }
                    open.push(self.element(&start)?);
                }
                (Event::End(_), _) => match (open.pop(), open.last_mut()) {
                    (None, _) => self.outer_depth = self.outer_depth.saturating_sub(1),
                    (Some(mut child), Some(parent)) => {
                        let siblings = parent.members.entry(std::mem::take(&mut child.name)).or_default();
                        siblings.push(child.into_json(&self.options.value_tag, false));
                    }
                    (Some(row), None) => {
                        let start = chunk.json.len();
                        chunk.json.extend(row.into_json(&self.options.value_tag, true));
                        chunk.records.push_back((start..chunk.json.len(), position));
                        self.has_rows = true;
                    }
                },
                (Event::Text(text), Some(element)) => element.text.push_str(&utf8(&text)?.replace("\r\n", "\n")),
                (Event::CData(text), Some(element)) => element.text.push_str(&utf8(&text)?.replace("\r\n", "\n")),
                (Event::GeneralRef(name), Some(element)) => {
                    element
                        .text
                        .push_str(&quick_xml::escape::unescape(&format!("&{};", utf8(&name)?)).map_err(unreadable)?);
                }
                (Event::Text(text), None) if self.outer_depth == 0 && !text.trim_ascii().is_empty() => {
                    fail!(BadFiles, "it is not XML")
                }
                (Event::Eof, unclosed) if unclosed.is_some() || self.outer_depth > 0 => {
                    fail!(BadFiles, "it ends inside an element")
                }
                (Event::Eof, _) => match &self.other_tag {
                    Some(other) if !self.has_rows => {
                        fail!(BadFiles, "it has <{other}> but no <{}>. Check rowTag", self.row_tag)
                    }
                    _ => break,
                },
                _ => {}
            }
        }
        Ok((!chunk.records.is_empty()).then_some(chunk))
    }
}

impl Records {
    /// Decodes until `rows` is full. Returns whether records are left.
    pub fn decode(&mut self, rows: &mut Rows) -> Result<bool> {
        let value_tag = rows.layout.read.xml.value_tag.clone();
        rows.strings = Spelling::Untyped;
        while !rows.is_full()
            && let Some((range, position)) = self.records.pop_front()
        {
            json::decode_record(&self.json[range], position, Some(&value_tag), rows)?;
        }
        Ok(!self.records.is_empty())
    }

    pub fn observe(&self, sight: &Sight<'_>) -> Members {
        let (mut members, mut memory) = (Members::default(), Memory::default());
        for (range, position) in &self.records {
            let place = Place { position: *position, ..sight.place };
            json::observe_record(&self.json[range.clone()], &mut members, &mut memory, &Sight { place, ..*sight });
        }
        members
    }
}
