//! libmillpond: the threaded pool behind a C ABI. The doc comments of the exported items are the text
//! of `include/millpond.h`, in the order of the modules below. The blank lines between the modules
//! stop rustfmt from sorting them.
//!
//! To follow a loan, read `config.rs`, `pool.rs`, `acquire.rs` and `lease.rs`.
//!
//! C promises that each pointer is null, or is valid as the header describes it. That is what makes
//! `Option<&T>` a sound parameter, and what "the header's contract" means in a safety note.

#![allow(non_camel_case_types)]

mod status;

mod error;

mod config;

mod options;

mod call;

mod hooks;

mod pool;

mod handle;

mod global;

mod call_options;

mod acquire;

mod lease;

mod notifier;

mod request;

mod stats;

mod event;

mod observer;

mod postgres;

mod session;

mod numbers;

mod pointer;

mod struct_size;

mod text;

use std::ffi::c_char;

/// The library's version, such as "0.1.0". The text is static.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
