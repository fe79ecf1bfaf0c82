//! JSON in any framing, decoded in one pass from bytes to Arrow buffers.

mod cursor;
mod decode;
mod framing;
mod observe;

pub use decode::{decode, decode_record};
pub use framing::{is_record_boundary, last_record_boundary, starts_array};
#[cfg(feature = "xml")]
pub use observe::observe_record;
pub use observe::{Memory, Sight, observe, observe_value};
