//! The ways to get a lease, written once for [`Pool`](crate::Pool) and [`Global`](crate::Global).

use super::driver::{Driver, Waiter};
use super::factory::Factory;
use super::lease::{Lease, Scope};
use super::mailbox::{Mail, Sleeper};
use crate::engine::{
    Acquired, Borrower, Loan, Outcome, PoolId, Request, Site, SystemClock, Ticket, Timeout, claim,
};
use crate::platform::fork_depth;
use crate::{Error, ErrorKind};
use std::borrow::Cow;
use std::sync::Arc;
use std::task::{Context, Poll};

/// The options of one call.
#[derive(Clone, Copy, Debug)]
pub struct Acquire {
    timeout: Timeout,
    priority: i32,
    site: Site,
}

impl Acquire {
    /// The pool's timeout and priority 0. Leaks and timeouts will name this line.
    #[inline]
    #[track_caller]
    pub fn new() -> Self {
        Self::at(Site::caller())
    }

    /// As [`new`](Self::new), for a binding that knows the site in its own language.
    #[inline]
    pub fn at(site: Site) -> Self {
        Self { timeout: Timeout::Default, priority: 0, site }
    }

    /// How long this call may wait: a `Duration`, or `None` for no limit.
    #[inline]
    #[must_use]
    pub fn timeout(self, timeout: impl Into<Timeout>) -> Self {
        Self { timeout: timeout.into(), ..self }
    }

    /// Higher priorities are served first.
    #[inline]
    #[must_use]
    pub fn priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    fn request(self, borrower: Borrower) -> Request {
        Request { borrower, timeout: self.timeout, priority: self.priority, resume: None }
    }
}

impl Default for Acquire {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

/// Something that has a pool of `F` behind it.
///
/// # Safety
/// `id` is that of a pool of `F`, or of no pool.
pub(super) unsafe trait Source<F: Factory>: Sync {
    fn id(&self) -> PoolId;

    fn driver(&self) -> Result<Cow<'_, Arc<Driver<F>>>, Error>;

    /// Whether another pool has taken the place of this closed one.
    fn has_replaced(&self, closed: &Arc<Driver<F>>) -> bool;

    #[inline(always)]
    fn claim(&self, borrower: &Borrower) -> Option<Lease<F>> {
        // SAFETY: the loan is new, and `id` is that of a pool of `F`.
        vet(unsafe { Lease::new(claim(self.id(), borrower, &SystemClock)?) }, false)
    }

    #[inline(always)]
    fn claim_for(&self, options: Acquire) -> Option<Lease<F>> {
        self.claim(&Borrower::thread(options.site))
    }

    #[inline]
    fn lend(&self, options: Acquire) -> Result<Lease<F>, Error> {
        let wait = || self.wait_for(options.request(Borrower::thread(options.site)));
        self.claim_for(options).map_or_else(wait, Ok)
    }

    #[inline(never)]
    fn wait_for(&self, mut request: Request) -> Result<Lease<F>, Error> {
        loop {
            let progress = match self.ask(&mut request)? {
                Progress::Queued(mut wait) => {
                    let outcome = wait.driver.wait(wait.ticket, &wait.mailbox);
                    self.conclude(&mut wait, outcome, &mut request)?
                }
                Progress::Over(lease) => lease,
            };
            if let Some(lease) = progress {
                return Ok(lease);
            }
        }
    }

    #[inline]
    fn lend_async(&self, options: Acquire) -> impl Future<Output = Result<Lease<F>, Error>> + Send {
        async move {
            let borrower = Borrower::task(options.site);
            if let Some(lease) = self.claim(&borrower) {
                return Ok(lease);
            }
            let mut request = options.request(borrower);
            loop {
                let progress = match self.ask(&mut request)? {
                    Progress::Queued(mut wait) => {
                        let outcome = std::future::poll_fn(|context| wait.poll(context)).await;
                        self.conclude(&mut wait, outcome, &mut request)?
                    }
                    Progress::Over(lease) => lease,
                };
                if let Some(lease) = progress {
                    return Ok(lease);
                }
            }
        }
    }

    #[inline]
    fn ask(&self, request: &mut Request) -> Result<Progress<'_, F>, Error> {
        let (driver, mut mailbox) = (self.driver()?, None);
        let name = || mailbox.insert(Waiter::default()).clone();
        match driver.drive(|engine, effects| engine.acquire(request, name, effects)) {
            Ok(Acquired::Lent(loan)) => {
                // SAFETY: the loan is new, and from this driver.
                Ok(Progress::Over(unsafe { accept(loan, Some(request), false) }))
            }
            Ok(Acquired::Queued(ticket)) => {
                driver.revive_threads();
                request.resume = Some(ticket);
                let (mailbox, pending_in) = (mailbox.expect("named if queued"), Some(fork_depth()));
                Ok(Progress::Queued(Wait { driver, mailbox, ticket, pending_in }))
            }
            Err(error) => self.unless_replaced(&driver, error).map(Progress::Over),
        }
    }

