//! A waker that calls C, and that can be stopped for good.

use crate::pointer::UserPointer;
use millpond::engine::PerProcess;
use std::ffi::c_void;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Wake;

/// Says that a request is worth polling again. It runs on any thread, perhaps inside another call of
/// yours or before `millpond_acquire_start` returns, and must not block: wake your loop, say with an
/// eventfd or `uv_async_send`.
pub type millpond_notify_fn = Option<unsafe extern "C-unwind" fn(context: *mut c_void)>;

/// Calls `notify` until it is stopped.
pub(crate) struct Notifier {
    notify: millpond_notify_fn,
    context: UserPointer,
    /// A forked child starts afresh, since it must not wait for its parent's threads to end their calls.
    state: PerProcess<(Mutex<Calls>, Condvar)>,
}

#[derive(Default)]
struct Calls {
    /// The threads that are inside `notify`.
    threads: Vec<usize>,
    stopped: bool,
}

/// A number that identifies this thread. `thread::current` would allocate a handle, which is freed so
/// late in the thread's exit that the host's leak checker can report it.
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

impl Notifier {
    pub fn new(notify: millpond_notify_fn, context: UserPointer) -> Arc<Self> {
        Arc::new(Self { notify, context, state: PerProcess::new(Default::default()) })
    }

    /// Prevents further calls, and waits for those on other threads, so that `context` may be freed.
    pub fn stop(&self) {
        let (calls, call_ended) = self.state.get(Default::default);
        let mut calls = lock(calls);
        calls.stopped = true;
        let is_another = |thread: &usize| *thread != this_thread();
        drop(call_ended.wait_while(calls, |calls| calls.threads.iter().any(is_another)));
    }

    /// This is `C` and not `C-unwind`, so that a throw aborts here instead of stranding other waiters.
    extern "C" fn call(&self) {
        if let Some(notify) = self.notify {
            // SAFETY: the header's contract; `context` lasts until the notifier is stopped.
            unsafe { notify(self.context.0) };
        }
    }
}

impl Wake for Notifier {
    fn wake(self: Arc<Self>) {
        let (calls, call_ended) = self.state.get(Default::default);
        let me = this_thread();
        match &mut *lock(calls) {
            Calls { stopped: true, .. } => return,
            Calls { threads, .. } => threads.push(me),
        }
        self.call();
        let mut calls = lock(calls);
        if let Some(index) = calls.threads.iter().position(|thread| *thread == me) {
            calls.threads.swap_remove(index);
        }
        if calls.stopped {
            call_ended.notify_all();
        }
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
