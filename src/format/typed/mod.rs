//! Formats whose files declare their types, read by other crates into Arrow.

mod access;
#[cfg(feature = "avro")]
mod avro;
mod decode;
#[cfg(any(feature = "avro", feature = "orc"))]
mod leaves;
#[cfg(feature = "orc")]
mod orc;
mod parquet;

use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

pub use access::RandomAccess;
use arrow::array::{ArrayRef, BinaryArray, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::Schema;

pub use self::parquet::RowGroupFilter;
use super::piece::unreadable;
use super::{FileContext, FileInput, Format, ReadOptions, Rows, Wanted};
use crate::error::{Result, error, fail};
use crate::schema::{Column, Type};
use crate::value::Origin;

const BATCH_ROWS: usize = 8192;

/// A run of a file's records.
pub struct Batches {
    batches: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
    record_type: Arc<Type>,
    /// The number in its file of the next record.
    position: u64,
}

fn record_type(schema: &Schema) -> Result<Arc<Type>> {
    Ok(Arc::new(Type::Struct(Column::all_from_arrow(schema.fields(), Origin::Inferred)?)))
}

/// The readers index by what a file claims, so a damaged file can make them panic.
fn guarded<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read))
        .unwrap_or_else(|_| Err(error!(BadFiles, "it is damaged, or its reader cannot handle it")))
}

impl Batches {
    fn whole(
        schema: &Schema,
        batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Result<Vec<Self>> {
        Ok(vec![Self { batches: Box::new(batches), record_type: record_type(schema)?, position: 0 }])
    }

    pub fn record_type(&self) -> &Type {
        &self.record_type
    }

    /// Decodes one batch. Returns false if none was left.
    pub fn decode(&mut self, rows: &mut Rows) -> Result<bool> {
        let Some(batch) = guarded(|| self.batches.next().transpose())? else { return Ok(false) };
        // Half a batch cannot be finished: its other columns come whole.
        decode::decode(&batch, self.position, &self.record_type, rows).inspect_err(|_| drop(rows.take_batch()))?;
        self.position += batch.num_rows() as u64;
        Ok(true)
    }
}

pub fn open(
    format: Format,
    input: FileInput,
    file: &FileContext,
    options: &ReadOptions,
    wanted: &Wanted,
) -> Result<Vec<Batches>> {
    guarded(|| match (format, input) {
        (Format::BinaryFile, FileInput::Stream(raw)) => binary_file(raw, file, options.max_record_size),
        _ if file.size == 0 => Ok(Vec::new()),
        (Format::Parquet, FileInput::Random(access)) => parquet::open(access, wanted),
        #[cfg(feature = "orc")]
        (Format::Orc, FileInput::Random(access)) => orc::open(access),
        #[cfg(feature = "avro")]
        (Format::Avro, FileInput::Stream(raw)) => avro::open(raw),
        _ => fail!(Unsupported, "Reading {0} files needs the cargo feature `{0}`.", format.name()),
    })
}

fn binary_file(mut raw: impl Read + Send + 'static, file: &FileContext, limit: usize) -> Result<Vec<Batches>> {
    if file.size > limit as u64 {
        fail!(BadFiles, "it is over {limit} bytes (maxRecordSize)");
    }
    let mut content = Vec::with_capacity(file.size as usize);
    raw.read_to_end(&mut content).map_err(unreadable)?;
    let batch = RecordBatch::try_from_iter([
        ("path", Arc::new(StringArray::from(vec![file.path.as_str()])) as ArrayRef),
        ("modificationTime", Arc::new(TimestampMicrosecondArray::from(vec![file.modified]).with_timezone("UTC"))),
        ("length", Arc::new(Int64Array::from(vec![file.size as i64]))),
        ("content", Arc::new(BinaryArray::from_vec(vec![&content]))),
    ])?;
    Batches::whole(&batch.schema(), std::iter::once(Ok(batch)))
}
