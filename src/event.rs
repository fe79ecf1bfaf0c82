//! What a running statement tells its host.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::prelude::SessionConfig;

/// Something that happened while a statement ran. See [`CloudFiles::on_event`](crate::CloudFiles::on_event).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Event {
    /// A phase has got further. Sent often, from any thread.
    Progress(Progress),
    /// A batch is durable in the table.
    Committed(Commit),
    /// The stored schema has a new version.
    SchemaChanged {
        /// The number of the new version.
        version: u64,
        /// A line for each added or widened column.
        changes: Vec<String>,
    },
    /// Something that a person should know, and that does not stop the statement.
    Notice(String),
}

/// The part of a statement that a [`Progress`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// Finding files. The totals are not known yet, and are zero.
    Listing,
    /// Reading the sample that decides the schema.
    Inferring,
    /// Decoding files.
    Reading,
}

/// How far a [`Phase`] has got. Bytes are counted as stored, before decompression.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Progress {
    /// What is being done.
    pub phase: Phase,
    /// Files finished.
    pub files: u64,
    /// Bytes finished.
    pub bytes: u64,
    /// Files in all.
    pub total_files: u64,
    /// Bytes in all.
    pub total_bytes: u64,
}

/// One batch of a stream, now in the table.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Commit {
    /// The stream's name.
    pub stream: String,
    /// The table version that holds the batch.
    pub version: u64,
    /// When it was committed.
    pub time: DateTime<Utc>,
    /// Rows written.
    pub rows: u64,
    /// Files loaded.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// Records with something in the rescue column.
    pub rescued_rows: u64,
    /// Files that were found and are still to load.
    pub backlog_files: u64,
    /// Their size.
    pub backlog_bytes: u64,
}

type Callback = dyn Fn(&Event) + Send + Sync;

/// Carries events to the log, and to the callback that the session holds.
#[derive(Clone, Default)]
pub(crate) struct Events(Option<Arc<Callback>>);

impl Events {
    pub fn new(callback: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(callback)))
    }

    pub fn of(config: &SessionConfig) -> Self {
        config.get_extension::<Self>().map(Arc::unwrap_or_clone).unwrap_or_default()
    }

    pub fn send(&self, event: Event) {
        match &event {
            Event::Progress(_) => {}
            Event::Committed(commit) => tracing::info!(
                stream = commit.stream,
                version = commit.version,
                rows = commit.rows,
                files = commit.files,
                bytes = commit.bytes,
                rescued_rows = commit.rescued_rows,
                backlog_files = commit.backlog_files,
                backlog_bytes = commit.backlog_bytes,
                "committed"
            ),
            Event::SchemaChanged { version, changes } => tracing::info!(version, ?changes, "schema changed"),
            Event::Notice(text) => tracing::warn!("{text}"),
        }
        if let Some(callback) = &self.0 {
            callback(&event);
        }
    }

    pub fn notice(&self, text: impl Into<String>) {
        self.send(Event::Notice(text.into()));
    }
}

impl std::fmt::Debug for Events {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Events")
    }
}
