//! All tests, in one binary, because each link of DataFusion takes a while.
#![allow(clippy::unwrap_used, clippy::panic)]

mod sql_files;
mod zone;
