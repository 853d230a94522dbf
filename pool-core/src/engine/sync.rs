//! The engine's synchronisation primitives, swapped for loom's when it is model-checked.

#[cfg(millpond_loom)]
pub(super) use loom::sync::{Mutex, MutexGuard, atomic};
#[cfg(not(millpond_loom))]
pub(super) use std::sync::{Mutex, MutexGuard, atomic};

/// Declares a thread-local that needs no destructor and, outside loom, no first-use check.
macro_rules! per_thread {
    ($name:ident: $type:ty = $value:expr) => {
        #[cfg(millpond_loom)]
        loom::thread_local!(static $name: $type = $value);
        #[cfg(not(millpond_loom))]
        std::thread_local!(static $name: $type = const { $value });
    };
}
pub(super) use per_thread;
