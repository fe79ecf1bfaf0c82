//! Encodes Arrow batches as a Parquet file.
//!
//! The parquet crate supplies the schema, the page headers and the footer. The pages themselves are encoded here,
//! a run of values at a time and with an encoding chosen from the data, which takes a fraction of its writer's time.

mod column;
mod dictionary;
mod levels;
mod packing;
mod values;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use parquet::arrow::ArrowSchemaConverter;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData};
use parquet::schema::types::SchemaDescPtr;

use self::column::Column;
use self::levels::Slots;
use crate::error::Result;

const MAGIC: &[u8] = b"PAR1";
const CREATED_BY: &str = concat!("datafusion-cloudfiles version ", env!("CARGO_PKG_VERSION"));

pub struct Encoder {
    schema: SchemaDescPtr,
    columns: Vec<Column>,
    row_groups: Vec<RowGroupMetaData>,
    /// In the open row group.
    rows: usize,
    /// Bytes that are encoded and not yet taken, and where they end in the file.
    output: Vec<Bytes>,
    offset: u64,
}

impl Encoder {
    pub fn new(schema: &SchemaRef) -> Result<Self> {
        let schema = Arc::new(ArrowSchemaConverter::new().schema_root("schema").convert(schema)?);
        Ok(Self {
            columns: schema.columns().iter().cloned().map(Column::new).collect(),
            schema,
            row_groups: Vec::new(),
            rows: 0,
            output: vec![Bytes::from_static(MAGIC)],
            offset: MAGIC.len() as u64,
        })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let (mut columns, rows) = (self.columns.iter_mut(), Slots::rows(batch.num_rows()));
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            rows.shred(field, array, &mut columns)?;
        }
        self.rows += batch.num_rows();
        Ok(())
    }

    /// What the open row group holds.
    pub fn memory(&self) -> usize {
        self.columns.iter().map(Column::memory).sum()
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The file's next bytes.
    pub fn end_row_group(&mut self) -> Result<Vec<Bytes>> {
        if self.rows > 0 {
            let start = self.offset;
            let chunks = self.columns.iter_mut().map(|column| column.close(&mut self.offset, &mut self.output));
            let chunks = chunks.collect::<Result<Vec<_>>>()?;
            let group = RowGroupMetaData::builder(Arc::clone(&self.schema))
                .set_num_rows(std::mem::take(&mut self.rows) as i64)
                .set_total_byte_size(chunks.iter().map(|chunk| chunk.uncompressed_size()).sum())
                .set_file_offset(start as i64)
                .set_column_metadata(chunks);
            self.row_groups.push(group.build()?);
        }
        Ok(std::mem::take(&mut self.output))
    }

    /// The file's last bytes, and its footer.
    pub fn finish(mut self) -> Result<(Vec<Bytes>, ParquetMetaData)> {
        let mut output = self.end_row_group()?;
        let rows = self.row_groups.iter().map(RowGroupMetaData::num_rows).sum();
        let file = FileMetaData::new(2, rows, Some(CREATED_BY.to_owned()), None, self.schema, None);
        let (footer, mut bytes) = (ParquetMetaData::new(file, self.row_groups), Vec::new());
        ParquetMetaDataWriter::new(&mut bytes, &footer).finish()?;
        output.push(bytes.into());
        Ok((output, footer))
    }
}
