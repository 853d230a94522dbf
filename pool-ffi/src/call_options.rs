//! The options of one call, as C gives them and once they are checked.

use crate::error::{Failure, HookError};
use crate::numbers::{DEFAULT_TIMEOUT, timeout};
use crate::pointer::{UserPointer, millpond_free_fn};
use crate::struct_size;
use millpond::engine::Site;
use millpond::{Acquire, Error, Timeout};
use std::ffi::{c_char, c_void};

/// Shows a failing call the payload of the hook that is to blame, just before that call returns.
/// Other callers may be reading it too. Do not call `free_payload`: it only tells you the type.
pub type millpond_payload_fn = Option<
    unsafe extern "C-unwind" fn(
        context: *mut c_void,
        payload: *mut c_void,
        free_payload: millpond_free_fn,
    ),
>;

/// The options of one call. Start from `MILLPOND_ACQUIRE_OPTIONS_INIT`.
#[repr(C)]
pub struct millpond_acquire_options {
    /// `sizeof(millpond_acquire_options)`.
    pub struct_size: usize,
    /// One deadline for queueing, create and validate: 0 or more, `MILLPOND_NO_LIMIT` or
    /// `MILLPOND_DEFAULT_TIMEOUT`.
    pub timeout_ms: i64,
    /// Higher is served first.
    pub priority: i32,
    /// With 0, `file` is the whole description of the borrower.
    pub line: u32,
    /// Where the loan is made, or NULL. It is not copied, so it must outlast the pool and its leases.
    pub file: *const c_char,
    /// May be NULL.
    pub on_payload: millpond_payload_fn,
    /// For `on_payload`.
    pub context: *mut c_void,
}

/// A call's options, checked.
#[derive(Clone, Copy)]
pub(crate) struct CallOptions {
    pub timeout: Timeout,
    priority: i32,
    site: Site,
    on_payload: millpond_payload_fn,
    context: UserPointer,
}

impl CallOptions {
    #[inline]
    fn at(site: Site) -> Self {
        let context = UserPointer::default();
        Self { timeout: Timeout::Default, priority: 0, site, on_payload: None, context }
    }

    /// # Safety
    /// `options` is null, or as the header describes it.
    pub unsafe fn read(options: *const millpond_acquire_options) -> Result<Self, Error> {
        if options.is_null() {
            return Ok(Self::at(Site::UNKNOWN));
        }
        const SIZE: &str =
            "sizeof(millpond_acquire_options), as MILLPOND_ACQUIRE_OPTIONS_INIT sets it";
        // SAFETY: as the caller promises.
        let options = unsafe { struct_size::checked(options, "options", SIZE) }?;
        Ok(Self {
            timeout: timeout(options.timeout_ms)?,
            priority: options.priority,
            // SAFETY: the header's contract.
            site: unsafe { Site::from_raw(options.file, options.line) },
            on_payload: options.on_payload,
            context: UserPointer(options.context),
        })
    }

    #[inline]
    pub fn acquire(&self) -> Acquire {
        Acquire::at(self.site).timeout(self.timeout).priority(self.priority)
    }

    /// Converts the call's error, after showing `on_payload` the payload of the hook that caused it.
    pub fn report(&self, error: Error) -> Failure {
        let payload = HookError::within(error.cause()).and_then(|cause| cause.payload.as_ref());
        if let (Some(on_payload), Some(payload)) = (self.on_payload, payload) {
            // SAFETY: the header's contract; `error` keeps the payload alive.
            unsafe { on_payload(self.context.0, payload.pointer.0, payload.free) };
        }
        error.into()
    }
}

/// The borrower's site, if a quick look shows that the options are valid. The fast path does not wait,
/// so it needs no other option. With `None`, the caller takes the slow path, which checks them fully.
///
/// # Safety
/// As for [`CallOptions::read`].
#[inline(always)]
pub(crate) unsafe fn site_if_valid(options: *const millpond_acquire_options) -> Option<Site> {
    if options.is_null() {
        return Some(Site::UNKNOWN);
    }
    // SAFETY: as the caller promises; the rest is read once the size says that it is there.
    unsafe {
        let is_valid = (*options).struct_size == size_of::<millpond_acquire_options>()
            && matches!((*options).timeout_ms, 0.. | DEFAULT_TIMEOUT);
        is_valid.then(|| Site::from_raw((*options).file, (*options).line))
    }
}
