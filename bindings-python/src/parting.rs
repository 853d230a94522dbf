//! The end of an async loan that was asked for away from its pool's event loop.

use crate::cached::name;
use crate::holding::Holding;
use crate::interpreter::{allocate, call_method};
use crate::lease::Held;
use millpond::engine::Ending;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

/// A loan that its holder has let go of, on its way to the loop that can reset it.
#[pyclass(frozen, module = "millpond._native")]
pub struct Parting {
    held: Held,
    ending: Ending,
}

impl Parting {
    /// Gives a coroutine that waits for the end, unless that has already come.
    #[cold]
    pub fn send_home(
        py: Python<'_>,
        mut holding: Holding,
        ending: Ending,
    ) -> PyResult<Option<Bound<'_, PyAny>>> {
        holding.revoke(py)?;
        let driver = holding.core.get().driver.share(py);
        let parting = allocate(py, Self { held: Held::new(holding), ending })?;
        let pending = call_method(driver.bind(py), name!(py, "end_from_afar"), [&parting])?;
        Ok((!pending.is_none()).then_some(pending))
    }
}

#[pymethods]
impl Parting {
    /// Ends the loan as its holder did, on this very thread.
    fn end<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.held.end(py, self.ending)
    }

    /// Ends it without a reset, unless it has ended.
    fn discard(&self, py: Python<'_>) -> PyResult<()> {
        self.held.end(py, Ending::Discard).map(drop)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.held.traverse(&visit)
    }
}
