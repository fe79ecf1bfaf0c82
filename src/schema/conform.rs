//! Reshapes Arrow arrays by name, at every depth, and refuses to change a value.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StringArray, StructArray, new_null_array};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Date32Type, Field, Fields, Int64Type, TimeUnit, TimestampMicrosecondType};

use super::{Renderer, fold};
use crate::error::{Result, error, fail};
use crate::value::Zone;

/// `array` as type `to`. Struct fields that it lacks are NULL, dates and wall clocks are in `zone`, and timestamps are
/// cut to microseconds. Any other change of a value is an error.
pub fn conform(array: &ArrayRef, to: &DataType, zone: Zone) -> Result<ArrayRef> {
    use DataType::*;
    let from = array.data_type();
    if from == to {
        return Ok(Arc::clone(array));
    }
    if *from == Null {
        return Ok(new_null_array(to, array.len()));
    }
    Ok(match (from, to) {
        (Dictionary(_, values), _) => conform(&strict_cast(array, values)?, to, zone)?,
        (RunEndEncoded(_, values), _) => conform(&strict_cast(array, values.data_type())?, to, zone)?,
        (LargeList(element) | FixedSizeList(element, _) | ListView(element) | LargeListView(element), _) => {
            conform(&strict_cast(array, &List(Arc::clone(element)))?, to, zone)?
        }
        (Struct(_), Struct(fields)) => Arc::new(conform_struct(array.as_struct(), fields, zone)?),
        (List(_), List(element)) => {
            let list = array.as_list::<i32>();
            let values = conform_field(list.values(), element, zone)?;
            Arc::new(
                ListArray::try_new(Arc::clone(element), list.offsets().clone(), values, list.nulls().cloned())
                    .map_err(not_null)?,
            )
        }
        (Map(..), Map(entry, sorted)) => {
            let (map, Struct(pair)) = (array.as_map(), entry.data_type()) else { fail!(Engine, "{to} is not a map") };
            let columns =
                map.entries().columns().iter().zip(pair).map(|(column, field)| conform_field(column, field, zone));
            let entries =
                StructArray::try_new(pair.clone(), columns.collect::<Result<_>>()?, None).map_err(not_null)?;
            Arc::new(MapArray::try_new(
                Arc::clone(entry),
                map.offsets().clone(),
                entries,
                map.nulls().cloned(),
                *sorted,
            )?)
        }
        (Utf8 | LargeUtf8 | Utf8View, Utf8 | LargeUtf8 | Utf8View) => strict_cast(array, to)?,
        (_, Utf8 | Utf8View) => {
            let values = Renderer::new(array)?;
            let texts = (0..array.len()).map(|row| (!values.is_null(row)).then(|| values.text(row)).transpose());
            strict_cast(&texts.collect::<Result<StringArray>>()?, to)?
        }
        (Timestamp(unit, given_label), Timestamp(TimeUnit::Microsecond, label)) => {
            let clock = if given_label.is_some() && label.is_none() { zone } else { Zone::default() };
            let ticks = strict_cast(array, &Int64)?;
            let micros = ticks.as_primitive::<Int64Type>().try_unary::<_, TimestampMicrosecondType, _>(|ticks| {
                let micros = match unit {
                    TimeUnit::Second => ticks.checked_mul(1_000_000),
                    TimeUnit::Millisecond => ticks.checked_mul(1_000),
                    TimeUnit::Microsecond => Some(ticks),
                    TimeUnit::Nanosecond => Some(ticks.div_euclid(1_000)),
                };
                micros
                    .and_then(|micros| clock.to_wall(micros))
                    .ok_or_else(|| error!(Mismatch, "a timestamp is out of range"))
            })?;
            Arc::new(micros.with_timezone_opt(label.clone()))
        }
        (Date32, Timestamp(TimeUnit::Microsecond, label)) => {
            let zone = if label.is_some() { zone } else { Zone::default() };
            let start = |day| zone.start_of(day).ok_or_else(|| error!(Mismatch, "a date is out of range"));
            let micros = array.as_primitive::<Date32Type>().try_unary::<_, TimestampMicrosecondType, _>(start)?;
            Arc::new(micros.with_timezone_opt(label.clone()))
        }
        (Binary | LargeBinary | BinaryView | FixedSizeBinary(_), Binary | BinaryView) => strict_cast(array, to)?,
        (Date64, Date32) => reversible_cast(array, to)?,
        _ if from.is_numeric() && to.is_numeric() => reversible_cast(array, to)?,
        _ => fail!(Mismatch, "{from} does not convert to {to}"),
    })
}

fn conform_field(array: &ArrayRef, to: &Field, zone: Zone) -> Result<ArrayRef> {
    conform(array, to.data_type(), zone).map_err(|error| error.at(format_args!("`{}`", to.name())))
}

fn conform_struct(array: &StructArray, to: &Fields, zone: Zone) -> Result<StructArray> {
    let mut unplaced = HashMap::with_capacity(array.num_columns());
    for (field, column) in array.fields().iter().zip(array.columns()) {
        if unplaced.insert(fold(field.name()), column).is_some() {
            fail!(Mismatch, "two columns are named `{}`", field.name());
        }
    }
    let columns = to.iter().map(|field| match unplaced.remove(&fold(field.name())) {
        Some(column) => conform_field(column, field, zone),
        None => Ok(new_null_array(field.data_type(), array.len())),
    });
    let columns = columns.collect::<Result<_>>()?;
    if let Some((name, _)) = unplaced.iter().find(|(_, column)| column.logical_null_count() < column.len()) {
        fail!(Mismatch, "there is no place for `{name}`");
    }
    StructArray::try_new_with_length(to.clone(), columns, array.nulls().cloned(), array.len()).map_err(not_null)
}

fn not_null(cause: arrow::error::ArrowError) -> crate::Error {
    error!(Mismatch, "a NOT NULL constraint fails ({cause})")
}

fn strict_cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() }).map_err(|cause| {
        error!(Mismatch, "a value does not fit {to} ({cause}). With mergeSchema 'true', a column widens if it can")
    })
}

/// Arrow's casts round, so the proof of a lossless one is the way back.
fn reversible_cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let cast = strict_cast(array, to)?;
    let changed = distinct(&strict_cast(&cast, array.data_type())?, array)?;
    match changed.values().set_indices().next() {
        Some(row) => fail!(
            Mismatch,
            "{} does not fit {to} without loss. With mergeSchema 'true', a column widens if it can",
            Renderer::new(array)?.text(row)?
        ),
        None => Ok(cast),
    }
}
