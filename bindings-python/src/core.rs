//! One pool's engine, its resources, and its Python driver.

use crate::callbacks::Driver;
use crate::effects::{LoopWork, When};
use crate::errors::{Exceptions, raise};
use crate::interpreter::{Any, Exclusive, Strong, call, weak, without_collecting};
use crate::records;
use crate::values::to_value;
use millpond::Error;
use millpond::engine::{
    self, Backlog, Borrower, Clock, CloseInChild, Dialect, Effects, Engine, HookMark, Mailbox,
    Options, PerProcess, Site, SlotId, SystemClock,
};
use once_cell::race::OnceBox;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit, ffi};
use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_ulong;
use std::sync::Arc;

/// A waiting caller's mailbox. It holds the caller's wakeup, which is a lock or a future.
pub type Waiter = Arc<Mailbox<Strong>>;

/// The hooks that a borrower runs itself.
pub struct BorrowerHooks {
    pub is_broken: Option<Strong>,
    pub reset: Option<Strong>,
    pub finish_reset: Option<Strong>,
    pub lend: Option<Strong>,
    pub revoke: Option<Strong>,
}

/// The native part of one pool.
#[pyclass(frozen, weakref, module = "millpond._native")]
pub struct Core {
    pub engine: Engine<Waiter>,
    pub hooks: BorrowerHooks,
    pub is_async: bool,
    process: PerProcess<ProcessState>,
}

/// A forked child starts with a new one. It neither drops the old one nor shows it to the collector,
/// so no inherited resource or task is ever freed.
#[derive(Default)]
pub struct ProcessState {
    pub resources: Exclusive<BTreeMap<SlotId, Strong>>,
    pub descriptors: Exclusive<BTreeMap<SlotId, Vec<CloseInChild>>>,
    pub exceptions: Exceptions,
    pub jobs: Exclusive<VecDeque<engine::Job>>,
    pub loop_work: Exclusive<LoopWork>,
    /// A threaded pool's events that a worker must tell.
    pub backlog: Exclusive<Backlog>,
    pub attached: OnceBox<Attached>,
    /// The thread that runs an async pool's event loop.
    loop_thread: Exclusive<Option<c_ulong>>,
}

pub struct Attached {
    pub driver: Strong,
    /// Gives the calling task, or the id of the calling greenlet. Plain threads need none.
    pub identify: Option<Strong>,
    /// The collector clears it on finding the core unreachable, even if a finalizer then revives that.
    pub weak_core: Exclusive<Strong>,
}

fn this_thread() -> c_ulong {
    // SAFETY: it has no preconditions.
    unsafe { ffi::PyThread_get_thread_ident() }
}

impl Core {
    pub fn state(&self) -> &ProcessState {
        self.process.get(ProcessState::default)
    }

    /// Fails in a forked child that has not yet used the pool, where only a stale loan can ask.
    pub fn driver<'a, 'py>(&'a self, py: Python<'py>) -> PyResult<Driver<'a, 'py>> {
        let attached =
            self.state().attached.get().ok_or_else(|| raise(py, Error::stale_lease()))?;
        Ok(Driver(attached.driver.bind(py)))
    }

    pub fn resource(&self, py: Python<'_>, slot: SlotId) -> Option<Strong> {
        self.state().resources.with(|resources| resources.get(&slot).map(|it| it.share(py)))
    }

    /// The resource is no longer the pool's.
    pub fn forget(&self, slot: SlotId) {
        self.state().descriptors.with(|descriptors| descriptors.remove(&slot));
        self.state().resources.with(|resources| resources.remove(&slot));
    }

    pub fn is_on_loop_thread(&self) -> bool {
        self.state().loop_thread.with(|thread| *thread) == Some(this_thread())
    }

    /// Which of gevent's "threads" is calling, or `None` without gevent.
    #[inline(always)]
    fn greenlet(&self, py: Python<'_>) -> PyResult<Option<u64>> {
        match self.state().attached.get().and_then(|attached| attached.identify.as_ref()) {
            Some(identify) if !self.is_async => call(identify.bind(py), [])?.extract(),
            _ => Ok(None),
        }
    }

    /// Until the mark is dropped, a `close` by this caller does not wait, since that would be for itself.
    pub fn enter_hook(&self, py: Python<'_>) -> PyResult<HookMark> {
        Ok(self.engine.enter_hook(self.greenlet(py)?.unwrap_or(0)))
    }

    /// Who is calling. `None` if there is no driver yet, or the caller is no task on the pool's loop.
    #[inline(always)]
    pub fn borrower(&self, py: Python<'_>, site: Site) -> PyResult<Option<Borrower>> {
        let Some(attached) = self.state().attached.get() else { return Ok(None) };
        if !self.is_async {
            let thread = Borrower::thread(site);
            return Ok(Some(self.greenlet(py)?.map_or(thread, |id| thread.known_as(id))));
        }
        let Some(current_task) = &attached.identify else { return Ok(None) };
        let task = call(current_task.bind(py), [])?;
        let is_ours = !task.is_none() && self.is_on_loop_thread();
        Ok(is_ours.then(|| Borrower::task(site).known_as(task.as_ptr().addr() as u64)))
    }

    /// Tells the engine something, and carries out the effects.
    pub fn drive<T>(
        &self,
        py: Python<'_>,
        when: When,
        tell: impl FnOnce(&Engine<Waiter>, &mut Effects<Waiter>) -> T,
    ) -> PyResult<T> {
        let mut effects = Effects::new();
        let result = tell(&self.engine, &mut effects);
        self.carry_out(py, when, &mut effects).map(|()| result)
    }
}

