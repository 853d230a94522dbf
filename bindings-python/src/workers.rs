//! The threads that every threaded pool in the process shares. They do as the engine's [`Scheduler`] says.
//!
//! They are Python's threads and sleep on Python's locks, so under gevent they are greenlets. The
//! bookkeeping is here, where no signal handler or finalizer can come between two of its steps.

use crate::callbacks;
use crate::core::Core;
use crate::effects::When;
use crate::interpreter::{Any, Exclusive, Strong, call, is_finalizing};
use crate::job::Job;
use millpond::Cause;
use millpond::engine::{
    Clock, Engine, Order, PerProcess, PoolKey, Role, Running, Scheduler, SystemClock, Tick,
};
use once_cell::race::OnceBox;
use pyo3::prelude::*;
use std::sync::Arc;
use std::time::Duration;

/// A lock refuses a timeout that is too long.
const LONGEST_SLEEP: Duration = Duration::from_secs(86_400);

pub enum Task {
    /// Run the core's next job, if it has one.
    Job(Strong<Core>),
    Events(Strong<Core>),
    /// It has a weak reference to the core, so that a dropped pool can be collected.
    Tick(Strong),
}

impl Task {
    fn run(self, py: Python<'_>) -> PyResult<()> {
        match self {
            Self::Job(core) => Job::run_next(core.bind(py)).map(drop),
            Self::Events(core) => core.get().tell_backlog(py),
            Self::Tick(weak_core) => match call(weak_core.bind(py), [])?.cast_into::<Core>() {
                Ok(core) => Strong::from(core).get().drive(py, When::OnWorker, Engine::tick),
                Err(_collected) => Ok(()),
            },
        }
    }
}

/// The lock that a worker sleeps on. The worker has a reference too, so the scheduler never frees it.
struct Wakeup(Strong);

impl PartialEq for Wakeup {
    fn eq(&self, other: &Self) -> bool {
        self.0.is(&*other.0)
    }
}

pub struct Workers {
    are_greenlets: bool,
    state: Exclusive<State>,
}

#[derive(Default)]
struct State {
    scheduler: Scheduler<Task, Wakeup>,
    /// The lock that the timer sleeps on.
    timer: Option<Strong>,
    last_refusal: Option<Cause>,
}

/// The pools' side.
impl Workers {
    /// A forked child gets workers of its own, and so do the pools that start after gevent's patch.
    pub fn shared(are_greenlets: bool) -> &'static Self {
        static SHARED: OnceBox<PerProcess<[Workers; 2]>> = OnceBox::new();
        let new =
            || [false, true].map(|it| Self { are_greenlets: it, state: Exclusive::default() });
        &SHARED.get_or_init(|| Box::new(PerProcess::new(new()))).get(new)
            [usize::from(are_greenlets)]
    }

    /// The caller must then [carry out the orders](Self::carry_out_orders).
    pub fn submit(&self, pool: PoolKey, task: Task) {
        self.state.with(|state| state.scheduler.submit(pool, task));
    }

    /// As `submit`. The caller holds on to `weak_core` and to any earlier one, so neither is freed here.
    pub fn set_deadline(&self, pool: PoolKey, weak_core: Strong, read: impl FnOnce() -> Tick) {
        // It is read under the lock, or two threads could set their deadlines out of order.
        self.state.with(|state| state.scheduler.set_deadline(pool, read(), Task::Tick(weak_core)));
    }

    pub fn is_busy(&self, pool: PoolKey) -> bool {
        self.state.with(|state| state.scheduler.is_busy(pool))
    }

    /// The system's error, if work is held up for want of a thread.
    pub fn refusal(&self) -> Option<Cause> {
        self.state.with(|State { scheduler, last_refusal, .. }| {
            let is_lacking = scheduler.lacks(Role::Worker) || scheduler.lacks(Role::Timer);
            last_refusal.clone().filter(|_| is_lacking)
        })
    }

    /// Only under gevent, whose calls are Python code, can an interrupt fail it.
    pub fn carry_out_orders(&self, py: Python<'_>) -> PyResult<()> {
        let mut result = Ok(());
        while let Some(order) = self.state.with(|it| it.scheduler.next_order(SystemClock.now())) {
            result = result.and(match order {
                Order::Start(role) => self.start(py, role),
                Order::WakeWorker(Wakeup(lock)) => callbacks::release_lock(lock.bind(py)),
                Order::WakeTimer => match self.state.with(|state| state.timer.take()) {
                    Some(lock) => callbacks::release_lock(lock.bind(py)),
                    None => Ok(()),
                },
            });
        }
        result
    }

    fn start(&self, py: Python<'_>, role: Role) -> PyResult<()> {
        if is_finalizing() {
            self.refused(role, "the interpreter is exiting".into());
            return Ok(());
        }
        let Err(error) = callbacks::start_thread(py, role == Role::Timer, self.are_greenlets)
        else {
            self.state.with(|state| state.scheduler.started(role));
            return Ok(());
        };
        self.refused(role, callbacks::repr(error.value(py)).unwrap_or_default());
        if self.are_greenlets { Err(error) } else { Ok(()) }
    }

    fn refused(&self, role: Role, why: String) {
        self.state.with(|state| {
            state.scheduler.refused(role, SystemClock.now());
            state.last_refusal = Some(Arc::new(std::io::Error::other(why)));
        });
    }
}

