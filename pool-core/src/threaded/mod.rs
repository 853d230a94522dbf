//! The driver and the faces for Rust, which the C library wraps too.

mod borrowing;
mod builder;
mod driver;
mod exchange;
mod factory;
mod global;
mod lease;
mod observer;
mod pool;
mod sleep;
mod workers;

pub use borrowing::Acquire;
pub use builder::Builder;
pub use factory::{BoxError, Call, Factory};
pub use global::Global;
pub use lease::Lease;
pub use observer::{Observation, Observer};
pub use pool::{Pool, WeakPool};
