//! Values that are made at first use, in a way that a fork cannot catch half done.
//!
//! PyO3's `PyOnceLock`, and so its `intern!`, let other threads run while they initialise. A child
//! that is forked just then waits for that thread for ever.

use pyo3::prelude::*;
use pyo3::types::PyDelta;
use std::sync::OnceLock;
use std::time::Duration;

/// Threads that race each run `make`, with no lock held, and the first to finish wins.
#[inline]
pub fn cached<T, E>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
    cell.get().map_or_else(|| make().map(|value| cell.get_or_init(|| value)), Ok)
}

/// An interned Python string.
macro_rules! name {
    ($py:expr, $text:literal) => {{
        use pyo3::{Py, types::PyString};
        static NAME: std::sync::OnceLock<Py<PyString>> = std::sync::OnceLock::new();
        let py = $py;
        // Interning runs no Python code, so nothing can fork meanwhile.
        NAME.get_or_init(|| PyString::intern(py, $text).unbind()).bind(py)
    }};
}
pub(crate) use name;

/// Fills the cells of PyO3's own that this crate would otherwise reach later.
pub fn fill_pyo3s_cells(py: Python<'_>) -> PyResult<()> {
    py.get_type::<pyo3::panic::PanicException>();
    PyDelta::new(py, 0, 0, 0, false)?.extract::<Duration>().map(drop)
}
