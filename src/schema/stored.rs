//! Numbered schema versions under `_schemas/`. Each is written once and never changed.

use std::fmt;

use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::{Column, ColumnPath, Type};
use crate::error::{Result, error, fail};
use crate::store::{Created, Location, check_format_version};

const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SchemaVersion {
    format_version: u32,
    pub version: u64,
    pub time: DateTime<Utc>,
    /// The `format` of the files that it describes.
    pub file_format: String,
    pub columns: Vec<Column>,
    /// How it differs from the version before. Empty in the first.
    pub changes: Vec<Change>,
}

impl SchemaVersion {
    pub fn first(file_format: &str, columns: Vec<Column>) -> Self {
        let file_format = file_format.to_owned();
        Self { format_version: FORMAT_VERSION, version: 0, time: Utc::now(), file_format, columns, changes: Vec::new() }
    }

    pub fn numbered_after(self, earlier: Option<&Self>) -> Self {
        Self { version: earlier.map_or(0, |earlier| earlier.version + 1), ..self }
    }

    pub fn next(&self, columns: Vec<Column>, changes: Vec<Change>) -> Self {
        Self { version: self.version + 1, changes, ..Self::first(&self.file_format, columns) }
    }
}

/// A column that was added, or widened if it has an old type.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub column: String,
    pub old_type: Option<String>,
    pub new_type: String,
    /// The file that caused it; none for a hint.
    pub file_path: Option<String>,
}

impl Change {
    pub fn added(path: &ColumnPath, ty: &Type, file_path: Option<String>) -> Self {
        Self { column: path.to_string(), old_type: None, new_type: ty.to_string(), file_path }
    }

    pub fn widened(path: &ColumnPath, old: &Type, new: &Type, file_path: Option<String>) -> Self {
        Self { old_type: Some(old.to_string()), ..Self::added(path, new, file_path) }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.old_type {
            None => write!(f, "added {} {}", self.column, self.new_type),
            Some(old) => write!(f, "widened {} from {old} to {}", self.column, self.new_type),
        }
    }
}

#[derive(Debug, Clone)]
pub struct SchemaStore {
    folder: Location,
}

impl SchemaStore {
    pub fn under(parent: &Location) -> Self {
        Self { folder: parent.folder("_schemas") }
    }

    fn name(version: u64) -> String {
        format!("v{version:06}.json")
    }

    async fn numbers(&self) -> Result<Vec<u64>> {
        let names = self.folder.file_names().await?;
        if names.iter().any(|name| name.parse::<u64>().is_ok()) {
            fail!(
                Invalid,
                "Databricks wrote {}, and it stays as it is. Set schemaLocation to another folder.",
                self.folder
            );
        }
        let number = |name: &String| name.strip_prefix('v')?.strip_suffix(".json")?.parse().ok();
        let mut numbers: Vec<u64> = names.iter().filter_map(number).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    async fn read(&self, version: u64) -> Result<SchemaVersion> {
        let name = Self::name(version);
        let place = self.folder.describe(&name);
        let bytes =
            self.folder.get(&name).await?.ok_or_else(|| error!(Storage, "{place} vanished while it was read"))?;
        check_format_version(&bytes, FORMAT_VERSION, &place)?;
        serde_json::from_slice(&bytes).map_err(|cause| {
            error!(
                Doubt,
                "The stored schema {place} is damaged ({cause}). Restore it, or delete its folder to infer again."
            )
        })
    }

    pub async fn latest(&self) -> Result<Option<SchemaVersion>> {
        match self.numbers().await?.last() {
            Some(version) => self.read(*version).await.map(Some),
            None => Ok(None),
        }
    }

    pub async fn history(&self) -> Result<Vec<SchemaVersion>> {
        futures::stream::iter(self.numbers().await?).map(|version| self.read(version)).buffered(16).try_collect().await
    }

    /// Stores `schema`, unless a rival has taken its number. Returns the one that has the number.
    pub async fn propose(&self, schema: SchemaVersion) -> Result<SchemaVersion> {
        let mut text = serde_json::to_vec_pretty(&schema)?;
        text.push(b'\n');
        match self.folder.create(&Self::name(schema.version), text.into()).await? {
            Created::Yes => Ok(schema),
            Created::NameTaken => self.read(schema.version).await,
        }
    }
}
