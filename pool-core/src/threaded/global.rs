//! The process-wide singleton.

use super::borrowing::{Acquire, Source, borrowing_methods};
use super::driver::Driver;
use super::exchange::Find;
use super::factory::Factory;
use super::lease::Lease;
use super::observer::{Observation, Observer, Registration};
use super::pool::Pool;
use crate::engine::{Dialect, Engine, PoolId, Timeout};
use crate::{CloseReport, Error, ResourceInfo, Stats};
use arc_swap::ArcSwapOption;
use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A pool to keep in a `static`, and configure at start-up.
///
/// ```
/// use millpond::{Call, Factory, Global, Pool};
///
/// struct Buffers;
/// impl Factory for Buffers {
///     type Resource = Vec<u8>;
///     type Error = std::convert::Infallible;
///     fn create(&self, _: &Call) -> Result<Vec<u8>, Self::Error> {
///         Ok(vec![0; 1 << 20])
///     }
/// }
///
/// static BUFFERS: Global<Buffers> = Global::new();
///
/// BUFFERS.configure(Pool::builder(Buffers).max_size(4).build()?)?;
/// assert_eq!(BUFFERS.acquire()?.len(), 1 << 20);
/// # Ok::<(), millpond::Error>(())
/// ```
pub struct Global<F: Factory> {
    /// The pool's id, which is all that the fast path needs. If it is out of date it names a closed pool,
    /// which has nothing to claim.
    id: AtomicU64,
    /// This is lock-free, since a forked child could inherit a lock that is held.
    pool: ArcSwapOption<Pool<F>>,
    dialect: Dialect,
}

impl<F: Factory> Global<F> {
    /// An unconfigured singleton.
    pub const fn new() -> Self {
        Self::speaking(Dialect::Rust)
    }

    /// An unconfigured singleton whose errors are worded for a binding's users.
    pub const fn speaking(dialect: Dialect) -> Self {
        Self { id: AtomicU64::new(0), pool: ArcSwapOption::const_empty(), dialect }
    }

    /// Makes `pool` the singleton. Fails while an earlier one is open; if threads race, one wins.
    pub fn configure(&self, pool: Pool<F>) -> Result<(), Error> {
        let pool = Arc::new(pool);
        let is_open = |pool: &Option<Arc<Pool<F>>>| pool.as_ref().is_some_and(|it| !it.is_closed());
        let mut won = false;
        let old = self.pool.rcu(|current| {
            won = !is_open(current);
            if won { Some(pool.clone()) } else { current.clone() }
        });
        if !won {
            return Err(self.dialect.already_configured());
        }
        old.inspect(|old| self.pass_on_observers(old));
        Ok(())
    }

    /// Makes `pool` the singleton and closes the old one without waiting. Callers who were waiting
    /// move to the new pool. To wait for the old one to drain, call `close` on the result.
    pub fn replace(&self, pool: Pool<F>) -> Option<Pool<F>> {
        let id = pool.id();
        // This comes first too, so that the observers miss none of the new pool's loans.
        if let Ok(observers) = self.peek(|old| old.driver().observers.all()) {
            pool.add_observers(&observers);
        }
        let old = self.pool.swap(Some(Arc::new(pool))).filter(|old| old.id() != id)?;
        self.pass_on_observers(&old);
        old.driver().drive(Engine::begin_close);
        Some(Pool::clone(&old))
    }

    fn pass_on_observers(&self, old: &Pool<F>) {
        self.add_observers(&old.driver().observers.all()).expect("a pool has taken its place");
    }

    /// Adds them again if the pool was replaced meanwhile, since its own were perhaps passed on too soon.
    fn add_observers(&self, added: &[Arc<Registration>]) -> Result<(), Error> {
        loop {
            let pool = self.pool()?;
            pool.add_observers(added);
            if self.peek(|it| it.id())? == pool.id() {
                return Ok(());
            }
        }
    }

    /// The pool that is the singleton now.
    pub fn pool(&self) -> Result<Pool<F>, Error> {
        self.peek(Pool::clone)
    }

    /// Looks at the pool without cloning it. `look` must neither wait nor run user code.
    fn peek<T>(&self, look: impl FnOnce(&Pool<F>) -> T) -> Result<T, Error> {
        self.pool.load().as_deref().map(look).ok_or_else(|| self.dialect.unconfigured())
    }

    borrowing_methods!();

    /// See [`Pool::open`].
    pub fn open(&self) -> Result<(), Error> {
        self.open_within(Timeout::Default)
    }

    /// See [`Pool::open_within`].
    pub fn open_within(&self, timeout: impl Into<Timeout>) -> Result<(), Error> {
        self.wait_until_open(timeout.into())
    }

    /// See [`Pool::stats`].
    pub fn stats(&self) -> Result<Stats, Error> {
        self.peek(Pool::stats)
    }

    /// See [`Pool::snapshot`].
    pub fn snapshot(&self) -> Result<Vec<ResourceInfo>, Error> {
        self.peek(Pool::snapshot)
    }

    /// See [`Pool::observe`]. A singleton's observers pass to the pool that takes its place.
    pub fn observe(&self, observer: impl Observer) -> Result<Observation, Error> {
        let (registration, observation) = Registration::new(observer);
        self.add_observers(&[registration]).map(|()| observation)
    }

    /// See [`Pool::resize`].
    pub fn resize(&self, max_size: usize) -> Result<(), Error> {
        self.pool()?.resize(max_size)
    }

    /// See [`Pool::retire_all`].
    pub fn retire_all(&self) -> Result<(), Error> {
        self.pool().map(|pool| pool.retire_all())
    }

    /// See [`Pool::close`]. The singleton can then be configured again.
    pub fn close(&self) -> Result<CloseReport, Error> {
        Ok(self.pool()?.close())
    }
}

// SAFETY: `id` is 0, which no pool has, or is copied from a `Pool<F>`.
unsafe impl<F: Factory> Source<F> for Global<F> {
    #[inline]
    fn id(&self) -> PoolId {
        PoolId(self.id.load(Relaxed))
    }
}

impl<F: Factory> Find<F> for Global<F> {
    fn find(&self) -> Result<Cow<'_, Arc<Driver<F>>>, Error> {
        self.peek(|pool| {
            if self.id() != pool.id() {
                self.id.store(pool.id().0, Relaxed);
            }
            Cow::Owned(pool.driver().clone())
        })
    }
}

impl<F: Factory> Default for Global<F> {
    fn default() -> Self {
        Self::new()
    }
}
