//! One pool's engine, the objects behind its handles, and the work that awaits its Python driver.

use crate::bell::{self, Bell};
use crate::cached::name;
use crate::errors::{Raised, raise};
use crate::interpreter::{Strong, allocate, call, call_method, lock, without_collecting};
use crate::job::{Job, Work};
use crate::records;
use crate::values::{Converted, Optional, with_value};
use crate::wait::{Wait, Waiter};
use millpond::Event;
use millpond::engine::{
    self, Borrower, Clock, CloseWait, Dialect, Effects, Engine, Fault, Hooks, Options, PerProcess,
    Site, SlotId, SystemClock,
};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit, ffi};
use std::collections::{HashMap, VecDeque};
use std::ffi::c_ulong;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

/// When the driver sees to what an engine call has asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attend {
    Now,
    /// For finalizers, which may have interrupted code that holds a lock that `on_event` needs.
    Later,
}

/// One pool's engine, for its driver.
#[pyclass(frozen, module = "millpond._native")]
pub struct Core {
    pub engine: Engine<Waiter>,
    pub driver: Strong,
    /// The driver's, by name. The collector can clear a dict, and so break a cycle through a hook.
    pub hooks: Strong<PyDict>,
    pub has_is_broken: bool,
    /// Whether `is_broken` or `lend` must see a new loan.
    pub inspects_loans: bool,
    pub has_finish_reset: bool,
    pub is_async: bool,
    local: PerProcess<Local>,
}

/// A forked child starts a new one. It neither drops the old one nor shows it to the collector, so no
/// inherited resource is ever freed.
struct Local {
    epoch: u64,
    /// The thread of an async pool's loop; 0 while it has none.
    home: AtomicUsize,
    /// Names the calling task or greenlet: a function, and the event loop to pass it.
    identify: OnceLock<(Strong, Option<Strong>)>,
    store: Mutex<Store>,
}

impl Local {
    fn new() -> Self {
        static EPOCHS: AtomicU64 = AtomicU64::new(1);
        let (home, identify, store) = Default::default();
        Self { epoch: EPOCHS.fetch_add(1, Relaxed), home, identify, store }
    }
}

#[derive(Default)]
pub struct Store {
    /// Keeps each resource alive, so that its handle can be its address.
    pub resources: HashMap<SlotId, Strong>,
    /// Every exception that the engine may still refer to.
    exceptions: Vec<Arc<Strong>>,
    /// For each task to wake: its context, its callback, and that callback's argument.
    pub woken: Vec<[Strong; 3]>,
    jobs: VecDeque<engine::Job>,
    chores: Chores,
}

#[derive(Default)]
struct Chores {
    /// Futures that only their loop's thread may complete.
    bells: Vec<Strong>,
    overdue: Vec<SlotId>,
    timer_moved: bool,
    events: Vec<Event>,
}

#[inline]
fn this_thread() -> usize {
    // SAFETY: it has no preconditions.
    let ident: c_ulong = unsafe { ffi::PyThread_get_thread_ident() };
    ident as usize
}

impl Core {
    #[inline]
    fn local(&self) -> &Local {
        self.local.get(Local::new)
    }