    /// `None` means that the caller should ask again.
    fn conclude(
        &self,
        wait: &mut Wait<'_, F>,
        outcome: Outcome,
        request: &mut Request,
    ) -> Result<Option<Lease<F>>, Error> {
        wait.pending_in = None;
        match outcome {
            // SAFETY: the loan is new, and from this wait's driver.
            Outcome::Lent(loan) => Ok(unsafe { accept(loan, Some(request), true) }),
            Outcome::Failed(error) => self.unless_replaced(&wait.driver, error),
            other => unreachable!("acquire ended with {other:?}"),
        }
    }

    fn wait_until_open(&self, timeout: Timeout) -> Result<(), Error> {
        let mut resume = None;
        loop {
            let (driver, mailbox) = (self.driver()?, Waiter::default());
            let opening =
                driver.drive(|engine, fx| engine.open(timeout, resume, || mailbox.clone(), fx));
            driver.revive_threads();
            let error = match opening {
                Ok(None) => return Ok(()),
                Ok(Some(ticket)) => {
                    let Outcome::Failed(error) = driver.wait(ticket, &mailbox) else {
                        return Ok(());
                    };
                    resume = Some(ticket);
                    error
                }
                Err(error) => error,
            };
            self.unless_replaced::<()>(&driver, error)?;
        }
    }

    fn unless_replaced<T>(
        &self,
        driver: &Arc<Driver<F>>,
        error: Error,
    ) -> Result<Option<T>, Error> {
        let is_replaced = error.kind() == ErrorKind::PoolClosed && self.has_replaced(driver);
        if is_replaced { Ok(None) } else { Err(error) }
    }

    #[inline]
    fn try_lend(&self, options: Acquire) -> Result<Option<Lease<F>>, Error> {
        let borrower = Borrower::thread(options.site);
        let mut lease = self.claim(&borrower);
        while lease.is_none() {
            let driver = self.driver()?;
            lease = match driver.drive(|engine, effects| engine.try_acquire(&borrower, effects)) {
                // SAFETY: the loan is new, and from this driver.
                Ok(Some(loan)) => unsafe { accept(loan, None, false) },
                Ok(None) => {
                    driver.revive_threads();
                    break;
                }
                Err(error) => self.unless_replaced(&driver, error)?,
            };
        }
        Ok(lease)
    }

    #[inline]
    fn scoped<T, E: From<Error> + std::fmt::Debug>(
        &self,
        options: Acquire,
        body: impl FnOnce(&mut F::Resource) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut scope = Scope::new(self.lend(options)?);
        let result = body(scope.resource());
        scope.finish(result)
    }

    async fn scoped_async<T, E: From<Error> + std::fmt::Debug>(
        &self,
        options: Acquire,
        body: impl AsyncFnOnce(&mut F::Resource) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut scope = Scope::new(self.lend_async(options).await?);
        let result = body(scope.resource()).await;
        scope.finish(result)
    }
}

/// Runs the hooks that a loan from the ledger needs, and gives nothing if the pool has had to take it back.
///
/// # Safety
/// As for [`Lease::new`].
#[inline]
unsafe fn accept<F: Factory>(
    loan: Loan,
    request: Option<&mut Request>,
    was_waited_for: bool,
) -> Option<Lease<F>> {
    // SAFETY: as the caller promises.
    let lease = unsafe { Lease::<F>::new(loan) };
    vet(if loan.has_unread_reply() { lease.read_reply(request)? } else { lease }, was_waited_for)
}

/// Runs `is_broken` on a new loan, and gives nothing if the pool has had to take it back.
#[inline(always)]
fn vet<F: Factory>(lease: Lease<F>, was_waited_for: bool) -> Option<Lease<F>> {
    if lease.pooled().driver.hooks.is_broken.is_none() {
        return Some(lease);
    }
    inspect(lease, was_waited_for)
}

#[inline(never)]
fn inspect<F: Factory>(lease: Lease<F>, was_waited_for: bool) -> Option<Lease<F>> {
    let driver = &lease.pooled().driver;
    match lease.inspect() {
        Ok(()) if was_waited_for => driver.drive(|engine, fx| engine.approve(lease.loan(), fx)),
        Ok(()) => {}
        Err(fault) => {
            let driver = driver.clone();
            driver.drive(|engine, effects| engine.reject(lease.into_raw(), fault, effects));
            return None;
        }
    }
    Some(lease)
}

