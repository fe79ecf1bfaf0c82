//! `DELETE`, `UPDATE`, `OPTIMIZE` and `VACUUM`, which delta-rs carries out. None of them touches a checkpoint.

use std::sync::Arc;
use std::time::Duration;

use datafusion::common::Column;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::Expr;
use deltalake_core::delta_datafusion::planner::DeltaPlanner;
use deltalake_core::operations::vacuum::VacuumMode;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::log::log_store;
use super::{DeltaTable, Log};
use crate::error::{Result, fail};

#[derive(Debug, Clone)]
pub enum Maintenance {
    Delete {
        filter: Option<Expr>,
    },
    Update {
        filter: Option<Expr>,
        assignments: Vec<(String, Expr)>,
    },
    Optimize,
    /// For the table's own retention, unless a longer one is given.
    Vacuum {
        retention: Option<Duration>,
        is_dry_run: bool,
    },
}

impl Maintenance {
    /// The names of the numbers that [`Self::run`] gives.
    pub fn columns(&self) -> &'static [&'static str] {
        match self {
            Self::Delete { .. } | Self::Update { .. } => &["count"],
            Self::Optimize => &["files_added", "files_removed"],
            Self::Vacuum { .. } => &["files_deleted"],
        }
    }

    pub async fn run(self, target: &DeltaTable, state: &SessionState) -> Result<Vec<u64>> {
        if !Log::exists_at(&target.location).await? {
            return Ok(vec![0; self.columns().len()]);
        }
        target.location.register(state.runtime_env());
        // delta-rs plans nodes of its own, so it gets a copy of the session with its planner in it.
        let session = Arc::new(
            SessionStateBuilder::new_from_existing(state.clone()).with_query_planner(DeltaPlanner::new()).build(),
        );
        let mut table = deltalake_core::DeltaTable::new(log_store(&target.location));
        table.load().await?;
        let snappy = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        Ok(match self {
            Self::Delete { filter } => {
                let delete = filter.into_iter().fold(table.delete(), |delete, filter| delete.with_predicate(filter));
                vec![delete.with_session_state(session).await?.1.num_deleted_rows.unwrap_or_default() as u64]
            }
            Self::Update { filter, assignments } => {
                let update = filter.into_iter().fold(table.update(), |update, filter| update.with_predicate(filter));
                let update = assignments
                    .into_iter()
                    .fold(update, |update, (name, value)| update.with_update(Column::new_unqualified(name), value));
                vec![update.with_session_state(session).await?.1.num_updated_rows as u64]
            }
            Self::Optimize => {
                let metrics = table.optimize().with_session_state(session).with_writer_properties(snappy).await?.1;
                vec![metrics.num_files_added, metrics.num_files_removed]
            }
            Self::Vacuum { retention, is_dry_run } => {
                if let Some(way) =
                    target.checkpoint_location.as_ref().and_then(|location| location.inside(&target.location))
                    && !way.starts_with(['_', '.'])
                {
                    fail!(
                        Doubt,
                        "VACUUM would delete the checkpoints in `{way}`. Move them to a folder whose name starts with _."
                    );
                }
                let vacuum = table.vacuum().with_mode(VacuumMode::Full).with_dry_run(is_dry_run);
                let retention = retention.and_then(|retention| chrono::Duration::from_std(retention).ok());
                vec![
                    retention
                        .into_iter()
                        .fold(vacuum, |vacuum, period| vacuum.with_retention_period(period))
                        .await?
                        .1
                        .files_deleted
                        .len() as u64,
                ]
            }
        })
    }
}
