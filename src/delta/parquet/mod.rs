//! Encodes Arrow batches as a Parquet file in memory.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::WriterProperties;

use crate::error::Result;

pub struct Encoder(ArrowWriter<Vec<u8>>);

impl Encoder {
    pub fn new(schema: &SchemaRef) -> Result<Self> {
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_page_size_limit(64 << 10)
            .set_write_batch_size(8192);
        let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        Ok(Self(ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options)?))
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        Ok(self.0.write(batch)?)
    }

    pub fn memory(&self) -> usize {
        self.0.memory_size()
    }

    pub fn rows(&self) -> usize {
        self.0.in_progress_rows()
    }

    pub fn end_row_group(&mut self) -> Result<Bytes> {
        self.0.flush()?;
        Ok(std::mem::take(self.0.inner_mut()).into())
    }

    pub fn finish(mut self) -> Result<(Bytes, ParquetMetaData)> {
        let footer = self.0.finish()?;
        Ok((std::mem::take(self.0.inner_mut()).into(), footer))
    }
}
