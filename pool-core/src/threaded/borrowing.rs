//! The ways to get a lease, written once for [`Pool`](crate::Pool) and [`Global`](crate::Global).

use super::exchange::{Exchange, Find};
use super::factory::Factory;
use super::lease::{Lease, Scope};
use crate::Error;
use crate::engine::{Borrower, Conversation, PoolId, Request, Site, SystemClock, Timeout, claim};

const WAITS: &str = "a call that waits ends with a loan or an error";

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

    fn conversation(self, borrower: Borrower) -> Conversation {
        let Self { timeout, priority, .. } = self;
        Conversation::borrow(Request { timeout, priority, ..Request::new(borrower) })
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
pub(super) unsafe trait Source<F: Factory>: Find<F> + Sized + Sync {
    fn id(&self) -> PoolId;

    /// The fast path. If `is_broken` rejects the loan, the error is what `pin` made just before the
    /// loan ended.
    #[inline(always)]
    fn claim_or_pin<P>(
        &self,
        borrower: &Borrower,
        pin: impl FnOnce() -> P,
    ) -> Result<Lease<F>, Option<P>> {
        let loan = claim(self.id(), borrower, &SystemClock).ok_or(None)?;
        // SAFETY: the loan is new, and `id` is that of a pool of `F`.
        let lease = unsafe { Lease::<F>::new(loan) };
        if lease.pooled().driver.hooks.is_broken.is_none() {
            Ok(lease)
        } else {
            unless_broken(lease, pin).map_err(Some)
        }
    }

    #[inline(always)]
    fn claim(&self, borrower: &Borrower) -> Option<Lease<F>> {
        self.claim_or_pin(borrower, || ()).ok()
    }

    #[inline(always)]
    fn claim_for(&self, options: Acquire) -> Option<Lease<F>> {
        self.claim(&Borrower::thread(options.site))
    }

    #[inline]
    fn lend(&self, options: Acquire) -> Result<Lease<F>, Error> {
        self.claim_for(options).map_or_else(|| self.wait_for(options), Ok)
    }

    #[inline(never)]
    fn wait_for(&self, options: Acquire) -> Result<Lease<F>, Error> {
        let conversation = options.conversation(Borrower::thread(options.site));
        Ok(Exchange::new(self, conversation)?.block()?.lease().expect(WAITS))
    }

    #[inline]
    fn lend_async(&self, options: Acquire) -> impl Future<Output = Result<Lease<F>, Error>> + Send {
        async move {
            let borrower = Borrower::task(options.site);
            if let Some(lease) = self.claim(&borrower) {
                return Ok(lease);
            }
            let mut exchange = Exchange::new(self, options.conversation(borrower))?;
            let end = std::future::poll_fn(|context| exchange.poll(context)).await?;
            Ok(end.lease().expect(WAITS))
        }
    }

    #[inline]
    fn try_lend(&self, options: Acquire) -> Result<Option<Lease<F>>, Error> {
        if let Some(lease) = self.claim_for(options) {
            return Ok(Some(lease));
        }
        let conversation = Conversation::try_borrow(Borrower::thread(options.site));
        Ok(Exchange::new(self, conversation)?.block()?.lease())
    }

    fn wait_until_open(&self, timeout: Timeout) -> Result<(), Error> {
        Exchange::new(self, Conversation::open(timeout))?.block().map(drop)
    }

    #[inline]
    fn scoped<T, E: From<Error> + 'static>(
        &self,
        options: Acquire,
        body: impl FnOnce(&mut F::Resource) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut scope = Scope::new(self.lend(options)?);
        let result = body(scope.resource());
        scope.finish(result)
    }

    async fn scoped_async<T, E: From<Error> + 'static>(
        &self,
        options: Acquire,
        body: impl AsyncFnOnce(&mut F::Resource) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut scope = Scope::new(self.lend_async(options).await?);
        let result = body(scope.resource()).await;
        scope.finish(result)
    }
}

/// Runs `is_broken` on a claimed loan, and fails if the pool has had to take it back.
#[inline(never)]
fn unless_broken<F: Factory, P>(lease: Lease<F>, pin: impl FnOnce() -> P) -> Result<Lease<F>, P> {
    let Err(fault) = lease.check_broken() else { return Ok(lease) };
    let (driver, pinned) = (lease.pooled().driver.clone(), pin());
    driver.drive(|engine, effects| engine.reject(lease.into_raw(), fault, effects));
    Err(pinned)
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
        /// takes any other. A failure does not mean that nothing is ready.
        ///
        /// The pool may be freed while `is_broken` runs, and then only the loan keeps it alive. So `pin`
        /// runs before a broken loan ends, and its result is the error.
        #[inline(always)]
        #[doc(hidden)]
        pub fn claim_at<P>(
            &self,
            site: $crate::engine::Site,
            pin: impl FnOnce() -> P,
        ) -> Result<Lease<F>, Option<P>> {
            self.claim_or_pin(&$crate::engine::Borrower::thread(site), pin)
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
        /// If `body` panics or fails, the resource is destroyed, unless
        /// [`keep_on`](crate::Builder::keep_on) accepts the error.
        #[inline]
        #[track_caller]
        pub fn with<T, E: From<Error> + 'static>(
            &self,
            body: impl FnOnce(&mut F::Resource) -> Result<T, E>,
        ) -> Result<T, E> {
            self.scoped(Acquire::new(), body)
        }

        /// As [`with`](Self::with), for an async body. Cancelling the body discards the resource.
        #[track_caller]
        pub fn with_async<T, E: From<Error> + 'static>(
            &self,
            body: impl AsyncFnOnce(&mut F::Resource) -> Result<T, E>,
        ) -> impl Future<Output = Result<T, E>> {
            self.scoped_async(Acquire::new(), body)
        }
    };
}
pub(super) use borrowing_methods;
