//! One run of a hook: its deadline going in, and its error coming out.

use crate::error::HookError;
use crate::numbers::NO_LIMIT;
use crate::pointer::{OwnedPointer, UserPointer, millpond_free_fn};
use crate::status::{MILLPOND_HOOK_FAILED, MILLPOND_OK, millpond_status};
use crate::text;
use millpond::Call;
use std::ffi::{c_char, c_void};

/// One run of a hook. It gives the hook's deadline, and takes its error.
pub struct millpond_call<'a> {
    call: Option<&'a Call>,
    /// It is boxed to keep this struct at two words, since most hooks succeed.
    error: Option<Box<HookError>>,
}

impl<'a> millpond_call<'a> {
    /// Runs a hook whose status decides.
    #[inline]
    pub(crate) fn check(
        call: &'a Call,
        hook: impl FnOnce(&mut Self) -> millpond_status,
    ) -> Result<(), HookError> {
        let mut this = Self { call: Some(call), error: None };
        match hook(&mut this) {
            MILLPOND_OK => Ok(()),
            status => Err(HookError::with(status, this.error)),
        }
    }

    /// Says why the hook failed, and gives the status for it to return.
    pub(crate) fn fail(call: Option<&mut Self>, text: impl Into<String>) -> millpond_status {
        if let Some(call) = call {
            call.error.get_or_insert_default().text = text.into();
        }
        MILLPOND_HOOK_FAILED
    }

    /// Runs a hook that has no status, and so has failed if it left an error.
    #[inline]
    pub(crate) fn run<T>(
        call: Option<&'a Call>,
        hook: impl FnOnce(&mut Self) -> T,
    ) -> Result<T, HookError> {
        let mut this = Self { call, error: None };
        let result = hook(&mut this);
        if this.error.is_none() {
            Ok(result)
        } else {
            Err(HookError::with(MILLPOND_HOOK_FAILED, this.error))
        }
    }
}

/// The milliseconds left before this hook counts as stuck, rounded up; or `MILLPOND_NO_LIMIT`. A
/// thread cannot be killed, so pass this on to your I/O. It is 0 once time is up, and for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_call_remaining_ms(call: Option<&millpond_call>) -> i64 {
    let Some(call) = call else { return 0 };
    let left = call.call.and_then(Call::remaining);
    left.map_or(NO_LIMIT, |left| left.as_nanos().div_ceil(1_000_000) as i64)
}

/// Says why this hook failed, and returns `MILLPOND_HOOK_FAILED` for the hook to return. A hook that
/// has no status fails by calling this. `text` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_call_fail(
    call: Option<&mut millpond_call>,
    text: *const c_char,
) -> millpond_status {
    // SAFETY: the header's contract.
    millpond_call::fail(call, unsafe { text::read(text) })
}

/// As `millpond_call_fail`, with an error object of your own for `on_payload` and `on_event` to see.
/// Takes over `payload`, even if `call` is NULL: `free_payload`, which may be NULL, runs once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_call_fail_with(
    mut call: Option<&mut millpond_call>,
    text: *const c_char,
    payload: *mut c_void,
    free_payload: millpond_free_fn,
) -> millpond_status {
    let payload = OwnedPointer { pointer: UserPointer(payload), free: free_payload };
    // SAFETY: the header's contract. The text is copied first, as it may be in an earlier payload.
    let status = unsafe { millpond_call_fail(call.as_deref_mut(), text) };
    if let Some(call) = call {
        call.error.get_or_insert_default().payload = Some(payload);
    }
    status
}

/// As `millpond_call_fail`, for a `create` that trying again will not mend, as with a wrong password.
/// The breaker opens at once, and retries are few. For a payload, call `millpond_call_fail_with` too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_call_fail_permanently(
    mut call: Option<&mut millpond_call>,
    text: *const c_char,
) -> millpond_status {
    if let Some(call) = &mut call {
        call.error.get_or_insert_default().is_permanent = true;
    }
    // SAFETY: the header's contract.
    unsafe { millpond_call_fail(call, text) }
}
