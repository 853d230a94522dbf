//! Every call that this module makes to its Python half. `_native.pyi` has their types and meanings.

use crate::cached::name;
use crate::interpreter::{Any, Strong, call, call_method, without_collecting};
use once_cell::race::OnceBox;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyString, PyTuple};
use std::time::Duration;

/// The Python object that runs one pool's jobs.
pub struct Driver<'a, 'py>(pub &'a Any<'py>);

impl<'py> Driver<'_, 'py> {
    pub fn core(&self) -> PyResult<Any<'py>> {
        self.0.getattr(name!(self.0.py(), "core"))
    }

    pub fn run(&self, job: &Any<'py>) -> PyResult<()> {
        call_method(self.0, name!(self.0.py(), "run"), [job]).map(drop)
    }

    pub fn tell_events(&self, rows: &Any<'py>) -> PyResult<()> {
        call_method(self.0, name!(self.0.py(), "tell_events"), [rows]).map(drop)
    }

    pub fn dispatch(&self) -> PyResult<()> {
        call_method(self.0, name!(self.0.py(), "dispatch"), []).map(drop)
    }

    pub fn dispatch_later(&self) -> PyResult<()> {
        call_method(self.0, name!(self.0.py(), "dispatch_later"), []).map(drop)
    }

    pub fn new_wakeup(&self) -> PyResult<Any<'py>> {
        call_method(self.0, name!(self.0.py(), "new_wakeup"), [])
    }

    pub fn interpret(&self, hook: &str, answer: &Any<'py>) -> PyResult<Any<'py>> {
        let py = self.0.py();
        call_method(self.0, name!(py, "interpret"), [&PyString::new(py, hook), answer])
    }

    pub fn keeps(&self, error: &Any<'py>, resource: &Any<'py>) -> PyResult<bool> {
        call_method(self.0, name!(self.0.py(), "keeps"), [error, resource])?.extract()
    }

    pub fn on_acquire(&self, waited: Duration) -> PyResult<()> {
        let py = self.0.py();
        call_method(self.0, name!(py, "on_acquire"), [&seconds(py, waited)]).map(drop)
    }

    pub fn on_release(&self, held: Duration) -> PyResult<()> {
        let py = self.0.py();
        call_method(self.0, name!(py, "on_release"), [&seconds(py, held)]).map(drop)
    }

    pub fn is_too_late(&self, error: &Any<'py>) -> PyResult<bool> {
        call_method(self.0, name!(self.0.py(), "is_too_late"), [error])?.extract()
    }

    pub fn await_reset(&self, job: &Any<'py>, awaitable: &Any<'py>) -> PyResult<Option<Any<'py>>> {
        call_method(self.0, name!(self.0.py(), "await_reset"), [job, awaitable]).map(unless_none)
    }

    pub fn release_on_loop(&self, release: &Any<'py>) -> PyResult<Option<Any<'py>>> {
        call_method(self.0, name!(self.0.py(), "release_on_loop"), [release]).map(unless_none)
    }
}

pub fn seconds(py: Python<'_>, time: Duration) -> Any<'_> {
    PyFloat::new(py, time.as_secs_f64()).into_any()
}

fn unless_none(object: Any<'_>) -> Option<Any<'_>> {
    (!object.is_none()).then_some(object)
}

/// Asks a pool or a singleton for its core.
pub fn find_core<'py>(source: &Any<'py>) -> PyResult<Any<'py>> {
    call_method(source, name!(source.py(), "_find_core"), [])
}

// A waiting thread's wakeup is a `threading.Lock`, which Ctrl-C can interrupt and gevent can replace.

