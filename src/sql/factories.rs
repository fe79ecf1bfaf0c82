//! `CREATE EXTERNAL TABLE … STORED AS CLOUDFILES` and `… STORED AS DELTA`.

use std::sync::Arc;

use arrow::datatypes::Fields;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider, TableProviderFactory};
use datafusion::execution::SessionState;
use datafusion::logical_expr::CreateExternalTable;
use delta_kernel::schema::{StructField, StructType};

use crate::delta::{DeltaTable, DeltaView, Widening, align};
use crate::error::{Result, error, fail};
use crate::options::{Purpose, TargetOptions};
use crate::scan::{CloudFilesTable, Source};
use crate::schema::Column;
use crate::store::Location;
use crate::value::Origin;

pub fn session_state(session: &dyn Session) -> Result<&SessionState> {
    session
        .as_any()
        .downcast_ref()
        .ok_or_else(|| error!(Unsupported, "CLOUDFILES and DELTA tables need DataFusion's own SessionState."))
}

fn location(command: &CreateExternalTable) -> Result<&str> {
    if !command.column_defaults.is_empty() || !command.constraints.is_empty() || !command.order_exprs.is_empty() {
        fail!(Unsupported, "A {} table takes no DEFAULT, PRIMARY KEY, UNIQUE or WITH ORDER.", command.file_type);
    }
    match command.locations.as_slice() {
        [only] => Ok(only),
        _ => fail!(
            Invalid,
            "A {} table has one LOCATION. For several folders, use a glob such as '{{a,b}}'.",
            command.file_type
        ),
    }
}

/// DataFusion passes these as they were written, with any quotes.
fn partition_names(command: &CreateExternalTable) -> Vec<String> {
    command.table_partition_cols.iter().map(|name| name.trim_matches(['"', '`']).to_owned()).collect()
}

fn declared_fields(command: &CreateExternalTable) -> Option<&Fields> {
    Some(command.schema.fields()).filter(|fields| !fields.is_empty())
}

#[derive(Debug)]
pub struct CloudFilesFactory;

#[async_trait]
impl TableProviderFactory for CloudFilesFactory {
    async fn create(
        &self,
        session: &dyn Session,
        command: &CreateExternalTable,
    ) -> datafusion::error::Result<Arc<dyn TableProvider>> {
        if !command.table_partition_cols.is_empty() {
            fail!(
                Invalid,
                "A CLOUDFILES table takes no PARTITIONED BY: k=v folders become columns. See partitionColumns and schemaHints."
            );
        }
        let columns =
            declared_fields(command).map(|fields| Column::all_from_arrow(fields, Origin::Chosen)).transpose()?;
        let source = Source::new(
            command.name.table().to_owned(),
            location(command)?,
            &command.options,
            columns,
            Purpose::Table,
            session,
        )
        .await?;
        Ok(Arc::new(CloudFilesTable::new(
            Source { is_unbounded: command.unbounded, ..source },
            session_state(session)?.clone(),
        )))
    }
}

#[derive(Debug)]
pub struct DeltaFactory;

#[async_trait]
impl TableProviderFactory for DeltaFactory {
    async fn create(
        &self,
        session: &dyn Session,
        command: &CreateExternalTable,
    ) -> datafusion::error::Result<Arc<dyn TableProvider>> {
        if command.unbounded {
            fail!(Invalid, "UNBOUNDED belongs on the CLOUDFILES table, not on the DELTA table.");
        }
        let options = TargetOptions::parse(&command.options)?;
        let locate = |text: &str| Location::resolve(text, &options.credentials, session.runtime_env());
        let table = DeltaTable {
            name: command.name.table().to_owned(),
            location: locate(location(command)?)?,
            checkpoint_location: options.checkpoint_location.as_deref().map(locate).transpose()?,
            declared: declared_fields(command).map(declared_schema).transpose()?,
            partition_by: partition_names(command),
            options,
        };
        Ok(Arc::new(DeltaView::new(Arc::new(table))))
    }
}

fn declared_schema(fields: &Fields) -> Result<StructType> {
    let schema = align(None, fields, Widening::Never)?.schema;
    let with_constraint = |(field, given): (&StructField, &arrow::datatypes::FieldRef)| StructField {
        nullable: given.is_nullable(),
        ..field.clone()
    };
    Ok(StructType::try_new(schema.fields().zip(fields).map(with_constraint))?)
}
