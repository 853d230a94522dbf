//! A pool's hooks and options, gathered before it is made.

use crate::error::{boundary, required};
use crate::event::millpond_event_fn;
use crate::handle::millpond_pool;
use crate::hooks::{
    CFactory, Callbacks, millpond_action_fn, millpond_check_fn, millpond_create_fn,
    millpond_descriptors_fn, millpond_is_broken_fn, millpond_keep_on_fn,
};
use crate::pointer::{OwnedPointer, UserPointer, millpond_free_fn};
use crate::status::millpond_status;
use millpond::engine::{Dialect, Options};
use millpond::{Error, Pool};
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::{Arc, Mutex, PoisonError};

/// Hooks and options, from which any number of pools can be made.
pub struct millpond_config {
    callbacks: Callbacks,
    user: UserPointer,
    finalizer: Arc<Mutex<OwnedPointer>>,
    options: Options,
    /// The options whose last value was refused, since C lets a setter's status be ignored.
    refused: BTreeMap<&'static str, Error>,
}

impl millpond_config {
    /// Makes a pool. `handle` is the one that it will go behind, unless that is the singleton's.
    pub(crate) fn build(
        &self,
        handle: Option<Arc<millpond_pool>>,
    ) -> Result<Pool<CFactory>, Error> {
        if self.callbacks.create.is_none() {
            return Err(Dialect::C.bad_hook("create", None));
        }
        if self.callbacks.finish_reset.is_some() && self.callbacks.reset.is_none() {
            return Err(Error::config("finish_reset needs a reset that starts what it finishes"));
        }
        if let Some(error) = self.refused.values().next() {
            return Err(error.clone());
        }
        let mut kept_alive: Vec<Arc<dyn Send + Sync>> = Vec::new();
        kept_alive.extend(handle.map(|handle| handle as _));
        kept_alive.push(self.finalizer.clone());
        CFactory { callbacks: self.callbacks, user: self.user, _kept_alive: kept_alive }
            .into_pool(self.options.clone())
    }
}

pub(crate) fn set_option(
    config: Option<&mut millpond_config>,
    name: &'static str,
    set: impl FnOnce(&mut Options) -> Result<(), Error>,
) -> millpond_status {
    boundary(None, || {
        let config = required(config, "config")?;
        config.refused.remove(name);
        Ok(set(&mut config.options).inspect_err(|error| {
            config.refused.insert(name, error.clone());
        })?)
    })
}

fn edit(
    config: Option<&mut millpond_config>,
    change: impl FnOnce(&mut millpond_config),
) -> millpond_status {
    boundary(None, || required(config, "config").map(change))
}

/// Starts a config with the default options; never NULL. `destroy` may be NULL if there is nothing to
/// close. Every hook is given `user`, and hooks run side by side on several threads.
///
/// The setters' statuses may be ignored: making a pool fails for as long as `create` is NULL or some
/// option's last value was refused, and its error says which. A NULL hook is no hook.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_new(
    create: millpond_create_fn,
    destroy: millpond_action_fn,
    user: *mut c_void,
) -> Box<millpond_config> {
    Box::new(millpond_config {
        callbacks: Callbacks { create, destroy, ..Callbacks::default() },
        user: UserPointer(user),
        finalizer: Arc::new(Mutex::new(OwnedPointer { pointer: UserPointer(user), free: None })),
        options: Options::new(Dialect::C),
        refused: BTreeMap::new(),
    })
}

/// Frees a config. Pools that were made from it are not affected. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_free(config: Option<Box<millpond_config>>) {
    drop(config);
}

/// Hands over `user`. `finalize` runs once, on any thread, when the config and all its pools have been
/// freed and their last hook has returned.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_finalizer(
    config: Option<&mut millpond_config>,
    finalize: millpond_free_fn,
) -> millpond_status {
    edit(config, |it| it.finalizer.lock().unwrap_or_else(PoisonError::into_inner).free = finalize)
}

/// Checks, on a thread of the pool's, a resource that is suspect or has been unused for a while.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_validate(
    config: Option<&mut millpond_config>,
    validate: millpond_check_fn,
) -> millpond_status {
    edit(config, |config| config.callbacks.validate = validate)
}

/// Cleans a resource on each return, on the releasing thread.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_reset(
    config: Option<&mut millpond_config>,
    reset: millpond_check_fn,
) -> millpond_status {
    edit(config, |config| config.callbacks.reset = reset)
}

/// Lets `reset` send a request and return `MILLPOND_RESET_PENDING`, so that the releaser does not
/// wait for the reply; or return `MILLPOND_RESET_DEFERRED`, to leave its work to a thread of the
/// pool's. The resource is not lent until `finish_reset` returns `MILLPOND_OK`, but it may be
/// destroyed before.
///
/// `finish_reset` reads the reply, mostly on the next borrower's thread. It must wait no longer than
/// `millpond_call_remaining_ms`, which may be 0, and then returns `MILLPOND_RESET_PENDING` if the
/// reply has yet to come.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_finish_reset(
    config: Option<&mut millpond_config>,
    finish_reset: millpond_check_fn,
) -> millpond_status {
    edit(config, |config| config.callbacks.finish_reset = finish_reset)
}

/// Spots a dead resource on each loan and return, on the caller's thread. It must not block.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_is_broken(
    config: Option<&mut millpond_config>,
    is_broken: millpond_is_broken_fn,
) -> millpond_status {
    edit(config, |config| config.callbacks.is_broken = is_broken)
}

/// Says whether a resource is still fit for use when its lease ends with `MILLPOND_END_FAILED`. It
/// runs on the thread that ends the lease, and must not block.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_keep_on(
    config: Option<&mut millpond_config>,
    keep_on: millpond_keep_on_fn,
) -> millpond_status {
    edit(config, |config| config.callbacks.keep_on = keep_on)
}

/// Unblocks a `validate` or `reset`, or a `finish_reset` on a thread of the pool's, that is past its
/// timeout, say by shutting its socket. It runs beside that hook, on the same resource, and never
/// beside `destroy`.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_abort(
    config: Option<&mut millpond_config>,
    abort: millpond_action_fn,
) -> millpond_status {
    edit(config, |config| config.callbacks.abort = abort)
}

/// Stores a new resource's file descriptors in `descriptors`, once, after `create`. A forked child then
/// closes its copies of them before `fork` returns, and sends nothing on them. Without this, a child
/// keeps its parent's connections open for as long as it lives.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_close_in_child(
    config: Option<&mut millpond_config>,
    close_in_child: millpond_descriptors_fn,
) -> millpond_status {
    edit(config, |config| config.callbacks.close_in_child = close_in_child)
}

/// Listens to the pool. Without it, failures and leaks go to stderr, a line each.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_config_set_on_event(
    config: Option<&mut millpond_config>,
    on_event: millpond_event_fn,
) -> millpond_status {
    edit(config, |config| config.callbacks.on_event = on_event)
}
