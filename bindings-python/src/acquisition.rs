//! Native coroutines, which finish at their first step unless there is something to wait for.

use crate::bell::Bell;
use crate::core::Attend;
use crate::errors::ending;
use crate::holding::Holding;
use crate::interpreter::{Exclusive, Strong, allocate, call};
use crate::lease::{AsyncLease, Held, already_entered};
use crate::lender::Lender;
use crate::request::{Ask, Progress, request, resume};
use crate::wait::Wait;
use once_cell::race::OnceBox;
use pyo3::exceptions::{PyBaseException, PyRuntimeError, PyStopIteration};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pyo3::{PyTraverseError, PyVisit, ffi};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

type Any<'py> = Bound<'py, PyAny>;

/// Makes `value` the result of the `__next__` that returns this. Raising `StopIteration` through a
/// `PyErr` would cost more than the rest of an acquire.
#[inline]
fn finish_with<'py>(value: &Any<'py>) -> PyResult<Option<Any<'py>>> {
    // Either would be taken for the exception's arguments, or for the exception.
    if value.is_instance_of::<PyTuple>() || value.is_instance_of::<PyBaseException>() {
        return Err(stop_with(value));
    }
    // SAFETY: we are attached, and both objects are live. `Ok(None)` returns null, as it then must.
    unsafe { ffi::PyErr_SetObject(ffi::PyExc_StopIteration, value.as_ptr()) };
    Ok(None)
}

fn stop_with(value: &Any<'_>) -> PyErr {
    call(&value.py().get_type::<PyStopIteration>(), [value]).map_or_else(|it| it, PyErr::from_value)
}

/// The exception that the arguments of `throw` describe.
fn thrown(kind: Any<'_>, value: Option<Any<'_>>) -> PyErr {
    PyErr::from_value(value.filter(|it| it.is_instance_of::<PyBaseException>()).unwrap_or(kind))
}

enum Stage {
    Fresh,
    Waiting(Wait),
    /// It has finished, or is in the middle of a step.
    Over,
}

enum Step<'py> {
    Yield(Any<'py>),
    Return(Any<'py>),
}

/// What an `AsyncPool` returns from `acquire` and `borrow`. Awaited, it gives a lease; in `async with`,
/// the resource.
#[pyclass(frozen, generic, module = "millpond._native")]
pub struct Acquisition {
    lender: Strong<Lender>,
    ask: Ask,
    stage: Exclusive<Stage>,
    is_scoped: AtomicBool,
    held: Held,
}

impl Acquisition {
    #[inline]
    pub fn new(lender: Strong<Lender>, ask: Ask) -> Self {
        let (stage, is_scoped) = (Exclusive::new(Stage::Fresh), AtomicBool::new(false));
        Self { lender, ask, stage, is_scoped, held: Held::default() }
    }

    #[inline(always)]
    fn step<'py>(&self, py: Python<'py>) -> PyResult<Step<'py>> {
        let progress = match self.stage.replace(Stage::Over) {
            Stage::Fresh => request(self.lender.bind(py), &self.ask, None)?,
            Stage::Waiting(wait) => Progress::Queued(wait),
            Stage::Over => {
                return Err(PyRuntimeError::new_err("cannot reuse already awaited acquire()"));
            }
        };
        match progress {
            Progress::Lent(holding) => self.deliver(py, holding),
            Progress::Queued(wait) => self.poll(py, wait),
        }
    }

    #[inline(always)]
    fn deliver<'py>(&self, py: Python<'py>, holding: Holding) -> PyResult<Step<'py>> {
        Ok(Step::Return(if self.is_scoped.load(Relaxed) {
            self.held.enter(py, holding)?
        } else {
            allocate(py, AsyncLease::new(holding))?.into_any()
        }))
    }

    #[inline(never)]
    fn poll<'py>(&self, py: Python<'py>, mut wait: Wait) -> PyResult<Step<'py>> {
        loop {
            if let Some(outcome) = wait.collect() {
                match resume(self.lender.bind(py), &self.ask, wait, outcome)? {
                    Progress::Lent(holding) => return self.deliver(py, holding),
                    Progress::Queued(again) => wait = again,
                }
            } else if let Some(future) =
                wait.listen(allocate(py, Bell::new(wait.core.share(py)))?.into_any())
            {
                self.stage.replace(Stage::Waiting(wait));
                return Ok(Step::Yield(future));
            }
        }
    }
}

