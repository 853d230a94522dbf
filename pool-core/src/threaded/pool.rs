//! The threaded pool's handle, and what closes it.

use super::borrowing::{Acquire, Source, borrowing_methods};
use super::driver::Driver;
use super::exchange::{Find, close};
use super::factory::{Factory, OptionalHooks};
use super::lease::Lease;
use super::observer::{Observation, Observer, Registration};
use crate::engine::{CloseWait, Engine, Options, PoolId, Timeout, Value};
use crate::{CloseReport, Error, ResourceInfo, Stats};
use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

/// How long dropping a pool waits for its idle resources to be destroyed. Enough for a goodbye to a
/// server, and too little for a hung `destroy` to hold up an exit.
const DROP_PATIENCE: Duration = Duration::from_millis(500);

/// A pool of `F`'s resources, for threads and async tasks. Clones share one pool, which closes when
/// the last is dropped; leases still out stay valid.
pub struct Pool<F: Factory> {
    id: PoolId,
    owner: Arc<Owner<F>>,
}

/// What the handles share. Resources and jobs hold the driver only, so they never keep a pool open.
struct Owner<F: Factory>(Arc<Driver<F>>);

impl<F: Factory> Drop for Owner<F> {
    fn drop(&mut self) {
        if !self.0.engine.is_closed() {
            close(&self.0, CloseWait::Destroys, DROP_PATIENCE.into());
        }
    }
}

impl<F: Factory> Pool<F> {
    pub(super) fn assemble(
        factory: F,
        hooks: OptionalHooks<F::Resource>,
        options: Options,
    ) -> Result<Self, Error> {
        let driver = Arc::new(Driver::new(factory, hooks, options)?);
        Ok(Self { id: driver.engine.id(), owner: Arc::new(Owner(driver)) })
    }

    #[inline]
    pub(super) fn driver(&self) -> &Arc<Driver<F>> {
        &self.owner.0
    }

    borrowing_methods!();

    /// Waits for `min_size` resources, and at least one. Fails with the factory's error as its source.
    pub fn open(&self) -> Result<(), Error> {
        self.open_within(Timeout::Default)
    }

    /// As [`open`](Self::open), with another timeout than `acquire_timeout`.
    pub fn open_within(&self, timeout: impl Into<Timeout>) -> Result<(), Error> {
        self.wait_until_open(timeout.into())
    }

    /// The pool's name.
    pub fn name(&self) -> &str {
        self.driver().engine.options().name()
    }

    /// The counts and totals.
    pub fn stats(&self) -> Stats {
        self.driver().engine.stats()
    }

    /// One row for each resource, oldest first.
    pub fn snapshot(&self) -> Vec<ResourceInfo> {
        self.driver().engine.snapshot()
    }

    /// Tells `observer` of every event, and of each loan that is asked for from now on, until the result is
    /// [stopped](Observation::stop). While a pool has an observer, every loan takes the pool's lock.
    pub fn observe(&self, observer: impl Observer) -> Observation {
        let (registration, observation) = Registration::new(observer);
        self.add_observers(&[registration]);
        observation
    }

    pub(super) fn add_observers(&self, added: &[Arc<Registration>]) {
        self.driver().observers.update(added, &self.driver().engine);
    }

    /// Changes `max_size`. A pool that is now too big shrinks as loans return.
    pub fn resize(&self, max_size: usize) -> Result<(), Error> {
        self.resize_between(None, max_size)
    }

    /// Changes whichever of `min_size` and `max_size` is given.
    pub fn resize_between(
        &self,
        min_size: impl Into<Option<usize>>,
        max_size: impl Into<Option<usize>>,
    ) -> Result<(), Error> {
        let value = |size: Option<usize>| size.map(|size| Value::Int(size as i128));
        let (min_size, max_size) = (value(min_size.into()), value(max_size.into()));
        self.driver().drive(|engine, effects| engine.resize(max_size, min_size, effects))
    }

    /// Replaces every resource, the lent ones when they return: for a failover or new credentials.
    pub fn retire_all(&self) {
        self.driver().drive(Engine::retire_all);
    }

    /// Fails the waiters, destroys the idle resources, and waits up to 30 s for the rest. A later
    /// release destroys its resource. It can be repeated, and a closed pool stays closed. From one of
    /// the pool's own hooks it waits for nothing.
    pub fn close(&self) -> CloseReport {
        self.close_within(Timeout::Default)
    }

    /// As [`close`](Self::close), with another timeout.
    pub fn close_within(&self, timeout: impl Into<Timeout>) -> CloseReport {
        close(self.driver(), CloseWait::Everything, timeout.into())
    }

    /// As [`close_within`](Self::close_within), but waits only for the hooks that are running and not
    /// yet stuck.
    pub fn close_without_leases(&self, timeout: impl Into<Timeout>) {
        close(self.driver(), CloseWait::Hooks, timeout.into());
    }

    /// Whether the pool has been closed.
    pub fn is_closed(&self) -> bool {
        self.driver().engine.is_closed()
    }

    /// A handle that does not keep the pool open, for the pool's own hooks.
    pub fn downgrade(&self) -> WeakPool<F> {
        WeakPool(Arc::downgrade(&self.owner))
    }
}

// SAFETY: `id` is this pool's.
unsafe impl<F: Factory> Source<F> for Pool<F> {
    #[inline]
    fn id(&self) -> PoolId {
        self.id
    }
}

impl<F: Factory> Find<F> for Pool<F> {
    #[inline]
    fn find(&self) -> Result<Cow<'_, Arc<Driver<F>>>, Error> {
        Ok(Cow::Borrowed(&self.owner.0))
    }
}

impl<F: Factory> Clone for Pool<F> {
    fn clone(&self) -> Self {
        Self { id: self.id, owner: self.owner.clone() }
    }
}

impl<F: Factory> fmt::Debug for Pool<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("name", &self.name()).field("stats", &self.stats()).finish()
    }
}

/// A handle that does not keep its [`Pool`] open.
pub struct WeakPool<F: Factory>(Weak<Owner<F>>);

impl<F: Factory> WeakPool<F> {
    /// The pool, unless every [`Pool`] handle has been dropped.
    pub fn upgrade(&self) -> Option<Pool<F>> {
        self.0.upgrade().map(|owner| Pool { id: owner.0.engine.id(), owner })
    }
}

impl<F: Factory> Clone for WeakPool<F> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
