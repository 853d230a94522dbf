//! The function through which TypeScript has an operation performed.
//!
//! It is a raw N-API callback that carries the host's address. A `#[napi]` function that looked the host up
//! would take four times as long.

use crate::host::Host;
use crate::operations::perform;
use crate::registers::Registers;
use napi::bindgen_prelude::{Float64Array, FromNapiValue, Int32Array, Unknown};
use napi::{Env, Error, Result, check_status, sys};
use napi_derive::napi;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};

/// Sets up this environment, and returns the function that performs an operation.
#[napi(catch_unwind, ts_return_type = "() => void")]
pub fn attach(env: &Env, registers: Int32Array, floats: Float64Array) -> Result<Unknown<'_>> {
    let registers = Registers::new(registers, floats);
    let host =
        Host::install(env, registers.ok_or_else(|| Error::from_reason("too few registers"))?)?;
    let (env, data, mut function) = (env.raw(), host.cast_mut().cast(), null_mut());
    // SAFETY: the function may have no name, and is read only once it has been made.
    unsafe {
        check_status!(sys::napi_create_function(
            env,
            null(),
            0,
            Some(call),
            data,
            &raw mut function
        ))?;
        Unknown::from_napi_value(env, function)
    }
}

/// # Safety
/// `info` is that of a running call to the function that [`attach`] made.
unsafe extern "C" fn call(env: sys::napi_env, info: sys::napi_callback_info) -> sys::napi_value {
    let mut data = null_mut();
    // SAFETY: with a valid `info` this cannot fail. The data is the host, which lives as long as `env`.
    let host = unsafe {
        sys::napi_get_cb_info(env, info, null_mut(), null_mut(), null_mut(), &raw mut data);
        &*data.cast::<RefCell<Host>>()
    };
    if catch_unwind(AssertUnwindSafe(|| perform(&mut host.borrow_mut()))).is_err() {
        let message = "millpond met an internal error, which it has printed to stderr";
        // If even this fails, there is nobody left to tell.
        let _ = Env::from_raw(env).throw_error(message, None);
    }
    null_mut()
}
