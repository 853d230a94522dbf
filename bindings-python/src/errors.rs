//! Errors in both directions: the engine's as exceptions, and hooks' exceptions as faults.

use crate::callbacks;
use crate::interpreter::{Any, Exclusive, Strong};
use millpond::engine::Fault;
use millpond::{Cause, Error, ErrorKind};
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

/// The hooks' exceptions that one engine refers to. They are kept here, where the collector can be
/// shown them, since a traceback may refer to the pool.
#[derive(Clone, Default)]
pub struct Exceptions(Arc<Exclusive<BTreeMap<u64, Strong>>>);

impl Exceptions {
    /// Keeps `exception` for as long as the engine keeps the fault.
    pub fn fault(&self, exception: &Any<'_>) -> PyResult<Fault> {
        let (exception, text, is_permanent) = callbacks::describe(exception)?;
        let key = self.0.with(|table| {
            let key = table.last_key_value().map_or(0, |(last, _)| last + 1);
            table.insert(key, exception.clone().into());
            key
        });
        Ok(Fault::raised(Raised { text, key, table: self.clone() }).permanent(is_permanent))
    }

    pub fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.with(|table| table.values().try_for_each(|exception| exception.traverse(visit)))
    }
}

/// What the engine holds in place of an exception.
#[derive(thiserror::Error)]
#[error("{text}")]
struct Raised {
    text: String,
    key: u64,
    table: Exceptions,
}

impl fmt::Debug for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Drop for Raised {
    fn drop(&mut self) {
        self.table.0.with(|table| table.remove(&self.key));
    }
}

/// The exception behind `cause`, or `None`.
pub fn exception_of<'py>(py: Python<'py>, cause: Option<&Cause>) -> Any<'py> {
    match cause.and_then(|cause| cause.downcast_ref::<Raised>()) {
        Some(raised) => raised.table.0.with(|table| table[&raised.key].bind(py).clone()),
        None => py.None().into_bound(py),
    }
}

/// The exception for an error of the engine's.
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
    callbacks::build_error(class, error.message(), &exception_of(py, error.cause()))
        .map_or_else(|failure| failure, PyErr::from_value)
}
