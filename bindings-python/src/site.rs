//! The line of the user's code that is borrowing.
//!
//! Finding a line number walks a table as long as its function, so each call site does that once.

use crate::cached::name;
use crate::interpreter::{lock, without_collecting};
use millpond::engine::Site;
use once_cell::race::OnceBox;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyString;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString};
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, Ordering};

/// Packages that borrow on their caller's behalf.
const GO_BETWEENS: [&str; 3] = ["millpond", "contextlib", "sqlalchemy"];
/// A remembered site keeps its code alive for ever, so generated code must not fill the table.
const MOST_REMEMBERED: usize = 10_000;

/// The address of a code object, and the offset of an instruction in it.
type Key = (usize, isize);

struct Known {
    key: Key,
    /// `None` in a go-between.
    site: Option<Site>,
    /// Keeps the address in `key` from being reused.
    _code: Py<PyAny>,
}

static KNOWN: Mutex<BTreeMap<Key, &'static Known>> = Mutex::new(BTreeMap::new());
static RECENT: [AtomicPtr<Known>; 256] = [const { AtomicPtr::new(null_mut()) }; 256];
static FILES: Mutex<BTreeSet<&'static CStr>> = Mutex::new(BTreeSet::new());

#[inline(always)]
pub fn caller(py: Python<'_>) -> PyResult<Site> {
    // SAFETY: we are attached, and the result is null or a frame that outlives this call.
    let current = || unsafe { Borrowed::from_ptr_or_opt(py, ffi::PyEval_GetFrame().cast()) };
    let Some(frame) = without_collecting(py, current) else { return Ok(Site::UNKNOWN) };
    site_of(&frame)?.map_or_else(|| beyond(frame.to_owned()), Ok)
}

#[inline(never)]
fn beyond(mut frame: Bound<'_, PyAny>) -> PyResult<Site> {
    loop {
        let name = name!(frame.py(), "f_back");
        frame = without_collecting(frame.py(), || frame.getattr(name))?;
        if frame.is_none() {
            return Ok(Site::UNKNOWN);
        }
        if let Some(site) = site_of(&frame)? {
            return Ok(site);
        }
    }
}

#[inline(always)]
fn site_of(frame: &Bound<'_, PyAny>) -> PyResult<Option<Site>> {
    let py = frame.py();
    // SAFETY: `frame` is a frame, and every frame has code.
    let code =
        unsafe { Bound::from_owned_ptr(py, ffi::PyFrame_GetCode(frame.as_ptr().cast()).cast()) };
    let key = (code.as_ptr().addr(), last_instruction(frame)?);
    let recent = &RECENT[(key.0 >> 4 ^ key.1 as usize >> 1) % RECENT.len()];
    // SAFETY: the pointer is null or to a leaked `Known`, which never changes.
    match unsafe { recent.load(Ordering::Acquire).as_ref() } {
        Some(known) if known.key == key => Ok(known.site),
        _ => learn(frame, code, key, recent),
    }
}

/// `frame.f_lasti`, without looking the attribute up each time.
#[inline(always)]
fn last_instruction(frame: &Bound<'_, PyAny>) -> PyResult<isize> {
    static DESCRIPTOR: OnceBox<(Py<PyAny>, ffi::descrgetfunc)> = OnceBox::new();
    let py = frame.py();
    let (descriptor, get) = DESCRIPTOR.get_or_try_init(|| {
        let descriptor = frame.get_type().getattr("f_lasti")?;
        let class = descriptor.get_type_ptr();
        // SAFETY: `class` is a live type, and that slot is null or a `descrgetfunc`.
        let get: Option<ffi::descrgetfunc> =
            unsafe { std::mem::transmute(ffi::PyType_GetSlot(class, ffi::Py_tp_descr_get)) };
        let get = get.expect("an attribute of frames is a descriptor");
        PyResult::Ok(Box::new((descriptor.unbind(), get)))
    })?;
    // SAFETY: `get` is this descriptor's own, and returns a new reference or null.
    unsafe {
        Bound::from_owned_ptr_or_err(py, get(descriptor.as_ptr(), frame.as_ptr(), null_mut()))
    }?
    .extract()
}

#[cold]
fn learn(
    frame: &Bound<'_, PyAny>,
    code: Bound<'_, PyAny>,
    key: Key,
    recent: &AtomicPtr<Known>,
) -> PyResult<Option<Site>> {
    let known = lock(&KNOWN).get(&key).copied();
    let known = match known {
        Some(known) => known,
        None => {
            let site = describe(frame, &code)?;
            let mut table = lock(&KNOWN);
            if table.len() >= MOST_REMEMBERED {
                return Ok(site);
            }
            let keep = || &*Box::leak(Box::new(Known { key, site, _code: code.clone().unbind() }));
            *table.entry(key).or_insert_with(keep)
        }
    };
    recent.store(std::ptr::from_ref(known).cast_mut(), Ordering::Release);
    Ok(known.site)
}

fn describe(frame: &Bound<'_, PyAny>, code: &Bound<'_, PyAny>) -> PyResult<Option<Site>> {
    let module = frame.getattr("f_globals")?.get_item("__name__");
    let module: String = module.and_then(|name| name.extract()).unwrap_or_default();
    if module.split('.').next().is_some_and(|package| GO_BETWEENS.contains(&package)) {
        return Ok(None);
    }
    let line = frame.getattr("f_lineno")?.extract().unwrap_or(0);
    let file = code.getattr("co_filename")?.cast_into::<PyString>()?;
    let file = CString::new(file.to_string_lossy().replace('\0', "\\0"))?;
    let mut files = lock(&FILES);
    let file = files.get(&*file).copied().unwrap_or_else(|| Box::leak(file.into_boxed_c_str()));
    files.insert(file);
    Ok(Some(Site::new(file, line)))
}
