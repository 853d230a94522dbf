//! The native half of the npm package: the engine, behind functions that take and give numbers.
//!
//! It holds no JavaScript value and runs no hook. Resources, waiters and errors stay in the package's
//! TypeScript, and are known here by number.

mod calls;
mod context;
mod host;
mod operations;
mod options;
mod pool;
mod postgres;
mod registers;
mod reports;
