//! The hooks that run on the borrower's own thread: `is_broken`, `reset` and the like.
//!
//! They are called from here, since a Python frame around them would cost as much as the whole loan.
//! The driver is asked only about an answer that is not `None`, a `bool` or [`Unfinished`].

use crate::cached::name;
use crate::core::Core;
use crate::errors::is_misuse;
use crate::interpreter::{Strong, call, call_method};
use millpond::Reset;
use millpond::engine::{Fault, Verdict};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyString};
use std::cell::RefCell;
use std::time::Duration;

type Any<'py> = Bound<'py, PyAny>;

thread_local! {
    /// Each pool, by its address, and greenlet for which this thread is now inside a hook.
    static INSIDE: RefCell<Vec<(usize, Option<u64>)>> = const { RefCell::new(Vec::new()) };
}

/// `PENDING` or `DEFERRED`: what a `reset` returns when `finish_reset` must do the rest.
#[pyclass(frozen, module = "millpond._native")]
pub struct Unfinished(pub Reset);

#[pymethods]
impl Unfinished {
    fn __repr__(&self) -> &'static str {
        if self.0 == Reset::Pending { "millpond.PENDING" } else { "millpond.DEFERRED" }
    }
}

/// Why a resource must retire, and what its borrower must then be made to raise.
pub struct Rejection<Why>(pub Why, pub PyResult<()>);

pub enum Cleaning<'py> {
    Passed(Reset),
    /// The awaitable that an async pool's `reset` gave.
    Begun(Any<'py>),
    Failed(Rejection<Verdict>),
}

impl Core {
    fn mark(&self, py: Python<'_>) -> PyResult<(usize, Option<u64>)> {
        Ok((std::ptr::from_ref(self).addr(), self.greenlet(py)?))
    }

    pub fn is_inside_hook(&self, py: Python<'_>) -> PyResult<bool> {
        self.mark(py).map(|mark| INSIDE.with_borrow(|marks| marks.contains(&mark)))
    }

    /// `hook(*arguments)`, noted so that a `close` from within it does not wait for itself.
    #[inline]
    pub fn run_hook<'py, const N: usize>(
        &self,
        hook: &Any<'py>,
        arguments: [&Any<'py>; N],
    ) -> PyResult<Any<'py>> {
        let mark = self.mark(hook.py())?;
        INSIDE.with_borrow_mut(|marks| marks.push(mark));
        let answer = call(hook, arguments);
        // Greenlets leave in any order.
        INSIDE.with_borrow_mut(|all| {
            all.iter().position(|it| *it == mark).map(|at| all.swap_remove(at))
        });
        answer
    }

    /// Runs the hook of this name, if there is one.
    #[inline]
    pub fn run_named<'py, const N: usize>(
        &self,
        name: &Bound<'py, PyString>,
        arguments: [&Any<'py>; N],
    ) -> PyResult<Option<Any<'py>>> {
        let hook = self.hooks.bind(name.py()).get_item(name)?;
        hook.map(|hook| self.run_hook(&hook, arguments)).transpose()
    }

    /// The answer of the hook of this name: `None`, a `bool`, [`Unfinished`] or an awaitable.
    #[inline]
    fn ask<'py, const N: usize>(
        &self,
        name: &Bound<'py, PyString>,
        arguments: [&Any<'py>; N],
    ) -> PyResult<Any<'py>> {
        let py = name.py();
        let answer = self.run_named(name, arguments)?.unwrap_or_else(|| py.None().into_bound(py));
        if answer.is_none()
            || answer.is_exact_instance_of::<PyBool>()
            || answer.is_exact_instance_of::<Unfinished>()
        {
            return Ok(answer);
        }
        let answer = Strong::from(answer);
        call_method(self.driver.bind(py), name!(py, "interpret"), [name, answer.bind(py)])
    }

    /// A hook's own exception is only reported, but Ctrl-C and its like must reach the borrower.
    #[cold]
    fn blame(&self, py: Python<'_>, raised: PyErr, is_raised: bool) -> Rejection<Fault> {
        let is_raised = is_raised || !raised.is_instance_of::<PyException>(py);
        let exception = raised.into_value(py).into_bound(py).into_any();
        let fault = self.fault(&exception);
        Rejection(fault, if is_raised { Err(PyErr::from_value(exception)) } else { Ok(()) })
    }

    /// Runs `is_broken`. One that can never work fails a new loan, which would else be tried for ever.
    #[inline]
    pub fn vet(&self, resource: &Any<'_>, is_new_loan: bool) -> Option<Rejection<Option<Fault>>> {
        let py = resource.py();
        match self.ask(name!(py, "is_broken"), [resource]) {
            Ok(answer) => answer.is(PyBool::new(py, true)).then(|| Rejection(None, Ok(()))),
            Err(raised) => {
                let is_raised = is_new_loan && is_misuse(py, &raised);
                let Rejection(fault, result) = self.blame(py, raised, is_raised);
                Some(Rejection(Some(fault), result))
            }
        }
    }

    /// Checks a returning resource, and then resets it.
    #[inline]
    pub fn clean<'py>(&self, resource: &Any<'py>, resets: bool) -> Cleaning<'py> {
        let py = resource.py();
        if self.has_is_broken
            && let Some(Rejection(fault, result)) = self.vet(resource, false)
        {
            return Cleaning::Failed(Rejection(Verdict::Broken(fault), result));
        }
        if !resets {
            return Cleaning::Passed(Reset::Done);
        }
        let Rejection(fault, result) = match self.ask(name!(py, "reset"), [resource]) {
            Ok(answer) => match self.progress(&answer) {
                Some(Ok(progress)) => return Cleaning::Passed(progress),
                Some(Err(fault)) => Rejection(fault, Ok(())),
                None => return Cleaning::Begun(answer),
            },
            Err(raised) => self.blame(py, raised, false),
        };
        Cleaning::Failed(Rejection(Verdict::ResetFailed(fault), result))
    }

    /// What the answer of `reset` or `finish_reset` means; `None` if it is an awaitable.
    #[inline]
    pub fn progress(&self, answer: &Any<'_>) -> Option<Result<Reset, Fault>> {
        let py = answer.py();
        if answer.is_none() || answer.is(PyBool::new(py, true)) {
            Some(Ok(Reset::Done))
        } else if answer.is(PyBool::new(py, false)) {
            Some(Err(Fault::refused()))
        } else {
            let Unfinished(progress) = *answer.cast_exact::<Unfinished>().ok()?.get();
            let orphaned =
                || Fault::said("it left work for finish_reset, and there is no such hook");
            Some(self.has_finish_reset.then_some(progress).ok_or_else(orphaned))
        }
    }

    /// Runs `finish_reset` for a new loan, and returns whether the reply has come.
    pub fn read_reply(&self, resource: &Any<'_>, wait: Duration) -> Result<bool, Rejection<Fault>> {
        let py = resource.py();
        let seconds = PyFloat::new(py, wait.as_secs_f64());
        let answer = self.ask(name!(py, "finish_reset"), [resource, &seconds]);
        match self.progress(&answer.map_err(|raised| self.blame(py, raised, false))?) {
            Some(Err(fault)) => Err(Rejection(fault, Ok(()))),
            progress => Ok(matches!(progress, Some(Ok(Reset::Done)))),
        }
    }
}
