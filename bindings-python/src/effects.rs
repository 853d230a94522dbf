//! Carries out what an engine call has asked for, through the shared workers or the pool's event loop.

use crate::callbacks::{self, Driver};
use crate::core::{Attached, Core, Waiter};
use crate::interpreter::{Any, Strong, call, finalize, weak, without_collecting};
use crate::job::Job;
use crate::records;
use crate::workers::{Task, Workers};
use millpond::engine::{Effects, RETRY_THREAD_AFTER, SlotId, Tick, blame_refused_thread};
use millpond::{Error, Event};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use std::mem::take;
use std::time::Duration;

/// Who has made an engine call, and so when its events may be told.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum When {
    Now,
    /// A job or a tick. In a threaded pool, its events wait their turn.
    OnWorker,
    /// A finalizer, which may have interrupted code that holds a lock that `on_event` needs.
    Later,
    /// As `Later`, and the collector may be taking the driver apart.
    Dropping,
}

impl When {
    fn is_later(self) -> bool {
        matches!(self, Self::Later | Self::Dropping)
    }
}

/// What an async pool's driver must do, other than jobs.
#[derive(Default)]
pub struct LoopWork {
    /// Futures that only their loop's thread may complete.
    pub wakeups: Vec<Strong>,
    pub overdue: Vec<SlotId>,
    pub timer_moved: bool,
    pub events: Vec<Event>,
}

impl Core {
    /// Wakes the waiters, and passes the other effects on. Only an interrupt fails it.
    pub fn carry_out(
        &self,
        py: Python<'_>,
        when: When,
        effects: &mut Effects<Waiter>,
    ) -> PyResult<()> {
        if effects.wakes.is_empty() && effects.nudge.is_none() && !effects.has_more_than_wakes() {
            return Ok(());
        }
        let (mut woken, mut deferred) = (Ok(()), Vec::new());
        self.engine.deliver(effects, |wakeup| {
            if self.is_async && (when.is_later() || !self.is_on_loop_thread()) {
                deferred.push(wakeup);
            } else if let Err(interruption) = self.wake(wakeup.bind(py)) {
                woken = Err(interruption);
            }
        });
        if effects.has_more_than_wakes() || !deferred.is_empty() {
            self.pass_on(py, when, deferred, effects)?;
        }
        woken
    }

    fn wake(&self, wakeup: &Any<'_>) -> PyResult<()> {
        if !self.is_async {
            return callbacks::release_lock(wakeup);
        }
        let py = wakeup.py();
        match callbacks::complete_future(wakeup) {
            // The outcome is given back.
            Err(error) if self.driver(py)?.is_too_late(error.value(py))? => Ok(()),
            result => result,
        }
    }

    fn pass_on(
        &self,
        py: Python<'_>,
        when: When,
        wakeups: Vec<Strong>,
        effects: &mut Effects<Waiter>,
    ) -> PyResult<()> {
        // A core that nobody has used has nothing to do.
        let Some(attached) = self.state().attached.get() else { return Ok(()) };
        let (driver, weak_core) = (Driver(attached.driver.bind(py)), attached.weak_core(py));
        let was_unreachable = call(weak_core.bind(py), [])?.is_none();
        if was_unreachable && when == When::Dropping {
            return Ok(());
        }
        let job_count = effects.jobs.len();
        self.state().jobs.with(|jobs| jobs.extend(effects.jobs.drain(..)));
        if was_unreachable {
            attached.weak_core.replace(weak(&driver.core()?)?);
        }
        let Some(workers) = self.workers() else {
            return self.pass_to_loop(&driver, when, wakeups, effects);
        };

        let (key, core) = (self.engine.key(), Strong::from(driver.core()?.cast_into::<Self>()?));
        // A task revives a core that a finalizer has called, as its new weak reference claims.
        for _ in 0..job_count.max(was_unreachable.into()) {
            workers.submit(key, Task::Job(core.share(py)));
        }
        if effects.timer_moved || was_unreachable {
            workers.set_deadline(key, attached.weak_core(py), || self.engine.next_tick());
        }
        let is_our_turn = when != When::Now
            && !effects.events.is_empty()
            && self.state().backlog.with(|backlog| backlog.add(&mut effects.events));
        if is_our_turn && when.is_later() {
            workers.submit(key, Task::Events(core));
        }
        workers.carry_out_orders(py).and(match when {
            When::Now if !effects.events.is_empty() => self.tell(py, take(&mut effects.events)),
            When::OnWorker if is_our_turn => self.tell_backlog(py),
            _ => Ok(()),
        })
    }

    fn pass_to_loop(
        &self,
        driver: &Driver<'_, '_>,
        when: When,
        wakeups: Vec<Strong>,
        effects: &mut Effects<Waiter>,
    ) -> PyResult<()> {
        self.state().loop_work.with(|work| {
            work.wakeups.extend(wakeups);
            work.overdue.append(&mut effects.overdue);
            work.timer_moved |= effects.timer_moved;
            work.events.append(&mut effects.events);
        });
        let result = if when.is_later() { driver.dispatch_later() } else { driver.dispatch() };
        if result.is_err() {
            // An interrupt may have come before it began.
            driver.dispatch_later()?;
        }
        result
    }

    pub fn rows<'py>(&self, py: Python<'py>, events: Vec<Event>) -> PyResult<Any<'py>> {
        without_collecting(py, || {
            let rows = events.into_iter().map(|event| records::event(py, self.name(), event));
            rows.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        })
    }

    fn tell(&self, py: Python<'_>, events: Vec<Event>) -> PyResult<()> {
        let _mark = self.enter_hook(py)?;
        self.driver(py)?.tell_events(Strong::from(self.rows(py, events)?).bind(py))
    }

    pub fn tell_backlog(&self, py: Python<'_>) -> PyResult<()> {
        let mut result = Ok(());
        while let Some(event) = self.state().backlog.with(|backlog| backlog.take()) {
            result = result.and(self.tell(py, vec![event]));
        }
        result
    }

    /// `None` for an async pool, and for one that this process has yet to use.
    pub fn workers(&self) -> Option<&'static Workers> {
        let attached = self.state().attached.get().filter(|_| !self.is_async)?;
        Some(Workers::shared(attached.identify.is_some()))
    }

    /// For a thread that is about to wait. If a worker is lacking, gives the time until the next try.
    pub fn make_up_for_refused_threads(&self, py: Python<'_>) -> PyResult<Option<Duration>> {
        let Some(workers) = self.workers().filter(|it| it.refusal().is_some()) else {
            return Ok(None);
        };
        workers.carry_out_orders(py)?;
        // From Python 3.12 no thread can start in an `atexit` function, so `close` does the destroys.
        let core = self.driver(py)?.core()?.cast_into()?;
        while self.engine.is_closed() && Job::run_next(&core)? {}
        Ok(Some(RETRY_THREAD_AFTER))
    }

    pub fn with_any_refusal(&self, error: Error) -> Error {
        match self.workers().and_then(Workers::refusal) {
            Some(refusal) => blame_refused_thread(self.name(), Some(error), refusal),
            None => error,
        }
    }
}

impl Attached {
    fn weak_core(&self, py: Python<'_>) -> Strong {
        self.weak_core.with(|weak_core| weak_core.share(py))
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        if let (Some(workers), Some(attached)) = (self.workers(), self.state().attached.get()) {
            finalize(|py| {
                workers.set_deadline(self.engine.key(), attached.weak_core(py), || Tick::NEVER);
                workers.carry_out_orders(py)
            });
        }
    }
}
