//! Parquet files, a row group to a piece.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use datafusion::datasource::physical_plan::parquet::Int96Coercer;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader};

use super::decode::timestamp_leaves;
use super::{BATCH_ROWS, Batches, RandomAccess, record_type};
use crate::error::{Result, fail};
use crate::format::Wanted;
use crate::format::piece::unreadable;
use crate::schema::fold;

/// Says for each row group whether a query may need it.
pub type RowGroupFilter = dyn Fn(&ParquetMetaData, &Schema) -> Vec<bool> + Send + Sync;

pub fn open(access: RandomAccess, wanted: &Wanted) -> Result<Vec<Batches>> {
    let footer = Arc::new(recount(ParquetMetaDataReader::new().parse_and_finish(&access).map_err(unreadable)?));
    let view = |options| ArrowReaderMetadata::try_new(Arc::clone(&footer), options).map_err(unreadable);
    let plain = view(ArrowReaderOptions::new())?;
    let (schema, leaves) = (Arc::clone(plain.schema()), footer.file_metadata().schema_descr());
    let in_micros = Int96Coercer::new(leaves, &schema, &arrow::datatypes::TimeUnit::Microsecond).coerce();
    let in_micros =
        in_micros.map(|schema| view(ArrowReaderOptions::new().with_schema(Arc::new(schema)))).transpose()?;
    let is_wanted =
        |index: &usize| wanted.columns.as_ref().is_none_or(|names| names.contains(&fold(schema.field(*index).name())));
    let mask = ProjectionMask::roots(leaves, (0..schema.fields().len()).filter(is_wanted));
    let needed = wanted.row_groups.as_ref().map(|filter| filter(&footer, &schema));
    let record_type = record_type(&schema)?;

    let (mut parts, mut position) = (Vec::new(), 0);
    for (index, group) in footer.row_groups().iter().enumerate() {
        let first = position;
        position += group.num_rows() as u64;
        if needed.as_ref().is_some_and(|needed| !needed[index]) {
            continue;
        }
        let (mut access, plain, in_micros, mask) = (access.clone(), plain.clone(), in_micros.clone(), mask.clone());
        let start = move || -> Result<Box<dyn Iterator<Item = Result<RecordBatch>> + Send>> {
            let columns = plain.metadata().row_group(index).columns().iter().enumerate();
            let ranges = columns.filter(|(leaf, _)| mask.leaf_included(*leaf)).map(|(_, column)| column.byte_range());
            access.prefetch(ranges.map(|(start, length)| start..start + length)).map_err(unreadable)?;
            let read = |view| {
                let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(access.clone(), view);
                let builder =
                    builder.with_row_groups(vec![index]).with_projection(mask.clone()).with_batch_size(BATCH_ROWS);
                builder.build().map(|reader| reader.map(|batch| batch.map_err(unreadable))).map_err(unreadable)
            };
            Ok(match in_micros {
                None => Box::new(read(plain)?),
                Some(in_micros) => {
                    Box::new(read(plain)?.zip(read(in_micros)?).map(|(nanos, micros)| exact_int96(nanos?, micros?)))
                }
            })
        };
        let batches = std::iter::once_with(start)
            .flat_map(|started| started.unwrap_or_else(|error| Box::new(std::iter::once(Err(error)))));
        parts.push(Batches { batches: Box::new(batches), record_type: Arc::clone(&record_type), position: first });
    }
    Ok(parts)
}

/// Old writers left the file's row count at zero, and the reader would then give no rows.
fn recount(footer: ParquetMetaData) -> ParquetMetaData {
    let (file, rows) = (footer.file_metadata(), footer.row_groups().iter().map(|group| group.num_rows()).sum());
    if file.num_rows() == rows {
        return footer;
    }
    let file = FileMetaData::new(
        file.version(),
        rows,
        file.created_by().map(str::to_owned),
        file.key_value_metadata().cloned(),
        file.schema_descr_ptr(),
        file.column_orders().cloned(),
    );
    ParquetMetaData::new(file, footer.row_groups().to_vec())
}

/// INT96 has both more digits than microseconds and more years than nanoseconds can count. Of each column read in
/// both units, this takes the one that lost nothing.
fn exact_int96(nanos: RecordBatch, micros: RecordBatch) -> Result<RecordBatch> {
    let mut columns = Vec::new();
    for ((field, fine), coarse) in nanos.schema_ref().fields().iter().zip(nanos.columns()).zip(micros.columns()) {
        let (mut has_digits, mut has_wrapped) = (false, false);
        for ((fine_unit, fine), (coarse_unit, coarse)) in
            timestamp_leaves(fine).into_iter().zip(timestamp_leaves(coarse))
        {
            for (nanos, micros) in
                fine.iter().zip(&coarse).filter_map(|(a, b)| a.zip(b)).filter(|_| fine_unit != coarse_unit)
            {
                has_digits |= nanos != micros.wrapping_mul(1000);
                has_wrapped |= nanos.div_euclid(1000) != micros;
            }
        }
        if has_digits && has_wrapped {
            fail!(BadFiles, "`{}` has both nanoseconds and years outside 1677 to 2262", field.name());
        }
        columns.push((field.name(), Arc::clone(if has_digits { fine } else { coarse })));
    }
    Ok(if columns.is_empty() { micros } else { RecordBatch::try_from_iter(columns)? })
}
