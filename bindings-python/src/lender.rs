//! The borrowing methods of pools and singletons, written once for threads and tasks.

use crate::acquisition::Acquisition;
use crate::core::{Attend, Core};
use crate::errors::raise;
use crate::holding::Holding;
use crate::interpreter::{Exclusive, Strong, allocate, call_method};
use crate::lease::{AsyncLease, Lease, Scope};
use crate::site;
use crate::values::Optional;
use crate::wait::{Wait, Waiter};
use millpond::engine::{Acquired, Borrower, Outcome, Request, Site, Ticket, Timeout};
use millpond::{Error, ErrorKind};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern};

/// What one call asks for.
#[derive(Clone, Copy)]
pub struct Ask {
    site: Site,
    timeout: Timeout,
    priority: i32,
}

impl Ask {
    #[inline(always)]
    fn new(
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
}

pub enum Progress {
    Lent(Holding),
    Queued(Wait),
}

/// Something with a pool behind it. Its `_resolve()` gives the core to use whenever the last one will
/// not do: at first use, on another event loop, or once it has closed.
#[pyclass(frozen, subclass, module = "millpond._native")]
#[derive(Default)]
pub struct Lender {
    core: Exclusive<Option<Strong<Core>>>,
}

#[pymethods]
impl Lender {
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.core.with(|core| core.iter().try_for_each(|core| core.traverse(&visit)))
    }
}

#[cold]
fn resolve(lender: &Bound<'_, Lender>) -> PyResult<Strong<Core>> {
    let core = call_method(lender, intern!(lender.py(), "_resolve"), [])?.cast_into::<Core>()?;
    lender.get().core.replace(Some(core.clone().into()));
    Ok(core.into())
}

#[inline(always)]
fn approach(lender: &Bound<'_, Lender>, site: Site) -> PyResult<(Strong<Core>, Borrower)> {
    let py = lender.py();
    if let Some(core) = lender.get().core.with(|core| core.as_ref().map(|core| core.share(py)))
        && let Some(borrower) = core.get().borrower(py, site)?
    {
        return Ok((core, borrower));
    }
    let core = resolve(lender)?;
    let borrower = core.get().borrower(py, site)?;
    Ok((core, borrower.unwrap_or(Borrower::task(site))))
}

/// Succeeds if `core` has closed only because another has taken its place.
#[cold]
fn unless_replaced(lender: &Bound<'_, Lender>, core: &Strong<Core>, error: Error) -> PyResult<()> {
    if error.kind() == ErrorKind::PoolClosed && !resolve(lender)?.is(&**core) {
        return Ok(());
    }
    Err(raise(lender.py(), error))
}

