//! A [`Call`] as a coroutine, for asyncio.

use crate::async_lease::{AsyncLease, exit_async};
use crate::borrow::{Borrow, Started};
use crate::call::{Answer, Call, Progress};
use crate::callbacks;
use crate::coroutine::{return_from_next, return_from_send, thrown};
use crate::interpreter::{Any, Exclusive, allocate};
use crate::loan::{LoanCell, already_entered};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

enum Stage {
    /// A borrow starts at its first step, where the task that it is for is running.
    Unstarted,
    Running(Box<Call>),
    /// It has finished, or is in the middle of a step.
    Over,
}

/// What an `AsyncPool` returns from `acquire` and `borrow`. Awaited, it gives a lease; in `async with`,
/// the resource. The pool's `open` and `close` await one too.
#[pyclass(frozen, generic, module = "millpond._native")]
pub struct TaskCall {
    /// `None` for an `open` or a `close`.
    borrow: Option<Borrow>,
    stage: Exclusive<Stage>,
    /// Whether it is in an `async with`, and so keeps its loan here instead of giving a lease.
    is_scoped: Exclusive<bool>,
    loan: LoanCell,
}

impl TaskCall {
    pub fn borrow(borrow: Borrow) -> Self {
        Self::new(Some(borrow), Stage::Unstarted)
    }

    pub fn running(call: Call) -> Self {
        Self::new(None, Stage::Running(call.into()))
    }

    fn new(borrow: Option<Borrow>, stage: Stage) -> Self {
        let (stage, is_scoped) = (Exclusive::new(stage), Exclusive::new(false));
        Self { borrow, stage, is_scoped, loan: LoanCell::default() }
    }

    /// Runs the call as far as it can go. While it is waiting, gives what to yield to the task.
    #[inline(always)]
    fn step<'py>(&self, py: Python<'py>) -> PyResult<Progress<Any<'py>>> {
        let mut running = match (self.stage.replace(Stage::Over), &self.borrow) {
            (Stage::Unstarted, Some(borrow)) => match borrow.start(py, true)? {
                Started::Lent(loan) => return Ok(Progress::Over(Answer::Lent(loan))),
                Started::Call(running) => running,
            },
            (Stage::Running(running), _) => running,
            _ => return Err(PyRuntimeError::new_err("cannot reuse already awaited acquire()")),
        };
        match running.poll(py)? {
            Progress::Waiting(future) => {
                self.stage.replace(Stage::Running(running));
                callbacks::await_future(&future).map(Progress::Waiting)
            }
            over => Ok(over),
        }
    }

    /// What the coroutine returns.
    #[inline(always)]
    fn result<'py>(&self, py: Python<'py>, answer: Answer) -> PyResult<Any<'py>> {
        match answer {
            Answer::Lent(loan) if self.is_scoped.with(|it| *it) => Ok(self.loan.fill(py, loan)),
            Answer::Lent(loan) => Ok(allocate(py, AsyncLease(LoanCell::new(loan)))?.into_any()),
            other => other.into_report(py),
        }
    }
}

#[pymethods]
impl TaskCall {
    fn __await__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __iter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Any<'py>>> {
        match self.step(py)? {
            Progress::Waiting(yielded) => Ok(Some(yielded)),
            Progress::Over(answer) => return_from_next(&self.result(py, answer)?),
        }
    }

    #[pyo3(signature = (value, /))]
    fn send<'py>(&self, value: &Any<'py>) -> PyResult<Any<'py>> {
        match self.step(value.py())? {
            Progress::Waiting(yielded) => Ok(yielded),
            Progress::Over(answer) => Err(return_from_send(&self.result(value.py(), answer)?)),
        }
    }

    #[pyo3(signature = (kind, value = None, _traceback = None, /))]
    fn throw(
        &self,
        kind: Any<'_>,
        value: Option<Any<'_>>,
        _traceback: Option<Any<'_>>,
    ) -> PyResult<()> {
        self.close();
        Err(thrown(kind, value))
    }

    fn close(&self) {
        self.stage.replace(Stage::Over);
    }

    fn __aenter__(slf: Bound<'_, Self>) -> PyResult<Bound<'_, Self>> {
        let this = slf.get();
        if this.loan.is_filled() || this.stage.with(|stage| matches!(stage, Stage::Running(_))) {
            return Err(already_entered(slf.py()));
        }
        this.stage.replace(Stage::Unstarted);
        this.is_scoped.replace(true);
        Ok(slf)
    }

    #[pyo3(signature = (kind, error, _traceback, /))]
    fn __aexit__<'py>(
        &self,
        kind: &Any<'py>,
        error: &Any<'py>,
        _traceback: &Any<'py>,
    ) -> PyResult<Any<'py>> {
        exit_async(&self.loan, kind, error)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.borrow.iter().try_for_each(|borrow| borrow.source.traverse(&visit))?;
        self.loan.traverse(&visit)?;
        self.stage.with(|stage| match stage {
            Stage::Running(running) => running.traverse(&visit),
            _ => Ok(()),
        })
    }
}
