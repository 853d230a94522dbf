//! The acquire for event loops: the pool's own future, polled by C.

use crate::call_options::{CallOptions, millpond_acquire_options};
use crate::error::{Failure, NOT_READY, boundary, millpond_error, required};
use crate::handle::{CountedHandle, millpond_pool};
use crate::hooks::CFactory;
use crate::lease::millpond_lease;
use crate::notifier::{Notifier, lock, millpond_notify_fn};
use crate::pointer::UserPointer;
use crate::status::{MILLPOND_NOT_READY, millpond_status};
use millpond::{Error, Lease};
use std::ffi::c_void;
use std::mem::{MaybeUninit, replace};
use std::pin::Pin;
use std::ptr::{self, NonNull};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

type Acquiring = Pin<Box<dyn Future<Output = Result<Lease<CFactory>, Error>> + Send>>;

/// An acquire that is under way.
pub struct millpond_request {
    stage: Mutex<Stage>,
    options: CallOptions,
    notifier: Arc<Notifier>,
}

enum Stage {
    Waiting(Acquiring),
    /// A poll has taken the future out, so that the hooks which it runs are under no lock. A second poll
    /// meanwhile gets `MILLPOND_NOT_READY`. It may have been answering a `notify`, so it sets
    /// `owes_notify`, and the first poll then notifies again.
    Polling {
        owes_notify: bool,
    },
    /// It has given its result, or was freed.
    Over,
}

impl millpond_request {
    fn poll(&self, lease: &mut MaybeUninit<millpond_lease>) -> Result<(), Failure> {
        let mut acquiring = self.begin_poll()?;
        // `lease` is not cleared earlier, since it may hold what a finished request has already given.
        let lease = lease.write(millpond_lease::NONE);
        let waker = Waker::from(self.notifier.clone());
        let Poll::Ready(result) = acquiring.as_mut().poll(&mut Context::from_waker(&waker)) else {
            let mut stage = lock(&self.stage);
            if let Stage::Polling { owes_notify } = *stage {
                *stage = Stage::Waiting(acquiring);
                drop(stage);
                owes_notify.then(|| waker.wake());
            }
            return Err(NOT_READY);
        };
        *lock(&self.stage) = Stage::Over;
        *lease = result.map_err(|error| self.options.report(error))?.into();
        Ok(())
    }

    fn begin_poll(&self) -> Result<Acquiring, Failure> {
        const OVER: &str = "this request has already given its result; free it and start another";
        let mut stage = lock(&self.stage);
        let (next, failure) = match replace(&mut *stage, Stage::Polling { owes_notify: false }) {
            Stage::Waiting(acquiring) => return Ok(acquiring),
            Stage::Polling { .. } => (Stage::Polling { owes_notify: true }, NOT_READY),
            Stage::Over => (Stage::Over, Error::config(OVER).into()),
        };
        *stage = next;
        Err(failure)
    }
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
        let (pool, options) = unsafe {
            out.write(ptr::null_mut());
            (CountedHandle::new(pool)?, CallOptions::read(options)?)
        };
        let (lease, _) = (required(lease, "lease")?, required(notify, "notify")?);
        let acquiring = async move { pool.current().acquire_async_with(options.acquire()).await };
        let notifier = Notifier::new(notify, UserPointer(context));
        let stage = Mutex::new(Stage::Waiting(Box::pin(acquiring)));
        let request = Arc::new(millpond_request { stage, options, notifier });
        // `*request` is set before the poll, since from then on `notify` may use the request, or free it.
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
        // SAFETY: this takes back the count that `millpond_acquire_start` gave to the caller.
        let request =
            unsafe { Arc::from_raw(required(NonNull::new(request), "request")?.as_ptr()) };
        request.notifier.stop();
        let _cancelled_after_unlocking = replace(&mut *lock(&request.stage), Stage::Over);
        Ok(())
    });
}
