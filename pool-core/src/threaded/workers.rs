//! The threads that every pool in the process shares. They do as the [`Scheduler`] says.

use crate::Cause;
use crate::engine::{
    Clock, Order, PerProcess, PoolKey, Role, Running, Scheduler, SystemClock, Tick,
};
use crate::platform::{fork_depth, spawn_detached};
use once_cell::race::OnceBox;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// How long a drained pool's tasks get to leave `on_event` and let go of the hooks.
const LAST_EVENTS_GRACE: Duration = Duration::from_millis(500);

type Task = Box<dyn FnOnce() + Send>;
type Locked = MutexGuard<'static, State>;

/// What one worker sleeps on.
#[derive(Clone, Default)]
struct Wakeup(Arc<Condvar>);

impl PartialEq for Wakeup {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

#[derive(Default)]
pub(super) struct Workers {
    state: Mutex<State>,
    timer: Condvar,
    task_ended: Condvar,
    /// Whether the scheduler lacks a thread, for callers to read without the lock.
    lacks_thread: AtomicBool,
}

#[derive(Default)]
struct State {
    scheduler: Scheduler<Task, Wakeup>,
    /// How many threads are waiting on `task_ended`.
    closers: usize,
    last_refusal: Option<Cause>,
}

/// The pools' side.
impl Workers {
    /// A forked child gets workers of its own, since it inherits no threads.
    #[inline]
    pub fn shared() -> &'static Self {
        static SHARED: OnceBox<PerProcess<Workers>> = OnceBox::new();
        SHARED.get_or_init(|| Box::new(PerProcess::new(Self::default()))).get(Self::default)
    }

    pub fn submit(&'static self, pool: PoolKey, task: Task) {
        let mut state = self.lock();
        state.scheduler.submit(pool, task);
        self.carry_out_orders(state);
    }

    /// `tick` may be dropped under the lock, so it must own no user's value. `in_order` is unlocked as
    /// soon as the deadline is set.
    pub fn set_deadline(
        &'static self,
        pool: PoolKey,
        at: Tick,
        tick: Task,
        in_order: MutexGuard<'_, ()>,
    ) {
        let mut state = self.lock();
        state.scheduler.set_deadline(pool, at, tick);
        drop(in_order);
        self.carry_out_orders(state);
    }

    /// Tries again for any thread that the system refused. Returns whether one is still lacking.
    #[inline]
    pub fn retry_refused(&'static self) -> bool {
        if self.lacks_thread.load(Relaxed) {
            self.carry_out_orders(self.lock());
        }
        self.lacks_thread.load(Relaxed)
    }

    /// The system's error, if a thread for one of `roles` is lacking.
    #[inline]
    pub fn refusal(&'static self, roles: &[Role]) -> Option<Cause> {
        let state = self.lacks_thread.load(Relaxed).then(|| self.lock())?;
        state.last_refusal.clone().filter(|_| roles.iter().any(|&it| state.scheduler.lacks(it)))
    }

    /// Waits briefly until no task holds the pool, so that its last events have been told.
    pub fn wait_until_idle(&'static self, pool: PoolKey) {
        let mut state = self.lock();
        state.closers += 1;
        let is_busy = |state: &mut State| state.scheduler.is_busy(pool);
        let waited = self.task_ended.wait_timeout_while(state, LAST_EVENTS_GRACE, is_busy);
        waited.unwrap_or_else(PoisonError::into_inner).0.closers -= 1;
    }
}

/// The threads' side.
impl Workers {
    fn lock(&'static self) -> Locked {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn carry_out_orders(&'static self, mut state: Locked) {
        let now = SystemClock.now();
        // There is at most one for a worker, and one for the timer.
        let orders: [_; 2] = std::array::from_fn(|_| state.scheduler.next_order(now));
        let lacks = |role| state.scheduler.lacks(role);
        self.lacks_thread.store(lacks(Role::Worker) || lacks(Role::Timer), Relaxed);
        drop(state);
        for order in orders.into_iter().flatten() {
            match order {
                Order::WakeWorker(Wakeup(wakeup)) => wakeup.notify_one(),
                Order::WakeTimer => self.timer.notify_one(),
                Order::Start(role) => self.start(role),
            }
        }
    }

    /// The thread is detached, so that it never holds up the process's exit.
    fn start(&'static self, role: Role) {
        let spawned = match role {
            Role::Worker => spawn_detached(c"millpond-worker", Box::new(|| _ = self.work())),
            Role::Timer => spawn_detached(c"millpond-timer", Box::new(|| _ = self.keep_time())),
        };
        match spawned {
            Err(error) => self.refused(role, Arc::new(error)),
            Ok(()) if self.lacks_thread.load(Relaxed) => {
                let mut state = self.lock();
                state.scheduler.started(role);
                self.carry_out_orders(state);
            }
            Ok(()) => {}
        }
    }

    #[cold]
    fn refused(&'static self, role: Role, error: Cause) {
        let is_news = !self.lacks_thread.load(Relaxed);
        let mut state = self.lock();
        state.scheduler.refused(role, SystemClock.now());
        state.last_refusal = Some(error.clone());
        self.carry_out_orders(state);
        if is_news {
            log::warn!(target: "millpond", "the system refused a new thread: {error}");
        }
    }

    fn work(&'static self) -> Option<()> {
        let wakeup = Wakeup::default();
        let mut state = self.lock();
        loop {
            state.scheduler.arrive();
            while let Some(task) = state.scheduler.take(SystemClock.now()) {
                state = self.run(state, task)?;
            }
            let linger = state.scheduler.rest(wakeup.clone());
            self.carry_out_orders(state);
            let linger = linger?;
            let is_resting = |state: &mut State| state.scheduler.is_resting(&wakeup);
            let waited = wakeup.0.wait_timeout_while(self.lock(), linger, is_resting);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
            if state.scheduler.leave(&wakeup) {
                return None;
            }
        }
    }

    /// Gives `None` if the task forked and this is the child, where the thread must end.
    fn run(&'static self, state: Locked, (task, running): (Task, Running)) -> Option<Locked> {
        self.carry_out_orders(state);
        let process = fork_depth();
        // The panic hook has already shown a panic, and the scheduler must still hear of the end.
        let _ = catch_unwind(AssertUnwindSafe(task));
        let mut state = (process == fork_depth()).then(|| self.lock())?;
        state.scheduler.finish(running);
        if state.closers > 0 {
            self.task_ended.notify_all();
        }
        Some(state)
    }

    fn keep_time(&'static self) -> Option<()> {
        loop {
            self.carry_out_orders(self.lock());
            let mut state = self.lock();
            while let Some(tick) = state.scheduler.take_for_timer(SystemClock.now()) {
                state = self.run(state, tick)?;
            }
            let sleep = state.scheduler.rest_timer()?.after(SystemClock.now());
            drop(self.timer.wait_timeout(state, sleep.unwrap_or(Duration::MAX)));
        }
    }
}
