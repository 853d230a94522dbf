//! An async pool's lease, and how its loan ends from any thread.

use crate::callbacks;
use crate::coroutine::{Done, done};
use crate::interpreter::{Any, allocate};
use crate::loan::{Loan, LoanCell};
use millpond::engine::Ending;
use pyo3::exceptions::PyGeneratorExit;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

/// Ends a loan, given the arguments of its block's `__aexit__`.
pub fn exit_async<'py>(cell: &LoanCell, kind: &Any<'py>, error: &Any<'py>) -> PyResult<Any<'py>> {
    let py = kind.py();
    if kind.is_none() {
        return end_async(py, cell.take(), Ending::Clean);
    }
    let Some(loan) = cell.take() else { return done(py) };
    let waiting = loan.fail(error, |loan, ending| end_async(py, Some(loan), ending))?;
    if !error.is_instance_of::<PyGeneratorExit>() {
        return Ok(waiting);
    }
    // It may come from the collector, which cannot await. The reset goes on without its releaser.
    callbacks::close_coroutine(&waiting)?;
    done(py)
}

/// Ends an async pool's loan, and gives a coroutine that waits for its reset. The loan ends at the
/// call and not at the await, so that no cancellation can come between the two.
#[inline(always)]
fn end_async(py: Python<'_>, loan: Option<Loan>, ending: Ending) -> PyResult<Any<'_>> {
    let Some(mut loan) = loan else { return done(py) };
    let needs_loop = !matches!(ending, Ending::Interrupted | Ending::Dirty) && loan.is_current();
    let waiting = if needs_loop && !loan.core.get().is_on_loop_thread() {
        loan.revoke(py)?;
        let core = loan.core.share(py);
        let release = allocate(py, PendingRelease { loan: LoanCell::new(loan), ending })?;
        core.get().driver(py)?.release_on_loop(&release)?
    } else {
        loan.end(py, ending)?
    };
    waiting.map_or_else(|| done(py), Ok)
}

/// The sole right to one resource of an `AsyncPool`, until it is released or discarded.
///
/// In an `async with` statement it gives the resource, and ends as `borrow` does.
#[pyclass(frozen, generic, weakref, module = "millpond")]
pub struct AsyncLease(pub LoanCell);

#[pymethods]
impl AsyncLease {
    /// The resource. Raises `StaleLeaseError` once the lease has ended, and in a forked child.
    #[getter]
    fn resource<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        self.0.resource(py)
    }

    /// Returns the resource to the pool. Awaiting it waits for the reset, which cancellation does not
    /// cut short. On a lease that has ended it does nothing.
    fn release<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        end_async(py, self.0.take(), Ending::Clean)
    }

    /// Has the resource destroyed. On a lease that has ended it does nothing.
    fn discard<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        end_async(py, self.0.take(), Ending::Discard)
    }

    /// A stand-in for the resource whose `await close()` releases, and which refuses all use afterwards.
    fn proxy<'py>(slf: &Bound<'py, Self>) -> PyResult<Any<'py>> {
        callbacks::proxy_for(slf)
    }

    fn _survives(&self, error: &Any<'_>) -> PyResult<bool> {
        self.0.survives(error)
    }

    fn __aenter__(&self, py: Python<'_>) -> PyResult<Done> {
        Ok(Done(Some(self.0.resource(py)?.into())))
    }

    #[pyo3(signature = (kind, error, _traceback, /))]
    fn __aexit__<'py>(
        &self,
        kind: &Any<'py>,
        error: &Any<'py>,
        _traceback: &Any<'py>,
    ) -> PyResult<Any<'py>> {
        exit_async(&self.0, kind, error)
    }

    fn __repr__(&self) -> String {
        self.0.repr("AsyncLease")
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.traverse(&visit)
    }
}

/// A loan that was released on another thread, on its way to the event loop that can reset it.
#[pyclass(frozen, module = "millpond._native")]
pub struct PendingRelease {
    loan: LoanCell,
    ending: Ending,
}

#[pymethods]
impl PendingRelease {
    fn finish<'py>(&self, py: Python<'py>) -> PyResult<Option<Any<'py>>> {
        self.loan.end(py, self.ending)
    }

    fn discard(&self, py: Python<'_>) -> PyResult<()> {
        self.loan.end(py, Ending::Discard).map(drop)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.loan.traverse(&visit)
    }
}
