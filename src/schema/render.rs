//! Arrow values as JSON text, for a STRING column or the rescue column.

use std::io::Write;

use arrow::array::{Array, AsArray, GenericListArray, OffsetSizeTrait};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Float16Type, Float32Type, Float64Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use base64::Engine;

use crate::error::Result;

pub fn write_json_string(text: &str, out: &mut Vec<u8>) {
    // Writing a string to memory cannot fail.
    let _ = serde_json::to_writer(out, text);
}

type WriteValue<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<()> + 'a>;

/// Writes the values of one array. Times are ISO 8601 text, and bytes are Base64.
pub struct Renderer<'a> {
    nulls: Option<NullBuffer>,
    write: WriteValue<'a>,
}

impl<'a> Renderer<'a> {
    pub fn new(array: &'a dyn Array) -> Result<Self> {
        let write: WriteValue<'a> = match array.data_type() {
            DataType::Struct(fields) => {
                let columns = array.as_struct().columns().iter().map(|column| Self::new(column));
                let members: Vec<_> =
                    fields.iter().map(|field| field.name()).zip(columns.collect::<Result<Vec<_>>>()?).collect();
                Box::new(move |row, out| {
                    let present = members.iter().filter(|(_, value)| !value.is_null(row));
                    enclose(b"{}", present, out, |(name, value), out| {
                        write_json_string(name, out);
                        out.push(b':');
                        value.write(row, out)
                    })
                })
            }
            DataType::List(_) => list(array.as_list::<i32>())?,
            DataType::LargeList(_) => list(array.as_list::<i64>())?,
            DataType::FixedSizeList(_, size) => {
                let (element, size) = (Self::new(array.as_fixed_size_list().values())?, *size as usize);
                Box::new(move |row, out| {
                    enclose(b"[]", row * size..(row + 1) * size, out, |at, out| element.write(at, out))
                })
            }
            DataType::Map(..) => {
                let map = array.as_map();
                let (keys, values, offsets) = (Self::new(map.keys())?, Self::new(map.values())?, map.value_offsets());
                Box::new(move |row, out| {
                    enclose(b"{}", offsets[row] as usize..offsets[row + 1] as usize, out, |at, out| {
                        write_json_string(&keys.text(at)?, out);
                        out.push(b':');
                        values.write(at, out)
                    })
                })
            }
            DataType::Dictionary(..) if !array.as_any_dictionary().values().is_empty() => {
                let dictionary = array.as_any_dictionary();
                let (keys, values) = (dictionary.normalized_keys(), Self::new(dictionary.values())?);
                Box::new(move |row, out| values.write(keys[row], out))
            }
            DataType::Union(fields, _) => {
                let union = array.as_union();
                let variants = fields.iter().map(|(id, _)| Ok((id, Self::new(union.child(id))?)));
                let variants = variants.collect::<Result<std::collections::HashMap<_, _>>>()?;
                Box::new(move |row, out| variants[&union.type_id(row)].write(union.value_offset(row), out))
            }
            DataType::Float16 => float(move |row| array.as_primitive::<Float16Type>().value(row).to_f32()),
            DataType::Float32 => float(move |row| array.as_primitive::<Float32Type>().value(row)),
            DataType::Float64 => float(move |row| array.as_primitive::<Float64Type>().value(row)),
            DataType::Binary => base64(move |row| array.as_binary::<i32>().value(row)),
            DataType::LargeBinary => base64(move |row| array.as_binary::<i64>().value(row)),
            DataType::BinaryView => base64(move |row| array.as_binary_view().value(row)),
            DataType::FixedSizeBinary(_) => base64(move |row| array.as_fixed_size_binary().value(row)),
            other => {
                let bare = other.is_numeric() || *other == DataType::Boolean;
                let formatter = ArrayFormatter::try_new(array, &FormatOptions::new())?;
                Box::new(move |row, out| {
                    let text = formatter.value(row).try_to_string()?;
                    if bare {
                        out.extend_from_slice(text.as_bytes())
                    } else {
                        write_json_string(&text, out)
                    }
                    Ok(())
                })
            }
        };
        Ok(Self { nulls: array.logical_nulls(), write })
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    pub fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        if self.is_null(row) { Ok(out.write_all(b"null")?) } else { (self.write)(row, out) }
    }

    /// The value as a STRING column holds it: JSON, but with no quotes around a lone string.
    pub fn text(&self, row: usize) -> Result<String> {
        let mut json = Vec::new();
        self.write(row, &mut json)?;
        Ok(if json.starts_with(b"\"") {
            serde_json::from_slice(&json)?
        } else {
            String::from_utf8_lossy(&json).into_owned()
        })
    }
}

fn enclose<T>(
    brackets: &[u8; 2],
    items: impl Iterator<Item = T>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    out.push(brackets[0]);
    for (index, item) in items.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(item, out)?;
    }
    out.push(brackets[1]);
    Ok(())
}

fn list<O: OffsetSizeTrait>(list: &GenericListArray<O>) -> Result<WriteValue<'_>> {
    let (element, offsets) = (Renderer::new(list.values())?, list.value_offsets());
    Ok(Box::new(move |row, out| {
        enclose(b"[]", offsets[row].as_usize()..offsets[row + 1].as_usize(), out, |at, out| element.write(at, out))
    }))
}

/// A FLOAT is written with all the digits of its value, as it would be after widening.
fn float<'a, F: Into<f64>>(value: impl Fn(usize) -> F + 'a) -> WriteValue<'a> {
    Box::new(move |row, out| {
        Ok(match value(row).into() {
            f64::INFINITY => out.write_all(b"Infinity"),
            f64::NEG_INFINITY => out.write_all(b"-Infinity"),
            other => write!(out, "{other:?}"),
        }?)
    })
}

fn base64<'a>(value: impl Fn(usize) -> &'a [u8] + 'a) -> WriteValue<'a> {
    Box::new(move |row, out| Ok(write!(out, "\"{}\"", base64::prelude::BASE64_STANDARD.encode(value(row)))?))
}
