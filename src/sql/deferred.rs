//! A plan for work that starts only when its rows are asked for, so that `EXPLAIN` is harmless.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::provider_as_source;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};

use super::factories::session_state;
use crate::error::Result;

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

pub trait Task: fmt::Debug + Send + Sync + 'static {
    /// The node's name in a plan, and what it works on.
    fn describe(&self) -> (&'static str, Vec<(&'static str, String)>);

    fn schema(&self) -> SchemaRef;

    fn is_endless(&self) -> bool {
        false
    }

    fn run(self: Arc<Self>, state: SessionState, metrics: ExecutionPlanMetricsSet) -> Batches;
}

pub fn one_batch(work: impl Future<Output = Result<RecordBatch>> + Send + 'static) -> Batches {
    work.into_stream().boxed()
}

pub fn counts_schema(names: &[&str]) -> SchemaRef {
    Arc::new(Schema::new(
        names.iter().map(|name| Field::new(*name, DataType::UInt64, *name == "version")).collect::<Vec<_>>(),
    ))
}

pub fn counts_row(schema: SchemaRef, counts: impl IntoIterator<Item = Option<u64>>) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new(
        schema,
        counts.into_iter().map(|count| Arc::new(UInt64Array::from(vec![count])) as ArrayRef).collect(),
    )?)
}

#[derive(Debug)]
pub struct Deferred(pub Arc<dyn Task>);

impl Deferred {
    pub fn plan(task: impl Task) -> Result<LogicalPlan> {
        let table = provider_as_source(Arc::new(Self(Arc::new(task))));
        Ok(LogicalPlanBuilder::scan(datafusion::logical_expr::UNNAMED_TABLE, table, None)?.build()?)
    }
}

#[async_trait]
impl TableProvider for Deferred {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let projection = projection.cloned().unwrap_or_else(|| (0..self.schema().fields().len()).collect());
        let boundedness = if self.0.is_endless() {
            Boundedness::Unbounded { requires_infinite_memory: false }
        } else {
            Boundedness::Bounded
        };
        let columns = EquivalenceProperties::new(Arc::new(self.schema().project(&projection)?));
        Ok(Arc::new(DeferredExec {
            properties: Arc::new(PlanProperties::new(
                columns,
                Partitioning::UnknownPartitioning(1),
                EmissionType::Incremental,
                boundedness,
            )),
            task: Arc::clone(&self.0),
            state: session_state(session)?.clone(),
            metrics: ExecutionPlanMetricsSet::new(),
            projection,
        }))
    }
}

struct DeferredExec {
    task: Arc<dyn Task>,
    state: SessionState,
    projection: Vec<usize>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ExecutionPlan for DeferredExec {
    fn name(&self) -> &str {
        self.task.describe().0
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> datafusion::error::Result<TreeNodeRecursion>,
    ) -> datafusion::error::Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> datafusion::error::Result<SendableRecordBatchStream> {
        let (batches, projection) =
            (Arc::clone(&self.task).run(self.state.clone(), self.metrics.clone()), self.projection.clone());
        let batches = batches.map(move |batch| Ok::<_, DataFusionError>(batch?.project(&projection)?));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

impl DisplayAs for DeferredExec {
    fn fmt_as(&self, style: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, details) = self.task.describe();
        let details: Vec<_> = details.iter().map(|(key, value)| format!("{key}={value}")).collect();
        if style == DisplayFormatType::TreeRender {
            f.write_str(&details.join("\n"))
        } else {
            write!(f, "{name}: {}", details.join(", "))
        }
    }
}

impl fmt::Debug for DeferredExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}
