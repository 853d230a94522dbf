//! A loan in a caller's hands: the check before it is seen, and each way in which it ends.

use crate::cached::name;
use crate::core::{Attend, Core};
use crate::inspection::{Cleaning, Rejection};
use crate::interpreter::{Strong, allocate, call_method, finalize};
use crate::job::{Job, Work};
use millpond::engine::{Ending, Loan, Released, Request, Returning, SystemClock, Verdict};
use pyo3::prelude::*;
use pyo3::types::PyString;
use pyo3::{PyTraverseError, PyVisit};
use std::time::Duration;

/// # Safety
/// `handle` is that of a current loan, or of a returning resource, so its pool keeps the object alive.
#[inline]
unsafe fn resource_at(py: Python<'_>, handle: usize) -> Bound<'_, PyAny> {
    // SAFETY: a handle is its object's address.
    unsafe { Bound::from_borrowed_ptr(py, std::ptr::with_exposed_provenance_mut(handle)) }
}

/// The only copy of a loan. Dropped while that is current, it frees the slot.
pub struct Holding {
    pub core: Strong<Core>,
    loan: Loan,
    /// Its caller may have the resource, which therefore cannot simply be lent again.
    is_seen: bool,
    /// What the `lend` hook gave for the resource, until it is revoked.
    stand_in: Option<Strong>,
}

impl Holding {
    #[inline]
    pub fn new(core: Strong<Core>, loan: Loan) -> Self {
        Self { core, loan, is_seen: false, stand_in: None }
    }

    #[inline]
    pub fn is_current(&self) -> bool {
        self.loan.is_current()
    }

    /// What the borrower is given; `None` in a forked child.
    #[inline]
    pub fn resource<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyAny>> {
        match &self.stand_in {
            None => self.pooled(py),
            Some(stand_in) => self.is_current().then(|| stand_in.bind(py).clone()),
        }
    }

    #[inline]
    fn pooled<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyAny>> {
        // SAFETY: the loan is current, and nothing can end it while `self` is borrowed.
        self.is_current().then(|| unsafe { resource_at(py, self.loan.handle()) })
    }

    /// Finishes the reset of a loan from the ledger, and gives nothing if the pool has had to take it back.
    #[inline]
    pub fn read_reply(
        self,
        py: Python<'_>,
        mut request: Option<&mut Request>,
    ) -> PyResult<Option<Self>> {
        let (core, loan, mut patience) = (self.core.get(), self.loan, Duration::ZERO);
        while loan.has_unread_reply() {
            match self.pooled(py).map(|resource| core.read_reply(&resource, patience)) {
                None => return Ok(None),
                Some(Ok(true)) => loan.mark_reply_read(),
                Some(Ok(false)) => {
                    let request = request.as_deref_mut();
                    match core
                        .drive(py, Attend::Now, |it, fx| it.reply_is_late(loan, request, fx))?
                    {
                        Some(longer) => patience = longer,
                        None => return Ok(None),
                    }
                }
                Some(Err(Rejection(fault, result))) => {
                    core.drive(py, Attend::Now, |engine, fx| engine.reset_failed(loan, fault, fx))?;
                    return result.map(|()| None);
                }
            }
        }
        Ok(Some(self))
    }

    /// Runs `is_broken` and `lend` on a new loan, and gives nothing if the pool has had to take it back.
    #[inline(always)]
    pub fn vet(mut self, py: Python<'_>, was_waited_for: bool) -> PyResult<Option<Self>> {
        if self.core.get().inspects_loans && !self.inspect(py, was_waited_for)? {
            return Ok(None);
        }
        self.is_seen = true;
        Ok(Some(self))
    }

    fn inspect(&mut self, py: Python<'_>, was_waited_for: bool) -> PyResult<bool> {
        if self.core.get().has_is_broken && !self.passes(py, was_waited_for)? {
            return Ok(false);
        }
        self.stand_in = self.run_or_discard(name!(py, "lend"))?.map(Strong::from);
        Ok(true)
    }

    /// A resource for which `lend` or `revoke` has failed is in no known state.
    fn run_or_discard<'py>(
        &self,
        hook: &Bound<'py, PyString>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let py = hook.py();
        let answer = self.pooled(py).map_or(Ok(None), |it| self.core.get().run_named(hook, [&it]));
        if answer.is_err() {
            self.release(py, Ending::Discard)?;
        }
        answer
    }

    /// Takes back what `lend` gave, if anything.
    #[inline(always)]
    pub fn revoke(&mut self, py: Python<'_>) -> PyResult<()> {
        match self.stand_in.take() {
            None => Ok(()),
            Some(_stand_in) => self.run_or_discard(name!(py, "revoke")).map(drop),
        }
    }

    // Here and in `clean`, only the pool refers to the resource or a hook's error by the time that the
    // engine is told, since a worker may then let go of them, and the last reference runs `__del__`.
    fn passes(&self, py: Python<'_>, was_waited_for: bool) -> PyResult<bool> {
        let (core, Some(resource)) = (self.core.get(), self.pooled(py)) else { return Ok(false) };
        let rejection = core.vet(&resource, true);
        drop(resource);
        if let Some(Rejection(fault, result)) = rejection {
            core.drive(py, Attend::Now, |engine, fx| engine.reject(self.loan, fault, fx))?;
            return result.map(|()| false);
        }
        if was_waited_for {
            core.drive(py, Attend::Now, |engine, fx| engine.approve(self.loan, fx))?;
        }
        Ok(true)
    }

    /// Ends the loan. If an async `reset` is still running, the result is a coroutine that waits for it.
    #[inline(always)]
    pub fn end<'py>(
        mut self,
        py: Python<'py>,
        ending: Ending,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.revoke(py)?;
        if ending == Ending::Clean && self.loan.restore(&SystemClock) {
            return Ok(None);
        }
        self.release(py, ending)
    }

    #[inline(never)]
    fn release<'py>(&self, py: Python<'py>, ending: Ending) -> PyResult<Option<Bound<'py, PyAny>>> {
        let core = self.core.get();
        match core.drive(py, Attend::Now, |engine, fx| engine.release(self.loan, ending, fx))? {
            Released::Inspect(returning) => self.clean(py, returning),
            Released::Done | Released::Stale => Ok(None),
        }
    }

    fn clean<'py>(
        &self,
        py: Python<'py>,
        returning: Returning,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let core = self.core.get();
        // SAFETY: the resource is returning.
        let resource = unsafe { resource_at(py, returning.handle()) };
        let cleaning = core.clean(&resource, returning.resets());
        drop(resource);
        let (verdict, result) = match cleaning {
            Cleaning::Passed(progress) => (Verdict::Reset(progress), Ok(())),
            Cleaning::Failed(Rejection(verdict, result)) => (verdict, result),
            Cleaning::Begun(pending) => {
                let job = allocate(py, Job::new(py, self.core.share(py), Work::Reset(returning)))?;
                let name = name!(py, "finish_reset");
                let waiter = call_method(core.driver.bind(py), name, [&job, &pending])?;
                return Ok((!waiter.is_none()).then_some(waiter));
            }
        };
        core.drive(py, Attend::Now, |engine, fx| engine.returned(returning, verdict, fx))?;
        result.map(|()| None)
    }

    /// Undoes a loan whose resource the caller was never given.
    pub fn give_back(mut self) {
        self.is_seen = false;
    }

    pub fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.stand_in.iter().try_for_each(|it| it.traverse(visit))?;
        self.core.traverse(visit)
    }

    #[cold]
    fn let_go(&self) {
        let (core, loan) = (self.core.get(), self.loan);
        finalize(|py| {
            if !self.is_seen {
                return core.drive(py, Attend::Later, |engine, fx| engine.give_back(loan, fx));
            }
            let _left_to_its_holder = core.store().resources.remove(&loan.slot());
            core.drive(py, Attend::Later, |engine, effects| engine.abandon(loan, effects)).map(drop)
        });
    }
}

impl Drop for Holding {
    #[inline]
    fn drop(&mut self) {
        if self.is_current() {
            self.let_go();
        }
    }
}
