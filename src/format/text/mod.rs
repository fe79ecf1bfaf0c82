//! Turns a file's bytes into chunks of UTF-8 that hold whole records.

mod chunker;
pub mod lines;
mod stream;

pub use chunker::{Chunk, Chunker};
#[cfg(feature = "avro")]
pub use stream::decompress;
pub use stream::{Bytestream, open_text};