/// The threads' side.
impl Workers {
    /// A thread that forks, and every greenlet, goes on in the child, where it must end.
    fn is_inherited(&self) -> bool {
        !std::ptr::eq(self, Self::shared(self.are_greenlets))
    }

    fn run_tasks(
        &self,
        py: Python<'_>,
        take: impl Fn(&mut Scheduler<Task, Wakeup>, Tick) -> Option<(Task, Running)>,
    ) {
        while !self.is_inherited()
            && let Some((task, running)) =
                self.state.with(|state| take(&mut state.scheduler, SystemClock.now()))
        {
            // A failure of a hook or a listener has been reported, and there is no caller to tell.
            let _ = self.carry_out_orders(py).and(task.run(py));
            if !self.is_inherited() {
                self.state.with(|state| state.scheduler.finish(running));
            }
        }
    }

    fn work(&self, py: Python<'_>) -> PyResult<()> {
        while !self.is_inherited() {
            let lock = Strong::from(callbacks::new_lock(py)?);
            self.state.with(|state| state.scheduler.arrive());
            self.run_tasks(py, Scheduler::take);
            if self.is_inherited() {
                break;
            }
            let wakeup = Wakeup(lock.share(py));
            let linger = self.state.with(|state| state.scheduler.rest(wakeup));
            let _ = self.carry_out_orders(py);
            let Some(linger) = linger else { break };
            let _ = callbacks::acquire_lock(lock.bind(py), linger);
            let wakeup = Wakeup(lock);
            if self.state.with(|state| state.scheduler.leave(&wakeup)) {
                break;
            }
        }
        Ok(())
    }

    fn keep_time(&self, py: Python<'_>) -> PyResult<()> {
        while !self.is_inherited() {
            self.carry_out_orders(py)?;
            self.run_tasks(py, Scheduler::take_for_timer);
            let lock: Any<'_> = callbacks::new_lock(py)?;
            let (due, _earlier) = self.state.with(|state| {
                (state.scheduler.rest_timer(), state.timer.replace(lock.clone().into()))
            });
            let Some(due) = due else { break };
            let sleep = due.after(SystemClock.now()).unwrap_or(LONGEST_SLEEP);
            callbacks::acquire_lock(&lock, sleep.min(LONGEST_SLEEP))?;
        }
        Ok(())
    }
}

/// The body of a thread that [`callbacks::start_thread`] has asked for.
#[pyfunction]
pub fn run_thread(py: Python<'_>, is_timer: bool, is_greenlet: bool) -> PyResult<()> {
    let workers = Workers::shared(is_greenlet);
    let (role, ended) = if is_timer {
        (Role::Timer, workers.keep_time(py))
    } else {
        (Role::Worker, workers.work(py))
    };
    // Another must take the place of one that is killed.
    ended.inspect_err(|_| workers.refused(role, "the last one was killed".into()))
}
