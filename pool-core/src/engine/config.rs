//! The little that a pool keeps outside its lock, and therefore keeps across a fork.

use super::slots::{PoolId, WARM};
use crate::clock::Span;
use crate::error::Error;
use crate::options::{IdleOrder, Limits, Options};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// Which optional hooks a pool has. Whether there is a `reset` is told with each
/// [`Created`](super::Created).
#[derive(Clone, Copy, Debug, Default)]
pub struct Hooks {
    /// There is a `validate`.
    pub validate: bool,
    /// There is an `is_broken`.
    pub is_broken: bool,
    /// There is an `abort`.
    pub abort: bool,
    /// Resources outlive `destroy`, so `abort` may safely run beside a `destroy` that hangs.
    pub garbage_collected: bool,
}

pub(super) struct Config {
    pub id: PoolId,
    pub options: Options,
    pub hooks: Hooks,
    /// How far the coarse clock may be behind.
    pub lag: Span,
    /// The shortest time after which a loan or a return can give the timer work, `reset` apart.
    pub shortest_timeout: Span,
    seed: Option<u64>,
    allows_hot: bool,
    /// `min_size` and `max_size` in one word, so that a forked child never sees half a resize.
    sizes: AtomicU64,
    closed: AtomicBool,
    observed: AtomicBool,
}

impl Config {
    pub fn new(
        options: Options,
        hooks: Hooks,
        lag: Duration,
        seed: Option<u64>,
    ) -> Result<Self, Error> {
        let limits = options.limits(options.min_size, options.max_size)?;
        let lag = Span::from(Some(lag));
        let if_validating = |span| if hooks.validate { span } else { Span::FOREVER };
        let stale_after = options.idle_timeout.min(if_validating(options.validate_after));
        let config = Self {
            id: PoolId::next(),
            allows_hot: options.idle_order == IdleOrder::Recent && stale_after.0 > WARM.0 + lag.0,
            shortest_timeout: (options.warn_leak_after.min(options.idle_timeout))
                .min(if_validating(options.validate_every)),
            options,
            hooks,
            lag,
            seed,
            sizes: AtomicU64::new(0),
            closed: AtomicBool::new(false),
            observed: AtomicBool::new(false),
        };
        config.save_sizes(limits);
        Ok(config)
    }

    /// Whether slots may be lent without the lock. That needs options under which any slot that was
    /// returned within `WARM` is fit to be lent next, and no observer, since such loans are not timed.
    #[inline]
    pub fn allows_hot(&self) -> bool {
        self.allows_hot && !self.is_observed()
    }

    /// A source of jitter. It differs by process, or forked children would all expire and retry in step.
    pub fn jitter(&self) -> fastrand::Rng {
        let random = || fastrand::u64(..) ^ u64::from(std::process::id());
        fastrand::Rng::with_seed(self.seed.unwrap_or_else(random))
    }

    /// Keeps the sizes for a forked child to start with.
    pub fn save_sizes(&self, limits: Limits) {
        self.sizes.store((limits.min_size as u64) << 32 | limits.max_size as u64, Relaxed);
    }

    pub fn saved_limits(&self) -> Limits {
        let sizes = self.sizes.load(Relaxed);
        let limits = self.options.limits((sizes >> 32) as usize, sizes as u32 as usize);
        limits.expect("checked before they were saved")
    }

    pub fn set_observed(&self, is_observed: bool) {
        self.observed.store(is_observed, Relaxed);
    }

    #[inline]
    pub fn is_observed(&self) -> bool {
        self.observed.load(Relaxed)
    }

    pub fn close(&self) {
        self.closed.store(true, Relaxed);
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }
}
