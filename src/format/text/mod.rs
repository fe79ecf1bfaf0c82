//! Turns a file's bytes into chunks of UTF-8 that hold whole records.

mod chunker;
pub mod lines;
mod stream;

pub use chunker::{Chunk, Chunker};
pub use stream::{Bytestream, decompress, open_text};
