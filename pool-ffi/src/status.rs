//! The statuses that calls and hooks return.

use std::ffi::c_char;

/// What a call or a hook came to: `MILLPOND_OK`, or why not.
pub type millpond_status = i32;

/// Success.
pub const MILLPOND_OK: millpond_status = 0;
/// Nothing became free before the deadline.
pub const MILLPOND_ACQUIRE_TIMEOUT: millpond_status = 1;
/// `max_waiters` callers were already waiting.
pub const MILLPOND_QUEUE_FULL: millpond_status = 2;
/// Creates keep failing, and the breaker is open.
pub const MILLPOND_UNAVAILABLE: millpond_status = 3;
/// The pool was closed.
pub const MILLPOND_POOL_CLOSED: millpond_status = 4;
/// The lease has ended, never began, or was inherited through a fork. Nothing changed.
pub const MILLPOND_STALE_LEASE: millpond_status = 5;
/// A bad option or argument, or a singleton that is unconfigured or configured twice.
pub const MILLPOND_CONFIG_ERROR: millpond_status = 6;
/// A pointer that is required was NULL. Nothing changed.
pub const MILLPOND_NULL_ARGUMENT: millpond_status = 7;
/// A call that does not wait has no resource to give yet.
pub const MILLPOND_NOT_READY: millpond_status = 8;
/// For hooks to return. Any other status but 0 means the same, apart from the two of a reset in two
/// steps.
pub const MILLPOND_HOOK_FAILED: millpond_status = 9;
/// A bug in millpond.
pub const MILLPOND_INTERNAL_ERROR: millpond_status = 10;
/// For `reset` and `finish_reset` to return, if there is a `finish_reset`: the reply has yet to come.
pub const MILLPOND_RESET_PENDING: millpond_status = 11;
/// For `reset` to return, if there is a `finish_reset`: a thread of the pool's must run that at once.
pub const MILLPOND_RESET_DEFERRED: millpond_status = 12;

/// The name of a status, such as "MILLPOND_STALE_LEASE". The text is static, and never NULL.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_status_name(status: millpond_status) -> *const c_char {
    let name = match status {
        MILLPOND_OK => c"MILLPOND_OK",
        MILLPOND_ACQUIRE_TIMEOUT => c"MILLPOND_ACQUIRE_TIMEOUT",
        MILLPOND_QUEUE_FULL => c"MILLPOND_QUEUE_FULL",
        MILLPOND_UNAVAILABLE => c"MILLPOND_UNAVAILABLE",
        MILLPOND_POOL_CLOSED => c"MILLPOND_POOL_CLOSED",
        MILLPOND_STALE_LEASE => c"MILLPOND_STALE_LEASE",
        MILLPOND_CONFIG_ERROR => c"MILLPOND_CONFIG_ERROR",
        MILLPOND_NULL_ARGUMENT => c"MILLPOND_NULL_ARGUMENT",
        MILLPOND_NOT_READY => c"MILLPOND_NOT_READY",
        MILLPOND_HOOK_FAILED => c"MILLPOND_HOOK_FAILED",
        MILLPOND_INTERNAL_ERROR => c"MILLPOND_INTERNAL_ERROR",
        MILLPOND_RESET_PENDING => c"MILLPOND_RESET_PENDING",
        MILLPOND_RESET_DEFERRED => c"MILLPOND_RESET_DEFERRED",
        _ => c"unknown status",
    };
    name.as_ptr()
}
