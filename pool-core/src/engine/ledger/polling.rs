//! Keeping a resource validated for a caller who polls.

use super::idle::VOUCHED_FOR;
use super::resources::State;
use super::{Ledger, Step};
use crate::engine::{Span, Tick};
use crate::options::IdleOrder;

/// How many times a resource is validated again for a `try_acquire` that has not come back.
const REFRESHES: u32 = 64;

impl<W: Clone> Ledger<W> {
    /// `try_acquire` cannot wait for a validation, so one that is called seldom would never succeed.
    pub(super) fn expect_poller(&mut self, step: &mut Step<'_, W>) {
        if self.charter.hooks.validate {
            self.plan_refresh(REFRESHES, step);
        }
    }

    fn plan_refresh(&mut self, left: u32, step: &mut Step<'_, W>) {
        let Span(good_for) = self.charter.options.validate_after.max(VOUCHED_FOR);
        let at = step.now() + Span(good_for / 10 * 9);
        self.supply.poller = (left > 0).then_some((at, left));
        self.tick_by(at, step);
    }

    /// Keeps one idle resource fit to lend, and returns when it must next do so.
    pub(super) fn refresh_for_poller(&mut self, step: &mut Step<'_, W>) -> Tick {
        if let Some((_, left)) = self.supply.poller.filter(|&(at, _)| at <= step.now()) {
            self.cool_all();
            if self.resources.count(State::Validating) == 0
                && let Some(id) = self.fresh_on_shelf(IdleOrder::Recent, step)
            {
                self.shelf.remove(id);
                self.start_validation(id, false, step);
            }
            self.plan_refresh(left - 1, step);
        }
        self.supply.poller.map_or(Tick::NEVER, |(at, _)| at)
    }
}