pub(super) enum Progress<'a, F: Factory> {
    Queued(Wait<'a, F>),
    /// Without a lease, the caller should ask again.
    Over(Option<Lease<F>>),
}

/// A place in the queue. Dropping it gives up the place, or the resource that has come for it.
pub(super) struct Wait<'a, F: Factory> {
    driver: Cow<'a, Arc<Driver<F>>>,
    mailbox: Waiter,
    ticket: Ticket,
    /// The process whose queue has the ticket, until the outcome has been collected.
    pending_in: Option<u16>,
}

impl<F: Factory> Wait<'_, F> {
    fn poll(&self, context: &Context<'_>) -> Poll<Outcome> {
        if self.pending_in != Some(fork_depth()) {
            return Poll::Ready(Outcome::Failed(Error::stale_lease()));
        }
        match self.mailbox.collect(|| Sleeper::Task(context.waker().clone())) {
            Some(Mail::Outcome(outcome)) => Poll::Ready(outcome),
            _ => Poll::Pending,
        }
    }
}

impl<F: Factory> Drop for Wait<'_, F> {
    fn drop(&mut self) {
        if self.pending_in == Some(fork_depth()) {
            self.driver.undo(self.mailbox.close());
            self.driver.drive(|engine, effects| engine.cancel(self.ticket, effects));
        }
    }
}

/// The public borrowing methods of a type that is a [`Source`].
macro_rules! borrowing_methods {
    () => {
        /// Borrows a resource, blocking for up to `acquire_timeout`.
        #[inline]
        #[track_caller]
        pub fn acquire(&self) -> Result<Lease<F>, Error> {
            self.lend(Acquire::new())
        }

        /// Borrows a resource, with a timeout or priority for this call.
        #[inline]
        pub fn acquire_with(&self, options: Acquire) -> Result<Lease<F>, Error> {
            self.lend(options)
        }

        /// Borrows a resource if one is ready. Otherwise starts getting one ready, and gives nothing.
        #[inline]
        #[track_caller]
        pub fn try_acquire(&self) -> Result<Option<Lease<F>>, Error> {
            self.try_lend(Acquire::new())
        }

        /// As [`try_acquire`](Self::try_acquire), for a binding. Only the site is used.
        #[inline]
        pub fn try_acquire_with(&self, options: Acquire) -> Result<Option<Lease<F>>, Error> {
            self.try_lend(options)
        }

        /// Only the lock-free path of `try_acquire_with`, for a binding that must do more before it
        /// takes any other. Giving nothing does not mean that nothing is ready.
        #[inline(always)]
        #[doc(hidden)]
        pub fn claim_with(&self, options: Acquire) -> Option<Lease<F>> {
            self.claim_for(options)
        }

        /// Borrows a resource without blocking, on any async runtime.
        ///
        /// Cancel-safe: dropping the future gives up its place, and passes on a resource that had
        /// come for it. A `reset` still runs on the thread that drops the lease.
        #[inline]
        #[track_caller]
        pub fn acquire_async(&self) -> impl Future<Output = Result<Lease<F>, Error>> + Send {
            self.lend_async(Acquire::new())
        }

        /// As [`acquire_async`](Self::acquire_async), with a timeout or priority for this call.
        #[inline]
        pub fn acquire_async_with(
            &self,
            options: Acquire,
        ) -> impl Future<Output = Result<Lease<F>, Error>> + Send {
            self.lend_async(options)
        }

        /// Runs `body` with a resource, and never lets the next borrower have it dirty.
        ///
        /// If `body` panics, or its error's `Debug` form speaks of a timeout, a cancellation or an
        /// abort, the resource is discarded. After any other error it is reset and made suspect if
        /// there is a `reset`, else discarded. To decide for yourself, use [`Lease::end`].
        #[inline]
        #[track_caller]
        pub fn with<T, E: From<Error> + std::fmt::Debug>(
            &self,
            body: impl FnOnce(&mut F::Resource) -> Result<T, E>,
        ) -> Result<T, E> {
            self.scoped(Acquire::new(), body)
        }

        /// As [`with`](Self::with), for an async body. Cancelling the body discards the resource.
        #[track_caller]
        pub fn with_async<T, E: From<Error> + std::fmt::Debug>(
            &self,
            body: impl AsyncFnOnce(&mut F::Resource) -> Result<T, E>,
        ) -> impl Future<Output = Result<T, E>> {
            self.scoped_async(Acquire::new(), body)
        }
    };
}
pub(super) use borrowing_methods;
