//! Every option, stat and kind of event, as data for the bindings and for `make generate`.
//!
//! The tables themselves are in `options/table.rs`, `stats.rs` and `event.rs`.

pub use crate::event::{EVENT_KINDS, EventDetails, EventKindRow};
pub use crate::options::{OPTIONS, OptionKind, OptionRow};
pub use crate::stats::{STATS, StatRow, StatValue, in_c_order};
