//! The CLOUDFILES table as the catalog holds it. Creating one reads no file.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use parking_lot::Mutex;

use super::{Metadata, Source, SourceView, Storing};
use crate::blocking::block_on;
use crate::error::Result;

pub struct CloudFilesTable {
    pub source: Arc<Source>,
    /// The session's settings and stores, without its catalog, which holds this table.
    state: SessionState,
    /// For plain DataFusion, which asks for a schema and cannot wait. Our own entry point resolves one each time.
    view: Mutex<Option<Arc<SourceView>>>,
}

impl CloudFilesTable {
    pub fn new(source: Source, mut state: SessionState) -> Self {
        state.register_catalog_list(Arc::new(datafusion::catalog::MemoryCatalogProviderList::new()));
        Self { source: Arc::new(source), state, view: Mutex::default() }
    }

    pub async fn resolve(&self, metadata: Metadata, storing: Storing, state: &dyn Session) -> Result<SourceView> {
        let schema = self.source.schema_for_query(storing, state).await?;
        Ok(SourceView::new(Arc::clone(&self.source), schema, metadata))
    }

    /// The view that plain DataFusion sees. It is kept, since plans made from it must stay valid.
    pub fn plain_view(&self) -> Result<Arc<SourceView>> {
        if let Some(view) = self.view.lock().clone() {
            return Ok(view);
        }
        let view = Arc::new(block_on(self.resolve(Metadata::Hidden, Storing::Never, &self.state))?);
        Ok(if view.resolved.columns.is_empty() { view } else { Arc::clone(self.view.lock().get_or_insert(view)) })
    }
}

#[async_trait]
impl TableProvider for CloudFilesTable {
    /// An error here comes again from the scan.
    fn schema(&self) -> SchemaRef {
        let view = self.plain_view().inspect_err(|cause| tracing::warn!("{cause}"));
        view.map_or_else(|_| Arc::new(Schema::empty()), |view| view.schema())
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::error::Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        self.plain_view()?.scan(state, projection, filters, limit).await
    }
}

impl std::fmt::Debug for CloudFilesTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "CloudFilesTable({})", self.source.zone.root)
    }
}