#[pymethods]
impl Core {
    #[new]
    #[pyo3(signature = (options, hooks, *, is_async))]
    fn new(
        options: &Bound<'_, PyDict>,
        hooks: &Bound<'_, PyDict>,
        is_async: bool,
    ) -> PyResult<Self> {
        let refuse = |error| raise(options.py(), error);
        let mut checked = Options::new(Dialect::Python);
        for (name, value) in options {
            let name = name.cast::<PyString>()?.to_string_lossy();
            checked.set(&name, to_value(&value, &mut String::new())?).map_err(refuse)?;
        }
        let present = engine::Hooks {
            validate: hooks.contains("validate")?,
            is_broken: hooks.contains("is_broken")?,
            abort: hooks.contains("abort")?,
            garbage_collected: true,
        };
        let hook = |name| hooks.get_item(name).map(|hook| hook.map(Strong::from));
        let hooks = BorrowerHooks {
            is_broken: hook("is_broken")?,
            reset: hook("reset")?,
            finish_reset: hook("finish_reset")?,
            lend: hook("lend")?,
            revoke: hook("revoke")?,
        };
        let engine = Engine::new(checked, present).map_err(refuse)?;
        Ok(Self { engine, hooks, is_async, process: PerProcess::new(ProcessState::default()) })
    }

    #[getter]
    pub fn name(&self) -> &str {
        self.engine.options().name()
    }

    #[getter]
    fn closed(&self) -> bool {
        self.engine.is_closed()
    }

    #[getter(driver)]
    fn attached_driver<'py>(&self, py: Python<'py>) -> Option<Any<'py>> {
        self.state().attached.get().map(|attached| attached.driver.bind(py).clone())
    }

    fn attach<'py>(
        slf: &Bound<'py, Self>,
        driver: Any<'py>,
        identify: Option<Any<'py>>,
    ) -> PyResult<Any<'py>> {
        let (driver, identify) = (driver.into(), identify.map(Strong::from));
        let attached = Attached { driver, identify, weak_core: Exclusive::new(weak(slf)?) };
        let first = slf.get().state().attached.get_or_init(|| Box::new(attached));
        Ok(first.driver.bind(slf.py()).clone())
    }

    fn set_loop_thread(&self, is_this_thread: bool) {
        self.state().loop_thread.replace(is_this_thread.then(this_thread));
    }

    fn set_observed(&self, is_observed: bool) {
        self.engine.set_observed(is_observed);
    }

    #[getter]
    fn is_busy(&self) -> bool {
        self.workers().is_some_and(|workers| workers.is_busy(self.engine.key()))
    }

    fn move_backlog(&self, py: Python<'_>, to: &Bound<'_, PyList>) -> PyResult<()> {
        let LoopWork { wakeups, overdue, timer_moved, events } =
            self.state().loop_work.replace(LoopWork::default());
        without_collecting(py, || {
            let wakeups: Vec<_> = wakeups.iter().map(|wakeup| wakeup.bind(py)).collect();
            to.append((wakeups, overdue, timer_moved, self.rows(py, events)?))
        })
    }

    #[getter]
    fn is_caller_in_hook(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.engine.is_in_hook(self.greenlet(py)?.unwrap_or(0)))
    }

    fn next_tick(&self) -> Option<f64> {
        self.engine.next_tick().after(SystemClock.now()).map(|delay| delay.as_secs_f64())
    }

    fn tick(&self, py: Python<'_>) -> PyResult<()> {
        self.drive(py, When::Now, Engine::tick)
    }

    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        without_collecting(py, || records::stats(py, self.engine.stats()))
    }

    fn snapshot<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        without_collecting(py, || records::resources(self.engine.snapshot()).into_pyobject(py))
    }

    fn resize(
        &self,
        py: Python<'_>,
        max_size: Option<Any<'_>>,
        min_size: Option<Any<'_>>,
    ) -> PyResult<()> {
        let (max_text, min_text) = (&mut String::new(), &mut String::new());
        let max_size = max_size.map(|size| to_value(&size, max_text)).transpose()?;
        let min_size = min_size.map(|size| to_value(&size, min_text)).transpose()?;
        self.drive(py, When::Now, |engine, effects| engine.resize(max_size, min_size, effects))?
            .map_err(|error| raise(py, error))
    }

    fn retire_all(&self, py: Python<'_>) -> PyResult<()> {
        self.drive(py, When::Now, Engine::retire_all)
    }

    fn begin_close(&self, py: Python<'_>) -> PyResult<()> {
        self.drive(py, When::Later, Engine::begin_close)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        let (state, show) = (self.state(), |object: &Strong| object.traverse(&visit));
        let BorrowerHooks { is_broken, reset, finish_reset, lend, revoke } = &self.hooks;
        [is_broken, reset, finish_reset, lend, revoke].into_iter().flatten().try_for_each(show)?;
        if let Some(Attached { driver, identify, .. }) = state.attached.get() {
            identify.iter().chain([driver]).try_for_each(show)?;
        }
        state.resources.with(|resources| resources.values().try_for_each(show))?;
        state.loop_work.with(|work| work.wakeups.iter().try_for_each(show))?;
        state.exceptions.traverse(&visit)
    }
}
