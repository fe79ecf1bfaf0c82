//! Formats whose files declare their types, read by other crates into Arrow.

mod access;
mod decode;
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
    fn whole<E: std::error::Error + 'static>(
        schema: &Schema,
        batches: impl Iterator<Item = Result<RecordBatch, E>> + Send + 'static,
    ) -> Result<Vec<Self>> {
        let batches = Box::new(batches.map(|batch| batch.map_err(unreadable)));
        Ok(vec![Self { batches, record_type: record_type(schema)?, position: 0 }])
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
        (Format::Orc, FileInput::Random(access)) => {
            let builder =
                orc_rust::ArrowReaderBuilder::try_new(access).map_err(unreadable)?.with_batch_size(BATCH_ROWS);
            Batches::whole(&builder.schema(), builder.build())
        }
        #[cfg(feature = "avro")]
        (Format::Avro, FileInput::Stream(raw)) => avro(super::text::decompress(raw).map_err(unreadable)?),
        _ => fail!(Unsupported, "Reading {0} files needs the cargo feature `{0}`.", format.name()),
    })
}

#[cfg(feature = "avro")]
fn avro(raw: super::text::Bytestream) -> Result<Vec<Batches>> {
    use parking_lot::Mutex;

    /// Remembers the last bytes that pass. A whole file ends with its sync marker, and the reader takes a cut one
    /// for a short one.
    struct Tail(super::text::Bytestream, Arc<Mutex<Vec<u8>>>);
    const MARKER: usize = 16;
    impl Read for Tail {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            let (read, mut tail) = (self.0.read(buffer)?, self.1.lock());
            tail.extend_from_slice(&buffer[read.saturating_sub(MARKER)..read]);
            let surplus = tail.len().saturating_sub(MARKER);
            tail.drain(..surplus);
            Ok(read)
        }
    }

    let tail = Arc::default();
    let source = std::io::BufReader::with_capacity(256 << 10, Tail(raw, Arc::clone(&tail)));
    let reader =
        arrow_avro::reader::ReaderBuilder::new().with_batch_size(BATCH_ROWS).build(source).map_err(unreadable)?;
    let (schema, marker) = (reader.schema(), reader.avro_header().sync());
    let cut = move || {
        (*tail.lock() != marker).then(|| Err(arrow::error::ArrowError::AvroError("the file is cut short".into())))
    };
    Batches::whole(&schema, reader.chain(std::iter::once_with(cut).flatten()))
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
    Batches::whole(&batch.schema(), std::iter::once(Ok::<_, crate::Error>(batch)))
}
