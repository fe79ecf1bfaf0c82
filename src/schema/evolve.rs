//! The policy that turns what was seen into a schema, and drift into the next one.

use super::hints::Applied;
use super::{Change, Column, ColumnPath, Finding, Hints, Members, Observed, Step, Type, Typing, position_of};
use crate::error::{Result, fail};
use crate::value::Origin;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EvolutionMode {
    AddNewColumns,
    AddNewColumnsWithTypeWidening,
    Rescue,
    FailOnNewColumns,
    None,
}

#[derive(Debug, Clone)]
pub struct Policy {
    pub mode: EvolutionMode,
    pub typing: Typing,
    pub hints: Hints,
    pub widen_to_string: bool,
    pub max_columns: usize,
    pub rescue_column: Option<String>,
}

impl Policy {
    /// Whether drift can change the schema or fail the statement, and so must be described.
    pub fn acts_on_drift(&self) -> bool {
        !matches!(self.mode, EvolutionMode::Rescue | EvolutionMode::None)
    }

    /// The first schema for records with these keys.
    pub fn infer(&self, mut members: Members) -> Result<Vec<Column>> {
        if let Some(name) = &self.rescue_column {
            members.remove(name);
        }
        self.declare(members.to_columns(&ColumnPath::default(), self.typing, &self.hints))
    }

    /// The first schema for known columns.
    pub fn declare(&self, columns: Vec<Column>) -> Result<Vec<Column>> {
        let mut record = Type::Struct(columns);
        self.hints.retype(&mut record)?;
        self.checked(record)
    }

    /// Adds the hinted columns that a stored schema lacks.
    pub fn approve(&self, columns: &[Column]) -> Result<(Vec<Column>, Applied)> {
        let mut record = Type::Struct(columns.to_vec());
        let applied = self.hints.extend(&mut record)?;
        Ok((self.checked(record)?, applied))
    }

    /// The type for a finding's column: a new one's, or a wider one for `current`.
    pub fn proposal(&self, finding: &Finding, current: Option<&Type>) -> Option<Type> {
        match &finding.observed {
            Observed::NewColumn(shape) => Some(shape.to_type(&finding.path, self.typing, &self.hints)),
            other => other.wider_type(current?, self.widen_to_string),
        }
    }

    /// The schema with the new columns in `findings`, and wider types if the mode allows them.
    pub fn evolve(
        &self,
        columns: &[Column],
        findings: &[Finding],
        file_path: impl Fn(usize) -> String,
    ) -> Result<(Vec<Column>, Vec<Change>)> {
        let mut record = Type::Struct(columns.to_vec());
        let mut changes = Vec::new();
        for finding in findings {
            let file = || Some(file_path(finding.first.file));
            match (&finding.observed, finding.path.0.split_last()) {
                (Observed::NewColumn(_), Some((Step::Field(name), parent))) => {
                    if let Some(Type::Struct(siblings)) = parent.iter().try_fold(&mut record, Type::child_mut)
                        && position_of(siblings.iter().map(|column| &column.name), name).is_none()
                        && let Some(ty) = self.proposal(finding, None)
                    {
                        changes.push(Change::added(&finding.path, &ty, file()));
                        siblings.push(Column::new(name, ty, Origin::Inferred));
                    }
                }
                _ if self.mode == EvolutionMode::AddNewColumnsWithTypeWidening => {
                    if let Some(current) = finding.path.0.iter().try_fold(&mut record, Type::child_mut)
                        && let Some(wider) = self.proposal(finding, Some(current))
                    {
                        changes.push(Change::widened(&finding.path, current, &wider, file()));
                        *current = wider;
                    }
                }
                _ => {}
            }
        }
        Ok((self.checked(record)?, changes))
    }

    fn checked(&self, record: Type) -> Result<Vec<Column>> {
        if record.leaves() > self.max_columns {
            let (path, keys) = widest(&record, ColumnPath::default());
            let advice = if path.0.is_empty() {
                "Declare the columns that you need, or raise maxColumns.".to_owned()
            } else {
                format!(
                    "`{path}` has {keys} keys or more. If they are data, add schemaHints '{path} MAP<STRING,STRING>' before \
                     the schema is stored; else raise maxColumns."
                )
            };
            fail!(
                Mismatch,
                "The schema would have more than {} columns (maxColumns), and is left as it was. {advice}",
                self.max_columns
            );
        }
        let Type::Struct(columns) = record else { return Ok(Vec::new()) };
        if let Some(name) = &self.rescue_column
            && position_of(columns.iter().map(|column| &column.name), name).is_some()
        {
            fail!(
                Invalid,
                "`{name}` is both a column and the rescue column. Choose another name with rescuedDataColumn."
            );
        }
        Ok(columns)
    }
}

/// The struct with the most fields, and their number.
fn widest(ty: &Type, at: ColumnPath) -> (ColumnPath, usize) {
    match ty {
        Type::Array(element) => widest(element, at.join(Step::Element)),
        Type::Map { value, .. } => widest(value, at.join(Step::Value)),
        Type::Struct(columns) => {
            let nested = columns.iter().filter(|column| column.ty.is_nested());
            let inner = nested.map(|column| widest(&column.ty, at.field(&column.name))).max_by_key(|(_, keys)| *keys);
            inner.filter(|(_, keys)| *keys > columns.len()).unwrap_or((at, columns.len()))
        }
        _ => (at, 0),
    }
}
