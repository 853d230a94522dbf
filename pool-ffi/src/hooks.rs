//! C's callbacks, as the factory and hooks of a threaded pool.
//!
//! The callbacks are declared `C-unwind` and run under `catch_unwind`, so a C++ throw ends in a clear
//! abort. If they were declared `C`, a throw would skip Rust's drops and lose a slot.

use crate::call::millpond_call;
use crate::error::HookError;
use crate::event::{self, millpond_event_fn};
use crate::pointer::UserPointer;
use crate::status::{
    MILLPOND_OK, MILLPOND_RESET_DEFERRED, MILLPOND_RESET_PENDING, millpond_status,
};
use millpond::engine::Options;
use millpond::{BoxError, Builder, Call, Error, Factory, Pool, Reset};
use std::ffi::{c_int, c_void};
use std::sync::Arc;

/// Makes one resource, on a thread of the pool's, and stores it in `*resource`. Any value will do,
/// NULL too. After a failure the pool destroys nothing, so clean up before you return.
pub type millpond_create_fn = Option<
    unsafe extern "C-unwind" fn(
        user: *mut c_void,
        call: *mut millpond_call,
        resource: *mut *mut c_void,
    ) -> millpond_status,
>;

/// `destroy` or `abort`, on a thread of the pool's.
pub type millpond_action_fn = Option<
    unsafe extern "C-unwind" fn(user: *mut c_void, call: *mut millpond_call, resource: *mut c_void),
>;

/// `validate`, `reset` or `finish_reset`. Any status but `MILLPOND_OK` retires the resource, apart
/// from those that `millpond_config_set_finish_reset` describes.
pub type millpond_check_fn = Option<
    unsafe extern "C-unwind" fn(
        user: *mut c_void,
        call: *mut millpond_call,
        resource: *mut c_void,
    ) -> millpond_status,
>;

/// `is_broken`. True retires the resource.
pub type millpond_is_broken_fn = Option<
    unsafe extern "C-unwind" fn(
        user: *mut c_void,
        call: *mut millpond_call,
        resource: *mut c_void,
    ) -> bool,
>;

/// `keep_on`. True keeps the resource.
pub type millpond_keep_on_fn =
    Option<unsafe extern "C-unwind" fn(user: *mut c_void, resource: *mut c_void) -> bool>;

/// How many descriptors `close_in_child` may name for one resource.
pub const MILLPOND_MOST_DESCRIPTORS: usize = 8;

/// `close_in_child`. `descriptors` has `MILLPOND_MOST_DESCRIPTORS` places, each of which starts as -1.
pub type millpond_descriptors_fn = Option<
    unsafe extern "C-unwind" fn(user: *mut c_void, resource: *mut c_void, descriptors: *mut c_int),
>;

#[derive(Clone, Copy, Default)]
pub(crate) struct Callbacks {
    pub create: millpond_create_fn,
    pub destroy: millpond_action_fn,
    pub validate: millpond_check_fn,
    pub reset: millpond_check_fn,
    pub finish_reset: millpond_check_fn,
    pub is_broken: millpond_is_broken_fn,
    pub keep_on: millpond_keep_on_fn,
    pub abort: millpond_action_fn,
    pub close_in_child: millpond_descriptors_fn,
    pub on_event: millpond_event_fn,
}

/// The factory of every C pool. The pool keeps it for as long as any hook can run.
#[derive(Default)]
pub(crate) struct CFactory {
    pub callbacks: Callbacks,
    pub user: UserPointer,
    /// What must last until the last hook has returned: the finalizer of `user`, and the pool's
    /// handle, which a hook may use even after `millpond_pool_free`.
    pub _kept_alive: Vec<Arc<dyn Send + Sync>>,
}

