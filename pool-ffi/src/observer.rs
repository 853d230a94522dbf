//! C's observers, which are told of a pool's loans and events.

use crate::error::{boundary, millpond_error, required};
use crate::event::{self, millpond_event_fn};
use crate::handle::{CountedHandle, millpond_pool};
use crate::numbers::millis;
use crate::pointer::{OwnedPointer, UserPointer, millpond_free_fn};
use crate::status::millpond_status;
use crate::struct_size;
use millpond::{Error, Event, Observation, Observer};
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::time::Duration;

/// Is told how long something took.
pub type millpond_duration_fn = Option<unsafe extern "C-unwind" fn(context: *mut c_void, ms: f64)>;

/// Watches a pool, for metrics and tracing. Start from `MILLPOND_OBSERVER_INIT`, and set at least one of
/// the three `on_` callbacks. They run side by side on several threads.
#[repr(C)]
pub struct millpond_observer {
    /// `sizeof(millpond_observer)`.
    pub struct_size: usize,
    /// A caller has got its resource, after this long. It runs on the caller's thread.
    pub on_acquire: millpond_duration_fn,
    /// A loan has ended in any way, after this long. It runs on the thread that ended the loan.
    pub on_release: millpond_duration_fn,
    /// Gets every event. Unlike a config's `on_event`, it leaves the warnings on stderr on.
    pub on_event: millpond_event_fn,
    /// For the callbacks.
    pub context: *mut c_void,
    /// May be NULL. It is given `context` once, on any thread, after the last callback has returned.
    pub finalize: millpond_free_fn,
}

/// The means to stop one observer.
pub struct millpond_observation(Observation);

struct CObserver {
    on_acquire: millpond_duration_fn,
    on_release: millpond_duration_fn,
    on_event: millpond_event_fn,
    context: OwnedPointer,
}

impl CObserver {
    /// Takes over the observer's `context`.
    ///
    /// # Safety
    /// `observer` is as the header describes it.
    unsafe fn read(observer: NonNull<millpond_observer>) -> Result<Self, Error> {
        const SIZE: &str = "sizeof(millpond_observer), as MILLPOND_OBSERVER_INIT sets it";
        // SAFETY: as the caller promises.
        let observer = unsafe { struct_size::checked(observer.as_ptr(), "observer", SIZE) }?;
        let &millpond_observer { on_acquire, on_release, on_event, .. } = observer;
        let context =
            OwnedPointer { pointer: UserPointer(observer.context), free: observer.finalize };
        if on_acquire.is_none() && on_release.is_none() && on_event.is_none() {
            return Err(Error::config("an observer needs an on_acquire, on_release or on_event"));
        }
        Ok(Self { on_acquire, on_release, on_event, context })
    }

    fn call(&self, callback: millpond_duration_fn, duration: Duration) {
        if let Some(callback) = callback {
            // SAFETY: the header's contract.
            unsafe { callback(self.context.pointer.0, millis(duration)) };
        }
    }
}

impl Observer for CObserver {
    fn on_acquire(&self, waited: Duration) {
        self.call(self.on_acquire, waited);
    }

    fn on_release(&self, held: Duration) {
        self.call(self.on_release, held);
    }

    fn on_event(&self, event: &Event) {
        event::send(event, self.on_event, self.context.pointer);
    }
}

/// Tells a copy of `*observer` of every event, and of each loan that is asked for from now on, until it
/// is stopped or the pool has gone. The singleton's observers pass to each pool that takes its place.
/// While a pool has an observer, every loan takes the pool's lock.
///
/// Takes over `context`, even on failure, unless `struct_size` is refused. `observation` may be NULL if
/// you will never stop the observer. Otherwise free `*observation`, which is NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_pool_observe(
    pool: *mut millpond_pool,
    observer: *const millpond_observer,
    observation: Option<&mut MaybeUninit<*mut millpond_observation>>,
    error: Option<&mut millpond_error>,
) -> millpond_status {
    boundary(error, || {
        let out = observation.map(|out| out.write(ptr::null_mut()));
        let observer = required(NonNull::new(observer.cast_mut()), "observer")?;
        // SAFETY: the header's contract. The observer is read first, to take over its `context`.
        let (observer, pool) = unsafe { (CObserver::read(observer)?, CountedHandle::new(pool)?) };
        let observation = millpond_observation(pool.current().observe(observer)?);
        if let Some(out) = out {
            *out = Box::into_raw(Box::new(observation));
        }
        Ok(())
    })
}

/// Stops an observer. It does not wait for callbacks that other threads have begun, so free `context` in
/// `finalize`. It can be repeated, and called after the pool was freed. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_observation_stop(observation: Option<&millpond_observation>) {
    if let Some(millpond_observation(observation)) = observation {
        observation.stop();
    }
}

/// Frees the handle. An observer that was not stopped goes on observing. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_observation_free(observation: Option<Box<millpond_observation>>) {
    drop(observation);
}
