//! Matches a query's columns to a table's by name, at every depth, and finds the schema that holds both.

use std::collections::HashMap;

use arrow::datatypes::{DataType as Arrow, Fields};
use delta_kernel::engine::arrow_conversion::{TryIntoArrow, TryIntoKernel};
use delta_kernel::schema::{ArrayType, DataType, MapType, StructField, StructType};

use crate::error::{Result, error, fail};
use crate::schema::{Change, ColumnPath, Step, Type, common_type, fold};
use crate::value::Origin;

/// How far a table's columns may widen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Widening {
    /// Numbers must then fit their column one by one.
    Never,
    Lossless,
    AlsoToString,
}

pub struct Alignment {
    pub schema: StructType,
    /// How it differs from the table's.
    pub changes: Vec<Change>,
}

impl Alignment {
    /// Whether the table's files must be rewritten.
    pub fn widens(&self) -> bool {
        self.changes.iter().any(|change| change.old_type.is_some())
    }
}

/// With no `table`, the schema for a new one.
pub fn align(table: Option<&StructType>, query: &Fields, widening: Widening) -> Result<Alignment> {
    let mut merger = Merger { widening, changes: Vec::new() };
    let schema = merger.fields(table, query, &ColumnPath::default())?;
    Ok(Alignment { schema, changes: merger.changes })
}

struct Merger {
    widening: Widening,
    changes: Vec<Change>,
}

fn to_delta(ty: &Type) -> Result<DataType> {
    (&ty.to_arrow()).try_into_kernel().map_err(|cause| error!(Mismatch, "A Delta table cannot hold {ty}: {cause}"))
}

impl Merger {
    fn fields(&mut self, table: Option<&StructType>, query: &Fields, at: &ColumnPath) -> Result<StructType> {
        let mut fields: Vec<StructField> = table.into_iter().flat_map(StructType::fields).cloned().collect();
        let mut places: HashMap<_, _> =
            fields.iter().enumerate().map(|(index, field)| (fold(&field.name), Some(index))).collect();
        for given in query {
            let path = at.field(given.name());
            match places.insert(fold(given.name()), None) {
                Some(Some(index)) => {
                    fields[index].data_type = self.merge(&fields[index].data_type, given.data_type(), path)?
                }
                Some(None) => fail!(
                    Invalid,
                    "The query has two columns named `{path}`, and Delta ignores letter case. Rename one."
                ),
                None => {
                    let ty = Type::from_arrow(given.data_type(), Origin::Inferred)?;
                    self.changes.push(Change::added(&path, &ty, None));
                    fields.push(StructField::nullable(given.name(), to_delta(&ty)?));
                }
            }
        }
        StructType::try_new(fields)
            .map_err(|cause| error!(Mismatch, "A Delta table cannot have these columns: {cause}"))
    }

    fn merge(&mut self, table: &DataType, query: &Arrow, at: ColumnPath) -> Result<DataType> {
        Ok(match (table, query) {
            (_, Arrow::Null) => table.clone(),
            (_, Arrow::Dictionary(_, values)) => self.merge(table, values, at)?,
            (DataType::Struct(known), Arrow::Struct(given)) => self.fields(Some(known), given, &at)?.into(),
            (DataType::Array(known), Arrow::List(given) | Arrow::LargeList(given) | Arrow::FixedSizeList(given, _)) => {
                ArrayType::new(
                    self.merge(&known.element_type, given.data_type(), at.join(Step::Element))?,
                    known.contains_null,
                )
                .into()
            }
            (DataType::Map(known), Arrow::Map(entry, _)) if let Arrow::Struct(pair) = entry.data_type() => {
                let key = self.merge(&known.key_type, pair[0].data_type(), at.join(Step::Key))?;
                let value = self.merge(&known.value_type, pair[1].data_type(), at.join(Step::Value))?;
                MapType::new(key, value, known.value_contains_null).into()
            }
            _ => self.merge_scalars(table, query, at)?,
        })
    }

    fn merge_scalars(&mut self, table: &DataType, query: &Arrow, at: ColumnPath) -> Result<DataType> {
        let stored: Arrow = table.try_into_arrow()?;
        let (known, given) = (Type::from_arrow(&stored, Origin::Inferred)?, Type::from_arrow(query, Origin::Inferred)?);
        let wider = match common_type(&known, &given) {
            Some(_) if self.widening == Widening::Never && stored.is_numeric() && query.is_numeric() => known.clone(),
            Some(common) => common,
            None if known == Type::String && !given.is_nested() => Type::String,
            // No type holds both, but these values may still fit. Each is checked as it is written.
            None if stored.is_numeric() && query.is_numeric() => known.clone(),
            None if given == Type::String
                && self.widening == Widening::AlsoToString
                && !known.is_nested()
                && known != Type::Binary =>
            {
                Type::String
            }
            None => {
                let to_string =
                    if given == Type::String && !known.is_nested() { " set widenToString 'true'," } else { "" };
                fail!(
                    Mismatch,
                    "`{at}` is {known} in the table and {given} in the query, and mergeSchema does not turn one into the other. \
                     Nothing was written. Give the source that type with schemaHints or CAST,{to_string} or rebuild the \
                     table with INSERT OVERWRITE and overwriteSchema 'true'."
                )
            }
        };
        if wider == known {
            return Ok(table.clone());
        }
        self.changes.push(Change::widened(&at, &known, &wider, None));
        to_delta(&wider)
    }
}
