//! The base class of pools and singletons, which finds the core that each call is for.

use crate::callbacks;
use crate::core::Core;
use crate::interpreter::{Exclusive, Strong};
use millpond::engine::{Borrower, Site};
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

/// Something to borrow from. It remembers the core that its `_find_core` method last gave.
#[pyclass(frozen, subclass, module = "millpond._native")]
#[derive(Default)]
pub struct Source {
    core: Exclusive<Option<Strong<Core>>>,
}

#[pymethods]
impl Source {
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.core.with(|core| core.iter().try_for_each(|core| core.traverse(&visit)))
    }

    fn __clear__(&self) {
        self.core.replace(None);
    }
}

/// The core for this call, and who is calling. Python is asked only when the last core will not do:
/// at first use, after a fork, away from its event loop, or once it has closed.
#[inline(always)]
pub fn current_core(source: &Bound<'_, Source>, site: Site) -> PyResult<(Strong<Core>, Borrower)> {
    let py = source.py();
    if let Some(core) = source.get().core.with(|core| core.as_ref().map(|core| core.share(py)))
        && !core.get().engine.is_closed()
        && let Some(borrower) = core.get().borrower(py, site)?
    {
        return Ok((core, borrower));
    }
    let core = Strong::from(callbacks::find_core(source)?.cast_into::<Core>()?);
    source.get().core.replace(Some(core.share(py)));
    let borrower = core.get().borrower(py, site)?.unwrap_or(Borrower::task(site));
    Ok((core, borrower))
}
