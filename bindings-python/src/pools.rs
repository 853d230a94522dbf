//! The methods that pools and singletons inherit, and `close`. Each starts a [`Call`].

use crate::async_lease::AsyncLease;
use crate::borrow::Borrow;
use crate::call::Call;
use crate::core::Core;
use crate::interpreter::{Any, allocate};
use crate::lease::{Lease, Scope, wait_for_loan};
use crate::loan::LoanCell;
use crate::source::Source;
use crate::task_call::TaskCall;
use crate::values::Optional;
use millpond::engine::{CloseWait, Conversation};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

fn try_for_loan(source: &Bound<'_, Source>) -> PyResult<Option<LoanCell>> {
    let args = Borrow::new(source, Optional::OMITTED, Optional::OMITTED)?;
    Ok(args.run(source.py(), false)?.map(LoanCell::new))
}

/// Lends to threads.
#[pyclass(frozen, subclass, generic, extends = Source, module = "millpond._native")]
pub struct ThreadSource;

#[pymethods]
impl ThreadSource {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs), text_signature = "(*args, **kwargs)")]
    fn new(
        _args: &Bound<'_, PyTuple>,
        _kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyClassInitializer<Self> {
        PyClassInitializer::from(Source::default()).add_subclass(Self)
    }

    /// Lends a resource for the length of a `with` block.
    ///
    /// If the block fails, the resource is discarded, unless `keep_on` accepts the error.
    /// `timeout` and `priority` are as for `acquire`.
    #[pyo3(signature = (timeout = Optional::OMITTED, *, priority = Optional::OMITTED))]
    #[pyo3(text_signature = "($self, timeout=..., *, priority=0)")]
    fn borrow<'py>(
        slf: &Bound<'py, Self>,
        timeout: Optional<'_, '_>,
        priority: Optional<'_, '_>,
    ) -> PyResult<Bound<'py, Scope>> {
        allocate(slf.py(), Scope::new(Borrow::new(slf.as_super(), timeout, priority)?))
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
        let args = Borrow::new(slf.as_super(), timeout, priority)?;
        allocate(slf.py(), Lease(LoanCell::new(wait_for_loan(slf.py(), &args)?)))
    }

    /// Returns a lease if a resource is ready. Otherwise starts getting one ready, and returns `None`.
    fn try_acquire<'py>(slf: &Bound<'py, Self>) -> PyResult<Option<Bound<'py, Lease>>> {
        try_for_loan(slf.as_super())?.map(|loan| allocate(slf.py(), Lease(loan))).transpose()
    }

    /// Waits for `min_size` resources, at least one, or fails with the factory's error.
    #[pyo3(signature = (timeout = Optional::OMITTED), text_signature = "($self, timeout=...)")]
    fn open(slf: &Bound<'_, Self>, timeout: Optional<'_, '_>) -> PyResult<()> {
        Call::open(slf.as_super(), timeout.timeout()?)?.run(slf.py()).map(drop)
    }
}

/// Lends to asyncio tasks.
#[pyclass(frozen, subclass, generic, extends = Source, module = "millpond._native")]
pub struct TaskSource;

#[pymethods]
impl TaskSource {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs), text_signature = "(*args, **kwargs)")]
    fn new(
        _args: &Bound<'_, PyTuple>,
        _kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyClassInitializer<Self> {
        PyClassInitializer::from(Source::default()).add_subclass(Self)
    }

    /// Lends a resource for the length of an `async with` block.
    ///
    /// If the block fails, the resource is discarded, unless `keep_on` accepts the error.
    /// `timeout` and `priority` are as for `acquire`.
    #[pyo3(signature = (timeout = Optional::OMITTED, *, priority = Optional::OMITTED))]
    #[pyo3(text_signature = "($self, timeout=..., *, priority=0)")]
    fn borrow<'py>(
        slf: &Bound<'py, Self>,
        timeout: Optional<'_, '_>,
        priority: Optional<'_, '_>,
    ) -> PyResult<Bound<'py, TaskCall>> {
        allocate(slf.py(), TaskCall::borrow(Borrow::new(slf.as_super(), timeout, priority)?))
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
    ) -> PyResult<Bound<'py, TaskCall>> {
        Self::borrow(slf, timeout, priority)
    }

    /// Returns a lease if a resource is ready. Otherwise starts getting one ready, and returns `None`.
    /// It never waits, so it is not awaited.
    fn try_acquire<'py>(slf: &Bound<'py, Self>) -> PyResult<Option<Bound<'py, AsyncLease>>> {
        try_for_loan(slf.as_super())?.map(|loan| allocate(slf.py(), AsyncLease(loan))).transpose()
    }

    fn _open(slf: &Bound<'_, Self>, timeout: Optional<'_, '_>) -> PyResult<TaskCall> {
        Call::open(slf.as_super(), timeout.timeout()?).map(TaskCall::running)
    }
}

#[pyfunction]
pub fn close_on_thread<'py>(
    core: Bound<'py, Core>,
    timeout: Optional<'_, '_>,
    must_not_wait: bool,
) -> PyResult<Any<'py>> {
    let py = core.py();
    let conversation =
        Conversation::close(CloseWait::Everything, timeout.timeout()?, must_not_wait);
    Call::close(core.into(), conversation).run(py)?.into_report(py)
}

#[pyfunction]
pub fn close_in_task(
    core: Bound<'_, Core>,
    timeout: Optional<'_, '_>,
    must_not_wait: bool,
    only_destroys: bool,
) -> PyResult<TaskCall> {
    let until = if only_destroys { CloseWait::Destroys } else { CloseWait::Everything };
    let conversation = Conversation::close(until, timeout.timeout()?, must_not_wait);
    Ok(TaskCall::running(Call::close(core.into(), conversation)))
}
