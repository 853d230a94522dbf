//! A pool's own threads: workers that come and go with the jobs, and one timer.

use crate::engine::{Clock, SystemClock, Tick};
use crate::platform::spawn_detached;
use std::collections::VecDeque;
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

/// How long a worker with no task waits for one before it ends.
const LINGER: Duration = Duration::from_secs(1);
/// How long a drained pool's threads get to leave `on_event` and let go of the hooks.
const LAST_EVENTS_GRACE: Duration = Duration::from_millis(500);

type Task = Box<dyn FnOnce() + Send>;

/// What the timer thread serves.
pub(super) trait Ticks: Send + Sync {
    fn next_tick(&self) -> Tick;
    fn tick(self: Arc<Self>);
}

#[derive(Default)]
pub(super) struct Workers {
    state: Mutex<State>,
    work: Condvar,
    timer: Condvar,
    idle: Condvar,
    /// The system has refused a thread, so a task or the timer may have none.
    lacks_thread: AtomicBool,
}

#[derive(Default)]
struct State {
    tasks: VecDeque<Task>,
    /// Workers that are waiting for a task, or starting up.
    free: usize,
    /// Threads that hold the pool.
    busy: usize,
    has_timer: bool,
    timer_moved: bool,
    /// The pool is closed, so workers need not linger.
    is_closed: bool,
}

impl Workers {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The thread is detached, so that it never holds up the process's exit.
    fn spawn(
        self: &Arc<Self>,
        name: &'static CStr,
        body: impl FnOnce(&Arc<Self>) + Send + 'static,
    ) -> bool {
        let workers = self.clone();
        let spawned = spawn_detached(name, Box::new(move || body(&workers)));
        spawned
            .inspect_err(|error| log::warn!(target: "millpond", "no new thread: {error}"))
            .is_ok()
    }

    /// Tries again for any thread that the system refused.
    #[inline]
    pub fn retry_spawns(self: &Arc<Self>, pool: impl FnOnce() -> Weak<dyn Ticks>) {
        if self.lacks_thread.load(Relaxed) && self.lacks_thread.swap(false, Relaxed) {
            self.ensure_worker(self.state());
            self.move_timer(pool());
        }
    }

    pub fn run(self: &Arc<Self>, task: Task) {
        let mut state = self.state();
        state.tasks.push_back(task);
        self.ensure_worker(state);
    }

    /// Wakes or starts one worker if a task is waiting. That worker does the same before it runs its task,
    /// so a hung hook never holds up another, and quick ones need few threads.
    fn ensure_worker(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        if state.tasks.is_empty() {
            return;
        }
        let needs_thread = state.free == 0;
        state.free += usize::from(needs_thread);
        drop(state);
        if !needs_thread {
            self.work.notify_one();
        } else if !self.spawn(c"millpond-worker", Self::work) {
            self.state().free -= 1;
            self.lacks_thread.store(true, Relaxed);
        }
    }

    fn work(self: &Arc<Self>) {
        let mut state = self.state();
        loop {
            let idle = |state: &mut State| state.tasks.is_empty() && !state.is_closed;
            let waited = self.work.wait_timeout_while(state, LINGER, idle);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
            state.free -= 1;
            let Some(task) = state.tasks.pop_front() else { return };
            state.busy += 1;
            self.ensure_worker(state);
            task();
            state = self.done();
            state.free += 1;
        }
    }

    fn done(&self) -> MutexGuard<'_, State> {
        let mut state = self.state();
        state.busy -= 1;
        if state.is_closed {
            self.idle.notify_all();
        }
        state
    }

    pub fn move_timer(self: &Arc<Self>, pool: Weak<dyn Ticks>) {
        let mut state = self.state();
        state.timer_moved = true;
        let has_timer = std::mem::replace(&mut state.has_timer, true);
        drop(state);
        if has_timer {
            self.timer.notify_one();
        } else if !self.spawn(c"millpond-timer", move |workers| workers.keep_time(&pool)) {
            self.state().has_timer = false;
            self.lacks_thread.store(true, Relaxed);
        }
    }

    fn keep_time(&self, pool: &Weak<dyn Ticks>) {
        let mut state = self.state();
        loop {
            state.timer_moved = false;
            state.busy += 1;
            drop(state);
            let sleep = pool.upgrade().and_then(|pool| {
                let sleep = pool.next_tick().after(SystemClock.now());
                if sleep == Some(Duration::ZERO) {
                    pool.tick();
                }
                sleep
            });
            state = self.done();
            if let Some(sleep) = sleep {
                let waited = self.timer.wait_timeout_while(state, sleep, |it| !it.timer_moved);
                state = waited.unwrap_or_else(PoisonError::into_inner).0;
            } else if !state.timer_moved {
                state.has_timer = false;
                return;
            }
        }
    }

    pub fn stop_lingering(&self) {
        self.state().is_closed = true;
        self.work.notify_all();
    }

    /// Waits briefly until no thread holds the pool, so that its last events have been told.
    pub fn wait_until_idle(&self) {
        drop(self.idle.wait_timeout_while(self.state(), LAST_EVENTS_GRACE, |state| {
            state.busy + state.tasks.len() > 0
        }));
    }
}
