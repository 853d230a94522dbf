//! A pool for anything that is dear to make: connections, clients, workers. It never lends one
//! resource twice at once, says what went wrong, and serves threads and async tasks alike.
//!
//! ```
//! use millpond::{Call, Pool};
//! use std::io::Write;
//! use std::net::{TcpListener, TcpStream};
//!
//! let server = TcpListener::bind("127.0.0.1:0")?;
//! let address = server.local_addr()?;
//!
//! let pool = Pool::builder(move |_: &Call| TcpStream::connect(address))
//!     .max_size(4)
//!     .is_broken(|socket| !matches!(socket.take_error(), Ok(None)))
//!     .build()?;
//!
//! for _ in 0..100 {
//!     pool.with(|socket| Ok::<_, millpond::BoxError>(socket.write_all(b"ping")?))?;
//! }
//! assert_eq!(pool.stats().created, 1);
//! # Ok::<(), millpond::BoxError>(())
//! ```
//!
//! Start at [`Pool`], [`Builder`] and [`Global`]. [`engine`] is for writing a binding.

pub mod engine;
pub mod tables;

mod clock;
mod close_in_child;
mod error;
mod event;
mod options;
mod passwords;
mod per_process;
mod platform;
mod stats;
mod text;
mod threaded;

pub use engine::{Ending, Reset, Timeout};
pub use error::{Cause, Error, ErrorKind, PermanentError};
pub use event::{Event, EventKind, Hook, Reason};
pub use options::IdleOrder;
pub use stats::{CloseReport, Holder, ResourceInfo, ResourceState, Stats};
pub use threaded::{
    Acquire, BoxError, Builder, Call, Factory, Global, Lease, Observation, Observer, Pool, WeakPool,
};

#[cfg(doctest)]
#[doc = include_str!("../../docs/rust.md")]
mod guide {}
