//! What a stream has loaded.
//!
//! A checkpoint is a chain of Parquet objects, each of which names its parent. An object counts only once the
//! stream's `txn` in the Delta log names it or a descendant, so the Delta commit is the one commit point.

mod chain;
mod index;
mod object;
mod store;

pub use chain::{EntryId, Link};
pub use index::{Index, Known};
pub use object::{FileRecord, FileState, Header, Identity};
pub use store::{CheckpointStore, checkpoint_root};
