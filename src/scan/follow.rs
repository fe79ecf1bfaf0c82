//! `SELECT` on an unbounded table: all files, and then each new one. Progress is kept in memory only.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::RwLock;
use tokio::sync::mpsc::Sender;

use super::exec::CloudFilesExec;
use super::run::Errand;
use super::{Change, Outcome, ScanFile, Source, SourceView, classify};
use crate::checkpoint::{FileRecord, FileState, Index};
use crate::discover::{Arrival, Arrivals, Listing, Selection};
use crate::error::Result;
use crate::event::Events;
use crate::format::Watch;

impl Source {
    pub fn arrivals(&self) -> Result<Arrivals> {
        let options = &self.options;
        if options.use_notifications {
            return Arrivals::listening(self.zone.clone(), options.backfill_interval, options.min_file_age);
        }
        Ok(Arrivals::polling(self.zone.clone(), options.trigger_interval.unwrap_or(Duration::from_secs(1))))
    }

    /// The settled files of an arrival that `selection` keeps.
    pub async fn gather(&self, arrival: &Arrival, selection: Selection, events: &Events) -> Result<Listing> {
        let Arrival::Finished(paths) = arrival else {
            let mut listing = self.zone.list(selection, events).await?;
            listing.changing = self.zone.settle(&mut listing.files, self.options.min_file_age).await?;
            return Ok(listing);
        };
        let found: Vec<_> = futures::stream::iter(paths.clone())
            .then(|path| async move { self.zone.find(&path).await })
            .try_collect()
            .await?;
        let mut files: Vec<_> = found.into_iter().flatten().filter(|file| selection.keeps_file(file)).collect();
        files.sort_unstable_by(|a, b| (a.modified, &a.path).cmp(&(b.modified, &b.path)));
        Ok(Listing { files, ..Listing::default() })
    }
}

pub fn plan(view: SourceView, projection: Vec<usize>, limit: Option<usize>) -> Result<Arc<dyn ExecutionPlan>> {
    let schema = Arc::new(view.schema().project(&projection)?);
    let follower = Arc::new(Follower { view, projection, schema: Arc::clone(&schema) });
    Ok(Arc::new(StreamingTableExec::try_new(schema, vec![follower], None, [], true, limit)?))
}

#[derive(Debug, Clone)]
struct Follower {
    view: SourceView,
    projection: Vec<usize>,
    schema: SchemaRef,
}

impl PartitionStream for Follower {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut builder = RecordBatchReceiverStreamBuilder::new(Arc::clone(&self.schema), 2);
        let (follower, sender) = (self.clone(), builder.tx());
        builder.spawn(async move { Ok(follower.follow(context, sender).await?) });
        builder.build()
    }
}

impl Follower {
    async fn follow(
        self,
        context: Arc<TaskContext>,
        sender: Sender<datafusion::error::Result<RecordBatch>>,
    ) -> Result<()> {
        let (source, events) = (&self.view.source, Events::of(context.session_config()));
        let (mut arrivals, index) = (source.arrivals()?, Arc::new(RwLock::new(Index::default())));
        loop {
            let (arrival, shown) = (arrivals.next().await, Arc::clone(&index));
            let selection =
                Selection { folders: None, files: Some(Arc::new(move |file| !shown.read().is_current(file))) };
            let mut files = Vec::new();
            for file in source.gather(&arrival, selection, &events).await?.files {
                let known = index.read().get(&file.path);
                let change = if let Some(known) = known {
                    classify(source, self.view.resolved.format, &file, known).await?
                } else {
                    Change::New
                };
                match (change, known) {
                    (Change::Touched, Some(known)) => {
                        index.write().insert(&FileRecord { hash: known.hash, ..FileRecord::unread(file, known.state) })
                    }
                    (Change::Grown(loaded), _) => files.push(ScanFile { file, loaded }),
                    (Change::Unsettled, _) => {}
                    _ => files.push(file.into()),
                }
            }
            if files.is_empty() {
                continue;
            }
            let job = self.view.job(files.into(), &self.projection, Errand::Load, Watch::Nothing, &context)?;
            let scan = Arc::new(CloudFilesExec::new(job));
            let mut batches = execute_stream(Arc::clone(&scan) as _, Arc::clone(&context))?;
            while let Some(batch) = batches.try_next().await? {
                if sender.send(Ok(batch)).await.is_err() {
                    return Ok(());
                }
            }
            for (report, ScanFile { file, .. }) in
                scan.take_report().into_iter().flat_map(|report| report.files).zip(scan.job.files.iter())
            {
                let (state, hash) = match report.outcome {
                    Outcome::Read { hash } => (FileState::Ingested, hash),
                    Outcome::Unreadable(cause) => {
                        events.notice(format!("{} is unreadable: {cause}.", source.zone.root.describe(&file.path)));
                        (FileState::SkippedCorrupted, 0)
                    }
                    Outcome::GrewInsideRecord => (FileState::SkippedCorrupted, 0),
                    _ => continue,
                };
                index.write().insert(&FileRecord { hash, ..FileRecord::unread(file.clone(), state) });
            }
        }
    }
}