impl CFactory {
    pub fn into_pool(self, options: Options) -> Result<Pool<Self>, Error> {
        let (callbacks, user) = (self.callbacks, self.user);
        let on_event = event::listener(callbacks.on_event, user);
        let mut builder = Builder::with_options(self, options).on_event(on_event);
        if callbacks.validate.is_some() {
            builder =
                builder.validate(move |it, call| run_check(callbacks.validate, user, *it, call));
        }
        if callbacks.finish_reset.is_some() {
            builder = builder.reset_in_two_steps(
                move |it, call| run_reset_step(callbacks.reset, user, *it, call),
                move |it, call| run_reset_step(callbacks.finish_reset, user, *it, call),
            );
        } else if callbacks.reset.is_some() {
            builder = builder.reset(move |it, call| run_check(callbacks.reset, user, *it, call));
        }
        if callbacks.is_broken.is_some() {
            builder =
                builder.try_is_broken(move |it| Ok(run_is_broken(callbacks.is_broken, user, *it)?));
        }
        if callbacks.keep_on.is_some() {
            builder = builder.keep_on(move |(): &(), it| run_keep_on(callbacks.keep_on, user, *it));
        }
        if callbacks.abort.is_some() {
            builder = builder
                .abort(move |&it| move |call: &_| run_action(callbacks.abort, user, it, call));
        }
        if let Some(hook) = callbacks.close_in_child {
            builder = builder.close_in_child(move |it| {
                let (user, mut descriptors) = (user, [-1; MILLPOND_MOST_DESCRIPTORS]);
                // SAFETY: the header's contract.
                unsafe { hook(user.0, it.0, descriptors.as_mut_ptr()) };
                descriptors.into_iter().filter(|&descriptor| descriptor >= 0)
            });
        }
        builder.build()
    }
}

impl Factory for CFactory {
    type Resource = UserPointer;
    type Error = BoxError;

    fn create(&self, call: &Call) -> Result<UserPointer, BoxError> {
        let create = self.callbacks.create.expect("only a closed pool has no create");
        let mut resource = std::ptr::null_mut();
        // SAFETY: the header's contract.
        millpond_call::check(call, |call| unsafe { create(self.user.0, call, &mut resource) })
            .map_err(HookError::marked)?;
        Ok(UserPointer(resource))
    }

    fn destroy(&self, resource: UserPointer, call: &Call) -> Result<(), BoxError> {
        Ok(run_action(self.callbacks.destroy, self.user, resource, call)?)
    }
}

#[inline]
fn run_check(
    hook: millpond_check_fn,
    user: UserPointer,
    it: UserPointer,
    call: &Call,
) -> Result<(), HookError> {
    let Some(hook) = hook else { return Ok(()) };
    // SAFETY: the header's contract.
    millpond_call::check(call, |call| unsafe { hook(user.0, call, it.0) })
}

/// Runs either step of a reset that has two.
#[inline]
fn run_reset_step(
    hook: millpond_check_fn,
    user: UserPointer,
    it: UserPointer,
    call: &Call,
) -> Result<Reset, HookError> {
    let (Some(hook), mut progress) = (hook, Reset::Done) else { return Ok(Reset::Done) };
    millpond_call::check(call, |call| {
        // SAFETY: the header's contract.
        progress = match unsafe { hook(user.0, call, it.0) } {
            MILLPOND_RESET_PENDING => Reset::Pending,
            MILLPOND_RESET_DEFERRED => Reset::Deferred,
            status => return status,
        };
        MILLPOND_OK
    })?;
    Ok(progress)
}

#[inline]
fn run_is_broken(
    hook: millpond_is_broken_fn,
    user: UserPointer,
    it: UserPointer,
) -> Result<bool, HookError> {
    let Some(hook) = hook else { return Ok(false) };
    // SAFETY: the header's contract.
    millpond_call::run(None, |call| unsafe { hook(user.0, call, it.0) })
}

fn run_keep_on(hook: millpond_keep_on_fn, user: UserPointer, it: UserPointer) -> bool {
    // SAFETY: the header's contract.
    hook.is_some_and(|hook| unsafe { hook(user.0, it.0) })
}

fn run_action(
    hook: millpond_action_fn,
    user: UserPointer,
    it: UserPointer,
    call: &Call,
) -> Result<(), HookError> {
    let Some(hook) = hook else { return Ok(()) };
    // SAFETY: the header's contract.
    millpond_call::run(Some(call), |call| unsafe { hook(user.0, call, it.0) })
}
