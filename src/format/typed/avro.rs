//! Avro container files.

use std::io::{BufReader, Read};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::Field;
use parking_lot::Mutex;

use super::leaves::replace_leaves;
use super::{BATCH_ROWS, Batches};
use crate::error::{Result, error};
use crate::format::piece::unreadable;
use crate::format::text::{Bytestream, decompress};

const MARKER: usize = 16;

/// Remembers the last bytes that pass. A whole file ends with its sync marker, and the reader takes a cut one for a
/// short one.
struct Tail(Bytestream, Arc<Mutex<Vec<u8>>>);

impl Read for Tail {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let (read, mut tail) = (self.0.read(buffer)?, self.1.lock());
        tail.extend_from_slice(&buffer[read.saturating_sub(MARKER)..read]);
        let surplus = tail.len().saturating_sub(MARKER);
        tail.drain(..surplus);
        Ok(read)
    }
}

pub fn open(raw: Bytestream) -> Result<Vec<Batches>> {
    let tail = Arc::default();
    let source = BufReader::with_capacity(256 << 10, Tail(decompress(raw).map_err(unreadable)?, Arc::clone(&tail)));
    let reader =
        arrow_avro::reader::ReaderBuilder::new().with_batch_size(BATCH_ROWS).build(source).map_err(unreadable)?;
    let (declared, marker) = (reader.schema(), reader.avro_header().sync());
    let schema = replace_leaves(&declared, RecordBatch::new_empty(Arc::clone(&declared)), &uuids_as_text)?.schema();
    let batches = reader.map(move |batch| replace_leaves(&declared, batch.map_err(unreadable)?, &uuids_as_text));
    let cut = move || (*tail.lock() != marker).then(|| Err(error!(BadFiles, "it is cut short")));
    Batches::whole(&schema, batches.chain(std::iter::once_with(cut).flatten()))
}

/// The reader turns a UUID into its 16 bytes.
fn uuids_as_text(field: &Field, array: &ArrayRef) -> Result<Option<ArrayRef>> {
    let is_uuid = field.metadata().get("logicalType").is_some_and(|name| name == "uuid");
    let text = |bytes: Option<&[u8]>| Some(uuid::Uuid::from_slice(bytes?).ok()?.to_string());
    Ok(array
        .as_fixed_size_binary_opt()
        .filter(|_| is_uuid)
        .map(|uuids| Arc::new(uuids.iter().map(text).collect::<StringArray>()) as _))
}
