//! Python's values as the engine's, which alone judges them.

use crate::errors::raise;
use crate::interpreter::call;
use millpond::Error;
use millpond::engine::{Dialect, Timeout, Value};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyString};
use std::convert::Infallible;

/// A value with the text that the engine's form of it borrows.
pub enum Converted {
    Plain(Value<'static>),
    Text(String),
    Other(String),
}

impl Converted {
    #[inline]
    pub fn new(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        if let Ok(number) = object.cast::<PyFloat>() {
            Ok(Self::Plain(Value::Float(number.value())))
        } else if object.is_none() {
            Ok(Self::Plain(Value::Null))
        } else if object.is_instance_of::<PyInt>()
            && !object.is_instance_of::<PyBool>()
            && let Ok(number) = object.extract::<i64>()
        {
            Ok(Self::Plain(Value::Int(number.into())))
        } else {
            Self::uncommon(object)
        }
    }

    fn uncommon(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        if let Ok(duration) = object.extract() {
            Ok(Self::Plain(Value::Duration(duration)))
        } else if let Ok(text) = object.extract() {
            Ok(Self::Text(text))
        } else {
            let shown = call(&object.py().import("builtins")?.getattr("repr")?, [object])?;
            Ok(Self::Other(shown.cast::<PyString>()?.to_string_lossy().into_owned()))
        }
    }

    #[inline]
    pub fn value(&self) -> Value<'_> {
        match self {
            Self::Plain(value) => *value,
            Self::Text(text) => Value::Text(text),
            Self::Other(shown) => Value::Other(shown),
        }
    }
}

#[inline]
pub fn with_value<T>(object: &Bound<'_, PyAny>, body: impl FnOnce(Value<'_>) -> T) -> PyResult<T> {
    Ok(body(Converted::new(object)?.value()))
}

/// An argument for which `None` is a value like any other. Passing `...` is leaving it out.
pub struct Optional<'a, 'py>(Option<Borrowed<'a, 'py, PyAny>>);

impl<'a, 'py> FromPyObject<'a, 'py> for Optional<'a, 'py> {
    type Error = Infallible;

    #[inline]
    fn extract(object: Borrowed<'a, 'py, PyAny>) -> Result<Self, Infallible> {
        let ellipsis = pyo3::types::PyEllipsis::get(object.py());
        Ok(Self((!object.is(ellipsis)).then_some(object)))
    }
}

impl Optional<'_, '_> {
    pub const OMITTED: Self = Self(None);

    #[inline(always)]
    fn check<T: Default>(self, check: impl Fn(Value<'_>) -> Result<T, Error>) -> PyResult<T> {
        let Some(object) = self.0 else { return Ok(T::default()) };
        with_value(&object, check)?.map_err(|error| raise(object.py(), error))
    }

    #[inline]
    pub fn timeout(self) -> PyResult<Timeout> {
        self.check(|value| Dialect::Python.timeout(value))
    }

    #[inline]
    pub fn priority(self) -> PyResult<i32> {
        self.check(|value| Dialect::Python.priority(value))
    }
}
