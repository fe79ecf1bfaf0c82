//! `alreadyLoaded` and `reloadFiles`: queries that name files.

use std::collections::HashMap;

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use datafusion::dataframe::DataFrame;
use datafusion::execution::SessionState;
use futures::TryStreamExt;
use percent_encoding::percent_decode_str;

use super::Load;
use crate::discover::SourceFile;
use crate::error::{Result, fail, some_of};

pub struct Named {
    /// For each listed file, whether the query returned it.
    pub is_named: Vec<bool>,
    /// The paths that are no file of the zone.
    pub unmatched: Vec<String>,
}

/// Without the scheme of a local file, and with the one that we write for S3.
fn plain(path: &str) -> std::borrow::Cow<'_, str> {
    match path.split_once(':') {
        Some(("file", rest)) => rest.strip_prefix("//").unwrap_or(rest).into(),
        Some(("s3a" | "s3n", rest)) => format!("s3:{rest}").into(),
        _ => path.into(),
    }
}

/// Runs the query of `option`. A path may be absolute, a URL, percent-encoded, or from the zone's root.
pub async fn named_by(
    option: &str,
    sql: &str,
    files: &[SourceFile],
    load: &Load,
    state: &SessionState,
) -> Result<Named> {
    let plan =
        load.query.plan_other(sql, state).await.map_err(|cause| cause.at(format_args!("The query in {option}")))?;
    let fields = plan.schema().fields();
    let column = if fields.len() == 1 { Some(0) } else { fields.iter().position(|field| field.name() == "path") };
    let is_text = |ty: &DataType| matches!(ty, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View);
    let is_text = |ty: &DataType| is_text(ty) || matches!(ty, DataType::Dictionary(_, values) if is_text(values));
    let Some(column) = column.filter(|column| is_text(fields[*column].data_type())) else {
        let columns = some_of(fields.iter().map(|field| format!("{} {}", field.name(), field.data_type())), ", ");
        fail!(Invalid, "The query in {option} must return one column of paths, as text, and returns {columns}.")
    };

    let root = plain(&load.source.zone.root.describe("")).into_owned();
    let places: HashMap<_, _, foldhash::fast::RandomState> =
        files.iter().enumerate().map(|(place, file)| (file.path.as_str(), place)).collect();
    let find = |path: &str| {
        let from_here = || places.get(std::path::absolute(path).ok()?.to_str()?.strip_prefix(&root)?);
        places.get(path.strip_prefix(&root).unwrap_or(path)).or_else(from_here).copied()
    };
    let mut named = Named { is_named: vec![false; files.len()], unmatched: Vec::new() };
    let mut batches = DataFrame::new(state.clone(), plan).execute_stream().await?;
    while let Some(batch) = batches.try_next().await? {
        for given in arrow::compute::cast(batch.column(column), &DataType::Utf8)?.as_string::<i32>().iter().flatten() {
            let path = plain(given);
            match find(&path).or_else(|| find(&percent_decode_str(&path).decode_utf8_lossy())) {
                Some(place) => named.is_named[place] = true,
                None => named.unmatched.push(given.to_owned()),
            }
        }
    }
    named.unmatched.sort_unstable();
    named.unmatched.dedup();
    match (named.is_named.contains(&true), named.unmatched.first()) {
        (true, _) => Ok(named),
        (false, None) => fail!(Invalid, "The query in {option} returned no paths. Nothing was changed."),
        (false, Some(example)) => {
            fail!(Invalid, "No path from {option}, such as {example}, is a file in {root}. Nothing was changed.")
        }
    }
}
