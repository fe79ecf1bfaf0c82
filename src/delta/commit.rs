//! Writes one version of a table's log.

use std::collections::HashMap;

use bytes::Bytes;
use chrono::Utc;
use delta_kernel::actions::Metadata;
use deltalake_core::kernel::{Add, Remove};
use serde_json::{Value, json};

use super::log::{Log, commit_name, log_store};
use crate::error::{Result, fail};
use crate::store::Created;

/// How often a commit steps past other writers before it gives way.
const MAX_STEPS: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Append,
    Overwrite,
    /// A batch of a stream.
    StreamingUpdate,
}

#[derive(Debug)]
pub struct Commit {
    pub operation: Operation,
    pub adds: Vec<Add>,
    pub removes: Vec<Remove>,
    pub metadata: Option<Metadata>,
    /// For the application that the log follows.
    pub txn: Option<i64>,
    pub rows: u64,
    /// Whether what it writes depends on what the table held, so that no other commit may come between.
    pub has_read: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Landing {
    At(u64),
    /// Another commit came first, and this one must be planned again. It will never land.
    Conflict,
}

fn commit_info(operation: &str, parameters: Value, more: Value) -> Value {
    let mut info = json!({
        "timestamp": Utc::now().timestamp_millis(),
        "operation": operation,
        "operationParameters": parameters,
        "engineInfo": concat!("datafusion-cloudfiles/", env!("CARGO_PKG_VERSION")),
        // Makes the bytes of each commit unique, which is how a writer knows its own.
        "txnId": uuid::Uuid::new_v4().to_string(),
    });
    if let (Some(info), Value::Object(more)) = (info.as_object_mut(), more) {
        info.extend(more);
    }
    json!({ "commitInfo": info })
}

fn to_lines(actions: &[Value]) -> Bytes {
    actions.iter().map(|action| format!("{action}\n")).collect::<String>().into()
}

impl Commit {
    pub fn new(operation: Operation) -> Self {
        Self { operation, adds: Vec::new(), removes: Vec::new(), metadata: None, txn: None, rows: 0, has_read: false }
    }

    pub fn is_empty(&self) -> bool {
        self.adds.is_empty() && self.removes.is_empty() && self.metadata.is_none() && self.txn.is_none()
    }

    fn to_bytes(&self, read_version: u64, app_id: Option<&str>) -> Bytes {
        let (operation, parameters) = match self.operation {
            Operation::Append => ("WRITE", json!({ "mode": "Append" })),
            Operation::Overwrite => ("WRITE", json!({ "mode": "Overwrite" })),
            Operation::StreamingUpdate => {
                let epoch = self.txn.unwrap_or_default().to_string();
                ("STREAMING UPDATE", json!({ "outputMode": "Append", "queryId": app_id, "epochId": epoch }))
            }
        };
        let metrics = [
            ("numOutputRows", self.rows),
            ("numAddedFiles", self.adds.len() as u64),
            ("numRemovedFiles", self.removes.len() as u64),
        ];
        let metrics: HashMap<_, _> = metrics.into_iter().map(|(name, count)| (name, count.to_string())).collect();
        let more = json!({ "readVersion": read_version, "isBlindAppend": !self.has_read, "operationMetrics": metrics });
        let mut actions = vec![commit_info(operation, parameters, more)];
        actions.extend(self.metadata.iter().map(|metadata| json!({ "metaData": metadata })));
        // With no `lastUpdated`, so that it never expires.
        actions.extend(self.txn.iter().map(|version| json!({ "txn": { "appId": app_id, "version": version } })));
        actions.extend(self.removes.iter().map(|remove| json!({ "remove": remove })));
        actions.extend(self.adds.iter().map(|add| json!({ "add": add })));
        to_lines(&actions)
    }
}

impl Log {
    /// Puts `content` at `version`. Returns the content of the commit that is there instead, if one is.
    async fn claim(&self, version: u64, content: &Bytes) -> Result<Option<Bytes>> {
        let (folder, name) = (self.folder(), commit_name(version));
        let created = folder.create(&name, content.clone()).await;
        if matches!(created, Ok(Created::Yes)) {
            return Ok(None);
        }
        // A request whose reply was lost has still happened.
        match (folder.get(&name).await?, created) {
            (Some(there), _) => Ok((there != content).then_some(there)),
            (None, Err(cause)) => Err(cause),
            (None, Ok(_)) => {
                fail!(Storage, "Version {version} of {} is being written by another process.", self.location)
            }
        }
    }

    /// Creates the table in a commit of its own.
    pub async fn create(&mut self, metadata: &Metadata) -> Result<Landing> {
        let info = commit_info("CREATE TABLE", json!({}), json!({}));
        let content = to_lines(&[
            info,
            json!({ "protocol": super::features::protocol_for(metadata) }),
            json!({ "metaData": metadata }),
        ]);
        if self.claim(0, &content).await?.is_some() {
            return Ok(Landing::Conflict);
        }
        self.advance(0, &content).await?;
        Ok(Landing::At(0))
    }

    /// Commits against the present state. After an error the commit may have landed, so its files must stay.
    pub async fn commit(&mut self, commit: &Commit) -> Result<Landing> {
        let Some(read_version) = self.version() else { return Ok(Landing::Conflict) };
        if !self.is_anchored().await? {
            return Ok(Landing::Conflict);
        }
        let content = commit.to_bytes(read_version, self.app_id.as_deref());
        for version in (read_version + 1..).take(MAX_STEPS) {
            let Some(winner) = self.claim(version, &content).await? else {
                self.advance(version, &content).await?;
                if let Err(cause) = self.write_checkpoint_if_due(version).await {
                    tracing::warn!("The log of {} got no checkpoint at version {version}: {cause}", self.location);
                }
                return Ok(Landing::At(version));
            };
            if self.advance(version, &winner).await? || commit.has_read || commit.metadata.is_some() {
                break;
            }
        }
        Ok(Landing::Conflict)
    }

    async fn write_checkpoint_if_due(&self, version: u64) -> Result<()> {
        let interval =
            self.property("delta.checkpointInterval").and_then(|interval| interval.parse().ok()).unwrap_or(100);
        if !version.is_multiple_of(interval) {
            return Ok(());
        }
        let store = log_store(&self.location);
        let (engine, url) = (store.engine(None), self.location.engine_url());
        let write = move || -> Result<_> {
            let snapshot = delta_kernel::Snapshot::builder_for(url).at_version(version).build(engine.as_ref())?;
            snapshot.checkpoint(engine.as_ref(), None)?;
            let properties = snapshot.table_properties();
            let retention = properties.log_retention_duration.unwrap_or(std::time::Duration::from_secs(30 * 86_400));
            Ok((properties.enable_expired_log_cleanup != Some(false)).then_some(retention))
        };
        if let Some(retention) = tokio::task::spawn_blocking(write).await?? {
            let cutoff = Utc::now().timestamp_millis().saturating_sub(retention.as_millis() as i64);
            deltalake_core::checkpoints::cleanup_expired_logs_for(version, store.as_ref(), cutoff, None).await?;
        }
        Ok(())
    }
}
