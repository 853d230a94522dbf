//! The little that a pool keeps outside its lock, and therefore keeps across a fork.

use crate::engine::slots::{PoolId, WARM};
use crate::engine::{Hooks, Options, Span};
use crate::error::Error;
use crate::options::{IdleOrder, Limits};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

pub(in crate::engine) struct Charter {
    pub id: PoolId,
    pub options: Options,
    pub hooks: Hooks,
    /// How far the coarse clock may be behind.
    pub(super) lag: Span,
    pub(super) seed: Option<u64>,
    /// Whether a slot returned within `WARM` is always fit to lend next, so that hints can be followed.
    pub(super) allows_hot: bool,
    /// The soonest that a loan or return can make work for the timer, `reset` apart.
    pub(super) horizon: Span,
    /// `min_size` and `max_size` in one word, so that a child never sees half a resize.
    sizes: AtomicU64,
    closed: AtomicBool,
}

impl Charter {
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
        let charter = Self {
            id: PoolId::next(),
            allows_hot: options.idle_order == IdleOrder::Recent && stale_after.0 > WARM.0 + lag.0,
            horizon: (options.warn_leak_after.min(options.idle_timeout))
                .min(if_validating(options.validate_every)),
            options,
            hooks,
            lag,
            seed,
            sizes: AtomicU64::new(0),
            closed: AtomicBool::new(false),
        };
        charter.keep(limits);
        Ok(charter)
    }

    pub(super) fn keep(&self, limits: Limits) {
        self.sizes.store((limits.min_size as u64) << 32 | limits.max_size as u64, Relaxed);
    }

    pub(super) fn limits(&self) -> Limits {
        let sizes = self.sizes.load(Relaxed);
        let limits = self.options.limits((sizes >> 32) as usize, sizes as u32 as usize);
        limits.expect("checked before they were kept")
    }

    pub(super) fn close(&self) {
        self.closed.store(true, Relaxed);
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }
}
