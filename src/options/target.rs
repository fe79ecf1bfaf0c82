//! The options of a DELTA table.

use std::collections::HashMap;

use super::TARGET_KEYS;
use super::raw::{self, Raw};
use crate::error::{Result, fail};
use crate::store::Credentials;

/// The table properties that can be set. DataFusion lower-cases keys, and Delta's are case-sensitive.
const PROPERTIES: &[&str] = &[
    "delta.appendOnly",
    "delta.autoOptimize.autoCompact",
    "delta.autoOptimize.optimizeWrite",
    "delta.checkpointInterval",
    "delta.checkpoint.writeStatsAsJson",
    "delta.checkpoint.writeStatsAsStruct",
    "delta.dataSkippingNumIndexedCols",
    "delta.dataSkippingStatsColumns",
    "delta.deletedFileRetentionDuration",
    "delta.enableChangeDataFeed",
    "delta.enableDeletionVectors",
    "delta.enableExpiredLogCleanup",
    "delta.isolationLevel",
    "delta.logRetentionDuration",
    "delta.setTransactionRetentionDuration",
    "delta.targetFileSize",
];

#[derive(Debug, Clone)]
pub struct TargetOptions {
    pub credentials: Credentials,
    pub merge_schema: bool,
    pub overwrite_schema: bool,
    pub widen_to_string: bool,
    pub checkpoint_location: Option<String>,
    /// For a table that is yet to be created.
    pub properties: HashMap<String, String>,
}

impl TargetOptions {
    pub fn parse(given: &HashMap<String, String>) -> Result<Self> {
        let (properties, options): (Vec<_>, Vec<_>) = given.iter().partition(|(key, _)| key.starts_with("delta."));
        let raw = Raw::new(options, TARGET_KEYS)?;
        let property =
            |(key, value): (&String, &String)| match PROPERTIES.iter().find(|name| name.eq_ignore_ascii_case(key)) {
                Some(name) => Ok(((*name).to_owned(), value.clone())),
                None if key.starts_with("delta.constraints.") => Ok((key.clone(), value.clone())),
                None => {
                    let nearest = raw::nearest(key, PROPERTIES.iter().copied());
                    fail!(Invalid, "The table property `{key}` is unknown or not supported. The nearest is {nearest}.")
                }
            };
        Ok(Self {
            merge_schema: raw.flag("mergeSchema")?.unwrap_or(false),
            overwrite_schema: raw.flag("overwriteSchema")?.unwrap_or(false),
            widen_to_string: raw.flag("widenToString")?.unwrap_or(false),
            checkpoint_location: raw.text("checkpointLocation"),
            properties: properties.into_iter().map(property).collect::<Result<_>>()?,
            credentials: raw.credentials,
        })
    }
}
