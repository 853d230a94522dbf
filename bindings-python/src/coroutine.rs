//! The ways in which a native coroutine ends, and one that has nothing else to do.

use crate::interpreter::{Any, Strong, allocate, call};
use once_cell::race::OnceBox;
use pyo3::exceptions::{PyBaseException, PyStopIteration};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

/// The error with which `send` returns `value` from its coroutine.
pub fn return_from_send(value: &Any<'_>) -> PyErr {
    let stop = call(&value.py().get_type::<PyStopIteration>(), [value]);
    stop.map_or_else(|failure| failure, PyErr::from_value)
}

/// The same for `__next__`, which `await` calls. A `PyErr` would cost as much as the whole loan.
pub fn return_from_next<'py>(value: &Any<'py>) -> PyResult<Option<Any<'py>>> {
    // Python would take these for the exception's arguments, or for the exception.
    if value.is_instance_of::<PyTuple>() || value.is_instance_of::<PyBaseException>() {
        return Err(return_from_send(value));
    }
    // SAFETY: we are attached, and both objects are live. `Ok(None)` returns null, as it then must.
    unsafe { ffi::PyErr_SetObject(ffi::PyExc_StopIteration, value.as_ptr()) };
    Ok(None)
}

/// The exception that the arguments of `throw` describe.
pub fn thrown(kind: Any<'_>, value: Option<Any<'_>>) -> PyErr {
    PyErr::from_value(value.filter(|it| it.is_instance_of::<PyBaseException>()).unwrap_or(kind))
}

/// A coroutine whose work is already done. It need not be awaited.
#[pyclass(frozen, module = "millpond._native")]
pub struct Done(pub Option<Strong>);

/// The shared `Done` that gives `None`.
pub fn done(py: Python<'_>) -> PyResult<Any<'_>> {
    static DONE: OnceBox<Strong> = OnceBox::new();
    let make = || allocate(py, Done(None)).map(|done| Box::new(done.into_any().into()));
    Ok(DONE.get_or_try_init(make)?.bind(py).clone())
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
        self.0.as_ref().map_or(Ok(None), |value| return_from_next(value.bind(py)))
    }

    #[pyo3(signature = (_value, /))]
    fn send(&self, py: Python<'_>, _value: &Any<'_>) -> PyResult<()> {
        Err(return_from_send(self.0.as_ref().map_or(py.None().bind(py), |value| value.bind(py))))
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
