//! The line of the user's code that is borrowing.
//!
//! Finding a line number walks a table as long as its function, so each call site does that once.

use crate::cached::name;
use crate::interpreter::{Any, Exclusive, Strong, without_collecting};
use millpond::engine::Site;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyString;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString};

/// Packages that borrow on their caller's behalf.
const SKIPPED_PACKAGES: [&str; 3] = ["millpond", "contextlib", "sqlalchemy"];
/// A remembered site keeps its code alive for ever, so generated code must not fill the table.
const MOST_REMEMBERED: usize = 10_000;

/// The address of a code object, and the offset of an instruction in it.
type Position = (usize, isize);

/// Each entry holds its code object, so that the address is not reused.
static SITES: Exclusive<BTreeMap<Position, (Option<Site>, Strong)>> =
    Exclusive::new(BTreeMap::new());
/// The engine needs file names that last for ever, so each is leaked once.
static FILES: Exclusive<BTreeSet<&'static CStr>> = Exclusive::new(BTreeSet::new());

/// The nearest line on the stack that is outside the skipped packages.
pub fn caller(py: Python<'_>) -> PyResult<Site> {
    // SAFETY: we are attached, and the result is null or a borrowed frame.
    let innermost =
        || unsafe { Bound::from_borrowed_ptr_or_opt(py, ffi::PyEval_GetFrame().cast()) };
    let mut next = without_collecting(py, innermost);
    while let Some(frame) = next.filter(|frame| !frame.is_none()) {
        if let Some(site) = remembered_site(&frame)? {
            return Ok(site);
        }
        next = Some(without_collecting(py, || frame.getattr(name!(py, "f_back")))?);
    }
    Ok(Site::UNKNOWN)
}

fn remembered_site(frame: &Any<'_>) -> PyResult<Option<Site>> {
    let py = frame.py();
    // SAFETY: `frame` is a frame, and the result is a new reference to its code.
    let code =
        unsafe { Bound::from_owned_ptr(py, ffi::PyFrame_GetCode(frame.as_ptr().cast()).cast()) };
    let position = (code.as_ptr().addr(), frame.getattr(name!(py, "f_lasti"))?.extract()?);
    if let Some(site) = SITES.with(|sites| sites.get(&position).map(|(site, _)| *site)) {
        return Ok(site);
    }
    let site = site_of(frame, &code)?;
    SITES.with(|sites| {
        if sites.len() < MOST_REMEMBERED {
            sites.entry(position).or_insert_with(|| (site, code.clone().into()));
        }
    });
    Ok(site)
}

/// `None` in a skipped package.
#[cold]
fn site_of(frame: &Any<'_>, code: &Any<'_>) -> PyResult<Option<Site>> {
    let module = frame.getattr("f_globals")?.get_item("__name__");
    let module: String = module.and_then(|name| name.extract()).unwrap_or_default();
    if module.split('.').next().is_some_and(|package| SKIPPED_PACKAGES.contains(&package)) {
        return Ok(None);
    }
    let line = frame.getattr("f_lineno")?.extract().unwrap_or(0);
    let file = code.getattr("co_filename")?.cast_into::<PyString>()?;
    let file = CString::new(file.to_string_lossy().replace('\0', "\\0"))?;
    Ok(Some(FILES.with(|files| {
        let file = files.get(&*file).copied().unwrap_or_else(|| Box::leak(file.into_boxed_c_str()));
        files.insert(file);
        Site::new(file, line)
    })))
}
