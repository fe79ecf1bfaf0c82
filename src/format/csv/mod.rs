//! CSV as people and spreadsheets save it.

mod decode;
mod head;
mod records;

pub use decode::{decode, observe};
pub use head::Head;

#[derive(Debug, Clone)]
pub struct CsvOptions {
    pub header: Option<bool>,
    pub separator: Option<Vec<u8>>,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub comment: Option<u8>,
    pub skip_rows: Option<usize>,
    pub null_value: Option<Vec<u8>>,
    pub trim_start: bool,
    pub trim_end: bool,
    /// The declared columns, which a file without a header fills in order.
    pub declared_names: Vec<String>,
}
