//! A way out of every `AsyncLocalStorage` context, which JavaScript itself does not have.

use napi::bindgen_prelude::{Function, JsValue, Object};
use napi::{Env, Result, check_pending_exception, sys};
use napi_derive::napi;
use std::ptr::{null, null_mut};

/// Calls `callback` as if from the event loop. N-API drops the async context when given none.
#[napi(catch_unwind)]
pub fn call_without_context(env: &Env, callback: Function<(), ()>) -> Result<()> {
    let (receiver, callback, env) = (Object::new(env)?.raw(), callback.raw(), env.raw());
    // Node needs no place for the result, but Deno writes to it regardless.
    let mut result = null_mut();
    // SAFETY: the values belong to the running call, and the context may be null.
    let status = unsafe {
        sys::napi_make_callback(env, null_mut(), receiver, callback, 0, null(), &raw mut result)
    };
    check_pending_exception!(env, status)
}
