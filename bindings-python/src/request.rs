//! The course of one call to borrow or to open, written once for threads and tasks.
//!
//! A call whose pool is replaced carries on with the new one, and keeps its deadline.

use crate::core::{Attend, Core};
use crate::holding::Holding;
use crate::interpreter::Strong;
use crate::lender::{Lender, approach, resolve, unless_replaced};
use crate::site;
use crate::values::Optional;
use crate::wait::{Wait, Waiter};
use millpond::engine::{Acquired, Borrower, Outcome, Request, Site, Ticket, Timeout};
use pyo3::prelude::*;

/// What one call asks for.
#[derive(Clone, Copy)]
pub struct Ask {
    site: Site,
    timeout: Timeout,
    priority: i32,
}

impl Ask {
    #[inline(always)]
    pub fn new(
        py: Python<'_>,
        timeout: Optional<'_, '_>,
        priority: Optional<'_, '_>,
    ) -> PyResult<Self> {
        Ok(Self {
            site: site::caller(py)?,
            timeout: timeout.timeout()?,
            priority: priority.priority()?,
        })
    }

    #[inline]
    fn request(&self, borrower: Borrower, resume: Option<Ticket>) -> Request {
        Request { borrower, timeout: self.timeout, priority: self.priority, resume }
    }
}

pub enum Progress {
    Lent(Holding),
    Queued(Wait),
}

/// Gets a resource, or a place in the queue.
#[inline(always)]
pub fn request(
    lender: &Bound<'_, Lender>,
    ask: &Ask,
    mut resume: Option<Ticket>,
) -> PyResult<Progress> {
    let py = lender.py();
    loop {
        let (core, borrower) = approach(lender, ask.site)?;
        let progress = match core.get().engine.claim(&borrower) {
            Some(loan) => Some(Progress::Lent(Holding::new(core, loan))),
            None => {
                let mut request = ask.request(borrower, resume);
                let progress = ask_ledger(lender, core, &mut request)?;
                resume = request.resume;
                progress
            }
        };
        match progress {
            Some(Progress::Lent(unseen)) => {
                if let Some(holding) = unseen.vet(py, false)? {
                    return Ok(Progress::Lent(holding));
                }
            }
            Some(queued) => return Ok(queued),
            None => {}
        }
    }
}

/// `None` means that the caller should ask again.
#[inline(never)]
fn ask_ledger(
    lender: &Bound<'_, Lender>,
    core: Strong<Core>,
    request: &mut Request,
) -> PyResult<Option<Progress>> {
    let (py, mut mailbox) = (lender.py(), None);
    let progress = core.get().drive(py, Attend::Now, |engine, effects| {
        let name = || mailbox.insert(Waiter::default()).clone();
        Ok(match engine.acquire(request, name, effects)? {
            Acquired::Lent(loan) => Progress::Lent(Holding::new(core.share(py), loan)),
            Acquired::Queued(ticket) => {
                let mailbox = mailbox.take().expect("named when queued");
                Progress::Queued(Wait::new(core.share(py), mailbox, Ok(ticket)))
            }
        })
    })?;
    match progress {
        Ok(Progress::Lent(unseen)) => Ok(unseen.read_reply(py, Some(request))?.map(Progress::Lent)),
        Ok(queued) => Ok(Some(queued)),
        Err(error) => unless_replaced(lender, &core, error).map(|()| None),
    }
}

/// Carries on from the outcome of a wait.
pub fn resume(
    lender: &Bound<'_, Lender>,
    ask: &Ask,
    wait: Wait,
    outcome: Outcome,
) -> PyResult<Progress> {
    let py = lender.py();
    match outcome {
        Outcome::Lent(loan) => {
            let kind = if wait.core.get().is_async { Borrower::task } else { Borrower::thread };
            let mut request = ask.request(kind(ask.site), wait.ticket);
            let unseen = Holding::new(wait.core.share(py), loan);
            if let Some(unseen) = unseen.read_reply(py, Some(&mut request))?
                && let Some(holding) = unseen.vet(py, true)?
            {
                return Ok(Progress::Lent(holding));
            }
        }
        Outcome::Failed(error) => unless_replaced(lender, &wait.core, error)?,
        other => unreachable!("acquire ended with {other:?}"),
    }
    request(lender, ask, wait.ticket)
}

/// Blocks until there is a resource.
#[inline(always)]
pub fn lend(lender: &Bound<'_, Lender>, ask: &Ask) -> PyResult<Holding> {
    match request(lender, ask, None)? {
        Progress::Lent(holding) => Ok(holding),
        Progress::Queued(wait) => wait_for(lender, ask, wait),
    }
}

#[inline(never)]
fn wait_for(lender: &Bound<'_, Lender>, ask: &Ask, mut wait: Wait) -> PyResult<Holding> {
    loop {
        let outcome = wait.block(lender.py())?;
        match resume(lender, ask, wait, outcome)? {
            Progress::Lent(holding) => return Ok(holding),
            Progress::Queued(again) => wait = again,
        }
    }
}

pub fn try_lend(lender: &Bound<'_, Lender>) -> PyResult<Option<Holding>> {
    let (py, site) = (lender.py(), site::caller(lender.py())?);
    loop {
        let (core, borrower) = approach(lender, site)?;
        let found = core.get().drive(py, Attend::Now, |engine, effects| {
            let loan = match engine.claim(&borrower) {
                None => engine.try_acquire(&borrower, effects)?,
                claimed => claimed,
            };
            Ok(loan.map(|loan| Holding::new(core.share(py), loan)))
        })?;
        match found {
            Ok(None) => return Ok(None),
            Ok(Some(unseen)) => {
                if let Some(unseen) = unseen.read_reply(py, None)?
                    && let Some(holding) = unseen.vet(py, false)?
                {
                    return Ok(Some(holding));
                }
            }
            Err(error) => unless_replaced(lender, &core, error)?,
        }
    }
}

/// `None` if the pool already has its resources.
pub fn begin_open(
    lender: &Bound<'_, Lender>,
    timeout: Timeout,
    resume: Option<Ticket>,
) -> PyResult<Option<Wait>> {
    let py = lender.py();
    loop {
        let (core, waiter) = (resolve(lender)?, Waiter::default());
        let opening = core.get().drive(py, Attend::Now, |engine, effects| {
            let ticket = engine.open(timeout, resume, || waiter.clone(), effects)?;
            Ok(ticket.map(|ticket| Wait::new(core.share(py), waiter, Ok(ticket))))
        })?;
        match opening {
            Ok(wait) => return Ok(wait),
            Err(error) => unless_replaced(lender, &core, error)?,
        }
    }
}

/// Blocks until `wait` is over. Gives another if its pool was replaced meanwhile.
pub fn resume_open(lender: &Bound<'_, Lender>, wait: &Wait) -> PyResult<Option<Wait>> {
    let Outcome::Failed(error) = wait.block(lender.py())? else { return Ok(None) };
    unless_replaced(lender, &wait.core, error)?;
    begin_open(lender, Timeout::Default, wait.ticket)
}
