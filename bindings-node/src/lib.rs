//! The native half of the npm package: the engine, behind functions that take and give numbers.
//!
//! It holds no JavaScript value and runs no hook. Resources, waiters and errors stay in the package's
//! TypeScript, and are known here by number. `protocol.rs` lists what the two sides say.
//! An operation comes in at `entry.rs`, and `operations.rs` passes it to the engine or to `conversations.rs`.
//!
//! `make node-types` writes `ts/addon.ts` from everything that is marked `#[napi]`.

mod context;
mod conversations;
mod effects;
mod entry;
mod functions;
mod host;
mod operations;
mod options;
mod pool;
mod postgres;
mod protocol;
mod records;
mod registers;