    pub fn store(&self) -> MutexGuard<'_, Store> {
        lock(&self.local().store)
    }

    #[inline]
    pub fn is_at_home(&self) -> bool {
        self.local().home.load(Relaxed) == this_thread()
    }

    pub fn event_loop(&self) -> Option<&Strong> {
        self.local().identify.get()?.1.as_ref()
    }

    /// Which of gevent's "threads" is calling; `None` without gevent.
    #[inline]
    pub fn greenlet(&self, py: Python<'_>) -> PyResult<Option<u64>> {
        let Some((get_ident, None)) = self.local().identify.get() else { return Ok(None) };
        call(get_ident.bind(py), [])?.extract()
    }

    /// Who is calling; `None` if that is not a task on this async pool's own loop.
    #[inline(always)]
    pub fn borrower(&self, py: Python<'_>, site: Site) -> PyResult<Option<Borrower>> {
        match self.local().identify.get() {
            None => Ok((!self.is_async).then(|| Borrower::thread(site))),
            Some((_, None)) => Ok(self.greenlet(py)?.map(|it| Borrower::thread(site).known_as(it))),
            Some((current_task, Some(event_loop))) if self.is_at_home() => {
                let task = call(current_task.bind(py), [event_loop.bind(py)])?;
                let identity = task.as_ptr().addr() as u64;
                Ok((!task.is_none()).then(|| Borrower::task(site).known_as(identity)))
            }
            Some(_) => Ok(None),
        }
    }

    /// A hook raised `failure`, or with `None` answered no.
    pub fn fault(&self, failure: &Bound<'_, PyAny>) -> Fault {
        if failure.is_none() {
            return Fault::refused();
        }
        let raised = Raised::new(failure);
        self.store().exceptions.push(raised.exception.clone());
        Fault::raised(raised)
    }

    /// Tells the engine something, and carries out what it answers. If that is interrupted the result
    /// is dropped, so a loan or a ticket must already be in its guard.
    #[inline]
    pub fn drive<T>(
        &self,
        py: Python<'_>,
        attend: Attend,
        tell: impl FnOnce(&Engine<Waiter>, &mut Effects<Waiter>) -> T,
    ) -> PyResult<T> {
        let mut effects = Effects::new();
        let result = tell(&self.engine, &mut effects);
        if !effects.wakes.is_empty() || effects.nudge.is_some() || effects.has_more_than_wakes() {
            self.carry_out(py, attend, &mut effects)?;
        }
        Ok(result)
    }

    fn carry_out(
        &self,
        py: Python<'_>,
        attend: Attend,
        effects: &mut Effects<Waiter>,
    ) -> PyResult<()> {
        let can_ring = !self.is_async || (attend == Attend::Now && self.is_at_home());
        let (mut result, mut bells) = (Ok(()), Vec::new());
        let mut has_chores = effects.has_more_than_wakes();
        let mail = effects.wakes.drain(..).map(|(waiter, outcome)| (waiter, Some(outcome)));
        for (waiter, outcome) in mail.chain(effects.nudge.take().map(|waiter| (waiter, None))) {
            match waiter.post(outcome) {
                Ok(Some(bell)) if can_ring => result = result.and(self.ring(bell.bind(py))),
                Ok(bell) => bells.extend(bell),
                Err(loan) => {
                    let undone = self.drive(py, attend, |engine, fx| engine.give_back(loan, fx));
                    result = result.and(undone);
                }
            }
        }
        has_chores |= !bells.is_empty();
        if has_chores {
            let has_only_jobs = self.queue_chores(bells, effects);
            let name = match attend {
                Attend::Now if has_only_jobs => name!(py, "start_jobs"),
                Attend::Now => name!(py, "attend"),
                Attend::Later => name!(py, "attend_later"),
            };
            let driver = self.driver.bind(py);
            if let Err(interruption) = call_method(driver, name, []) {
                // Ctrl-C must not strand a job.
                call_method(driver, name!(py, "recover"), [])?;
                return Err(interruption);
            }
        }
        result
    }

    /// Returns whether jobs are all that there is to see to, as when a loan needs validating.
    fn queue_chores(&self, bells: Vec<Strong>, effects: &mut Effects<Waiter>) -> bool {
        effects.drop_errors();
        let Store { jobs, chores, .. } = &mut *self.store();
        jobs.extend(effects.jobs.drain(..));
        chores.bells.extend(bells);
        chores.overdue.append(&mut effects.overdue);
        chores.timer_moved |= effects.timer_moved;
        chores.events.append(&mut effects.events);
        let others = chores.bells.len() + chores.overdue.len() + chores.events.len();
        !jobs.is_empty() && others == 0 && !chores.timer_moved
    }

    fn ring(&self, bell: &Bound<'_, PyAny>) -> PyResult<()> {
        let py = bell.py();
        if !self.is_async {
            return call_method(bell, name!(py, "release"), []).map(drop);
        }
        if let Ok(bell) = bell.cast_exact::<Bell>() {
            return Bell::ring(bell);
        }
        // It fails if its task was cancelled, or its loop closed. The outcome is then given back.
        match call_method(bell, name!(py, "set_result"), [py.None().bind(py)]) {
            Err(error) if !error.is_instance_of::<pyo3::exceptions::PyException>(py) => Err(error),
            _ => Ok(()),
        }
    }
}

#[pymethods]
impl Core {
    #[new]
    #[pyo3(signature = (driver, options, hooks, *, is_async))]
    fn new(
        driver: Bound<'_, PyAny>,
        options: &Bound<'_, PyDict>,
        hooks: Bound<'_, PyDict>,
        is_async: bool,
    ) -> PyResult<Self> {
        let refuse = |error| raise(options.py(), error);
        let mut checked = Options::new(Dialect::Python);
        for (name, value) in options {
            let name = name.cast::<PyString>()?.to_string_lossy();
            with_value(&value, |value| checked.set(&name, value))?.map_err(refuse)?;
        }
        let [validate, is_broken, abort, lend, has_finish_reset] =
            ["validate", "is_broken", "abort", "lend", "finish_reset"]
                .map(|name| hooks.contains(name).unwrap_or(false));
        let present = Hooks { validate, is_broken, abort, garbage_collected: true };
        Ok(Self {
            engine: Engine::new(checked, present).map_err(refuse)?,
            driver: driver.into(),
            hooks: hooks.into(),
            has_is_broken: is_broken,
            inspects_loans: is_broken || lend,
            has_finish_reset,
            is_async,
            local: PerProcess::new(Local::new()),
        })
    }

    #[getter]
    fn name(&self) -> &str {
        self.engine.options().name()
    }

    #[getter]
    fn closed(&self) -> bool {
        self.engine.is_closed()
    }

    /// Differs in a forked child.
    #[getter]
    pub fn epoch(&self) -> u64 {
        self.local().epoch
    }

    #[getter]
    fn has_jobs(&self) -> bool {
        !self.store().jobs.is_empty()
    }

