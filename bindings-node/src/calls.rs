//! How TypeScript reaches the operations. Each is a raw N-API callback with no arguments, which costs
//! less than half of what a `#[napi]` function does.

use crate::host::{Host, SharedHost};
use crate::operations::Reply;
use crate::registers::{Answer, Register, Registers};
use napi::bindgen_prelude::{Float64Array, FromNapiValue, Int32Array, Object, Unknown};
use napi::{Env, Error, Result, check_status, sys};
use napi_derive::napi;
use std::cell::RefCell;
use std::ffi::CString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::rc::Rc;

/// # Safety
/// `info` is that of a running call to a function made by [`attach`].
#[inline(always)]
unsafe fn perform(
    env: sys::napi_env,
    info: sys::napi_callback_info,
    operation: impl FnOnce(&mut Host) -> Reply,
) -> sys::napi_value {
    let mut data = null_mut();
    // SAFETY: with a valid `info` this cannot fail. The data is the host, which is dropped only when
    // its environment ends.
    let host = unsafe {
        sys::napi_get_cb_info(env, info, null_mut(), null_mut(), null_mut(), &raw mut data);
        &*data.cast::<RefCell<Host>>()
    };
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let host = &mut *host.borrow_mut();
        let answer = operation(host).unwrap_or_else(|error| {
            host.failure = Some(error);
            Answer::Failed as i32
        });
        host.registers.set(Register::Answer, answer);
        host.announce_effects();
    }));
    if outcome.is_err() {
        let message = c"millpond met an internal error, which it has printed to stderr";
        // SAFETY: `env` is that of the running call.
        unsafe { sys::napi_throw_error(env, std::ptr::null(), message.as_ptr()) };
    }
    null_mut()
}

macro_rules! callbacks {
    ($($name:literal => $operation:path),* $(,)?) => {
        [$({
            unsafe extern "C" fn callback(
                env: sys::napi_env,
                info: sys::napi_callback_info,
            ) -> sys::napi_value {
                // SAFETY: only `attach` makes functions from these callbacks.
                unsafe { perform(env, info, $operation) }
            }
            ($name, Some(callback as _))
        }),*]
    };
}

const OPERATIONS: &[(&str, sys::napi_callback)] = &callbacks! {
    "acquire" => Host::acquire,
    "acquireWith" => Host::acquire_with,
    "tryAcquire" => Host::try_acquire,
    "cancel" => Host::cancel,
    "approve" => Host::approve,
    "giveBack" => Host::give_back,
    "release" => Host::release,
    "pass" => Host::pass,
    "defer" => Host::defer,
    "tick" => Host::tick,
    "open" => Host::open,
    "close" => Host::close,
    "beginClose" => Host::begin_close,
    "retireAll" => Host::retire_all,
    "stats" => Host::stats,
};

/// Sets up this environment, once, and returns the operations.
#[napi(catch_unwind)]
pub fn attach(env: &Env, integers: Int32Array, floats: Float64Array) -> Result<Object<'_>> {
    if env.get_instance_data::<SharedHost>()?.is_some() {
        return Err(Error::from_reason("the addon is already attached"));
    }
    let registers = Registers::new((integers, floats))
        .ok_or_else(|| Error::from_reason("too few registers"))?;
    let host: SharedHost = Rc::new(RefCell::new(Host::new(registers)));
    let data = Rc::as_ptr(&host).cast_mut().cast();
    env.set_instance_data(host, (), drop)?;

    let mut operations = Object::new(env)?;
    for &(name, callback) in OPERATIONS {
        let (text, length, mut raw) = (name.as_ptr().cast(), name.len() as isize, null_mut());
        // SAFETY: the name comes with its length, and `raw` is read only once it has been filled.
        let function = unsafe {
            let status =
                sys::napi_create_function(env.raw(), text, length, callback, data, &raw mut raw);
            check_status!(status)?;
            Unknown::from_napi_value(env.raw(), raw)?
        };
        operations.set(name, function)?;
    }
    Ok(operations)
}

/// The operation for a hook that did not pass. `thrown` is the number and text of what it threw.
#[napi(catch_unwind)]
pub fn fail(env: &Env, by_is_broken: bool, thrown: Option<(u32, String)>) -> Result<()> {
    Host::with(env, |host| {
        let pool = &host.pools[host.registers.get(Register::Pool)];
        let fault = thrown.map(|(id, text)| pool.fault(id, text));
        host.fail(by_is_broken, fault);
        host.announce_effects();
    })
}

#[napi(catch_unwind)]
pub fn add_site(env: &Env, site: String) -> Result<u32> {
    let site = CString::new(site.replace('\0', "\\0"))?;
    Host::with(env, |host| host.add_site(site) as u32)
}

#[napi(catch_unwind)]
pub fn free_pool(env: &Env, pool: u32) -> Result<()> {
    Host::with(env, |host| drop(host.pools.remove(pool as usize)))
}
