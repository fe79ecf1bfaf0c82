//! Options, parsed once into types.

mod keys;
mod raw;
mod source;
mod target;

pub use keys::{SOURCE_KEYS, TARGET_KEYS};
pub use source::{CleanAction, Overwrites, Purpose, SourceOptions};
pub use target::TargetOptions;