    /// Has borrowers known by `identify()`, or in an async pool by `identify(loop)`.
    #[pyo3(signature = (identify, event_loop = None))]
    fn identify_by(&self, identify: Bound<'_, PyAny>, event_loop: Option<Bound<'_, PyAny>>) {
        let _ = self.local().identify.set((identify.into(), event_loop.map(Strong::from)));
    }

    /// Says whether the calling thread is the one that runs this pool's loop, or none is.
    fn set_home(&self, is_here: bool) {
        self.local().home.store(if is_here { this_thread() } else { 0 }, Relaxed);
    }

    fn next_job<'py>(slf: &Bound<'py, Self>) -> PyResult<Option<Bound<'py, Job>>> {
        let (py, job) = (slf.py(), slf.get().store().jobs.pop_front());
        job.map(|job| allocate(py, Job::new(py, slf.clone().into(), Work::Job(job)))).transpose()
    }

    /// Futures to complete, slots whose hook is overdue, whether the timer has moved, and events.
    fn take_chores<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let Chores { bells, overdue, timer_moved, events } =
            std::mem::take(&mut self.store().chores);
        let chores = without_collecting(py, || {
            let events = events.into_iter().map(|event| records::event(py, self.name(), event));
            let bells: Vec<_> = bells.iter().map(|bell| bell.bind(py)).collect();
            (bells, overdue, timer_moved, events.collect::<PyResult<Vec<_>>>()?).into_pyobject(py)
        });
        let is_spent = |exception: &mut Arc<Strong>| Arc::strong_count(exception) == 1;
        let _spent: Vec<_> = self.store().exceptions.extract_if(.., is_spent).collect();
        chores
    }

    /// The event loop's callback for the tasks whose bells have rung.
    fn wake_tasks(slf: &Bound<'_, Self>) -> PyResult<()> {
        bell::wake_tasks(slf)
    }

    /// Calls `hook(argument)` on a borrower's thread.
    fn call_as_hook(&self, hook: &Bound<'_, PyAny>, argument: &Bound<'_, PyAny>) -> PyResult<()> {
        self.run_hook(hook, [argument]).map(drop)
    }

    /// Whether the caller is inside a hook that a borrower is running.
    #[getter]
    fn is_caller_a_hook(&self, py: Python<'_>) -> PyResult<bool> {
        self.is_inside_hook(py)
    }

    /// Seconds until `tick` is due; `None` if the timer can stop.
    fn next_tick(&self) -> Option<f64> {
        self.engine.next_tick().after(SystemClock.now()).map(|delay| delay.as_secs_f64())
    }

    fn tick(&self, py: Python<'_>) -> PyResult<()> {
        self.drive(py, Attend::Now, Engine::tick)
    }

    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        without_collecting(py, || records::stats(py, self.engine.stats()))
    }

    fn snapshot<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        without_collecting(py, || records::resources(self.engine.snapshot()).into_pyobject(py))
    }

    fn resize(
        &self,
        py: Python<'_>,
        max_size: Option<Bound<'_, PyAny>>,
        min_size: Option<Bound<'_, PyAny>>,
    ) -> PyResult<()> {
        let convert = |size: Option<_>| size.as_ref().map(Converted::new).transpose();
        let (max_size, min_size) = (convert(max_size)?, convert(min_size)?);
        let [max_size, min_size] =
            [&max_size, &min_size].map(|it| it.as_ref().map(Converted::value));
        self.drive(py, Attend::Now, |engine, effects| engine.resize(max_size, min_size, effects))?
            .map_err(|error| raise(py, error))
    }

    fn retire_all(&self, py: Python<'_>) -> PyResult<()> {
        self.drive(py, Attend::Now, Engine::retire_all)
    }

    /// Closes the pool. The wait is for every resource, or only for the destroys under way.
    #[pyo3(signature = (timeout, *, only_destroys = false))]
    fn close(
        slf: &Bound<'_, Self>,
        timeout: Optional<'_, '_>,
        only_destroys: bool,
    ) -> PyResult<Wait> {
        let (timeout, waiter) = (timeout.timeout()?, Waiter::default());
        let until = if only_destroys { CloseWait::Destroys } else { CloseWait::Everything };
        slf.get().drive(slf.py(), Attend::Now, |engine, effects| {
            let closing = engine.close(until, timeout, || waiter.clone(), effects);
            Wait::new(slf.clone().into(), waiter, closing.map_or_else(Ok, Err))
        })
    }

    /// Closes the pool without waiting or running any hook here, as a finalizer must.
    fn begin_close(&self, py: Python<'_>) -> PyResult<()> {
        self.drive(py, Attend::Later, Engine::begin_close)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.hooks.traverse(&visit)?;
        let store = self.store();
        let identify = self.local().identify.get().into_iter();
        (store.resources.values())
            .chain(store.exceptions.iter().map(|exception| &**exception))
            .chain(&store.chores.bells)
            .chain(store.woken.as_flattened())
            .chain(identify.flat_map(|(function, event_loop)| event_loop.iter().chain([function])))
            .chain([&self.driver])
            .try_for_each(|object| object.traverse(&visit))
    }
}
