//! `cloud_files_state`, `cloud_files_schema_history` and `cloud_files_drift`. None of them writes anything.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::TableReference;
use datafusion::execution::SessionState;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::catalog::find_table;
use super::deferred::{Batches, Deferred, Task};
use super::read_files::string_arguments;
use crate::checkpoint::FileRecord;
use crate::delta::DeltaView;
use crate::error::{Result, fail};
use crate::explore::{self, Subject};
use crate::scan::CloudFilesTable;
use crate::schema::Type;

#[derive(Debug, Clone, Copy)]
enum Function {
    State,
    SchemaHistory,
    Drift,
}

impl Function {
    fn name(self) -> &'static str {
        match self {
            Self::State => "cloud_files_state",
            Self::SchemaHistory => "cloud_files_schema_history",
            Self::Drift => "cloud_files_drift",
        }
    }

    fn schema(self) -> SchemaRef {
        use Type::{BigInt, String, Timestamp};
        let columns: &[(&str, Type)] = match self {
            Self::State => &[
                ("stream", String),
                ("path", String),
                ("size", BigInt),
                ("ingestion_state", String),
                ("rows", BigInt),
                ("rescued_rows", BigInt),
                ("commit_time", Timestamp),
                ("version", BigInt),
                ("error", String),
            ],
            Self::SchemaHistory => &[
                ("version", BigInt),
                ("time", Timestamp),
                ("change", String),
                ("column_name", String),
                ("old_type", String),
                ("new_type", String),
                ("file_path", String),
            ],
            Self::Drift => &[
                ("column_name", String),
                ("kind", String),
                ("rows", BigInt),
                ("example", String),
                ("first_file", String),
                ("suggested_hint", String),
            ],
        };
        Arc::new(Schema::new(
            columns.iter().map(|(name, ty)| Field::new(*name, ty.to_arrow(), true)).collect::<Vec<_>>(),
        ))
    }
}

pub fn register(state: &mut SessionState) {
    for function in [Function::State, Function::SchemaHistory, Function::Drift] {
        state.register_udtf(function.name(), Arc::new(function));
    }
}

impl TableFunctionImpl for Function {
    fn call_with_args(&self, arguments: TableFunctionArgs) -> datafusion::error::Result<Arc<dyn TableProvider>> {
        match string_arguments(arguments.exprs()).as_deref() {
            Some([table]) => Ok(Arc::new(Deferred(Arc::new(Call { function: *self, table: table.as_str().into() })))),
            _ => fail!(Invalid, "{0} takes the name of a table, as a string: {0}('bronze').", self.name()),
        }
    }
}

#[derive(Debug)]
struct Call {
    function: Function,
    table: TableReference,
}

fn texts<S: AsRef<str>>(values: impl Iterator<Item = Option<S>>) -> ArrayRef {
    Arc::new(values.collect::<StringArray>())
}

fn numbers(values: impl Iterator<Item = Option<u64>>) -> ArrayRef {
    Arc::new(values.map(|value| value.map(|value| value as i64)).collect::<Int64Array>())
}

fn times(micros: impl Iterator<Item = Option<i64>>) -> ArrayRef {
    Arc::new(micros.collect::<TimestampMicrosecondArray>().with_timezone("UTC"))
}

fn state_columns(stream: &str, location: &str, records: &[FileRecord]) -> Vec<ArrayRef> {
    let all = || records.iter();
    vec![
        texts(all().map(|_| Some(stream))),
        texts(all().map(|record| Some(format!("{}/{}", location.trim_end_matches('/'), record.file.path)))),
        numbers(all().map(|record| Some(record.file.size))),
        texts(all().map(|record| Some(record.state.name()))),
        numbers(all().map(|record| Some(record.rows))),
        numbers(all().map(|record| Some(record.rescued_rows))),
        times(all().map(|record| (record.time > 0).then_some(record.time))),
        numbers(all().map(|record| (record.time > 0).then_some(record.version))),
        texts(all().map(|record| record.error.as_ref())),
    ]
}

impl Call {
    async fn subject(&self, state: &SessionState) -> Result<Subject> {
        let table = find_table(&self.table, state).await?;
        let table = table.as_deref();
        if let Some(source) = table.and_then(|table| table.downcast_ref::<CloudFilesTable>()) {
            return Ok(Subject::Source(Arc::clone(&source.source)));
        }
        match table.and_then(|table| table.downcast_ref::<DeltaView>()) {
            Some(view) => Ok(Subject::Table(Arc::clone(&view.table))),
            None => fail!(
                Invalid,
                "{} needs the name of a CLOUDFILES or DELTA table of this session, and `{}` is none.",
                self.function.name(),
                self.table
            ),
        }
    }

    async fn columns(&self, state: &SessionState) -> Result<Vec<Vec<ArrayRef>>> {
        let subject = self.subject(state).await?;
        Ok(match self.function {
            Function::State => {
                let mut batches = Vec::new();
                explore::file_states(&subject, |stream, location, records| {
                    batches.push(state_columns(stream, location, records))
                })
                .await?;
                batches
            }
            Function::SchemaHistory => {
                let rows = explore::schema_history(&subject, state).await?;
                let all = || rows.iter();
                vec![vec![
                    numbers(all().map(|row| Some(row.version))),
                    times(all().map(|row| Some(row.time.timestamp_micros()))),
                    texts(all().map(|row| Some(row.kind))),
                    texts(all().map(|row| Some(&row.change.column))),
                    texts(all().map(|row| row.change.old_type.as_ref())),
                    texts(all().map(|row| Some(&row.change.new_type))),
                    texts(all().map(|row| row.change.file_path.as_ref())),
                ]]
            }
            Function::Drift => {
                let rows = explore::drift(&subject, state).await?;
                let all = || rows.iter();
                vec![vec![
                    texts(all().map(|row| row.column.as_ref())),
                    texts(all().map(|row| Some(row.kind))),
                    numbers(all().map(|row| Some(row.rows))),
                    texts(all().map(|row| Some(&row.example))),
                    texts(all().map(|row| Some(&row.first_file))),
                    texts(all().map(|row| row.hint.as_ref())),
                ]]
            }
        })
    }
}

impl Task for Call {
    fn describe(&self) -> (&'static str, Vec<(&'static str, String)>) {
        (
            "CloudFilesFunctionExec",
            vec![("function", self.function.name().to_owned()), ("table", self.table.to_string())],
        )
    }

    fn schema(&self) -> SchemaRef {
        self.function.schema()
    }

    fn run(self: Arc<Self>, state: SessionState, _: ExecutionPlanMetricsSet) -> Batches {
        let schema = self.schema();
        let batches = async move { self.columns(&state).await }
            .into_stream()
            .map_ok(|batches| stream::iter(batches).map(Ok))
            .try_flatten();
        batches.map(move |columns: Result<_>| Ok(RecordBatch::try_new(Arc::clone(&schema), columns?)?)).boxed()
    }
}
