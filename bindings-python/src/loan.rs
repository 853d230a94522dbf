//! A resource in a borrower's hands, and each way in which its loan ends.

use crate::core::Core;
use crate::effects::When;
use crate::errors::raise;
use crate::hooks::{HookRunner, ResetAnswer, run_hook};
use crate::interpreter::{Any, Exclusive, Strong, finalize};
use crate::job::{Job, Work};
use millpond::engine::{self, Effects, Ending, Released, Returning, SystemClock, Verdict};
use millpond::{Error, Reset};
use pyo3::exceptions::{PyException, PyGeneratorExit};
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};
use std::time::Duration;

/// The only copy of a loan. If it is dropped before it has ended, the loan is reported as a leak.
pub struct Loan {
    pub core: Strong<Core>,
    loan: engine::Loan,
    resource: Strong,
    /// What the `lend` hook gave for the resource, until it is revoked.
    stand_in: Option<Strong>,
}

impl Loan {
    /// Takes a loan that the engine has granted, and runs `lend`. `waited` is for the observers.
    #[inline(always)]
    pub fn begin(
        py: Python<'_>,
        core: Strong<Core>,
        loan: engine::Loan,
        waited: Option<Duration>,
    ) -> PyResult<Self> {
        let resource = core.get().resource(py, loan.slot()).ok_or_else(|| stale(py))?;
        let mut this = Self { core, loan, resource, stand_in: None };
        if let Some(lend) = &this.core.get().hooks.lend {
            this.stand_in = Some(this.run_or_discard(lend.bind(py))?);
        }
        if let Some(waited) = waited {
            let _mark = this.core.get().enter_hook(py)?;
            if let Err(interruption) = this.core.get().driver(py)?.on_acquire(waited) {
                this.end(py, Ending::Interrupted)?;
                return Err(interruption);
            }
        }
        Ok(this)
    }

    /// False in a forked child.
    pub fn is_current(&self) -> bool {
        self.loan.is_current()
    }

    /// What the borrower is given.
    pub fn resource<'py>(&self, py: Python<'py>) -> Any<'py> {
        self.stand_in.as_ref().unwrap_or(&self.resource).bind(py).clone()
    }

    /// Takes back what `lend` gave, if anything.
    #[inline(always)]
    pub fn revoke(&mut self, py: Python<'_>) -> PyResult<()> {
        if let Some(_stand_in) = self.stand_in.take()
            && let Some(revoke) = &self.core.get().hooks.revoke
            && self.is_current()
        {
            self.run_or_discard(revoke.bind(py))?;
        }
        Ok(())
    }

    /// A resource for which `lend` or `revoke` has failed is in no known state.
    fn run_or_discard(&self, hook: &Any<'_>) -> PyResult<Strong> {
        let answer = run_hook(self.core.get(), hook, [self.resource.bind(hook.py())]);
        if answer.is_err() {
            self.release(hook.py(), Ending::Discard)?;
        }
        answer.map(Strong::from)
    }

    /// Has `end` end the loan in the way that its block's error calls for.
    #[cold]
    pub fn fail<T>(
        mut self,
        error: &Any<'_>,
        end: impl FnOnce(Self, Ending) -> PyResult<T>,
    ) -> PyResult<T> {
        if !self.is_current() {
            return end(self, Ending::Dirty);
        }
        let py = error.py();
        let judged = self.revoke(py).and_then(|()| judge(self.core.get(), &self.resource, error));
        let ended = end(self, *judged.as_ref().unwrap_or(&Ending::Dirty));
        judged.and(ended)
    }

    /// Ends the loan. If an async `reset` is still running, gives a coroutine that waits for it.
    #[inline(always)]
    pub fn end(mut self, py: Python<'_>, ending: Ending) -> PyResult<Option<Any<'_>>> {
        let held = self.core.get().engine.held(self.loan);
        let ended = self.revoke(py).and_then(|()| self.release(py, ending));
        if let Some(held) = held {
            let _mark = self.core.get().enter_hook(py)?;
            self.core.get().driver(py)?.on_release(held)?;
        }
        ended
    }

    fn release<'py>(&self, py: Python<'py>, ending: Ending) -> PyResult<Option<Any<'py>>> {
        if ending == Ending::Clean && self.loan.restore(&SystemClock) {
            return Ok(None);
        }
        let core = self.core.get();
        let mut effects = Effects::new();
        let released = core.engine.release(self.loan, ending, &mut effects);
        // An interrupt here must wait, or the resource would never finish returning.
        let carried_out = core.carry_out(py, When::Now, &mut effects);
        let waiting = match released {
            Released::Inspect(returning) => self.check_and_reset(py, returning),
            Released::Done | Released::Stale => Ok(None),
        };
        carried_out.and(waiting)
    }

    fn check_and_reset<'py>(
        &self,
        py: Python<'py>,
        returning: Returning,
    ) -> PyResult<Option<Any<'py>>> {
        let core = self.core.get();
        let mut hooks = HookRunner::new(py, core);
        let verdict = match hooks.is_broken(&self.resource, false) {
            Err(fault) => Verdict::Broken(fault),
            Ok(()) if !returning.resets() => Verdict::Reset(Reset::Done),
            Ok(()) => match hooks.reset(&self.resource) {
                ResetAnswer::Known(Ok(progress)) => Verdict::Reset(progress),
                ResetAnswer::Known(Err(fault)) => Verdict::ResetFailed(fault),
                ResetAnswer::Other(awaitable) => {
                    let job = Job::new(py, self.core.share(py), Work::Reset(returning))?;
                    return core.driver(py)?.await_reset(&job, &awaitable);
                }
            },
        };
        core.drive(py, When::Now, |engine, fx| engine.returned(returning, verdict, fx))?;
        hooks.finish().map(|()| None)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if self.is_current() {
            // Someone may still be using the resource, so the pool forgets it and does not destroy it.
            let (core, loan) = (self.core.get(), self.loan);
            core.forget(loan.slot());
            finalize(|py| core.drive(py, When::Dropping, |it, fx| it.abandon(loan, fx)).map(drop));
        }
    }
}

