//! Values that are made at first use, in a way that a fork cannot catch half done.
//!
//! PyO3's `PyOnceLock`, and so its `intern!`, let other threads run while they initialise. A child
//! that is forked just then waits for that thread for ever. An `OnceBox` has no lock to wait for.

use pyo3::prelude::*;
use pyo3::types::PyDelta;
use std::time::Duration;

/// An interned Python string.
macro_rules! name {
    ($py:expr, $text:literal) => {{
        use once_cell::race::OnceBox;
        use pyo3::{Py, types::PyString};
        static NAME: OnceBox<Py<PyString>> = OnceBox::new();
        let py = $py;
        NAME.get_or_init(|| Box::new(PyString::intern(py, $text).unbind())).bind(py)
    }};
}
pub(crate) use name;

/// Fills the cells of PyO3's own that this crate would otherwise reach later.
pub fn fill_pyo3s_cells(py: Python<'_>) -> PyResult<()> {
    py.get_type::<pyo3::panic::PanicException>();
    PyDelta::new(py, 0, 0, 0, false)?.extract::<Duration>().map(drop)
}
