//! What a task that is queued for a resource sleeps on.
//!
//! An `asyncio.Future` asks the loop for a callback of its own, which costs more than all the rest of
//! a hand-over. These have the same protocol, but all that ring in one turn of the loop share one.

use crate::cached::name;
use crate::core::Core;
use crate::interpreter::{Exclusive, Strong, call, call_method, without_collecting};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

enum Status {
    Silent,
    Rung,
    /// With the message for its `CancelledError`.
    Cancelled(Option<Strong>),
}

/// A task's wake-up callback, and the context to run it in.
type Sleeper = (Strong, Strong);

/// A future for one task, with as much of the interface as a task uses.
#[pyclass(frozen, module = "millpond._native")]
pub struct Bell {
    core: Strong<Core>,
    state: Exclusive<(Status, Option<Sleeper>)>,
    is_blocking: AtomicBool,
}

impl Bell {
    #[inline]
    pub fn new(core: Strong<Core>) -> Self {
        let (state, is_blocking) = (Exclusive::new((Status::Silent, None)), AtomicBool::new(true));
        Self { core, state, is_blocking }
    }

    /// Returns whether it was still silent. Only the thread of its loop may call this.
    #[inline]
    fn settle(slf: &Bound<'_, Self>, mut outcome: Status) -> PyResult<bool> {
        let was_silent = slf.get().state.with(|(status, _)| {
            matches!(status, Status::Silent).then(|| std::mem::swap(status, &mut outcome)).is_some()
        });
        Self::wake(slf).map(|()| was_silent)
    }

    #[inline]
    fn wake(slf: &Bound<'_, Self>) -> PyResult<()> {
        let Some((callback, context)) = slf.get().state.with(|(_, sleeper)| sleeper.take()) else {
            return Ok(());
        };
        wake_soon(
            slf.get().core.bind(slf.py()),
            [[context, callback, slf.clone().into_any().into()]],
        )
    }

    #[inline]
    pub fn ring(slf: &Bound<'_, Self>) -> PyResult<()> {
        Self::settle(slf, Status::Rung).map(drop)
    }
}

/// Has these tasks woken in the next turn of the loop.
#[inline]
fn wake_soon(core: &Bound<'_, Core>, tasks: impl IntoIterator<Item = [Strong; 3]>) -> PyResult<()> {
    let (py, mut store) = (core.py(), core.get().store());
    let is_arranged = !store.woken.is_empty();
    store.woken.extend(tasks);
    drop(store);
    let (false, Some(event_loop)) = (is_arranged, core.get().event_loop()) else { return Ok(()) };
    let wake = without_collecting(py, || core.getattr(name!(py, "wake_tasks")))?;
    match call_method(event_loop.bind(py), name!(py, "call_soon"), [&wake]) {
        // The loop has closed, so they will never run again.
        Err(error) if error.is_instance_of::<PyRuntimeError>(py) => {
            let _never_woken = std::mem::take(&mut core.get().store().woken);
            Ok(())
        }
        result => result.map(drop),
    }
}

pub fn wake_tasks(core: &Bound<'_, Core>) -> PyResult<()> {
    let py = core.py();
    let mut woken = std::mem::take(&mut core.get().store().woken).into_iter();
    let result = woken.try_for_each(|[context, callback, bell]| {
        let arguments = [callback.bind(py), bell.bind(py)];
        call_method(context.bind(py), name!(py, "run"), arguments).map(drop)
    });
    // A task's `KeyboardInterrupt` or `SystemExit` comes through here.
    if result.is_err() {
        wake_soon(core, woken)?;
    }
    result
}

#[pymethods]
impl Bell {
    #[getter(_asyncio_future_blocking)]
    fn is_blocking(&self) -> bool {
        self.is_blocking.load(Relaxed)
    }

    #[setter(_asyncio_future_blocking)]
    fn set_is_blocking(&self, is_blocking: bool) {
        self.is_blocking.store(is_blocking, Relaxed);
    }

    fn get_loop(&self, py: Python<'_>) -> Option<Py<PyAny>> {
        self.core.get().event_loop().map(|event_loop| event_loop.clone_ref(py))
    }

    #[pyo3(signature = (callback, /, *, context))]
    fn add_done_callback(
        slf: &Bound<'_, Self>,
        callback: Bound<'_, PyAny>,
        context: Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let sleeper = (callback.into(), context.into());
        let _earlier = slf.get().state.with(|(_, slot)| slot.replace(sleeper));
        if slf.get().done() { Self::wake(slf) } else { Ok(()) }
    }

    #[pyo3(signature = (_result, /))]
    fn set_result(slf: &Bound<'_, Self>, _result: &Bound<'_, PyAny>) -> PyResult<()> {
        Self::ring(slf)
    }

    #[pyo3(signature = (msg = None))]
    fn cancel(slf: &Bound<'_, Self>, msg: Option<Bound<'_, PyAny>>) -> PyResult<bool> {
        Self::settle(slf, Status::Cancelled(msg.map(Strong::from)))
    }

    fn done(&self) -> bool {
        self.state.with(|(status, _)| !matches!(status, Status::Silent))
    }

    fn result(&self, py: Python<'_>) -> PyResult<()> {
        let cancellation = self.state.with(|(status, _)| match status {
            Status::Cancelled(message) => Some(message.as_ref().map(|message| message.share(py))),
            _ => None,
        });
        let Some(message) = cancellation else { return Ok(()) };
        let class = py.import("asyncio")?.getattr("CancelledError")?;
        let error = message.map_or_else(|| call(&class, []), |it| call(&class, [it.bind(py)]))?;
        Err(PyErr::from_value(error))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.core.traverse(&visit)?;
        self.state.with(|(_, sleeper)| {
            let mut objects = sleeper.iter().flat_map(|(callback, context)| [callback, context]);
            objects.try_for_each(|object| object.traverse(&visit))
        })
    }
}