/// Holds a loan for a Python object, until the first of any number of calls takes it to end it.
#[derive(Default)]
pub struct LoanCell(Exclusive<Option<Loan>>);

impl LoanCell {
    pub fn new(loan: Loan) -> Self {
        Self(Exclusive::new(Some(loan)))
    }

    /// Keeps `loan`, and gives its resource.
    #[inline(always)]
    pub fn fill<'py>(&self, py: Python<'py>, loan: Loan) -> Any<'py> {
        let resource = loan.resource(py);
        self.0.replace(Some(loan));
        resource
    }

    pub fn is_filled(&self) -> bool {
        self.0.with(|loan| loan.is_some())
    }

    pub fn take(&self) -> Option<Loan> {
        self.0.replace(None)
    }

    /// As [`Loan::end`], unless the loan has already been taken.
    pub fn end<'py>(&self, py: Python<'py>, ending: Ending) -> PyResult<Option<Any<'py>>> {
        self.take().map_or(Ok(None), |loan| loan.end(py, ending))
    }

    /// Ends the loan, given the arguments of its block's `__exit__`.
    #[inline(always)]
    pub fn exit(&self, kind: &Any<'_>, error: &Any<'_>) -> PyResult<()> {
        let end = |loan: Loan, ending| loan.end(kind.py(), ending).map(drop);
        match self.take() {
            Some(loan) if kind.is_none() => end(loan, Ending::Clean),
            Some(loan) => loan.fail(error, end),
            None => Ok(()),
        }
    }

    /// Whether the resource would be kept after a block that raised `error`.
    pub fn survives(&self, error: &Any<'_>) -> PyResult<bool> {
        let py = error.py();
        let lent = self.read(|loan| (loan.core.share(py), loan.resource.share(py)));
        let Some((core, resource)) = lent else { return Ok(false) };
        Ok(matches!(judge(core.get(), &resource, error)?, Ending::Clean | Ending::Kept))
    }

    fn read<T>(&self, read: impl FnOnce(&Loan) -> T) -> Option<T> {
        self.0.with(|loan| loan.as_ref().filter(|loan| loan.is_current()).map(read))
    }

    pub fn resource<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        self.read(|loan| loan.resource(py)).ok_or_else(|| stale(py))
    }

    pub fn repr(&self, class: &str) -> String {
        self.read(|loan| format!("<millpond.{class} from {:?}>", loan.core.get().name()))
            .unwrap_or_else(|| format!("<millpond.{class}, released>"))
    }

    pub fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.with(|loan| {
            let Some(Loan { core, resource, stand_in, .. }) = loan else { return Ok(()) };
            stand_in.iter().chain([&*resource]).try_for_each(|object| object.traverse(visit))?;
            core.traverse(visit)
        })
    }
}

/// How a block that raised `error` has ended.
fn judge(core: &Core, resource: &Strong, error: &Any<'_>) -> PyResult<Ending> {
    let py = error.py();
    let has_left_generator = error.is_instance_of::<PyGeneratorExit>();
    if !(has_left_generator || error.is_instance_of::<PyException>()) {
        return Ok(Ending::Interrupted);
    }
    let _mark = core.enter_hook(py)?;
    Ok(match core.driver(py)?.keeps(error, resource.bind(py))? {
        true if has_left_generator => Ending::Clean,
        true => Ending::Kept,
        false => Ending::Dirty,
    })
}

pub fn stale(py: Python<'_>) -> PyErr {
    raise(py, Error::stale_lease())
}

pub fn already_entered(py: Python<'_>) -> PyErr {
    raise(py, Error::config("this borrow() is already in use; call borrow() again for each block"))
}
