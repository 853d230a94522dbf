//! Making, operating, closing and freeing a pool.

use crate::call_options::{CallOptions, millpond_acquire_options};
use crate::config::millpond_config;
use crate::error::{Failure, boundary, millpond_error, required};
use crate::handle::{CountedHandle, SINGLETON, millpond_pool, resolve};
use crate::hooks::CFactory;
use crate::numbers::{DEFAULT_TIMEOUT, number, timeout};
use crate::status::millpond_status;
use millpond::engine::{Dialect, Options, Value};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;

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
        // The handle may outlive this call. It is given a closed pool without hooks, so that the real
        // pool can be dropped and `user` finalized.
        let mut options = Options::new(Dialect::C);
        options.set("name", Value::Text(closing.name()))?;
        let placeholder = CFactory::default().into_pool(options)?;
        placeholder.close();
        if ptr::eq(pool, &SINGLETON) {
            // The swap comes first, because another thread may configure a new singleton as soon as
            // the old one is closed.
            SINGLETON.current.replace(placeholder).inspect(|old| old.close_without_leases(timeout));
        } else {
            closing.close_without_leases(timeout);
            // SAFETY: this takes back the count that `millpond_pool_new` gave to the owner.
            unsafe { Arc::from_raw(pool) }.current.replace(placeholder);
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
        let (pool, options) = unsafe { (CountedHandle::new(pool)?, CallOptions::read(options)?) };
        pool.current().open_within(options.timeout).map_err(|error| options.report(error))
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

/// Checks a size before converting it, so that the error for a negative one shows what C gave.
fn size(name: &str, value: i64) -> Result<usize, Failure> {
    Options::new(Dialect::C).set(name, number(value))?;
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
