//! A session's catalogs with some tables swapped, for planning one statement.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, CatalogProviderList, SchemaProvider, TableProvider};
use datafusion::common::{ResolvedTableReference, TableReference};
use datafusion::error::Result;
use datafusion::execution::SessionState;

pub type Tables = HashMap<ResolvedTableReference, Arc<dyn TableProvider>>;

pub fn resolve(name: TableReference, state: &SessionState) -> ResolvedTableReference {
    let defaults = &state.config_options().catalog;
    name.resolve(&defaults.default_catalog, &defaults.default_schema)
}

pub async fn find_table(name: &TableReference, state: &SessionState) -> Result<Option<Arc<dyn TableProvider>>> {
    match state.schema_for_ref(name.clone()) {
        Ok(schema) => schema.table(name.table()).await,
        Err(_) => Ok(None),
    }
}

pub fn with_tables(state: &SessionState, tables: Tables) -> SessionState {
    let mut state = state.clone();
    state.register_catalog_list(Arc::new(Overlay {
        inner: Arc::clone(state.catalog_list()),
        scope: (),
        tables: Arc::new(tables),
    }));
    state
}

/// One level of the catalog. `scope` is the names that lead to it.
#[derive(Debug)]
struct Overlay<T: ?Sized, S> {
    inner: Arc<T>,
    scope: S,
    tables: Arc<Tables>,
}

impl CatalogProviderList for Overlay<dyn CatalogProviderList, ()> {
    fn register_catalog(&self, name: String, catalog: Arc<dyn CatalogProvider>) -> Option<Arc<dyn CatalogProvider>> {
        self.inner.register_catalog(name, catalog)
    }

    fn catalog_names(&self) -> Vec<String> {
        self.inner.catalog_names()
    }

    fn catalog(&self, name: &str) -> Option<Arc<dyn CatalogProvider>> {
        Some(Arc::new(Overlay {
            inner: self.inner.catalog(name)?,
            scope: Arc::<str>::from(name),
            tables: Arc::clone(&self.tables),
        }))
    }
}

impl CatalogProvider for Overlay<dyn CatalogProvider, Arc<str>> {
    fn schema_names(&self) -> Vec<String> {
        self.inner.schema_names()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        let scope = (Arc::clone(&self.scope), Arc::<str>::from(name));
        Some(Arc::new(Overlay { inner: self.inner.schema(name)?, scope, tables: Arc::clone(&self.tables) }))
    }
}

#[async_trait]
impl SchemaProvider for Overlay<dyn SchemaProvider, (Arc<str>, Arc<str>)> {
    fn table_names(&self) -> Vec<String> {
        self.inner.table_names()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let (catalog, schema) = self.scope.clone();
        match self.tables.get(&ResolvedTableReference { catalog, schema, table: name.into() }) {
            Some(swapped) => Ok(Some(Arc::clone(swapped))),
            None => self.inner.table(name).await,
        }
    }

    async fn table_type(&self, name: &str) -> Result<Option<datafusion::logical_expr::TableType>> {
        self.inner.table_type(name).await
    }

    fn table_exist(&self, name: &str) -> bool {
        self.inner.table_exist(name)
    }
}
