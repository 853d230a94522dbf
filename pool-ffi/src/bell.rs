//! A waker that calls C, and that can be stopped for good.

use crate::call::Opaque;
use millpond::engine::PerProcess;
use std::ffi::c_void;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Wake;

/// Says that a request is worth polling again. It runs on any thread, perhaps inside another call of
/// yours or before `millpond_acquire_start` returns, and must not block: wake your loop, say with an
/// eventfd or `uv_async_send`.
pub type millpond_notify_fn = Option<unsafe extern "C-unwind" fn(context: *mut c_void)>;

/// Calls `notify` until it is silenced.
pub(crate) struct Bell {
    notify: millpond_notify_fn,
    context: Opaque,
    /// A forked child must not wait for a ringer that it did not inherit.
    state: PerProcess<(Mutex<Ringing>, Condvar)>,
}

#[derive(Default)]
struct Ringing {
    ringers: Vec<usize>,
    silenced: bool,
}

/// Not `thread::current`, which allocates a handle that is freed so late in a thread's exit that the
/// host's leak checker can catch it unreferenced.
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

impl Bell {
    pub fn new(notify: millpond_notify_fn, context: Opaque) -> Arc<Self> {
        Arc::new(Self { notify, context, state: PerProcess::new(Default::default()) })
    }

    /// Waits for calls on other threads, so that the caller may then free `context`.
    pub fn silence(&self) {
        let (ringing, quiet) = self.state.get(Default::default);
        let mut ringing = lock(ringing);
        ringing.silenced = true;
        let is_another = |ringer: &usize| *ringer != this_thread();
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
        let me = this_thread();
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

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