/// Gets a resource, or a place in the queue.
#[inline(always)]
pub fn request(
    lender: &Bound<'_, Lender>,
    ask: &Ask,
    resume: Option<Ticket>,
) -> PyResult<Progress> {
    let py = lender.py();
    loop {
        let (core, borrower) = approach(lender, ask.site)?;
        let progress = match core.get().engine.claim(&borrower) {
            Some(loan) => Some(Progress::Lent(Holding::new(core, loan))),
            None => {
                let request =
                    Request { borrower, timeout: ask.timeout, priority: ask.priority, resume };
                ask_ledger(lender, core, &request)?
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
    request: &Request,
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
    progress.map(Some).or_else(|error| unless_replaced(lender, &core, error).map(|()| None))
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
            if let Some(holding) = Holding::new(wait.core.share(py), loan).vet(py, true)? {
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

fn try_lend(lender: &Bound<'_, Lender>) -> PyResult<Option<Holding>> {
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
                if let Some(holding) = unseen.vet(py, false)? {
                    return Ok(Some(holding));
                }
            }
            Err(error) => unless_replaced(lender, &core, error)?,
        }
    }
}

/// Lends to threads.
#[pyclass(frozen, subclass, generic, extends = Lender, module = "millpond._native")]
pub struct ThreadLender;

#[pymethods]
impl ThreadLender {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs), text_signature = "(*args, **kwargs)")]
    fn new(
        _args: &Bound<'_, PyTuple>,
        _kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyClassInitializer<Self> {
        PyClassInitializer::from(Lender::default()).add_subclass(Self)
    }

    /// Lends a resource for the length of a `with` block.
    ///
    /// If the block is interrupted or times out, the resource is discarded. After any other error it
    /// is reset, or discarded if it has no reset. `timeout` and `priority` are as for `acquire`.
    #[pyo3(signature = (timeout = Optional::OMITTED, *, priority = Optional::OMITTED))]
    #[pyo3(text_signature = "($self, timeout=..., *, priority=0)")]
    fn borrow<'py>(
        slf: &Bound<'py, Self>,
        timeout: Optional<'_, '_>,
        priority: Optional<'_, '_>,
    ) -> PyResult<Bound<'py, Scope>> {
        allocate(
            slf.py(),
            Scope::new(slf.as_super().clone().into(), Ask::new(slf.py(), timeout, priority)?),
        )
    }

    /// Waits for a resource, and returns a lease that must be released.
    ///
    /// `timeout` is in seconds or a timedelta, and defaults to `acquire_timeout`; `None` is no limit.
    /// A higher `priority` is served first.
    #[pyo3(signature = (timeout = Optional::OMITTED, *, priority = Optional::OMITTED))]
    #[pyo3(text_signature = "($self, timeout=..., *, priority=0)")]
    fn acquire<'py>(
        slf: &Bound<'py, Self>,
        timeout: Optional<'_, '_>,
        priority: Optional<'_, '_>,
    ) -> PyResult<Bound<'py, Lease>> {
        allocate(
            slf.py(),
            Lease::new(lend(slf.as_super(), &Ask::new(slf.py(), timeout, priority)?)?),
        )
    }

    /// Returns a lease if a resource is ready. Otherwise starts getting one ready, and returns `None`.
    fn try_acquire<'py>(slf: &Bound<'py, Self>) -> PyResult<Option<Bound<'py, Lease>>> {
        try_lend(slf.as_super())?.map(|it| allocate(slf.py(), Lease::new(it))).transpose()
    }
}

/// Lends to asyncio tasks.
#[pyclass(frozen, subclass, generic, extends = Lender, module = "millpond._native")]
pub struct TaskLender;

#[pymethods]
impl TaskLender {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs), text_signature = "(*args, **kwargs)")]
    fn new(
        _args: &Bound<'_, PyTuple>,
        _kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyClassInitializer<Self> {
        PyClassInitializer::from(Lender::default()).add_subclass(Self)
    }

    /// Lends a resource for the length of an `async with` block.
    ///
    /// If the block is cancelled or times out, the resource is discarded. After any other error it is
    /// reset, or discarded if it has no reset. `timeout` and `priority` are as for `acquire`.
    #[pyo3(signature = (timeout = Optional::OMITTED, *, priority = Optional::OMITTED))]
    #[pyo3(text_signature = "($self, timeout=..., *, priority=0)")]
    fn borrow<'py>(
        slf: &Bound<'py, Self>,
        timeout: Optional<'_, '_>,
        priority: Optional<'_, '_>,
    ) -> PyResult<Bound<'py, Acquisition>> {
        allocate(
            slf.py(),
            Acquisition::new(slf.as_super().clone().into(), Ask::new(slf.py(), timeout, priority)?),
        )
    }

    /// Await it for a lease that must be released. Cancelling it loses nothing.
    ///
    /// `timeout` is in seconds or a timedelta, and defaults to `acquire_timeout`; `None` is no limit.
    /// A higher `priority` is served first.
    #[pyo3(signature = (timeout = Optional::OMITTED, *, priority = Optional::OMITTED))]
    #[pyo3(text_signature = "($self, timeout=..., *, priority=0)")]
    fn acquire<'py>(
        slf: &Bound<'py, Self>,
        timeout: Optional<'_, '_>,
        priority: Optional<'_, '_>,
    ) -> PyResult<Bound<'py, Acquisition>> {
        Self::borrow(slf, timeout, priority)
    }

    /// Returns a lease if a resource is ready. Otherwise starts getting one ready, and returns `None`.
    /// It never waits, so it is not awaited.
    fn try_acquire<'py>(slf: &Bound<'py, Self>) -> PyResult<Option<Bound<'py, AsyncLease>>> {
        try_lend(slf.as_super())?.map(|it| allocate(slf.py(), AsyncLease::new(it))).transpose()
    }
}
