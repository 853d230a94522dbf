//! What a `millpond_pool *` points to, and how it is kept valid while it is in use.

use crate::error::{Failure, required};
use crate::hooks::CFactory;
use millpond::engine::Dialect;
use millpond::{Global, Pool};
use std::ptr::{self, NonNull};
use std::sync::Arc;

pub(crate) static SINGLETON: millpond_pool = millpond_pool::new();

/// A pool, or the singleton's permanent handle.
// Every handle but the singleton's is in an `Arc`. Its owner holds one count, its pool's hooks hold
// another, and so does each call that is waiting. The alignment keeps the count off the cache line
// that the fast path reads. The pool is in a `Global` so that `millpond_pool_free` can take it out
// while those hooks and calls are still using the handle.
pub struct millpond_pool {
    pub(crate) current: Global<CFactory>,
    _alignment: CacheLine,
}

#[repr(align(64))]
struct CacheLine;

impl millpond_pool {
    pub(crate) const fn new() -> Self {
        Self { current: Global::speaking(Dialect::C), _alignment: CacheLine }
    }
}

/// Keeps a handle valid through a wait, during which its owner may free it.
pub(crate) struct CountedHandle(Option<Arc<millpond_pool>>);

impl CountedHandle {
    /// # Safety
    /// `pool` is null or a valid handle.
    pub unsafe fn new(pool: *mut millpond_pool) -> Result<Self, Failure> {
        let pool = required(NonNull::new(pool), "pool")?;
        // SAFETY: as the caller promises.
        Ok(unsafe { Self::of(pool.as_ptr()) })
    }

    /// # Safety
    /// `pool` is a valid handle.
    pub unsafe fn of(pool: *const millpond_pool) -> Self {
        // SAFETY: any handle but the singleton's came from `Arc::into_raw`.
        Self((!ptr::eq(pool, &SINGLETON)).then(|| unsafe {
            Arc::increment_strong_count(pool);
            Arc::from_raw(pool)
        }))
    }

    pub fn current(&self) -> &Global<CFactory> {
        &self.0.as_deref().unwrap_or(&SINGLETON).current
    }
}

/// The pool behind a handle, which may be freed once this has returned.
///
/// # Safety
/// `pool` is null or a valid handle.
pub(crate) unsafe fn resolve(pool: *const millpond_pool) -> Result<Pool<CFactory>, Failure> {
    // SAFETY: as the caller promises.
    Ok(required(unsafe { pool.as_ref() }, "pool")?.current.pool()?)
}
