//! A loan as plain data, and the ways in which it ends.

use crate::error::{boundary, millpond_error, required};
use crate::hooks::CFactory;
use crate::status::{
    MILLPOND_CONFIG_ERROR, MILLPOND_INTERNAL_ERROR, MILLPOND_NULL_ARGUMENT, MILLPOND_OK,
    MILLPOND_STALE_LEASE, millpond_status,
};
use millpond::engine::Loan;
use millpond::{Ending, Error, Lease};
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// The sole right to one resource. It may be copied, and ended on any thread, even after its pool was
/// freed. Ending one copy makes them all stale. A zeroed lease is stale.
#[repr(C)]
pub struct millpond_lease {
    /// What `create` made. Ending the lease sets it to NULL, in that copy only.
    pub resource: *mut c_void,
    /// The library's own.
    // It holds the slot, its generation, a checksum of those, and two words for later versions.
    pub reserved: [u64; 5],
}

/// Goes into the checksum, so that a zeroed or uninitialised lease is all but certain to fail it. Such
/// a lease counts as stale, and its slot pointer is not followed.
const CHECKSUM_KEY: u64 = u64::from_le_bytes(*b"millpond");

impl millpond_lease {
    pub(crate) const NONE: Self = Self { resource: ptr::null_mut(), reserved: [0; 5] };

    #[inline]
    fn loan([slot, generation, checksum, ..]: [u64; 5]) -> Option<Loan> {
        if slot ^ generation ^ checksum != CHECKSUM_KEY {
            return None;
        }
        // SAFETY: the checksum shows that these words came from `Loan::into_raw`.
        unsafe { Loan::from_raw(ptr::with_exposed_provenance(slot as usize), generation) }
    }
}

impl From<Lease<CFactory>> for millpond_lease {
    // If this is not inlined its result goes through the stack, and the copy from there stalls the CPU.
    #[inline(always)]
    fn from(mut lease: Lease<CFactory>) -> Self {
        // A new lease lacks its resource only if a hook has just forked. It is then stale from the start.
        let resource = lease.resource().map_or(ptr::null_mut(), |resource| resource.0);
        let (slot, generation) = lease.into_raw().into_raw();
        let slot = slot.expose_provenance() as u64;
        let reserved = [slot, generation, slot ^ generation ^ CHECKSUM_KEY, 0, 0];
        Self { resource, reserved }
    }
}

/// How the work on a resource ended.
pub type millpond_ending = i32;

/// The work finished: as `millpond_release`.
pub const MILLPOND_END_CLEAN: millpond_ending = 0;
/// The work failed. With a `reset` the resource is reset and made suspect; without, it is destroyed.
pub const MILLPOND_END_ERROR: millpond_ending = 1;
/// The work was cut short, so a reply may still be on its way. The resource is destroyed.
pub const MILLPOND_END_INTERRUPTED: millpond_ending = 2;
/// The work failed, in a way that `reset` may not mend. The resource is destroyed, unless the pool has
/// a `keep_on` that says true. It is then reset, if there is a `reset`, and made suspect.
pub const MILLPOND_END_FAILED: millpond_ending = 3;

/// With no `ending`, `keep_on` chooses one.
///
/// # Safety
/// `lease` is null or valid. It is a raw pointer because it may live in the resource, or in memory that
/// the next borrower reuses, and so is not touched once the loan has ended.
#[inline(always)]
unsafe fn end(lease: *mut millpond_lease, ending: Option<Ending>) -> millpond_status {
    if lease.is_null() {
        return MILLPOND_NULL_ARGUMENT;
    }
    // SAFETY: as the caller promises. The store is atomic because two threads may race to release
    // one struct.
    let (reserved, resource) =
        unsafe { ((*lease).reserved, AtomicPtr::from_ptr(&raw mut (*lease).resource)) };
    let Some(loan) = millpond_lease::loan(reserved) else { return MILLPOND_STALE_LEASE };
    resource.store(ptr::null_mut(), Relaxed);
    // SAFETY: every loan that C has is from a pool of `CFactory`.
    let end = || unsafe {
        match ending {
            Some(ending) => Lease::<CFactory>::end_raw(loan, ending),
            None => Lease::<CFactory>::fail_raw(loan, &()),
        }
    };
    match catch_unwind(AssertUnwindSafe(end)) {
        Ok(true) => MILLPOND_OK,
        Ok(false) => MILLPOND_STALE_LEASE,
        Err(_) => MILLPOND_INTERNAL_ERROR,
    }
}

/// Returns a resource to its pool, after running `is_broken` and `reset` on this thread. If they fail
/// the resource retires, and the status is still `MILLPOND_OK`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_release(lease: *mut millpond_lease) -> millpond_status {
    // SAFETY: the header's contract.
    unsafe { end(lease, Some(Ending::Clean)) }
}

/// Has a resource destroyed, and makes its idle siblings suspect.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_discard(lease: *mut millpond_lease) -> millpond_status {
    // SAFETY: the header's contract.
    unsafe { end(lease, Some(Ending::Discard)) }
}

/// Ends a lease as a scope would, so that failed work never leaves the next borrower a dirty resource.
/// An unknown `ending` gives `MILLPOND_CONFIG_ERROR`, and changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_lease_end(
    lease: *mut millpond_lease,
    ending: millpond_ending,
) -> millpond_status {
    let ending = match ending {
        MILLPOND_END_CLEAN => Some(Ending::Clean),
        MILLPOND_END_ERROR => Some(Ending::Error),
        MILLPOND_END_INTERRUPTED => Some(Ending::Interrupted),
        MILLPOND_END_FAILED => None,
        _ => return MILLPOND_CONFIG_ERROR,
    };
    // SAFETY: the header's contract.
    unsafe { end(lease, ending) }
}

/// Gives `lease->resource`, after checking that the lease is not stale. On failure `*resource` is NULL.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_lease_resource(
    lease: Option<&millpond_lease>,
    resource: Option<&mut MaybeUninit<*mut c_void>>,
    error: Option<&mut millpond_error>,
) -> millpond_status {
    boundary(error, || {
        let resource = required(resource, "resource")?.write(ptr::null_mut());
        let lease = required(lease, "lease")?;
        let loan = millpond_lease::loan(lease.reserved);
        loan.filter(|loan| loan.is_current()).ok_or_else(Error::stale_lease)?;
        *resource = lease.resource;
        Ok(())
    })
}
