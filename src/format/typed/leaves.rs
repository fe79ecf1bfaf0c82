//! Replaces scalar columns at any depth, where a reader's Arrow type is not the one to keep.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray, make_array};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};

use crate::error::Result;

/// Gives a leaf's replacement, if it needs one.
pub type Replace = dyn Fn(&Field, &ArrayRef) -> Result<Option<ArrayRef>>;

/// `declared` has the structure of `batch`, and supplies the fields that `replace` is shown.
pub fn replace_leaves(declared: &Schema, batch: RecordBatch, replace: &Replace) -> Result<RecordBatch> {
    let record = Field::new_struct("", declared.fields().clone(), false);
    Ok(replace_in(&record, Arc::new(StructArray::from(batch)), replace)?.as_struct().into())
}

fn children(ty: &DataType) -> &[FieldRef] {
    match ty {
        DataType::Struct(fields) => fields,
        DataType::List(inner) | DataType::Map(inner, _) => std::slice::from_ref(inner),
        _ => &[],
    }
}

fn replace_in(declared: &Field, array: ArrayRef, replace: &Replace) -> Result<ArrayRef> {
    let declared_children = children(declared.data_type());
    if declared_children.is_empty() {
        return Ok(replace(declared, &array)?.unwrap_or(array));
    }
    let data = array.to_data();
    let (mut fields, mut arrays) = (Vec::new(), Vec::new());
    for ((declared, field), child) in declared_children.iter().zip(children(array.data_type())).zip(data.child_data()) {
        let child = replace_in(declared, make_array(child.clone()), replace)?;
        fields.push(Arc::new(field.as_ref().clone().with_data_type(child.data_type().clone())));
        arrays.push(child.into_data());
    }
    let ty = match array.data_type() {
        DataType::List(_) => DataType::List(fields.remove(0)),
        DataType::Map(_, sorted) => DataType::Map(fields.remove(0), *sorted),
        _ => DataType::Struct(fields.into()),
    };
    if ty == *array.data_type() {
        return Ok(array);
    }
    Ok(make_array(data.into_builder().data_type(ty).child_data(arrays).build()?))
}
