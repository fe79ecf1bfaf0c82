//! What has happened to a file since it was recorded.

use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;

use super::Source;
use super::reader::Reader;
use crate::checkpoint::{FileState, Known};
use crate::discover::SourceFile;
use crate::error::{ErrorKind, Result};
use crate::format::{Format, text_length};
use crate::store::Location;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// None of its rows is in the table.
    New,
    /// Same bytes, new time.
    Touched,
    /// Its earlier bytes are intact, and hold this much text.
    Grown(u64),
    Rewritten,
    /// It is no longer as it was listed.
    Unsettled,
}

/// The hash of a file's first `file.size` bytes; `None` if it has changed or gone.
pub async fn hash_of(root: &Location, file: SourceFile) -> Result<Option<u64>> {
    let reader = Reader::new(root, file, Arc::default()).hashing();
    SpawnedTask::spawn_blocking(move || {
        let hash = reader.finish();
        if reader.fault().is_some() { Ok(None) } else { hash.map(Some) }
    })
    .await?
}

pub async fn classify(source: &Arc<Source>, format: Format, file: &SourceFile, known: Known) -> Result<Change> {
    if !source.zone.stat(&file.path).await?.is_some_and(|now| now.is_same_version(file)) {
        return Ok(Change::Unsettled);
    }
    let rewritten = if known.state == FileState::Cleaning { Change::New } else { Change::Rewritten };
    match known.state {
        FileState::Cleaned | FileState::SkippedCorrupted => return Ok(Change::New),
        _ if known.size == 0 && file.size > 0 && format != Format::BinaryFile => return Ok(Change::New),
        // These were never read, so there is no hash to go by.
        FileState::SkippedExisting | FileState::Adopted => return Ok(Change::Rewritten),
        FileState::Ingested | FileState::Cleaning | FileState::CleanFailed => {}
    }
    let has_grown = file.size > known.size && format.can_grow(&source.options.read);
    if file.size != known.size && !has_grown {
        return Ok(rewritten);
    }
    let reader =
        Reader::new(&source.zone.root, SourceFile { size: known.size, ..file.clone() }, Arc::default()).hashing();
    let options = source.options.read.clone();
    let compare = move || {
        let text = has_grown.then(|| text_length(reader.stream(), &options)).transpose();
        match (reader.finish(), text) {
            (Ok(hash), _) if hash != known.hash => Ok(rewritten),
            (Ok(_), Ok(text)) => Ok(text.map_or(Change::Touched, Change::Grown)),
            (Ok(_), Err(cause)) if cause.kind() == ErrorKind::BadFiles => Ok(rewritten),
            (Err(cause), _) | (_, Err(cause)) => Err(cause),
        }
    };
    let change = SpawnedTask::spawn_blocking(compare).await?;
    if source.zone.stat(&file.path).await?.is_some_and(|now| now.is_same_version(file)) {
        change
    } else {
        Ok(Change::Unsettled)
    }
}
