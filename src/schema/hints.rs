//! `schemaHints`: types that a person picks for some columns.

use super::{Change, Column, ColumnPath, Step, Type, common_type, ddl, fold, position_of};
use crate::error::{Result, fail};
use crate::value::Origin;

#[derive(Debug, Clone, Default)]
pub struct Hints(Vec<(Vec<String>, Type)>);

/// What became of hints that met a stored schema.
#[derive(Default)]
pub struct Applied {
    pub added: Vec<Change>,
    /// A line for each hint that would have retyped a column.
    pub ignored: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Inferred,
    Stored,
}

impl Hints {
    pub fn parse(text: &str) -> Result<Self, String> {
        ddl::parse_paths(text).map(Self)
    }

    pub fn has_nested_paths(&self) -> bool {
        self.0.iter().any(|(path, _)| path.len() > 1)
    }

    /// Whether a hint names something inside `parent`, which must then keep its structure.
    pub(super) fn reach_inside(&self, parent: &ColumnPath) -> bool {
        let leads_on = |path: &[String]| path.iter().zip(&parent.0).all(|(name, step)| fold(name) == fold(step.name()));
        self.0.iter().any(|(path, _)| path.len() > parent.0.len() && leads_on(path))
    }

    /// Sets types in a schema that was just inferred.
    pub(super) fn retype(&self, record: &mut Type) -> Result<()> {
        self.apply(record, Stage::Inferred).map(drop)
    }

    /// Adds the columns that a stored schema lacks.
    pub(super) fn extend(&self, record: &mut Type) -> Result<Applied> {
        self.apply(record, Stage::Stored)
    }

    fn apply(&self, record: &mut Type, stage: Stage) -> Result<Applied> {
        let mut walk = Walk { stage, applied: Applied::default() };
        for (path, hinted) in &self.0 {
            walk.descend(record, &mut Origin::Inferred, ColumnPath::default(), path, hinted)?;
        }
        Ok(walk.applied)
    }
}

struct Walk {
    stage: Stage,
    applied: Applied,
}

impl Walk {
    fn descend(
        &mut self,
        ty: &mut Type,
        origin: &mut Origin,
        at: ColumnPath,
        rest: &[String],
        hinted: &Type,
    ) -> Result<()> {
        let Some((name, deeper)) = rest.split_first() else {
            return self.arrive(ty, origin, at, hinted);
        };
        match (&mut *ty, fold(name).as_str()) {
            (Type::Struct(columns), _) => match position_of(columns.iter().map(|column| &column.name), name) {
                Some(index) => {
                    let column = &mut columns[index];
                    if self.stage == Stage::Inferred && deeper.is_empty() {
                        column.name.clone_from(name);
                    }
                    return self.descend(&mut column.ty, &mut column.origin, at.field(&column.name), deeper, hinted);
                }
                None => {
                    let added = wrapped(deeper, hinted);
                    self.applied.added.push(Change::added(&at.field(name), &added, None));
                    columns.push(Column::new(name, added, Origin::Chosen));
                }
            },
            (Type::Array(element), "element") => {
                return self.descend(element, origin, at.join(Step::Element), deeper, hinted);
            }
            (Type::Map { key, .. }, "key") => return self.descend(key, origin, at.join(Step::Key), deeper, hinted),
            (Type::Map { value, .. }, "value") => {
                return self.descend(value, origin, at.join(Step::Value), deeper, hinted);
            }
            (Type::Array(_) | Type::Map { .. }, _) => {
                let inside = if matches!(ty, Type::Array(_)) { "element" } else { "value" };
                fail!(Invalid, "schemaHints names `{at}.{name}`, but `{at}` is {ty}. Write `{at}.{inside}.{name}`.")
            }
            _ => return self.arrive(ty, origin, at, &wrapped(rest, hinted)),
        }
        Ok(())
    }

    fn arrive(&mut self, ty: &mut Type, origin: &mut Origin, at: ColumnPath, hinted: &Type) -> Result<()> {
        if self.stage == Stage::Inferred {
            (*ty, *origin) = (hinted.clone(), Origin::Chosen);
            return Ok(());
        }
        // The stored type may have gained fields, or widened, since the hint first set it.
        let inner = match (&*ty, hinted) {
            (Type::Struct(_), Type::Struct(fields)) => {
                fields.iter().map(|field| (field.name.as_str(), &field.ty)).collect()
            }
            (Type::Array(_), Type::Array(element)) => vec![("element", &**element)],
            (Type::Map { .. }, Type::Map { key, value }) => vec![("key", &**key), ("value", &**value)],
            _ => {
                let widened = *origin == Origin::Chosen && common_type(ty, hinted).as_ref() == Some(ty);
                if ty != hinted && !widened {
                    self.applied.ignored.push(format!(
                        "The hint `{at} {hinted}` has no effect: `{at}` is stored as {ty}. To retype it, delete the stored \
                         schema and reload with INSERT OVERWRITE into a table with overwriteSchema 'true'."
                    ));
                }
                Vec::new()
            }
        };
        inner
            .into_iter()
            .try_for_each(|(name, hinted)| self.descend(ty, origin, at.clone(), &[name.to_owned()], hinted))
    }
}

/// The type that has `hinted` at the end of `path`.
fn wrapped(path: &[String], hinted: &Type) -> Type {
    path.iter().rev().fold(hinted.clone(), |inner, name| match fold(name).as_str() {
        "element" => Type::Array(Box::new(inner)),
        _ => Type::Struct(vec![Column::new(name, inner, Origin::Chosen)]),
    })
}
