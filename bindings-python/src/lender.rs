//! The base classes of pools and singletons, which find the core that each call is for.

use crate::acquisition::Acquisition;
use crate::cached::name;
use crate::core::Core;
use crate::errors::raise;
use crate::interpreter::{Exclusive, Strong, allocate, call_method};
use crate::lease::{AsyncLease, Lease, Scope};
use crate::request::{Ask, begin_open, lend, resume_open, try_lend};
use crate::values::Optional;
use crate::wait::Wait;
use millpond::engine::{Borrower, Site};
use millpond::{Error, ErrorKind};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

/// Something with a pool behind it. Its `_resolve()` gives the core to use whenever the last one will
/// not do: at first use, on another event loop, or once it has closed.
#[pyclass(frozen, subclass, module = "millpond._native")]
#[derive(Default)]
pub struct Lender {
    core: Exclusive<Option<Strong<Core>>>,
}

#[pymethods]
impl Lender {
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.core.with(|core| core.iter().try_for_each(|core| core.traverse(&visit)))
    }
}

#[cold]
pub fn resolve(lender: &Bound<'_, Lender>) -> PyResult<Strong<Core>> {
    let core = call_method(lender, name!(lender.py(), "_resolve"), [])?.cast_into::<Core>()?;
    lender.get().core.replace(Some(core.clone().into()));
    Ok(core.into())
}

#[inline(always)]
pub fn approach(lender: &Bound<'_, Lender>, site: Site) -> PyResult<(Strong<Core>, Borrower)> {
    let py = lender.py();
    if let Some(core) = lender.get().core.with(|core| core.as_ref().map(|core| core.share(py)))
        && let Some(borrower) = core.get().borrower(py, site)?
    {
        return Ok((core, borrower));
    }
    let core = resolve(lender)?;
    let borrower = core.get().borrower(py, site)?;
    Ok((core, borrower.unwrap_or(Borrower::task(site))))
}

/// Succeeds if `core` has closed only because another has taken its place.
#[cold]
pub fn unless_replaced(
    lender: &Bound<'_, Lender>,
    core: &Strong<Core>,
    error: Error,
) -> PyResult<()> {
    if error.kind() == ErrorKind::PoolClosed && !resolve(lender)?.is(&**core) {
        return Ok(());
    }
    Err(raise(lender.py(), error))
}

/// Lends to threads.
#[pyclass(frozen, subclass, generic, extends = Lender, module = "millpond._native")]
pub struct ThreadLender;

#[pymethods]
impl ThreadLender {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs), text_signature = "(*args, **kwargs)")]
    fn new(
        _args: &Bound<'_, PyTuple>,
        _kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyClassInitializer<Self> {
        PyClassInitializer::from(Lender::default()).add_subclass(Self)
    }

    /// Lends a resource for the length of a `with` block.
    ///
    /// If the block is interrupted or times out, the resource is discarded. After any other error it
    /// is reset, or discarded if it has no reset. `timeout` and `priority` are as for `acquire`.
    #[pyo3(signature = (timeout = Optional::OMITTED, *, priority = Optional::OMITTED))]
    #[pyo3(text_signature = "($self, timeout=..., *, priority=0)")]
    fn borrow<'py>(
        slf: &Bound<'py, Self>,
        timeout: Optional<'_, '_>,
        priority: Optional<'_, '_>,
    ) -> PyResult<Bound<'py, Scope>> {
        allocate(
            slf.py(),
            Scope::new(slf.as_super().clone().into(), Ask::new(slf.py(), timeout, priority)?),
        )
    }

    /// Waits for a resource, and returns a lease that must be released.
    ///
    /// `timeout` is in seconds or a timedelta, and defaults to `acquire_timeout`; `None` is no limit.
    /// A higher `priority` is served first.
    #[pyo3(signature = (timeout = Optional::OMITTED, *, priority = Optional::OMITTED))]
    #[pyo3(text_signature = "($self, timeout=..., *, priority=0)")]
    fn acquire<'py>(
        slf: &Bound<'py, Self>,
        timeout: Optional<'_, '_>,
        priority: Optional<'_, '_>,
    ) -> PyResult<Bound<'py, Lease>> {
        allocate(
            slf.py(),
            Lease::new(lend(slf.as_super(), &Ask::new(slf.py(), timeout, priority)?)?),
        )
    }

    /// Returns a lease if a resource is ready. Otherwise starts getting one ready, and returns `None`.
    fn try_acquire<'py>(slf: &Bound<'py, Self>) -> PyResult<Option<Bound<'py, Lease>>> {
        try_lend(slf.as_super())?.map(|it| allocate(slf.py(), Lease::new(it))).transpose()
    }

    /// Waits for `min_size` resources, at least one, or fails with the factory's error.
    #[pyo3(signature = (timeout = Optional::OMITTED), text_signature = "($self, timeout=...)")]
    fn open(slf: &Bound<'_, Self>, timeout: Optional<'_, '_>) -> PyResult<()> {
        let mut opening = begin_open(slf.as_super(), timeout.timeout()?, None)?;
        while let Some(wait) = opening {
            opening = resume_open(slf.as_super(), &wait)?;
        }
        Ok(())
    }
}

