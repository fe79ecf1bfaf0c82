//! Types, and how a source's schema is inferred, hinted, evolved and stored.

mod conform;
mod ddl;
mod drift;
mod evolve;
mod hints;
mod render;
mod scalars;
mod shape;
mod stored;
mod types;
mod widen;

pub use conform::conform;
pub use ddl::parse_columns;
pub use drift::{Drift, Finding, Observed};
pub use evolve::{EvolutionMode, Policy};
pub use hints::Hints;
pub use render::{Renderer, write_json_string};
pub use scalars::Scalars;
pub use shape::{Members, Place, Shape, Typing};
pub use stored::{Change, SchemaStore, SchemaVersion};
pub use types::{Column, ColumnPath, MAX_TYPE_DEPTH, Step, Type, fold, position_of};
pub use widen::common_type;
