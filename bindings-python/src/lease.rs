//! What a borrower is given.

use crate::acquisition::{Done, done_unless};
use crate::errors::{ending, raise};
use crate::holding::Holding;
use crate::interpreter::{Exclusive, Strong, call};
use crate::lender::Lender;
use crate::parting::Parting;
use crate::request::{Ask, lend};
use millpond::Error;
use millpond::engine::Ending;
use once_cell::race::OnceBox;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

type Any<'py> = Bound<'py, PyAny>;

/// A loan that the first of any number of calls ends.
#[derive(Default)]
pub struct Held(Exclusive<Option<Holding>>);

impl Held {
    #[inline]
    pub fn new(holding: Holding) -> Self {
        Self(Exclusive::new(Some(holding)))
    }

    #[inline]
    fn resource<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        let resource = self.0.with(|holding| holding.as_ref()?.resource(py));
        resource.ok_or_else(|| raise(py, Error::stale_lease()))
    }

    /// Keeps `holding` for a `with` block, and gives its resource.
    #[inline(always)]
    pub fn enter<'py>(&self, py: Python<'py>, holding: Holding) -> PyResult<Any<'py>> {
        let (resource, mut spare) = (holding.resource(py), Some(holding));
        self.0.with(|held| {
            if held.is_none() {
                std::mem::swap(held, &mut spare);
            }
        });
        if let Some(spare) = spare {
            spare.give_back();
            return Err(already_entered(py));
        }
        resource.ok_or_else(|| raise(py, Error::stale_lease()))
    }

    #[inline]
    pub fn check_vacant(&self, py: Python<'_>) -> PyResult<()> {
        if self.0.with(|held| held.is_none()) { Ok(()) } else { Err(already_entered(py)) }
    }

    #[inline(always)]
    pub fn end<'py>(&self, py: Python<'py>, ending: Ending) -> PyResult<Option<Any<'py>>> {
        let Some(holding) = self.0.replace(None) else { return Ok(None) };
        holding.end(py, ending)
    }

    /// Ends an async pool's loan, and gives a coroutine that waits for its reset. It starts at the
    /// call, not at the await, so that no cancellation can come in between.
    #[inline(always)]
    pub fn finish<'py>(&self, py: Python<'py>, ending: Ending) -> PyResult<Any<'py>> {
        let Some(holding) = self.0.replace(None) else { return done_unless(py, None) };
        // An interruption needs no hook, and may be the collector's, which cannot await.
        let ends_here = holding.core.get().is_at_home()
            || ending == Ending::Interrupted
            || !holding.is_current();
        let pending = if ends_here {
            holding.end(py, ending)
        } else {
            Parting::send_home(py, holding, ending)
        };
        done_unless(py, pending?)
    }

    pub fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.with(|held| held.iter().try_for_each(|holding| holding.traverse(visit)))
    }

    fn describe(&self, class: &str) -> String {
        self.0.with(|held| match held.as_ref().filter(|holding| holding.is_current()) {
            Some(it) => {
                format!("<millpond.{class} from {:?}>", it.core.get().engine.options().name())
            }
            None => format!("<millpond.{class}, released>"),
        })
    }
}

#[cold]
pub fn already_entered(py: Python<'_>) -> PyErr {
    raise(py, Error::config("this borrow() is already in use; call borrow() again for each block"))
}

fn proxy<'py>(lease: &Any<'py>) -> PyResult<Any<'py>> {
    static MAKE: OnceBox<Py<PyAny>> = OnceBox::new();
    let import =
        || lease.py().import("millpond._proxy")?.getattr("proxy_for").map(|it| it.unbind().into());
    call(MAKE.get_or_try_init(import)?.bind(lease.py()), [lease])
}

/// What `Pool.borrow` returns: a context manager that takes its resource when it is entered.
#[pyclass(frozen, generic, module = "millpond._native")]
pub struct Scope {
    lender: Strong<Lender>,
    ask: Ask,
    held: Held,
}

impl Scope {
    #[inline]
    pub fn new(lender: Strong<Lender>, ask: Ask) -> Self {
        Self { lender, ask, held: Held::default() }
    }
}

#[pymethods]
impl Scope {
    fn __enter__<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        self.held.check_vacant(py)?;
        self.held.enter(py, lend(self.lender.bind(py), &self.ask)?)
    }

    #[pyo3(signature = (kind, error, _traceback, /))]
    fn __exit__(&self, kind: &Any<'_>, error: &Any<'_>, _traceback: &Any<'_>) -> PyResult<()> {
        self.held.end(kind.py(), ending(kind, error)).map(drop)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.lender.traverse(&visit)?;
        self.held.traverse(&visit)
    }
}

/// The sole right to one resource, until it is released or discarded.
///
/// In a `with` statement it gives the resource, and ends as `borrow` does.
#[pyclass(frozen, generic, weakref, module = "millpond")]
pub struct Lease(Held);

impl Lease {
    #[inline]
    pub fn new(holding: Holding) -> Self {
        Self(Held::new(holding))
    }
}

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
        proxy(slf)
    }

    fn __enter__<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        self.0.resource(py)
    }

    #[pyo3(signature = (kind, error, _traceback, /))]
    fn __exit__(&self, kind: &Any<'_>, error: &Any<'_>, _traceback: &Any<'_>) -> PyResult<()> {
        self.0.end(kind.py(), ending(kind, error)).map(drop)
    }

    fn __repr__(&self) -> String {
        self.0.describe("Lease")
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.traverse(&visit)
    }
}

/// The sole right to one resource of an `AsyncPool`, until it is released or discarded.
///
/// In an `async with` statement it gives the resource, and ends as `borrow` does.
#[pyclass(frozen, generic, weakref, module = "millpond")]
pub struct AsyncLease(Held);

impl AsyncLease {
    #[inline]
    pub fn new(holding: Holding) -> Self {
        Self(Held::new(holding))
    }
}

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
        self.0.finish(py, Ending::Clean)
    }

    /// Has the resource destroyed. On a lease that has ended it does nothing.
    fn discard<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        self.0.finish(py, Ending::Discard)
    }

    /// A stand-in for the resource whose `await close()` releases, and which refuses all use afterwards.
    fn proxy<'py>(slf: &Bound<'py, Self>) -> PyResult<Any<'py>> {
        proxy(slf)
    }

    fn __aenter__(&self, py: Python<'_>) -> PyResult<Done> {
        Ok(Done::giving(self.0.resource(py)?))
    }

    #[pyo3(signature = (kind, error, _traceback, /))]
    fn __aexit__<'py>(
        &self,
        kind: &Any<'py>,
        error: &Any<'py>,
        _traceback: &Any<'py>,
    ) -> PyResult<Any<'py>> {
        self.0.finish(kind.py(), ending(kind, error))
    }

    fn __repr__(&self) -> String {
        self.0.describe("AsyncLease")
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.traverse(&visit)
    }
}
