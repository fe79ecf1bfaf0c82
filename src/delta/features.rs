//! Which table features a write here honours.

use delta_kernel::actions::Metadata;
use serde_json::{Value, json};

use super::Log;
use crate::error::{Result, fail};

/// Features that ask nothing of a writer that only adds and removes whole files, or whose rules are enforced here.
/// Column mapping, identity columns and variants are refused only where the table uses them.
const HONOURED: [&str; 13] = [
    "appendOnly",
    "invariants",
    "checkConstraints",
    "generatedColumns",
    "changeDataFeed",
    "deletionVectors",
    "timestampNtz",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "columnMapping",
    "identityColumns",
    "variantType",
    "variantType-preview",
];

impl Log {
    pub fn check_writable(&self) -> Result<()> {
        let (Some(state), location) = (&self.state, &self.location) else { return Ok(()) };
        let protocol = serde_json::to_value(&state.protocol)?;
        let listed = ["readerFeatures", "writerFeatures"].iter().filter_map(|list| protocol[list].as_array()).flatten();
        let mut refused: Vec<_> =
            listed.filter_map(Value::as_str).filter(|feature| !HONOURED.contains(feature)).collect();
        let (configuration, schema) = (state.metadata.configuration(), state.metadata.schema_string());
        let in_use = [
            ("a protocol above writer version 7", state.protocol.min_writer_version() > 7),
            ("columnMapping", configuration.get("delta.columnMapping.mode").is_some_and(|mode| mode != "none")),
            ("identityColumns", schema.contains("\"delta.identity.")),
            (
                "variantType",
                ["type", "elementType", "valueType"]
                    .iter()
                    .any(|key| schema.contains(&format!("\"{key}\":\"variant\""))),
            ),
        ];
        refused.extend(in_use.into_iter().filter(|(_, used)| *used).map(|(feature, _)| feature));
        refused.sort_unstable();
        refused.dedup();
        if !refused.is_empty() {
            fail!(
                Unsupported,
                "The Delta table {location} uses {}, which cannot be honoured. Nothing was written.",
                refused.join(", ")
            );
        }
        Ok(())
    }
}

/// The lowest protocol for a new table with these properties.
pub fn protocol_for(metadata: &Metadata) -> Value {
    let properties = metadata.configuration();
    let is_on = |name: &str| properties.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let needed = [
        ("appendOnly", 2, true),
        ("invariants", 2, true),
        ("checkConstraints", 3, properties.keys().any(|key| key.starts_with("delta.constraints."))),
        ("changeDataFeed", 4, is_on("delta.enableChangeDataFeed")),
        ("deletionVectors", 7, is_on("delta.enableDeletionVectors")),
    ];
    let needed = needed.iter().filter(|(.., is_needed)| *is_needed);
    match needed.clone().map(|(_, version, _)| *version).max() {
        Some(7) => {
            let features: Vec<_> = needed.map(|(feature, ..)| feature).collect();
            json!({ "minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": ["deletionVectors"], "writerFeatures": features })
        }
        version => json!({ "minReaderVersion": 1, "minWriterVersion": version }),
    }
}
