//! Borrowing, with or without blocking. `request.rs` has the form for event loops.

use crate::call_options::{CallOptions, millpond_acquire_options, site_if_valid};
use crate::error::{Failure, NOT_READY, boundary, millpond_error, required};
use crate::handle::{CountedHandle, millpond_pool};
use crate::hooks::CFactory;
use crate::lease::millpond_lease;
use crate::status::{MILLPOND_OK, millpond_status};
use millpond::engine::Site;
use millpond::{Acquire, Global, Lease};
use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr;

type LeaseOut<'a> = Option<&'a mut MaybeUninit<millpond_lease>>;

/// The fast path: takes the resource that this thread last returned, if it is still free. It uses no
/// lock, allocation or shared count, unless `is_broken` rejects the resource. Its owner may have freed
/// the pool during that hook, so the error then has a count, which keeps the handle valid.
///
/// # Safety
/// `pool` is null or a valid handle.
#[inline(always)]
unsafe fn claim(
    pool: *mut millpond_pool,
    lease: &mut LeaseOut<'_>,
    site: Site,
) -> Result<(), Option<CountedHandle>> {
    // SAFETY: as the caller promises.
    let (Some(handle), Some(lease)) = (unsafe { pool.as_ref() }, lease) else { return Err(None) };
    // SAFETY: it is not null, and it runs during a loan, whose pool holds a count of the handle.
    let count = move || unsafe { CountedHandle::of(pool) };
    lease.write(handle.current.claim_at(site, count)?.into());
    Ok(())
}

/// The slow path: calls `ask` on the pool, and writes out the lease or the error.
///
/// # Safety
/// `pool` is null or a valid handle.
#[inline(never)]
unsafe fn acquire_slowly(
    pool: *mut millpond_pool,
    counted: Option<CountedHandle>,
    lease: LeaseOut<'_>,
    error: Option<&mut millpond_error>,
    ask: impl FnOnce(&Global<CFactory>) -> Result<Lease<CFactory>, Failure>,
) -> millpond_status {
    boundary(error, || {
        let lease = required(lease, "lease")?.write(millpond_lease::NONE);
        // SAFETY: as the caller promises.
        let pool = counted.map_or_else(|| unsafe { CountedHandle::new(pool) }, Ok)?;
        *lease = ask(pool.current())?.into();
        Ok(())
    })
}

/// Borrows a resource, blocking for up to `acquire_timeout_ms`. After any failure `*lease` is stale,
/// and so safe to release. A macro of this name also records the caller's file and line.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_acquire(
    pool: *mut millpond_pool,
    lease: Option<&mut MaybeUninit<millpond_lease>>,
    error: Option<&mut millpond_error>,
) -> millpond_status {
    // SAFETY: the header's contract.
    unsafe { millpond_acquire_at(pool, lease, ptr::null(), 0, error) }
}

/// What the macro `millpond_acquire` calls. `file` and `line` are as in `millpond_acquire_options`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_acquire_at(
    pool: *mut millpond_pool,
    mut lease: Option<&mut MaybeUninit<millpond_lease>>,
    file: *const c_char,
    line: u32,
    error: Option<&mut millpond_error>,
) -> millpond_status {
    // SAFETY: the header's contract.
    unsafe {
        let site = Site::from_raw(file, line);
        let Err(counted) = claim(pool, &mut lease, site) else { return MILLPOND_OK };
        acquire_slowly(pool, counted, lease, error, move |pool| {
            Ok(pool.acquire_with(Acquire::at(site))?)
        })
    }
}

/// As `millpond_acquire`, with a timeout or a priority for this call. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_acquire_with(
    pool: *mut millpond_pool,
    options: *const millpond_acquire_options,
    mut lease: Option<&mut MaybeUninit<millpond_lease>>,
    error: Option<&mut millpond_error>,
) -> millpond_status {
    // SAFETY: the header's contract.
    unsafe {
        let claimed = match site_if_valid(options) {
            Some(site) => claim(pool, &mut lease, site),
            None => Err(None),
        };
        let Err(counted) = claimed else { return MILLPOND_OK };
        acquire_slowly(pool, counted, lease, error, move |pool| {
            let options = CallOptions::read(options)?;
            pool.acquire_with(options.acquire()).map_err(|error| options.report(error))
        })
    }
}

/// Borrows a resource if one is ready. Otherwise it starts getting one ready, and returns
/// `MILLPOND_NOT_READY`. A macro of this name also records the caller's file and line.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_try_acquire(
    pool: *mut millpond_pool,
    lease: Option<&mut MaybeUninit<millpond_lease>>,
    error: Option<&mut millpond_error>,
) -> millpond_status {
    // SAFETY: the header's contract.
    unsafe { millpond_try_acquire_at(pool, lease, ptr::null(), 0, error) }
}

/// What the macro `millpond_try_acquire` calls.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_try_acquire_at(
    pool: *mut millpond_pool,
    mut lease: Option<&mut MaybeUninit<millpond_lease>>,
    file: *const c_char,
    line: u32,
    error: Option<&mut millpond_error>,
) -> millpond_status {
    // SAFETY: the header's contract.
    unsafe {
        let site = Site::from_raw(file, line);
        let Err(counted) = claim(pool, &mut lease, site) else { return MILLPOND_OK };
        acquire_slowly(pool, counted, lease, error, move |pool| {
            pool.try_acquire_with(Acquire::at(site))?.ok_or(NOT_READY)
        })
    }
}
