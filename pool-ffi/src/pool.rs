//! The pool's handle, and what is done to a pool as a whole.

use crate::config::millpond_config;
use crate::global::SINGLETON;
use crate::hooks::Hooks;
use crate::options::{DEFAULT_TIMEOUT, timeout};
use crate::status::{Failure, boundary, millpond_error, millpond_status, required};
use crate::terms::{Terms, millpond_acquire_options};
use millpond::engine::{Dialect, Options, Value};
use millpond::{Global, Pool};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::sync::Arc;

/// A pool, or the singleton's permanent handle.
// Every handle but the singleton's is in an `Arc`, counted by its owner, its pool's hooks and each
// wait. The alignment keeps that count off the cache line that the fast path reads. Being a `Global`
// lets a handle give up its pool while those still use it.
pub struct millpond_pool {
    pub(crate) current: Global<Hooks>,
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
pub(crate) struct Held(Option<Arc<millpond_pool>>);

impl Held {
    /// # Safety
    /// `pool` is null or a valid handle.
    pub unsafe fn new(pool: *mut millpond_pool) -> Result<Self, Failure> {
        let pool = required(NonNull::new(pool), "pool")?.as_ptr().cast_const();
        // SAFETY: any handle but the singleton's came from `Arc::into_raw`.
        Ok(Self((!ptr::eq(pool, &SINGLETON)).then(|| unsafe {
            Arc::increment_strong_count(pool);
            Arc::from_raw(pool)
        })))
    }

    pub fn current(&self) -> &Global<Hooks> {
        &self.0.as_deref().unwrap_or(&SINGLETON).current
    }
}

/// The pool behind a handle, which may be freed once this has returned.
///
/// # Safety
/// `pool` is null or a valid handle.
pub(crate) unsafe fn resolve(pool: *const millpond_pool) -> Result<Pool<Hooks>, Failure> {
    // SAFETY: as the caller promises.
    Ok(required(unsafe { pool.as_ref() }, "pool")?.current.pool()?)
}

/// Makes a pool, which starts nothing until it is used. On failure `*pool` is NULL.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_pool_new(
    config: Option<&millpond_config>,
    pool: Option<&mut MaybeUninit<*mut millpond_pool>>,
    error: Option<&mut millpond_error>,
) -> millpond_status {
    boundary(error, || {
        let out = required(pool, "pool")?.write(ptr::null_mut());
        let handle = Arc::new(millpond_pool::new());
        handle.current.configure(required(config, "config")?.build(Some(handle.clone()))?)?;
        *out = Arc::into_raw(handle).cast_mut();
        Ok(())
    })
}

/// Closes a pool and gives up its handle. It fails the waiters, and waits up to 30 s for the hooks
/// that are running and not stuck. It does not wait for leases: they stay valid, and releasing one
/// destroys its resource. From now on only the pool's own hooks may start a call with this handle.
///
/// The singleton's handle stays valid, and can be configured again. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_pool_free(pool: *mut millpond_pool) {
    // SAFETY: the header's contract.
    unsafe { millpond_pool_free_within(pool, DEFAULT_TIMEOUT, None) };
}

/// As `millpond_pool_free`, but waits at most `timeout_ms` for the hooks: for a destructor or an exit
/// path. Running out of time is no failure; the hooks go on, and the finalizer follows the last. If
/// the status is not 0, nothing was freed; NULL gives `MILLPOND_NULL_ARGUMENT`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_pool_free_within(
    pool: *mut millpond_pool,
    timeout_ms: i64,
    error: Option<&mut millpond_error>,
) -> millpond_status {
    boundary(error, || {
        // SAFETY: the header's contract.
        let closing = unsafe { resolve(pool) }?;
        let timeout = timeout(timeout_ms)?;
        // A closed pool without hooks takes its place, so that `user` can be finalized.
        let mut options = Options::new(Dialect::C);
        options.set("name", Value::Text(closing.name()))?;
        let husk = Hooks::default().into_pool(options)?;
        husk.close();
        if ptr::eq(pool, &SINGLETON) {
            // Swapped first: once it is closed, another thread may configure its successor.
            SINGLETON.current.replace(husk).inspect(|old| old.close_without_leases(timeout));
        } else {
            closing.close_without_leases(timeout);
            // SAFETY: the owner's count, from `millpond_pool_new`.
            unsafe { Arc::from_raw(pool) }.current.replace(husk);
        }
        Ok(())
    })
}

/// Waits for `min_size` resources, and at least one, so that a bad address fails at start-up. Of
/// `options`, which may be NULL, it uses the timeout and `on_payload`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_pool_open(
    pool: *mut millpond_pool,
    options: *const millpond_acquire_options,
    error: Option<&mut millpond_error>,
) -> millpond_status {
    boundary(error, || {
        // SAFETY: the header's contract.
        let (pool, terms) = unsafe { (Held::new(pool)?, Terms::read(options)?) };
        pool.current().open_within(terms.timeout).map_err(|error| terms.blame(error))
    })
}

/// Changes `max_size`. A pool that is now too big shrinks as loans return.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_pool_resize(
    pool: *mut millpond_pool,
    max_size: i64,
    error: Option<&mut millpond_error>,
) -> millpond_status {
    // SAFETY: the header's contract.
    boundary(error, || Ok(unsafe { resolve(pool) }?.resize(size("max_size", max_size)?)?))
}

/// Changes `min_size` and `max_size` together.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_pool_resize_between(
    pool: *mut millpond_pool,
    min_size: i64,
    max_size: i64,
    error: Option<&mut millpond_error>,
) -> millpond_status {
    boundary(error, || {
        // SAFETY: the header's contract.
        let pool = unsafe { resolve(pool) }?;
        Ok(pool.resize_between(size("min_size", min_size)?, size("max_size", max_size)?)?)
    })
}

/// Has the engine judge the value as C gave it, since a negative one is no `usize`.
fn size(name: &str, value: i64) -> Result<usize, Failure> {
    Options::new(Dialect::C).set(name, crate::options::number(value))?;
    Ok(value as usize)
}

/// Replaces every resource, the lent ones when they return: for a failover or new credentials.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_pool_retire_all(
    pool: *mut millpond_pool,
    error: Option<&mut millpond_error>,
) -> millpond_status {
    // SAFETY: the header's contract.
    boundary(error, || unsafe { resolve(pool) }.map(|pool| pool.retire_all()))
}

/// Fails the waiters, destroys the idle resources, and waits up to `timeout_ms` for the rest. Running
/// out of time is no failure: `*outstanding`, unless NULL, is how many are left, and a snapshot says
/// who has them. It can be repeated. A closed pool stays closed, and must still be freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_pool_close(
    pool: *mut millpond_pool,
    timeout_ms: i64,
    outstanding: Option<&mut MaybeUninit<usize>>,
    error: Option<&mut millpond_error>,
) -> millpond_status {
    boundary(error, || {
        // SAFETY: the header's contract.
        let report = unsafe { resolve(pool) }?.close_within(timeout(timeout_ms)?);
        outstanding.map(|out| out.write(report.outstanding));
        Ok(())
    })
}