#[pymethods]
impl Acquisition {
    fn __await__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __iter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Any<'py>>> {
        match self.step(py)? {
            Step::Yield(future) => Ok(Some(future)),
            Step::Return(value) => finish_with(&value),
        }
    }

    #[pyo3(signature = (_value, /))]
    fn send<'py>(&self, _value: &Any<'py>) -> PyResult<Any<'py>> {
        match self.step(_value.py())? {
            Step::Yield(future) => Ok(future),
            Step::Return(value) => Err(stop_with(&value)),
        }
    }

    #[pyo3(signature = (kind, value = None, _traceback = None, /))]
    fn throw(
        &self,
        kind: Any<'_>,
        value: Option<Any<'_>>,
        _traceback: Option<Any<'_>>,
    ) -> PyResult<()> {
        if let Stage::Waiting(wait) = self.stage.replace(Stage::Over) {
            wait.give_up(kind.py(), Attend::Now)?;
        }
        Err(thrown(kind, value))
    }

    fn close(&self) {
        self.stage.replace(Stage::Over);
    }

    fn __aenter__(slf: Bound<'_, Self>) -> PyResult<Bound<'_, Self>> {
        let this = slf.get();
        this.held.check_vacant(slf.py())?;
        let is_waiting = this.stage.with(|stage| match stage {
            Stage::Waiting(_) => true,
            _ => {
                *stage = Stage::Fresh;
                false
            }
        });
        if is_waiting {
            return Err(already_entered(slf.py()));
        }
        this.is_scoped.store(true, Relaxed);
        Ok(slf)
    }

    #[pyo3(signature = (kind, error, _traceback, /))]
    fn __aexit__<'py>(
        &self,
        kind: &Any<'py>,
        error: &Any<'py>,
        _traceback: &Any<'py>,
    ) -> PyResult<Any<'py>> {
        self.held.finish(kind.py(), ending(kind, error))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.lender.traverse(&visit)?;
        self.held.traverse(&visit)?;
        self.stage.with(|stage| match stage {
            Stage::Waiting(wait) => wait.core.traverse(&visit),
            _ => Ok(()),
        })
    }
}

/// A coroutine whose work is already done. It need not be awaited.
#[pyclass(frozen, module = "millpond._native")]
pub struct Done(Option<Strong>);

impl Done {
    pub fn giving(value: Any<'_>) -> Self {
        Self(Some(value.into()))
    }
}

#[inline]
pub fn done_unless<'py>(py: Python<'py>, pending: Option<Any<'py>>) -> PyResult<Any<'py>> {
    static NOTHING: OnceBox<Py<Done>> = OnceBox::new();
    let nothing =
        || NOTHING.get_or_try_init(|| allocate(py, Done(None)).map(|it| it.unbind().into()));
    pending.map_or_else(|| Ok(nothing()?.bind(py).clone().into_any()), Ok)
}

#[pymethods]
impl Done {
    fn __await__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __iter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Any<'py>>> {
        self.0.as_ref().map_or(Ok(None), |value| finish_with(value.bind(py)))
    }

    #[pyo3(signature = (value, /))]
    fn send(&self, value: &Any<'_>) -> PyResult<()> {
        let py = value.py();
        Err(stop_with(self.0.as_ref().map_or(py.None().bind(py), |value| value.bind(py))))
    }

    #[pyo3(signature = (kind, value = None, _traceback = None, /))]
    fn throw(
        &self,
        kind: Any<'_>,
        value: Option<Any<'_>>,
        _traceback: Option<Any<'_>>,
    ) -> PyResult<()> {
        Err(thrown(kind, value))
    }

    fn close(&self) {}
}
