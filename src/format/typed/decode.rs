//! Takes a typed batch to the schema. A column that converts whole is passed on as it is. Any other goes through
//! its JSON form, so that fitting, rescue and drift are those of every format.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch, make_array};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, TimeUnit};

use crate::error::{Error, ErrorKind, Result};
use crate::format::rows::Target;
use crate::format::{Rows, json};
use crate::schema::{Renderer, Step, Type, conform, fold, position_of, write_json_string};
use crate::value::Zone;

/// The timestamps at any depth of an array, as plain numbers with their unit.
pub fn timestamp_leaves(array: &ArrayRef) -> Vec<(TimeUnit, Int64Array)> {
    let data = array.to_data();
    match data.data_type() {
        DataType::Timestamp(unit, _) => {
            let ticks = ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len());
            vec![(*unit, Int64Array::new(ticks, data.nulls().cloned()))]
        }
        _ => data.child_data().iter().flat_map(|child| timestamp_leaves(&make_array(child.clone()))).collect(),
    }
}

fn has_nanoseconds(array: &ArrayRef) -> bool {
    let finer = |(unit, ticks): &(TimeUnit, Int64Array)| {
        *unit == TimeUnit::Nanosecond && ticks.iter().flatten().any(|tick| tick % 1000 != 0)
    };
    timestamp_leaves(array).iter().any(finer)
}

pub fn decode(batch: &RecordBatch, first_position: u64, record_type: &Type, rows: &mut Rows) -> Result<()> {
    let (layout, file) = (Arc::clone(&rows.layout), Arc::clone(&rows.file));
    let fields = batch.schema_ref().fields();
    let targets: Vec<_> = fields.iter().map(|field| rows.fields.names.resolve(field.name())).collect();
    let mut claims = vec![0; layout.columns.len()];
    for target in file.folders.iter().map(|(name, _)| rows.fields.names.resolve(name)).chain(targets.iter().copied()) {
        if let Target::Own(index) | Target::Variant(index) = target {
            claims[index as usize] += 1;
        }
    }
    let (mut supplied, mut by_value) = (Vec::new(), Vec::new());
    for ((field, array), target) in fields.iter().zip(batch.columns()).zip(targets) {
        let index = match target {
            Target::Own(index) => Some(index as usize),
            Target::Variant(index) => Some(index as usize).filter(|_| !layout.read.case_sensitive),
            Target::Unknown => None,
        };
        if index.is_some_and(|index| !layout.wanted[index]) || array.logical_null_count() == array.len() {
            continue;
        }
        let whole = index.filter(|index| claims[*index] == 1 && !has_nanoseconds(array)).and_then(|index| {
            Some((index, conform(array, &layout.columns[index].ty.to_arrow(), Zone::default()).ok()?))
        });
        match whole {
            Some(column) => supplied.push(column),
            None => {
                let mut key = Vec::new();
                write_json_string(field.name(), &mut key);
                key.push(b':');
                by_value.push((key, Renderer::new(array).map_err(of_the_file)?));
            }
        }
    }

    let mut record = Vec::new();
    for row in 0..batch.num_rows() {
        let position = first_position + row as u64;
        record.clear();
        for (key, values) in by_value.iter().filter(|(_, values)| !values.is_null(row)) {
            record.push(if record.is_empty() { b'{' } else { b',' });
            record.extend_from_slice(key);
            values.write(row, &mut record).map_err(of_the_file)?;
        }
        if record.is_empty() {
            rows.start_record();
            rows.end_record(position, 0)?;
        } else {
            record.push(b'}');
            json::decode_record(&record, position, None, rows)?;
        }
    }
    if !by_value.is_empty() {
        rows.findings.declare(|path| path.0.iter().try_fold(record_type, declared_child).cloned());
    }
    rows.supplied = supplied;
    rows.seal();
    Ok(())
}

fn of_the_file(error: Error) -> Error {
    Error::new(ErrorKind::BadFiles, error.to_string())
}

fn declared_child<'a>(ty: &'a Type, step: &Step) -> Option<&'a Type> {
    match (ty, step) {
        (Type::Struct(columns), Step::Field(name)) => {
            position_of(columns.iter().map(|column| &column.name), &fold(name)).map(|index| &columns[index].ty)
        }
        (Type::Array(inner), Step::Element) | (Type::Map { value: inner, .. }, Step::Value) => Some(inner),
        _ => None,
    }
}
