//! When to validate a resource for a caller who polls with `try_acquire`.
//!
//! Such a caller cannot wait for a validation, so one that calls seldom would otherwise never succeed.

use super::shelf::VALIDATION_LASTS;
use crate::clock::{Span, Tick};
use crate::engine::config::Config;
use crate::engine::step::Step;

/// How many times a resource is validated again for a caller that has not come back.
const REFRESHES: u32 = 64;

pub struct Poller {
    next_refresh: Tick,
    refreshes_left: u32,
}

impl Poller {
    /// Nobody is polling.
    pub const NONE: Self = Self { next_refresh: Tick::NEVER, refreshes_left: 0 };

    pub fn next_refresh(&self) -> Tick {
        self.next_refresh
    }

    /// A `try_acquire` got nothing.
    pub fn missed<W>(&mut self, config: &Config, step: &mut Step<'_, W>) {
        if config.hooks.validate {
            self.plan(REFRESHES, config, step);
        }
    }

    pub fn refreshed<W>(&mut self, config: &Config, step: &mut Step<'_, W>) {
        self.plan(self.refreshes_left - 1, config, step);
    }

    fn plan<W>(&mut self, refreshes_left: u32, config: &Config, step: &mut Step<'_, W>) {
        let Span(good_for) = config.options.validate_after.max(VALIDATION_LASTS);
        let next_refresh = step.now() + Span(good_for / 10 * 9);
        *self = if refreshes_left > 0 { Self { next_refresh, refreshes_left } } else { Self::NONE };
        step.timer.tick_by(next_refresh);
    }
}
