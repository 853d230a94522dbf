//! Lets calls through to a connection until its loan ends, and counts those that are still running.

use crate::cached::name;
use crate::errors::raise;
use crate::interpreter::call_method;
use millpond::Error;
use pyo3::prelude::*;
use std::sync::atomic::{AtomicUsize, Ordering};

const SHUT: usize = 1;
const CALL: usize = 2;

/// Entered for each call. A subclass's `note_error` hears of one that fails.
#[pyclass(frozen, subclass, module = "millpond._native")]
pub struct Gate(AtomicUsize);

#[pymethods]
impl Gate {
    #[new]
    fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    fn __enter__(&self, py: Python<'_>) -> PyResult<()> {
        let enter = |state| (state & SHUT == 0).then_some(state + CALL);
        let entered = self.0.fetch_update(Ordering::AcqRel, Ordering::Acquire, enter);
        entered.map(drop).map_err(|_| raise(py, Error::stale_lease()))
    }

    #[pyo3(signature = (_kind, error, _traceback, /))]
    fn __exit__(
        slf: &Bound<'_, Self>,
        _kind: &Bound<'_, PyAny>,
        error: &Bound<'_, PyAny>,
        _traceback: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let note = || call_method(slf, name!(slf.py(), "note_error"), [error]).map(drop);
        let noted = if error.is_none() { Ok(()) } else { note() };
        slf.get().0.fetch_sub(CALL, Ordering::AcqRel);
        noted
    }

    fn shut(&self) {
        self.0.fetch_or(SHUT, Ordering::AcqRel);
    }

    #[getter]
    fn is_shut(&self) -> bool {
        self.0.load(Ordering::Acquire) & SHUT != 0
    }

    #[getter]
    fn calls(&self) -> usize {
        self.0.load(Ordering::Acquire) / CALL
    }
}