/// A lock to sleep on until it is released.
pub fn new_lock(py: Python<'_>) -> PyResult<Any<'_>> {
    let lock = call_method(builtins(py)?.threading.bind(py), name!(py, "Lock"), [])?;
    call_method(&lock, name!(py, "acquire"), []).map(|_| lock)
}

pub fn start_thread(py: Python<'_>, is_timer: bool, is_greenlet: bool) -> PyResult<()> {
    let body = module(py)?.getattr(name!(py, "become_thread"))?;
    let arguments = without_collecting(py, || PyTuple::new(py, [is_timer, is_greenlet]))?;
    let thread = builtins(py)?.thread.bind(py);
    call_method(thread, name!(py, "start_new_thread"), [&body, &arguments]).map(drop)
}

pub fn acquire_lock(lock: &Any<'_>, timeout: Duration) -> PyResult<()> {
    let py = lock.py();
    call_method(lock, name!(py, "acquire"), [&PyBool::new(py, true), &seconds(py, timeout)])
        .map(drop)
}

pub fn release_lock(lock: &Any<'_>) -> PyResult<()> {
    call_method(lock, name!(lock.py(), "release"), []).map(drop)
}

// A waiting task's wakeup is an `asyncio.Future`.

/// Begins `await future`, and gives what the coroutine must yield to its task.
pub fn await_future<'py>(future: &Any<'py>) -> PyResult<Any<'py>> {
    // Calling the builtins is quicker than calling the future's own special methods.
    let (py, builtins) = (future.py(), builtins(future.py())?);
    call(builtins.next.bind(py), [&call(builtins.iter.bind(py), [future])?])
}

pub fn complete_future(future: &Any<'_>) -> PyResult<()> {
    let py = future.py();
    call_method(future, name!(py, "set_result"), [py.None().bind(py)]).map(drop)
}

pub fn close_coroutine(coroutine: &Any<'_>) -> PyResult<()> {
    call_method(coroutine, name!(coroutine.py(), "close"), []).map(drop)
}

// These are the functions in `millpond._callbacks`.

fn module(py: Python<'_>) -> PyResult<&Any<'_>> {
    static MODULE: OnceBox<Strong> = OnceBox::new();
    let import = || py.import("millpond._callbacks").map(|it| Box::new(it.into_any().into()));
    Ok(MODULE.get_or_try_init(import)?.bind(py))
}

pub fn build_error<'py>(class: &str, message: &str, cause: &Any<'py>) -> PyResult<Any<'py>> {
    let py = cause.py();
    let (class, message) = (PyString::new(py, class), PyString::new(py, message));
    call_method(module(py)?, name!(py, "build_error"), [&class, &message, cause])
}

pub fn describe<'py>(error: &Any<'py>) -> PyResult<(Any<'py>, String, bool)> {
    call_method(module(error.py())?, name!(error.py(), "describe"), [error])?.extract()
}

pub fn may_be_interrupt(error: &Any<'_>) -> PyResult<bool> {
    call_method(module(error.py())?, name!(error.py(), "may_be_interrupt"), [error])?.extract()
}

pub fn is_misuse(error: &Any<'_>) -> PyResult<bool> {
    call_method(module(error.py())?, name!(error.py(), "is_misuse"), [error])?.extract()
}

pub fn proxy_for<'py>(lease: &Any<'py>) -> PyResult<Any<'py>> {
    call_method(module(lease.py())?, name!(lease.py(), "proxy_for"), [lease])
}

struct Builtins {
    iter: Strong,
    next: Strong,
    repr: Strong,
    // Whole modules, since gevent may yet replace their members.
    thread: Strong,
    threading: Strong,
}

fn builtins(py: Python<'_>) -> PyResult<&Builtins> {
    static BUILTINS: OnceBox<Builtins> = OnceBox::new();
    let import = |name| py.import(name).map(|module| Strong::from(module.into_any()));
    let get = |name| py.import("builtins")?.getattr(name).map(Strong::from);
    BUILTINS.get_or_try_init(|| {
        Ok(Box::new(Builtins {
            iter: get("iter")?,
            next: get("next")?,
            repr: get("repr")?,
            thread: import("_thread")?,
            threading: import("threading")?,
        }))
    })
}

pub fn repr(object: &Any<'_>) -> PyResult<String> {
    let text = call(builtins(object.py())?.repr.bind(object.py()), [object])?;
    Ok(text.cast::<PyString>()?.to_string_lossy().into_owned())
}
