//! Errors in both directions: the engine's as exceptions, and hooks' exceptions as faults.

use crate::cached::name;
use crate::interpreter::{Strong, call, call_method};
use crate::values::with_value;
use millpond::engine::{Dialect, Ending};
use millpond::{Cause, Error, ErrorKind};
use once_cell::race::OnceBox;
use pyo3::prelude::*;
use pyo3::types::PyString;
use std::fmt;
use std::sync::Arc;

fn errors(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
    static MODULE: OnceBox<Py<PyAny>> = OnceBox::new();
    let import = || py.import("millpond._errors").map(|module| module.into_any().unbind().into());
    Ok(MODULE.get_or_try_init(import)?.bind(py))
}

/// A hook's exception inside the engine. Its pool keeps a share too, to show to the collector.
#[derive(thiserror::Error)]
#[error("{text}")]
pub struct Raised {
    text: String,
    pub exception: Arc<Strong>,
}

impl fmt::Debug for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Raised {
    pub fn new(exception: &Bound<'_, PyAny>) -> Self {
        let py = exception.py();
        let describe = || call_method(errors(py)?, name!(py, "describe"), [exception])?.extract();
        let text = describe().unwrap_or_else(|_: PyErr| "an unprintable exception".into());
        Self { text, exception: Arc::new(exception.clone().into()) }
    }
}

/// The exception behind `cause`, or `None`.
pub fn exception_of<'py>(py: Python<'py>, cause: Option<&Cause>) -> Bound<'py, PyAny> {
    let raised = cause.and_then(|cause| cause.downcast_ref::<Raised>());
    raised.map_or_else(|| py.None(), |raised| raised.exception.clone_ref(py)).into_bound(py)
}

#[cold]
pub fn raise(py: Python<'_>, error: Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::AcquireTimeout => "AcquireTimeoutError",
        ErrorKind::QueueFull => "QueueFullError",
        ErrorKind::Unavailable => "UnavailableError",
        ErrorKind::PoolClosed => "PoolClosedError",
        ErrorKind::StaleLease => "StaleLeaseError",
        ErrorKind::Config => "ConfigError",
    };
    let build = || {
        let (errors, message) = (errors(py)?, PyString::new(py, error.message()));
        let (class, cause) = (errors.getattr(class)?, exception_of(py, error.cause()));
        call_method(errors, name!(py, "build"), [&class, &message, &cause])
    };
    build().map_or_else(|failure| failure, PyErr::from_value)
}

/// Whether a hook failed by giving an awaitable where nothing can await it.
pub fn is_misuse(py: Python<'_>, raised: &PyErr) -> bool {
    let class = errors(py).and_then(|errors| errors.getattr("AwaitableHookError"));
    class.is_ok_and(|class| raised.is_instance(py, &class))
}

/// How a scope ended, from the arguments of its `__exit__`.
#[inline]
pub fn ending(kind: &Bound<'_, PyAny>, exception: &Bound<'_, PyAny>) -> Ending {
    if kind.is_none() { Ending::Clean } else { unclean_ending(exception) }
}

#[cold]
fn unclean_ending(exception: &Bound<'_, PyAny>) -> Ending {
    let py = exception.py();
    let judge = || call(&errors(py)?.getattr("is_interruption")?, [exception])?.is_truthy();
    if judge().unwrap_or(true) { Ending::Interrupted } else { Ending::Error }
}

/// The error for a hook that cannot be called, or with `...` for one that is missing.
#[pyfunction]
pub fn bad_hook(py: Python<'_>, name: &str, value: &Bound<'_, PyAny>) -> PyResult<PyErr> {
    let is_given = !value.is(py.Ellipsis());
    with_value(value, |value| Dialect::Python.bad_hook(name, is_given.then_some(value)))
        .map(|error| raise(py, error))
}

/// The error for using the singleton before it is configured.
#[pyfunction]
pub fn unconfigured(py: Python<'_>) -> PyErr {
    raise(py, Dialect::Python.unconfigured())
}

/// The error for configuring the singleton while it is open.
#[pyfunction]
pub fn already_configured(py: Python<'_>) -> PyErr {
    raise(py, Dialect::Python.already_configured())
}
