//! What a thread gets from `borrow` and `acquire`.

use crate::borrow::Borrow;
use crate::callbacks;
use crate::interpreter::{Any, Exclusive};
use crate::loan::{Loan, LoanCell, already_entered};
use millpond::engine::Ending;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

/// Blocks until there is a resource.
#[inline(always)]
pub fn wait_for_loan(py: Python<'_>, borrow: &Borrow) -> PyResult<Loan> {
    Ok(borrow.run(py, true)?.expect("a call that may wait ends with a loan or an error"))
}

/// What `Pool.borrow` returns: a context manager that takes its resource when it is entered.
#[pyclass(frozen, generic, module = "millpond._native")]
pub struct Scope {
    borrow: Borrow,
    is_entered: Exclusive<bool>,
    loan: LoanCell,
}

impl Scope {
    pub fn new(borrow: Borrow) -> Self {
        Self { borrow, is_entered: Exclusive::new(false), loan: LoanCell::default() }
    }
}

#[pymethods]
impl Scope {
    fn __enter__<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        if self.is_entered.replace(true) {
            return Err(already_entered(py));
        }
        let loan = wait_for_loan(py, &self.borrow);
        self.is_entered.replace(loan.is_ok());
        Ok(self.loan.fill(py, loan?))
    }

    #[pyo3(signature = (kind, error, _traceback, /))]
    fn __exit__(&self, kind: &Any<'_>, error: &Any<'_>, _traceback: &Any<'_>) -> PyResult<()> {
        let ended = self.loan.exit(kind, error);
        self.is_entered.replace(false);
        ended
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.borrow.source.traverse(&visit)?;
        self.loan.traverse(&visit)
    }
}

/// The sole right to one resource, until it is released or discarded.
///
/// In a `with` statement it gives the resource, and ends as `borrow` does.
#[pyclass(frozen, generic, weakref, module = "millpond")]
pub struct Lease(pub LoanCell);

#[pymethods]
impl Lease {
    /// The resource. Raises `StaleLeaseError` once the lease has ended, and in a forked child.
    #[getter]
    fn resource<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        self.0.resource(py)
    }

    /// Resets the resource and returns it to the pool. On a lease that has ended it does nothing.
    fn release(&self, py: Python<'_>) -> PyResult<()> {
        self.0.end(py, Ending::Clean).map(drop)
    }

    /// Has the resource destroyed. On a lease that has ended it does nothing.
    fn discard(&self, py: Python<'_>) -> PyResult<()> {
        self.0.end(py, Ending::Discard).map(drop)
    }

    /// A stand-in for the resource whose `close()` releases, and which refuses all use afterwards.
    fn proxy<'py>(slf: &Bound<'py, Self>) -> PyResult<Any<'py>> {
        callbacks::proxy_for(slf)
    }

    fn _survives(&self, error: &Any<'_>) -> PyResult<bool> {
        self.0.survives(error)
    }

    fn __enter__<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        self.0.resource(py)
    }

    #[pyo3(signature = (kind, error, _traceback, /))]
    fn __exit__(&self, kind: &Any<'_>, error: &Any<'_>, _traceback: &Any<'_>) -> PyResult<()> {
        self.0.exit(kind, error)
    }

    fn __repr__(&self) -> String {
        self.0.repr("Lease")
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.traverse(&visit)
    }
}
