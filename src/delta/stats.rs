//! A data file's statistics for the Delta log, from its Parquet footer.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Decimal128Type, DecimalType, Fields};
use chrono::{DateTime, Datelike, NaiveDate};
use indexmap::IndexMap;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::Statistics;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::error::Result;
use crate::schema::fold;

/// Which columns get statistics.
#[derive(Debug, Clone)]
pub enum Indexed {
    First(usize),
    /// Folded, with dots between the levels.
    Named(Vec<String>),
}

impl Indexed {
    pub fn of(properties: &HashMap<String, String>) -> Self {
        if let Some(names) = properties.get("delta.dataSkippingStatsColumns") {
            return Self::Named(names.split(',').map(|name| fold(name.trim()).replace('`', "")).collect());
        }
        let count = properties.get("delta.dataSkippingNumIndexedCols").and_then(|count| count.parse::<i64>().ok());
        Self::First(count.map_or(32, |count| count.try_into().unwrap_or(usize::MAX)))
    }
}

type Tree = IndexMap<String, Box<RawValue>>;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Trees {
    min_values: Tree,
    max_values: Tree,
    null_count: Tree,
}

pub fn file_statistics(fields: &Fields, footer: &ParquetMetaData, indexed: &Indexed) -> Result<String> {
    let trees = Walk { footer, indexed, leaf: 0, column: 0 }.fields(fields, "")?;
    let rest = serde_json::to_string(&trees)?;
    Ok(format!("{{\"numRecords\":{},{}", footer.file_metadata().num_rows(), &rest[1..]))
}

struct Walk<'a> {
    footer: &'a ParquetMetaData,
    indexed: &'a Indexed,
    /// The next Parquet column.
    leaf: usize,
    /// The next column as Delta counts them, with a list or a map as one.
    column: usize,
}

fn leaves(ty: &DataType) -> usize {
    match ty {
        DataType::Struct(fields) => fields.iter().map(|field| leaves(field.data_type())).sum(),
        DataType::List(inner) | DataType::Map(inner, _) => leaves(inner.data_type()),
        _ => 1,
    }
}

impl Walk<'_> {
    fn fields(&mut self, fields: &Fields, parent: &str) -> Result<Trees> {
        let mut trees = Trees::default();
        for field in fields {
            let path = format!("{parent}{}.", fold(field.name()));
            let values = match field.data_type() {
                DataType::Struct(inner) => {
                    let Trees { min_values, max_values, null_count } = self.fields(inner, &path)?;
                    let json = |tree: Tree| (!tree.is_empty()).then(|| serde_json::to_string(&tree)).transpose();
                    [json(min_values)?, json(max_values)?, json(null_count)?]
                }
                other => self.column(other, &path),
            };
            for (tree, json) in
                [&mut trees.min_values, &mut trees.max_values, &mut trees.null_count].into_iter().zip(values)
            {
                tree.extend(json.map(RawValue::from_string).transpose()?.map(|json| (field.name().clone(), json)));
            }
        }
        Ok(trees)
    }

    /// The JSON of a column's least value, greatest value and number of NULLs, where each is known.
    fn column(&mut self, ty: &DataType, path: &str) -> [Option<String>; 3] {
        let leaf = self.leaf;
        self.leaf += leaves(ty);
        self.column += 1;
        let is_indexed = match self.indexed {
            Indexed::First(count) => self.column <= *count,
            Indexed::Named(names) => names.iter().any(|name| path.starts_with(&format!("{name}."))),
        };
        let chunks =
            self.footer.row_groups().iter().map(|group| Some((group.num_rows(), group.column(leaf).statistics()?)));
        let Some(chunks) = chunks.collect::<Option<Vec<_>>>().filter(|_| is_indexed && !ty.is_nested()) else {
            return [None, None, None];
        };
        let nulls = chunks.iter().map(|(_, chunk)| chunk.null_count_opt()).sum::<Option<u64>>();
        let filled = chunks.iter().filter(|(rows, chunk)| chunk.null_count_opt() != Some(*rows as u64));
        let bounds: Vec<_> = filled.map(|(_, chunk)| bounds(chunk, ty)).collect::<Option<_>>().unwrap_or_default();
        let order = |a: &&Bound<'_>, b: &&Bound<'_>| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal);
        let least = bounds.iter().map(|(least, _)| least).min_by(order).and_then(|bound| bound.to_json(ty, 0));
        let greatest =
            bounds.iter().map(|(_, greatest)| greatest).max_by(order).and_then(|bound| bound.to_json(ty, 999));
        let (least, greatest) = least.zip(greatest).unzip();
        [least, greatest, nulls.map(|nulls| nulls.to_string())]
    }
}

#[derive(PartialEq, PartialOrd)]
enum Bound<'a> {
    Integer(i128),
    Float(f64),
    Text(&'a str),
}

fn bounds<'a>(statistics: &'a Statistics, ty: &DataType) -> Option<(Bound<'a>, Bound<'a>)> {
    macro_rules! both {
        ($values:expr, $bound:expr) => {
            $values.min_opt().and_then($bound).zip($values.max_opt().and_then($bound))
        };
    }
    match statistics {
        Statistics::Boolean(values) => both!(values, |value| Some(Bound::Integer((*value).into()))),
        Statistics::Int32(values) => both!(values, |value| Some(Bound::Integer((*value).into()))),
        Statistics::Int64(values) => both!(values, |value| Some(Bound::Integer((*value).into()))),
        Statistics::Float(values) => both!(values, |value| Some(Bound::Float((*value).into()))),
        Statistics::Double(values) => both!(values, |value| Some(Bound::Float(*value))),
        Statistics::ByteArray(values) if *ty == DataType::Utf8 => {
            both!(values, |value| value.as_utf8().ok().map(Bound::Text))
        }
        Statistics::FixedLenByteArray(values) => both!(values, |value| {
            let sign = -i128::from(value.data().first()? >> 7);
            Some(Bound::Integer(value.data().iter().fold(sign, |number, byte| number << 8 | i128::from(*byte))))
        }),
        _ => None,
    }
}

impl Bound<'_> {
    /// Delta keeps timestamps to the millisecond; `round_up` microseconds are added before the cut.
    fn to_json(&self, ty: &DataType, round_up: i64) -> Option<String> {
        let is_plain = |year: i32| (1..=9999).contains(&year);
        match (self, ty) {
            (Self::Text(text), _) => serde_json::to_string(text).ok(),
            (Self::Float(number), _) => number.is_finite().then(|| format!("{number:?}")),
            (Self::Integer(number), DataType::Boolean) => Some((*number != 0).to_string()),
            (Self::Integer(number), DataType::Decimal128(precision, scale)) => {
                Some(Decimal128Type::format_decimal(*number, *precision, *scale))
            }
            (Self::Integer(days), DataType::Date32) => NaiveDate::from_epoch_days(*days as i32)
                .filter(|date| is_plain(date.year()))
                .map(|date| format!("\"{date}\"")),
            (Self::Integer(micros), DataType::Timestamp(_, zone)) => {
                let time = DateTime::from_timestamp_micros((*micros as i64).checked_add(round_up)?)
                    .filter(|time| is_plain(time.year()))?;
                Some(format!("\"{}{}\"", time.format("%Y-%m-%dT%H:%M:%S%.3f"), if zone.is_some() { "Z" } else { "" }))
            }
            (Self::Integer(number), _) => Some(number.to_string()),
        }
    }
}
