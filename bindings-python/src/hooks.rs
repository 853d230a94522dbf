//! Runs the hooks that belong on the borrower's own thread, and reads their answers.
//!
//! They are called from Rust, since a Python frame around each would cost as much as the whole loan.

use crate::callbacks;
use crate::core::Core;
use crate::interpreter::{Any, Strong, call};
use millpond::Reset;
use millpond::engine::Fault;
use pyo3::prelude::*;
use pyo3::types::PyBool;
use std::time::Duration;

/// `PENDING` or `DEFERRED`: what a `reset` returns when `finish_reset` must do the rest.
#[pyclass(frozen, module = "millpond._native")]
pub struct Unfinished(pub Reset);

#[pymethods]
impl Unfinished {
    fn __repr__(&self) -> &'static str {
        if self.0 == Reset::Pending { "millpond.PENDING" } else { "millpond.DEFERRED" }
    }
}

/// What `reset` or `finish_reset` has answered.
pub enum ResetAnswer<'py> {
    Known(Result<Reset, Fault>),
    /// From an async pool's `reset`, this is an awaitable. From a job, it counts as success.
    Other(Any<'py>),
}

impl<'py> ResetAnswer<'py> {
    pub fn read(core: &Core, answer: Any<'py>) -> Self {
        Self::Known(if answer.is_none() {
            Ok(Reset::Done)
        } else if let Ok(flag) = answer.cast_exact::<PyBool>() {
            flag.is_true().then_some(Reset::Done).ok_or_else(Fault::refused)
        } else if let Ok(unfinished) = answer.cast_exact::<Unfinished>() {
            match core.hooks.finish_reset {
                Some(_) => Ok(unfinished.get().0),
                None => {
                    Err(Fault::said("it left work for finish_reset, and there is no such hook"))
                }
            }
        } else {
            return Self::Other(answer);
        })
    }
}

/// Runs hooks for one borrower. A hook's exception becomes a fault for the engine. One that may be a
/// signal handler's must reach the borrower too, and is kept until the engine has been told.
pub struct HookRunner<'a, 'py> {
    py: Python<'py>,
    core: &'a Core,
    for_borrower: Option<PyErr>,
}

impl<'a, 'py> HookRunner<'a, 'py> {
    pub fn new(py: Python<'py>, core: &'a Core) -> Self {
        Self { py, core, for_borrower: None }
    }

    /// Gives the exception that the borrower must get, if there is one.
    pub fn finish(self) -> PyResult<()> {
        self.for_borrower.map_or(Ok(()), Err)
    }

    /// `Err(None)` if the hook says that the resource is broken.
    pub fn is_broken(&mut self, resource: &Strong, is_new_loan: bool) -> Result<(), Option<Fault>> {
        let py = self.py;
        match self.ask("is_broken", &self.core.hooks.is_broken, [resource.bind(py)]) {
            Ok(answer) if answer.is(PyBool::new(py, true)) => Err(None),
            Ok(_) => Ok(()),
            Err(error) => Err(Some(self.fault(error, is_new_loan))),
        }
    }

    pub fn reset(&mut self, resource: &Strong) -> ResetAnswer<'py> {
        match self.ask("reset", &self.core.hooks.reset, [resource.bind(self.py)]) {
            Ok(answer) => ResetAnswer::read(self.core, answer),
            Err(error) => ResetAnswer::Known(Err(self.fault(error, false))),
        }
    }

    /// Returns whether the reply has come.
    pub fn finish_reset(&mut self, resource: &Strong, wait: Duration) -> Result<bool, Fault> {
        let (resource, seconds) = (resource.bind(self.py), callbacks::seconds(self.py, wait));
        let answer = self.ask("finish_reset", &self.core.hooks.finish_reset, [resource, &seconds]);
        match ResetAnswer::read(self.core, answer.map_err(|error| self.fault(error, false))?) {
            ResetAnswer::Known(result) => result.map(|progress| progress == Reset::Done),
            ResetAnswer::Other(_) => Ok(false),
        }
    }

    /// Runs a hook, if there is one. The driver interprets any answer but the usual few.
    fn ask<const N: usize>(
        &self,
        name: &str,
        hook: &Option<Strong>,
        arguments: [&Any<'py>; N],
    ) -> PyResult<Any<'py>> {
        let Some(hook) = hook else { return Ok(self.py.None().into_bound(self.py)) };
        let answer = run_hook(self.core, hook.bind(self.py), arguments)?;
        if answer.is_none()
            || answer.is_exact_instance_of::<PyBool>()
            || answer.is_exact_instance_of::<Unfinished>()
        {
            return Ok(answer);
        }
        self.core.driver(self.py)?.interpret(name, Strong::from(answer).bind(self.py))
    }

    /// An interrupt may also land in the Python code that looks at the hook's exception.
    #[cold]
    fn fault(&mut self, error: PyErr, is_new_loan: bool) -> Fault {
        let exception = error.into_value(self.py).into_bound(self.py).into_any();
        let mut examine = || {
            // An `is_broken` that can never work would have the borrower try new resources for ever.
            if callbacks::may_be_interrupt(&exception)?
                || (is_new_loan && callbacks::is_misuse(&exception)?)
            {
                self.for_borrower = Some(PyErr::from_value(exception.clone()));
            }
            self.core.state().exceptions.fault(&exception)
        };
        examine().unwrap_or_else(|interrupt| {
            self.for_borrower = Some(interrupt);
            Fault::said("it was interrupted")
        })
    }
}

pub fn run_hook<'py, const N: usize>(
    core: &Core,
    hook: &Any<'py>,
    arguments: [&Any<'py>; N],
) -> PyResult<Any<'py>> {
    let _mark = core.enter_hook(hook.py())?;
    call(hook, arguments)
}
