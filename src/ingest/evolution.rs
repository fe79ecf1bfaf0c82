//! A stream's schema: where its first version comes from, and what drift does to it.

use super::run::Run;
use super::{Planned, Query};
use crate::discover::SourceFile;
use crate::error::{ErrorKind, Result, fail, some_of};
use crate::scan::{Batch, Resolved, Source, SourceSchema, SourceView};
use crate::schema::{Column, EvolutionMode, Finding, Observed, SchemaVersion, Step, position_of};
use crate::value::Origin;

/// Whether a batch that was read can be committed.
#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Commit,
    ReadAgain,
}

impl Run {
    pub(super) fn view(&self, schema: &SchemaVersion, batch: std::sync::Arc<Batch>) -> Result<SourceView> {
        Ok(SourceView::new(self.load.source.clone(), SourceSchema::of(schema)?, self.load.query.metadata())
            .pinned_to(batch))
    }

    /// Plans the query over no files, for what the plan says.
    pub(super) async fn dry_plan(&self, schema: &SchemaVersion) -> Result<Planned> {
        Query::plan(&*self.load.query, self.view(schema, Batch::new([].into(), false))?, &self.state).await
    }

    /// Infers a schema. If the stream has had one, the columns that it passed to the table keep the table's types.
    pub(super) async fn infer(&self, files: &[SourceFile], after: Option<&SchemaVersion>) -> Result<Option<Resolved>> {
        let source = &self.load.source;
        let mut schema = match source.propose(files, after, &self.state).await {
            Ok(Some(schema)) => schema,
            Err(cause) if cause.kind() != ErrorKind::BadFiles => return Err(cause),
            // The run names each bad file itself.
            _ => return Ok(None),
        };
        let rebuilds = self.load.mode == crate::delta::WriteMode::Overwrite && self.load.table.options.overwrite_schema;
        if let Some(table) = self.stream.log.columns()?.filter(|_| self.stream.head().is_some() && !rebuilds) {
            let unchanged = self.dry_plan(&schema).await?.unchanged;
            for column in schema.columns.iter_mut().filter(|column| column.origin == Origin::Inferred) {
                let stored = unchanged
                    .get(&column.name)
                    .and_then(|name| position_of(table.iter().map(|column| &column.name), name));
                if let Some(stored) = stored {
                    column.ty.keep(&table[stored].ty);
                }
            }
        }
        Ok(Some(Resolved::Proposed(schema)))
    }

    /// Stores a version, or takes the one that a rival stored first. Returns whether it was ours.
    pub(super) async fn store_schema(&mut self, proposed: SchemaVersion) -> Result<bool> {
        let columns = proposed.columns.clone();
        let stored = Source::store(&self.schemas, proposed, &self.events).await?;
        self.schema_changes += stored.changes.len() as u64;
        Ok(self.schema.insert(stored).columns == columns)
    }

    /// Applies the evolution mode to what a batch found.
    pub(super) async fn judge(
        &mut self,
        schema: &SchemaVersion,
        findings: &[Finding],
        batch: &Batch,
    ) -> Result<Verdict> {
        let source = self.load.source.clone();
        let (policy, path) =
            (&source.options.policy, |file: usize| source.zone.root.describe(&batch.files[file].file.path));
        let (columns, changes) =
            if policy.acts_on_drift() { policy.evolve(&schema.columns, findings, path)? } else { Default::default() };
        let Some(first) = changes.first() else {
            check_nothing_unseen(findings, batch, policy.rescue_column.as_deref(), path)?;
            return Ok(Verdict::Commit);
        };
        let file = first.file_path.clone().unwrap_or_default();
        let described: Vec<_> = changes.iter().map(|change| format!("{} {}", change.column, change.new_type)).collect();
        if policy.mode == EvolutionMode::FailOnNewColumns {
            fail!(
                Mismatch,
                "{file} and its batch have columns that the stored schema lacks: {}. Nothing of the batch was loaded. To accept them, add schemaHints '{}'.",
                some_of(changes.iter().map(|change| &change.column), ", "),
                described.join(", ").replace('\'', "''")
            );
        }
        let is_ours = self.store_schema(schema.next(columns, changes)).await?;
        if is_ours && policy.mode == EvolutionMode::AddNewColumns && !source.options.restart_on_schema_change {
            fail!(
                SchemaEvolved,
                "UNKNOWN_FIELD_EXCEPTION: {file} and its batch have new columns: {}. They are now in the stored schema, and nothing \
                 of the batch was loaded. Run the statement again, or set restartOnSchemaChange 'true' to carry on by itself.",
                some_of(described, ", ")
            );
        }
        Ok(Verdict::ReadAgain)
    }
}

/// Fails if the query takes a column whose value was rescued, or a malformed record, and leaves the rescue column behind.
fn check_nothing_unseen(
    findings: &[Finding],
    batch: &Batch,
    rescue_column: Option<&str>,
    path: impl Fn(usize) -> String,
) -> Result<()> {
    let Some((selected, rescue_column)) = batch.unguarded_columns().zip(rescue_column) else { return Ok(()) };
    for finding in findings {
        let what = match (&finding.observed, finding.path.0.first()) {
            (Observed::Malformed, _) => "a malformed record".to_owned(),
            (observed, Some(Step::Field(name))) if selected.contains(name) => match observed {
                Observed::NewColumn(_) => format!("a new field, `{}`", finding.path),
                Observed::Surplus => format!("a second or a more exact value for `{}`", finding.path),
                _ => format!("a value that does not fit `{}`", finding.path),
            },
            _ => continue,
        };
        fail!(
            Mismatch,
            "{} has {what}: {}. It was rescued, but the query leaves out {rescue_column}, so it would be lost. Nothing of the batch \
             was loaded. Select {rescue_column} too, or filter on it.",
            path(finding.first.file),
            finding.example
        );
    }
    Ok(())
}

impl crate::delta::Log {
    /// The table's columns, if there is a table.
    fn columns(&self) -> Result<Option<Vec<Column>>> {
        use delta_kernel::engine::arrow_conversion::TryIntoArrow;
        let Some(state) = &self.state else { return Ok(None) };
        let schema: arrow::datatypes::Schema = (&state.metadata.parse_schema()?).try_into_arrow()?;
        Column::all_from_arrow(schema.fields(), Origin::Inferred).map(Some)
    }
}
