//! The acquire for event loops: the pool's own future, polled by C.

use crate::acquire::{NOT_READY, Terms, millpond_acquire_options};
use crate::call::Opaque;
use crate::hooks::Hooks;
use crate::lease::millpond_lease;
use crate::pool::{Held, millpond_pool};
use crate::status::{
    Failure, MILLPOND_NOT_READY, boundary, millpond_error, millpond_status, required,
};
use millpond::engine::PerProcess;
use millpond::{Error, Lease};
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::ptr::{self, NonNull};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, ThreadId};

/// Says that a request is worth polling again. It runs on any thread, perhaps inside another call of
/// yours or before `millpond_acquire_start` returns, and must not block: wake your loop, say with an
/// eventfd or `uv_async_send`.
pub type millpond_notify_fn = Option<unsafe extern "C-unwind" fn(context: *mut c_void)>;

type Acquiring = Pin<Box<dyn Future<Output = Result<Lease<Hooks>, Error>> + Send>>;

/// An acquire that is under way.
pub struct millpond_request {
    /// `None` once it has given its result.
    acquiring: Mutex<Option<Acquiring>>,
    terms: Terms,
    bell: Arc<Bell>,
}

impl millpond_request {
    fn poll(&self, lease: &mut MaybeUninit<millpond_lease>) -> Result<(), Failure> {
        let mut acquiring = lock(&self.acquiring);
        let future = acquiring.as_mut().ok_or_else(|| {
            Error::config("this request has already given its result; free it and start another")
        })?;
        // Only now, since it may hold the lease that a finished request has already given.
        let lease = lease.write(millpond_lease::NONE);
        let waker = Waker::from(self.bell.clone());
        let Poll::Ready(result) = future.as_mut().poll(&mut Context::from_waker(&waker)) else {
            return Err(NOT_READY);
        };
        let _dropped_after_unlocking = acquiring.take();
        drop(acquiring);
        *lease = result.map_err(|error| self.terms.blame(error))?.into();
        Ok(())
    }
}

/// Calls `notify` until it is silenced.
struct Bell {
    notify: millpond_notify_fn,
    context: Opaque,
    /// A forked child must not wait for a ringer that it did not inherit.
    state: PerProcess<(Mutex<Ringing>, Condvar)>,
}

#[derive(Default)]
struct Ringing {
    ringers: Vec<ThreadId>,
    silenced: bool,
}

impl Bell {
    /// Waits for calls on other threads, so that the caller may then free `context`.
    fn silence(&self) {
        let (ringing, quiet) = self.state.get(Default::default);
        let mut ringing = lock(ringing);
        ringing.silenced = true;
        let is_another = |ringer: &ThreadId| *ringer != thread::current().id();
        drop(quiet.wait_while(ringing, |ringing| ringing.ringers.iter().any(is_another)));
    }

    /// Not `C-unwind`, so that a throw aborts here instead of stranding other waiters.
    extern "C" fn ring(&self) {
        if let Some(notify) = self.notify {
            // SAFETY: the header's contract; `context` lasts until the bell is silenced.
            unsafe { notify(self.context.0) };
        }
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        let (ringing, quiet) = self.state.get(Default::default);
        let me = thread::current().id();
        match &mut *lock(ringing) {
            Ringing { silenced: true, .. } => return,
            Ringing { ringers, .. } => ringers.push(me),
        }
        self.ring();
        let mut ringing = lock(ringing);
        if let Some(index) = ringing.ringers.iter().position(|ringer| *ringer == me) {
            ringing.ringers.swap_remove(index);
        }
        if ringing.silenced {
            quiet.notify_all();
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Borrows without blocking. `MILLPOND_NOT_READY` means that the caller is now in the queue:
/// `*request` is set, and `notify(context)` will say when to poll it. Any other status is the result,
/// as from `millpond_acquire_with`, and `*request` is NULL. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_acquire_start(
    pool: *mut millpond_pool,
    options: *const millpond_acquire_options,
    notify: millpond_notify_fn,
    context: *mut c_void,
    request: *mut *mut millpond_request,
    mut lease: Option<&mut MaybeUninit<millpond_lease>>,
    error: Option<&mut millpond_error>,
) -> millpond_status {
    boundary(error, || {
        lease.as_mut().map(|lease| lease.write(millpond_lease::NONE));
        let out = required(NonNull::new(request), "request")?;
        // SAFETY: the header's contract.
        let (pool, terms) = unsafe {
            out.write(ptr::null_mut());
            (Held::new(required(NonNull::new(pool), "pool")?), Terms::read(options)?)
        };
        let (lease, _) = (required(lease, "lease")?, required(notify, "notify")?);
        let acquiring = async move { pool.current().acquire_async_with(terms.acquire()).await };
        let bell =
            Bell { notify, context: Opaque(context), state: PerProcess::new(Default::default()) };
        let acquiring = Mutex::new(Some(Box::pin(acquiring) as Acquiring));
        let request = Arc::new(millpond_request { acquiring, terms, bell: bell.into() });
        // Set before the poll, since from then on `notify` may use the request, or free it.
        let given = Arc::into_raw(request.clone());
        // SAFETY: the header's contract.
        unsafe { out.write(given.cast_mut()) };
        let result = request.poll(lease);
        if !matches!(result, Err(Failure::Plain(MILLPOND_NOT_READY, _))) {
            // SAFETY: a request that never waited was never notified, so C has not seen this count.
            unsafe {
                out.write(ptr::null_mut());
                Arc::decrement_strong_count(given);
            }
        }
        result
    })
}

/// Takes a request's result, once. After `MILLPOND_NOT_READY`, which can also follow a `notify`, wait
/// for the next `notify`. The timeout runs whether or not you poll.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_request_poll(
    request: *mut millpond_request,
    lease: Option<&mut MaybeUninit<millpond_lease>>,
    error: Option<&mut millpond_error>,
) -> millpond_status {
    boundary(error, || {
        let lease = required(lease, "lease")?;
        let request = required(NonNull::new(request), "request")?.as_ptr().cast_const();
        // SAFETY: it came from `Arc::into_raw`. The count lets a `notify` free it during this poll.
        let request = unsafe {
            Arc::increment_strong_count(request);
            Arc::from_raw(request)
        };
        request.poll(lease)
    })
}

/// Frees a request. One that has not given its result is cancelled, and a resource that had come for it
/// goes to the next waiter. It waits for a `notify` that is running on another thread, and none follows.
/// A request may outlive its pool. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_request_free(request: *mut millpond_request) {
    boundary(None, || {
        // SAFETY: the caller's count, from `millpond_acquire_start`.
        let request =
            unsafe { Arc::from_raw(required(NonNull::new(request), "request")?.as_ptr()) };
        request.bell.silence();
        let _cancelled_after_unlocking = lock(&request.acquiring).take();
        Ok(())
    });
}