/// Lends to asyncio tasks.
#[pyclass(frozen, subclass, generic, extends = Lender, module = "millpond._native")]
pub struct TaskLender;

#[pymethods]
impl TaskLender {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs), text_signature = "(*args, **kwargs)")]
    fn new(
        _args: &Bound<'_, PyTuple>,
        _kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyClassInitializer<Self> {
        PyClassInitializer::from(Lender::default()).add_subclass(Self)
    }

    /// Lends a resource for the length of an `async with` block.
    ///
    /// If the block is cancelled or times out, the resource is discarded. After any other error it is
    /// reset, or discarded if it has no reset. `timeout` and `priority` are as for `acquire`.
    #[pyo3(signature = (timeout = Optional::OMITTED, *, priority = Optional::OMITTED))]
    #[pyo3(text_signature = "($self, timeout=..., *, priority=0)")]
    fn borrow<'py>(
        slf: &Bound<'py, Self>,
        timeout: Optional<'_, '_>,
        priority: Optional<'_, '_>,
    ) -> PyResult<Bound<'py, Acquisition>> {
        allocate(
            slf.py(),
            Acquisition::new(slf.as_super().clone().into(), Ask::new(slf.py(), timeout, priority)?),
        )
    }

    /// Await it for a lease that must be released. Cancelling it loses nothing.
    ///
    /// `timeout` is in seconds or a timedelta, and defaults to `acquire_timeout`; `None` is no limit.
    /// A higher `priority` is served first.
    #[pyo3(signature = (timeout = Optional::OMITTED, *, priority = Optional::OMITTED))]
    #[pyo3(text_signature = "($self, timeout=..., *, priority=0)")]
    fn acquire<'py>(
        slf: &Bound<'py, Self>,
        timeout: Optional<'_, '_>,
        priority: Optional<'_, '_>,
    ) -> PyResult<Bound<'py, Acquisition>> {
        Self::borrow(slf, timeout, priority)
    }

    /// Returns a lease if a resource is ready. Otherwise starts getting one ready, and returns `None`.
    /// It never waits, so it is not awaited.
    fn try_acquire<'py>(slf: &Bound<'py, Self>) -> PyResult<Option<Bound<'py, AsyncLease>>> {
        try_lend(slf.as_super())?.map(|it| allocate(slf.py(), AsyncLease::new(it))).transpose()
    }

    fn _begin_open(slf: &Bound<'_, Self>, timeout: Optional<'_, '_>) -> PyResult<Option<Wait>> {
        begin_open(slf.as_super(), timeout.timeout()?, None)
    }

    fn _resume_open(slf: &Bound<'_, Self>, wait: &Wait) -> PyResult<Option<Wait>> {
        resume_open(slf.as_super(), wait)
    }
}
