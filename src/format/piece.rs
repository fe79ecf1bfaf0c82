//! Cuts a file of any format into pieces that different cores can decode.

use std::io;
use std::sync::Arc;

use super::csv::Head;
use super::json::Sight;
use super::text::{Bytestream, Chunk, Chunker, lines, open_text};
use super::typed::{self, Batches, RandomAccess};
use super::{FileContext, Format, ReadOptions, Rows, csv, json};
use crate::error::{Error, ErrorKind, Result, fail};
use crate::schema::{Members, Place, Policy, Shape, Type};
use crate::value::{Origin, Spelling};

/// How much of a JSON file shows whether it is one array.
const ARRAY_PROBE: usize = 4096;

pub enum FileInput {
    Stream(Bytestream),
    /// For the formats that [`Format::is_columnar`].
    Random(RandomAccess),
}

/// What of a columnar file is needed.
#[derive(Clone, Default)]
pub struct Wanted {
    /// Folded names; all columns if `None`.
    pub columns: Option<Arc<std::collections::HashSet<String>>>,
    pub row_groups: Option<Arc<typed::RowGroupFilter>>,
}

/// An error of the file's own, unless the store's failure is behind it.
pub(super) fn unreadable(cause: impl std::error::Error + 'static) -> Error {
    let mut next: Option<&(dyn std::error::Error + 'static)> = Some(&cause);
    while let Some(error) = next {
        if let Some(ours) = error.downcast_ref::<Error>() {
            return ours.clone();
        }
        // An I/O error's `source` skips the error that it wraps.
        next = error.downcast_ref::<io::Error>().map_or(error.source(), |io| io.get_ref().map(|inner| inner as _));
    }
    Error::new(ErrorKind::BadFiles, cause.to_string())
}

/// The length of a file's text, once decompressed and in UTF-8.
pub fn text_length(raw: Bytestream, options: &ReadOptions) -> Result<u64> {
    open_text(raw, options.encoding).and_then(|mut text| io::copy(&mut text, &mut io::sink())).map_err(unreadable)
}

#[derive(Clone)]
enum Syntax {
    Json,
    Csv(Arc<Head>),
    Lines,
    WholeText,
}

impl Syntax {
    fn last_boundary(&self, bytes: &[u8]) -> Option<usize> {
        match self {
            Self::Json => json::last_record_boundary(bytes),
            Self::Csv(head) => head.dialect.last_record_boundary(bytes),
            Self::Lines => lines::last_line_end(bytes),
            Self::WholeText => None,
        }
    }

    /// Where to go on in a chunk whose text up to `at` is loaded; `None` if that is inside a record.
    fn resume(&self, bytes: &[u8], at: usize) -> Option<usize> {
        match self {
            Self::Json => json::is_record_boundary(bytes, at).then_some(at),
            Self::Csv(_) => {
                let ended = [&bytes[..at], b"\n"].concat();
                lines::resume_line(bytes, at).filter(|_| self.last_boundary(&ended) == Some(ended.len()))
            }
            Self::Lines | Self::WholeText => lines::resume_line(bytes, at),
        }
    }
}

enum Source {
    Text {
        chunker: Chunker,
        syntax: Syntax,
        is_array: bool,
    },
    Typed(std::vec::IntoIter<Batches>),
    #[cfg(feature = "xml")]
    Xml(Box<super::xml::Reader>),
}

enum Content {
    Text {
        chunk: Chunk,
        syntax: Syntax,
        is_checked: bool,
    },
    Typed(Batches),
    #[cfg(feature = "xml")]
    Xml(super::xml::Records),
}

/// An open file.
pub struct Pieces {
    source: Source,
    file: Arc<FileContext>,
    /// The piece that [`Self::resume_at`] stopped in.
    resumed: Option<Piece>,
}

pub struct Piece {
    content: Content,
    file: Arc<FileContext>,
}

impl Pieces {
    pub fn open(
        format: Format,
        input: FileInput,
        file: Arc<FileContext>,
        options: &ReadOptions,
        wanted: &Wanted,
    ) -> Result<Self> {
        let source = match (format, input) {
            (Format::Json | Format::Csv | Format::Text, FileInput::Stream(raw)) => {
                let mut chunker =
                    Chunker::new(open_text(raw, options.encoding).map_err(unreadable)?, file.size, options);
                let syntax = match format {
                    Format::Json => Syntax::Json,
                    Format::Csv => Syntax::Csv(Arc::new(Head::read(&mut chunker, &options.csv).map_err(unreadable)?)),
                    _ if options.whole_text => Syntax::WholeText,
                    _ => Syntax::Lines,
                };
                let is_array =
                    format == Format::Json && json::starts_array(chunker.peek(ARRAY_PROBE).map_err(unreadable)?.0);
                Source::Text { chunker, syntax, is_array }
            }
            #[cfg(feature = "xml")]
            (Format::Xml, FileInput::Stream(raw)) => Source::Xml(Box::new(super::xml::Reader::new(
                open_text(raw, options.encoding).map_err(unreadable)?,
                options,
            )?)),
            (_, input) => Source::Typed(typed::open(format, input, &file, options, wanted)?.into_iter()),
        };
        Ok(Self { source, file, resumed: None })
    }

    /// Passes the first `length` bytes of text, which are loaded. Returns false if they end inside a record.
    pub fn resume_at(&mut self, length: u64) -> Result<bool> {
        while let Some(mut piece) = self.next()? {
            let Content::Text { chunk, syntax, .. } = &mut piece.content else { return Ok(false) };
            let Some(at) = length.checked_sub(chunk.offset) else {
                // The CSV header has grown: by its line break, or by more.
                return Ok(chunk.offset - length <= 2 && self.resumed.replace(piece).is_none());
            };
            if at < chunk.bytes.len() as u64 {
                let Some(at) = syntax.resume(&chunk.bytes, at as usize) else { return Ok(false) };
                chunk.at = at;
                self.resumed = Some(piece);
                break;
            }
        }
        Ok(true)
    }

    /// Whether it is already known that no piece is left.
    pub fn has_ended(&self) -> bool {
        self.resumed.is_none()
            && match &self.source {
                Source::Text { chunker, .. } => chunker.has_ended(),
                Source::Typed(parts) => parts.len() == 0,
                #[cfg(feature = "xml")]
                Source::Xml(_) => false,
            }
    }

    pub fn next(&mut self) -> Result<Option<Piece>> {
        if let Some(piece) = self.resumed.take() {
            return Ok(Some(piece));
        }
        let content = match &mut self.source {
            Source::Text { chunker, syntax, is_array } => {
                let chunk = chunker.next(|bytes| syntax.last_boundary(bytes)).map_err(unreadable)?;
                if *is_array && chunker.has_ended() && chunker.last_symbol != b']' {
                    fail!(BadFiles, "it starts a JSON array that does not close, so it is cut short");
                }
                chunk.map(|chunk| Content::Text { chunk, syntax: syntax.clone(), is_checked: false })
            }
            Source::Typed(parts) => parts.next().map(Content::Typed),
            #[cfg(feature = "xml")]
            Source::Xml(reader) => reader.next()?.map(Content::Xml),
        };
        Ok(content.map(|content| Piece { content, file: Arc::clone(&self.file) }))
    }
}

impl Piece {
    pub fn memory(&self) -> usize {
        match &self.content {
            Content::Text { chunk, .. } => chunk.bytes.capacity(),
            _ => 0,
        }
    }

    fn check(&mut self) -> Result<()> {
        if let Content::Text { chunk, is_checked: is_checked @ false, .. } = &mut self.content {
            chunk.check_utf8().map_err(unreadable)?;
            *is_checked = true;
        }
        Ok(())
    }

    /// Decodes until `rows` is full or the piece ends. Returns whether more of it may be left.
    pub fn decode(&mut self, rows: &mut Rows) -> Result<bool> {
        self.check()?;
        rows.enter(&self.file);
        match &mut self.content {
            Content::Text { chunk, syntax, .. } => {
                match syntax {
                    Syntax::Json => json::decode(chunk, rows)?,
                    Syntax::Csv(head) => csv::decode(chunk, head, rows)?,
                    Syntax::Lines | Syntax::WholeText => lines::decode(chunk, rows)?,
                }
                Ok(chunk.at < chunk.bytes.len() && rows.is_full())
            }
            Content::Typed(batches) => batches.decode(rows),
            #[cfg(feature = "xml")]
            Content::Xml(records) => records.decode(rows),
        }
    }

    /// The shape of the piece's records, with the values of their folders; `None` if it has no readable record.
    pub fn observe(mut self, options: &ReadOptions, policy: &Policy) -> Result<Option<Members>> {
        self.check()?;
        let place = Place { file: self.file.index, position: 0 };
        let sight = Sight::new(&options.conventions, Spelling::Quoted, policy, place);
        let declared = |ty: &Type| Shape::declared(ty, place).members;
        let members = match &self.content {
            Content::Text { chunk, syntax: Syntax::Json, .. } => json::observe(chunk, &sight),
            Content::Text { chunk, syntax: Syntax::Csv(head), .. } => {
                csv::observe(chunk, head, options, policy.typing, place.file)
            }
            Content::Text { .. } => {
                declared(&Type::Struct(vec![crate::schema::Column::new(lines::COLUMN, Type::String, Origin::Inferred)]))
            }
            Content::Typed(batches) => declared(batches.record_type()),
            #[cfg(feature = "xml")]
            Content::Xml(records) => Some(records.observe(&Sight { strings: Spelling::Untyped, ..sight })),
        };
        let Some(mut members) = members else { return Ok(None) };
        if members.len() == 0 && !matches!(self.content, Content::Text { .. }) {
            fail!(BadFiles, "it has no columns");
        }
        for ((name, value), position) in self.file.folders.iter().zip(0..) {
            let scalars = &mut members.entry(name, Place { file: usize::MAX, position }).scalars;
            if let Some(value) = value {
                scalars.add(value.as_bytes(), Spelling::Untyped, Origin::Inferred, &options.conventions);
            }
        }
        Ok(Some(members))
    }
}
