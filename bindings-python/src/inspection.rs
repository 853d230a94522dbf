//! The hooks that run on the borrower's own thread: `is_broken` and `reset`.
//!
//! They are called from here, since a Python frame around them would cost as much as the whole loan.
//! The driver is asked only about an answer that is neither `None` nor a `bool`.

use crate::cached::name;
use crate::core::Core;
use crate::errors::is_misuse;
use crate::interpreter::{Strong, call, call_method};
use millpond::engine::{Fault, Verdict};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyString};
use std::cell::RefCell;

type Any<'py> = Bound<'py, PyAny>;

thread_local! {
    /// Each pool, by its address, and greenlet for which this thread is now inside a hook.
    static INSIDE: RefCell<Vec<(usize, Option<u64>)>> = const { RefCell::new(Vec::new()) };
}

/// Why a resource must retire, and what its borrower must then be made to raise.
pub struct Rejection<Why>(pub Why, pub PyResult<()>);

pub enum Cleaning<'py> {
    Sound,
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

    /// `hook(argument)`, noted so that a `close` from within it does not wait for itself.
    #[inline]
    pub fn run_hook<'py>(&self, hook: &Any<'py>, argument: &Any<'py>) -> PyResult<Any<'py>> {
        let mark = self.mark(hook.py())?;
        INSIDE.with_borrow_mut(|marks| marks.push(mark));
        let answer = call(hook, [argument]);
        // Greenlets leave in any order.
        INSIDE.with_borrow_mut(|all| {
            all.iter().position(|it| *it == mark).map(|at| all.swap_remove(at))
        });
        answer
    }

    /// What the hook of this name makes of `resource`: `None`, a `bool`, or an awaitable.
    #[inline]
    fn ask<'py>(&self, name: &Bound<'py, PyString>, resource: &Any<'py>) -> PyResult<Any<'py>> {
        let py = name.py();
        let Some(hook) = self.hooks.bind(py).get_item(name)? else {
            return Ok(py.None().into_bound(py));
        };
        let answer = self.run_hook(&hook, resource)?;
        if answer.is_none() || answer.is_exact_instance_of::<PyBool>() {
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
        match self.ask(name!(py, "is_broken"), resource) {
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
            return Cleaning::Sound;
        }
        let Rejection(fault, result) = match self.ask(name!(py, "reset"), resource) {
            Ok(answer) if answer.is_none() || answer.is(PyBool::new(py, true)) => {
                return Cleaning::Sound;
            }
            Ok(answer) if answer.is(PyBool::new(py, false)) => Rejection(Fault::refused(), Ok(())),
            Ok(pending) => return Cleaning::Begun(pending),
            Err(raised) => self.blame(py, raised, false),
        };
        Cleaning::Failed(Rejection(Verdict::ResetFailed(fault), result))
    }
}
