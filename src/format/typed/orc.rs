//! ORC files.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, new_empty_array};
use arrow::datatypes::{DataType, Decimal128Type, Field, TimestampMicrosecondType, TimestampNanosecondType};

use super::leaves::replace_leaves;
use super::{BATCH_ROWS, Batches, RandomAccess};
use crate::error::{Result, error};
use crate::format::piece::unreadable;

/// Nanoseconds as a DECIMAL, the only type that holds every ORC timestamp.
const EXACT_TIME: DataType = DataType::Decimal128(38, 9);

pub fn open(access: RandomAccess) -> Result<Vec<Batches>> {
    let builder = orc_rust::ArrowReaderBuilder::try_new(access).map_err(unreadable)?.with_batch_size(BATCH_ROWS);
    let declared = builder.schema();
    let as_exact = |field: &Field, _: &ArrayRef| {
        Ok(matches!(field.data_type(), DataType::Timestamp(..)).then(|| new_empty_array(&EXACT_TIME)))
    };
    let exact = replace_leaves(&declared, RecordBatch::new_empty(Arc::clone(&declared)), &as_exact)?.schema();
    let (schema, batches) = (Arc::clone(&declared), builder.with_schema(exact).build());
    Batches::whole(
        &schema,
        batches.map(move |batch| replace_leaves(&declared, batch.map_err(unreadable)?, &to_timestamps)),
    )
}

/// In whichever unit loses nothing.
fn to_timestamps(field: &Field, array: &ArrayRef) -> Result<Option<ArrayRef>> {
    let DataType::Timestamp(_, zone) = field.data_type() else { return Ok(None) };
    let nanos = array.as_primitive::<Decimal128Type>();
    if let Ok(fine) = nanos.try_unary::<_, TimestampNanosecondType, _>(i64::try_from) {
        return Ok(Some(Arc::new(fine.with_timezone_opt(zone.clone()))));
    }
    let in_micros = |nanos: i128| i64::try_from(nanos / 1000).ok().filter(|_| nanos % 1000 == 0).ok_or(());
    let coarse = nanos.try_unary::<_, TimestampMicrosecondType, _>(in_micros);
    let coarse = coarse
        .map_err(|()| error!(BadFiles, "`{}` has both nanoseconds and years outside 1677 to 2262", field.name()))?;
    Ok(Some(Arc::new(coarse.with_timezone_opt(zone.clone()))))
}
