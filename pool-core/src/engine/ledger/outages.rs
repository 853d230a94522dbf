//! Whether creates are working, and what callers are told when they are not.

use super::resources::State;
use super::{Ledger, Step};
use crate::engine::{SlotId, Span, Tick};
use crate::error::{Error, Fault};
use crate::event::Hook;

/// With the breaker open, callers still queue if a sound lease came back this recently.
const STILL_COMING_BACK: Span = Span::secs(1);

impl<W: Clone> Ledger<W> {
    pub(super) fn begin_trial(&mut self, id: SlotId) {
        self.resources[id].on_trial = true;
        self.supply.on_trial += 1;
    }

    /// Ends an attempt with no verdict.
    pub(super) fn end_trial(&mut self, id: SlotId) {
        self.supply.on_trial -= usize::from(std::mem::take(&mut self.resources[id].on_trial));
        self.supply.retry.take_if(|retry| *retry == id);
    }

    pub(super) fn pass_trial(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        self.end_trial(id);
        let was_open = self.breaker.is_open();
        step.effects.errors_to_drop.extend(self.breaker.succeed());
        if was_open {
            self.report_breaker(step);
        }
    }

    /// A create has failed, or its resource was rejected before its first loan.
    pub(super) fn fail_trial(
        &mut self,
        id: SlotId,
        hook: Hook,
        fault: Fault,
        step: &mut Step<'_, W>,
    ) {
        self.end_trial(id);
        self.totals.create_failures += 1;
        self.supply.benefit_of_doubt = Tick(0);
        let (was_open, now) = (self.breaker.is_open(), step.now());
        let fault = self.report_create_failure(hook, fault, step);
        step.effects.errors_to_drop.extend(self.breaker.note(fault, now));
        self.breaker.fail(self.resources[id].round, hook, now, &mut self.jitter);
        if self.breaker.is_open() && !was_open {
            self.report_breaker(step);
        }
    }

    /// Whether callers have more to wait for than the creates that are failing.
    fn is_worth_waiting(&mut self, step: &mut Step<'_, W>) -> bool {
        let mut hope_ends = self.supply.benefit_of_doubt;
        if self.resources.count(State::Lent) > 0
            && self.last_sound_return > self.breaker.failing_since
        {
            hope_ends = hope_ends.max(self.last_sound_return + STILL_COMING_BACK);
        }
        let is_hopeful = step.now() < hope_ends;
        if is_hopeful {
            self.tick_by(hope_ends, step);
        }
        is_hopeful
            || self.resources.resetting() > 0
            || self.resources.live() >= self.limits.max_size
    }

    /// With the breaker open, a new caller may queue only if there is something for it to wait for.
    pub(super) fn admit_past_breaker(&mut self, step: &mut Step<'_, W>) -> Result<(), Error> {
        if step.now() >= self.breaker.retry_at {
            self.supply.stop_counting_beyond(self.waiters.queued());
        }
        let callers = self.waiters.queued() + 1;
        self.supply_for(callers, step);
        if callers > self.supply.counted() && !self.is_worth_waiting(step) {
            return Err(self.unavailable());
        }
        Ok(())
    }

    /// With the breaker open, fails the callers who have nothing to wait for.
    pub(super) fn shed(&mut self, step: &mut Step<'_, W>) {
        if self.demand() <= self.supply.counted() || self.is_worth_waiting(step) {
            return;
        }
        let error = self.unavailable();
        while self.waiters.queued() > self.supply.counted()
            && let Some(last) = self.waiters.last()
        {
            self.fail(last, error.clone(), step);
        }
    }
}
