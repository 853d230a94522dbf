//! A place in the engine's queue, and how its owner sleeps.
//!
//! The owner sleeps on a *bell*: a `threading.Lock`, which Ctrl-C can interrupt and
//! gevent can replace, or an asyncio future. Each bell is rung at most once.

use crate::cached::name;
use crate::core::{Attend, Core};
use crate::errors::raise;
use crate::interpreter::{Exclusive, Strong, call_method, finalize};
use crate::records::{self, ResourceRow};
use millpond::CloseReport;
use millpond::engine::{Clock, Engine, Loan, Outcome, SystemClock, Tick, Ticket};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat};
use pyo3::{PyTraverseError, PyVisit};
use std::sync::Arc;
use std::time::Duration;

/// Each new bell lets the driver retry a thread that it was refused.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub type Waiter = Arc<Mailbox>;

#[derive(Default)]
pub struct Mailbox(Exclusive<Contents>);

#[derive(Default)]
struct Contents {
    outcome: Option<Outcome>,
    is_nudged: bool,
    /// Its owner has collected the outcome, or has gone.
    is_closed: bool,
    bell: Option<Strong>,
}

impl Mailbox {
    /// Leaves an outcome, or with `None` a nudge. Gives the bell to ring, or a loan nobody will collect.
    #[inline]
    pub fn post(&self, outcome: Option<Outcome>) -> Result<Option<Strong>, Loan> {
        self.0.with(|contents| {
            match outcome {
                Some(Outcome::Lent(loan)) if contents.is_closed => return Err(loan),
                Some(outcome) => contents.outcome = Some(outcome),
                None => contents.is_nudged = true,
            }
            Ok(contents.bell.take())
        })
    }
}

/// A wait for the engine. Dropping it gives up the place, or the resource that has come for it.
#[pyclass(frozen, module = "millpond._native")]
pub struct Wait {
    pub core: Strong<Core>,
    mailbox: Waiter,
    /// `None` for a close that had nothing to wait for.
    pub ticket: Option<Ticket>,
    epoch: u64,
}

impl Wait {
    #[inline]
    pub fn new(core: Strong<Core>, mailbox: Waiter, ticket: Result<Ticket, CloseReport>) -> Self {
        let ticket = ticket.map_err(|report| mailbox.post(Some(Outcome::Closed(report.into()))));
        Self { epoch: core.get().epoch(), core, mailbox, ticket: ticket.ok() }
    }

    #[inline]
    pub fn collect(&self) -> Option<Outcome> {
        self.mailbox.0.with(|it| it.outcome.take().inspect(|_| it.is_closed = true))
    }

    fn new_bell<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let driver = self.core.get().driver.bind(py);
        Ok(self.listen(call_method(driver, name!(py, "new_bell"), [])?))
    }

    /// Has the next mail ring `bell`; `None` if some has already come.
    #[inline]
    pub fn listen<'py>(&self, bell: Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
        let mut spare = Some(bell.clone().into());
        let has_mail = self.mailbox.0.with(|contents| {
            std::mem::swap(&mut contents.bell, &mut spare);
            contents.outcome.is_some() || contents.is_nudged
        });
        (!has_mail).then_some(bell)
    }

    /// Sleeps until the outcome comes. The thread keeps its own deadline, so a timer that is busy in
    /// `on_event` cannot make it late.
    pub fn block(&self, py: Python<'_>) -> PyResult<Outcome> {
        let core = self.core.get();
        let mut deadline = self.ticket.map_or(Tick::NEVER, |ticket| ticket.deadline());
        loop {
            if self.epoch != core.epoch() {
                // A signal handler has forked.
                return Ok(Outcome::Failed(millpond::Error::stale_lease()));
            }
            if let Some(outcome) = self.collect() {
                return Ok(outcome);
            }
            let left = deadline.after(SystemClock.now()).unwrap_or(LONGEST_SLEEP);
            if self.mailbox.0.with(|contents| std::mem::take(&mut contents.is_nudged)) {
                core.drive(py, Attend::Now, Engine::nudged)?;
            } else if left.is_zero() {
                core.drive(py, Attend::Now, Engine::tick)?;
                deadline = Tick::NEVER;
            } else if let Some(bell) = self.new_bell(py)? {
                let seconds = PyFloat::new(py, left.min(LONGEST_SLEEP).as_secs_f64());
                call_method(&bell, name!(py, "acquire"), [&PyBool::new(py, true), &seconds])?;
            }
        }
    }

    pub fn give_up(&self, py: Python<'_>, attend: Attend) -> PyResult<()> {
        let closed = Contents { is_closed: true, ..Contents::default() };
        let (core, contents) = (self.core.get(), self.mailbox.0.replace(closed));
        if contents.is_closed || self.epoch != core.epoch() {
            return Ok(());
        }
        core.drive(py, attend, |engine, effects| match (&contents.outcome, self.ticket) {
            (Some(Outcome::Lent(loan)), _) => engine.give_back(*loan, effects),
            (None, Some(ticket)) => drop(engine.cancel(ticket, effects)),
            _ => {}
        })
    }
}

#[pymethods]
impl Wait {
    /// A future to await; `None` once the outcome has come.
    fn future<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.new_bell(py)
    }

    /// Blocks until a `close` is over, and gives its report.
    fn report(&self, py: Python<'_>) -> PyResult<(usize, Vec<ResourceRow>)> {
        match self.block(py)? {
            Outcome::Closed(report) => Ok(records::close_report(*report)),
            Outcome::Failed(error) => Err(raise(py, error)),
            other => unreachable!("close ended with {other:?}"),
        }
    }

    /// Stops waiting, unless that is already over.
    fn cancel(&self, py: Python<'_>) -> PyResult<()> {
        self.give_up(py, Attend::Now)
    }

    pub fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.core.traverse(&visit)
    }
}

impl Drop for Wait {
    #[inline]
    fn drop(&mut self) {
        if !self.mailbox.0.with(|contents| contents.is_closed) {
            finalize(|py| self.give_up(py, Attend::Later));
        }
    }
}
