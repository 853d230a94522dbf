//! Python's values as the engine's, which alone judges them and words the refusals.

use crate::callbacks;
use crate::errors::raise;
use crate::interpreter::Any;
use millpond::Error;
use millpond::engine::{Dialect, Timeout, Value};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PyFloat, PyInt};
use std::convert::Infallible;

/// The engine's form of `object`. If that has any text, it is kept in `text`.
pub fn to_value<'a>(object: &Any<'_>, text: &'a mut String) -> PyResult<Value<'a>> {
    let is_int = object.is_instance_of::<PyInt>() && !object.is_instance_of::<PyBool>();
    Ok(if object.is_none() {
        Value::Null
    } else if let Ok(number) = object.cast::<PyFloat>() {
        Value::Float(number.value())
    } else if is_int && let Ok(number) = object.extract::<i64>() {
        Value::Int(number.into())
    } else if let Ok(duration) = object.extract() {
        Value::Duration(duration)
    } else if let Ok(string) = object.extract() {
        *text = string;
        Value::Text(text)
    } else {
        *text = callbacks::repr(object)?;
        Value::Other(text)
    })
}

/// An argument for which `None` is a value like any other. Passing `...` is leaving it out.
pub struct Optional<'a, 'py>(Option<Borrowed<'a, 'py, PyAny>>);

impl<'a, 'py> FromPyObject<'a, 'py> for Optional<'a, 'py> {
    type Error = Infallible;

    fn extract(object: Borrowed<'a, 'py, PyAny>) -> Result<Self, Infallible> {
        Ok(Self((!object.is(PyEllipsis::get(object.py()))).then_some(object)))
    }
}

impl Optional<'_, '_> {
    pub const OMITTED: Self = Self(None);

    fn check<T: Default>(self, check: impl Fn(Value<'_>) -> Result<T, Error>) -> PyResult<T> {
        let Some(object) = self.0 else { return Ok(T::default()) };
        check(to_value(&object, &mut String::new())?).map_err(|error| raise(object.py(), error))
    }

    pub fn timeout(self) -> PyResult<Timeout> {
        self.check(|value| Dialect::Python.timeout(value))
    }

    pub fn priority(self) -> PyResult<i32> {
        self.check(|value| Dialect::Python.priority(value))
    }
}

#[pyfunction]
pub fn bad_hook(py: Python<'_>, name: &str, hook: Optional<'_, '_>) -> PyResult<PyErr> {
    let text = &mut String::new();
    let value = hook.0.map(|hook| to_value(&hook, text)).transpose()?;
    Ok(raise(py, Dialect::Python.bad_hook(name, value)))
}

#[pyfunction]
pub fn unconfigured(py: Python<'_>) -> PyErr {
    raise(py, Dialect::Python.unconfigured())
}

#[pyfunction]
pub fn already_configured(py: Python<'_>) -> PyErr {
    raise(py, Dialect::Python.already_configured())
}
